"""Queries take turns, so that memory is bounded and no tenant can shut out another.

A tenant has one query at a time, from its start until its answer is sent. A tenant is both a user and a namespace, so
neither many accounts in one namespace nor one account in many gets more.

The store is read by a few threads. The next free one goes to the tenant that has used them least of late. Sums of usage
can take long, so they never get the last thread. All of this runs on the event loop, and so needs no locks.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

from kueue_gc.history.api.status import StatusError

T = TypeVar("T")

THREADS = 3
LONGEST_WAIT = 15.0  # A query that has waited this many seconds for its turn, or for a thread, is refused.
_MOST_OF_ONE_TENANT = 8
_MOST_IN_ALL = 200
_LONGEST_PAUSE = 8.0  # A recorder commits more often than once in this many seconds.
_REST = 10  # For each second of a query, its tenant's next ones count as having come this many seconds later.
_LONGEST_REST = 300.0


@dataclass(eq=False)
class _Waiter:
    place: float  # The lowest goes first.
    is_long: bool


def _too_many() -> StatusError:
    message = "history is answering too many queries; try again in a moment"
    return StatusError(HTTPStatus.TOO_MANY_REQUESTS, message, {"retryAfterSeconds": 2})


class Turns:
    def __init__(self, log_is_long: Callable[[], bool]) -> None:
        """`log_is_long` says that SQLite's write-ahead log has outgrown its usual size."""
        self._look_at_log = log_is_long
        self._log_thread = ThreadPoolExecutor(1, "log size")
        self._next_pause = 0.0
        self._asking: Counter[str] = Counter()
        self._busy: set[str] = set()
        self._freed = asyncio.Condition()
        self._rested_at: dict[str, float] = {}
        self._queue: list[_Waiter] = []
        self._running: set[_Waiter] = set()
        self._entrance = asyncio.Lock()
        self._is_paused = False
        self._threads = ThreadPoolExecutor(THREADS, "query")

    @asynccontextmanager
    async def of_tenant(self, user: str, namespace: str) -> AsyncIterator[Iterable[str]]:
        """Waits until the tenant has no other query, and yields the keys by which `in_thread` knows that tenant."""
        keys = Counter([f"user {user}", *([f"namespace {namespace}"] if namespace else [])])
        if any(self._asking[key] >= _MOST_OF_ONE_TENANT for key in keys) or self._asking.total() >= 2 * _MOST_IN_ALL:
            raise _too_many()
        self._asking += keys
        try:
            async with self._waiting(), self._freed:
                await self._freed.wait_for(lambda: self._busy.isdisjoint(keys))
                self._busy.update(keys)
            try:
                yield keys
            finally:
                self._busy.difference_update(keys)
                await self._wake_waiters()
        finally:
            self._asking -= keys

    async def in_thread(self, query: Callable[[], T], tenant: Iterable[str] = (), is_long: bool = False) -> T:
        waiter = _Waiter(max([time.monotonic(), *(self._rested_at.get(key, 0) for key in tenant)]), is_long)
        try:
            async with self._waiting():
                await self._take_thread(waiter)
            started = time.monotonic()
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, query)
            finally:
                self._charge(tenant, time.monotonic() - started)
        finally:
            self._queue = [each for each in self._queue if each is not waiter]
            self._running.discard(waiter)
            await self._wake_waiters()

    async def _take_thread(self, waiter: _Waiter) -> None:
        async with self._entrance:
            if time.monotonic() >= self._next_pause and await self._log_is_long():
                await self._pause()
        self._queue.append(waiter)
        async with self._freed:
            await self._freed.wait_for(lambda: self._next_to_run() is waiter)
            self._queue.remove(waiter)
            self._running.add(waiter)
            self._freed.notify_all()  # Another thread may be free too.

    def _next_to_run(self) -> _Waiter | None:
        if self._is_paused or len(self._running) == THREADS:
            return None
        has_room_for_long = sum(each.is_long for each in self._running) < THREADS - 1
        may_run = (each for each in self._queue if has_room_for_long or not each.is_long)
        return min(may_run, key=lambda each: each.place, default=None)

    def _charge(self, tenant: Iterable[str], seconds: float) -> None:
        now = time.monotonic()
        self._rested_at = {key: at for key, at in self._rested_at.items() if at > now}
        for key in tenant:
            self._rested_at[key] = min(self._rested_at.get(key, now) + _REST * seconds, now + _LONGEST_REST)

    async def _wake_waiters(self) -> None:
        async with self._freed:
            self._freed.notify_all()

    async def _log_is_long(self) -> bool:
        """Looks in a thread, because a volume that hangs must not stop the loop, which answers the probes."""
        return await asyncio.get_running_loop().run_in_executor(self._log_thread, self._look_at_log)

    async def _pause(self) -> None:
        """SQLite can empty its log only while nobody reads, so overlapping queries would let it grow for ever."""
        self._is_paused = True
        try:
            async with self._freed:
                await self._freed.wait_for(lambda: not self._running)
            until = time.monotonic() + _LONGEST_PAUSE
            # If no recorder runs, the log stays long, and queries must still get most of the time.
            self._next_pause = until + 4 * _LONGEST_PAUSE
            while await self._log_is_long() and time.monotonic() < until:
                await asyncio.sleep(0.1)
        finally:
            self._is_paused = False
            await self._wake_waiters()

    @asynccontextmanager
    async def _waiting(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                yield
        except TimeoutError:
            raise _too_many() from None
