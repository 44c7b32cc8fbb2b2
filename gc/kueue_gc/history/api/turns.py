"""Queries take turns, so that memory is bounded and no tenant can shut out another.

A tenant has one query at a time, from its start until its answer is sent. A tenant is both a user and a namespace, so
neither many accounts in one namespace nor one account in many gets more. The store is read by a few threads, in the
order of asking. Sums of usage can take long, so they never get the last thread.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus
from typing import TypeVar
from weakref import WeakValueDictionary

from kueue_gc.history.api.objects import StatusError

T = TypeVar("T")

MOST_QUERIES = 48  # This many may wait or run. Each holds a connection.
_MOST_OF_ONE_TENANT = 8
_THREADS = 3
_LONGEST_WAIT = 15.0  # A query that has waited this many seconds for its turn, or for a thread, is refused.
_LONGEST_PAUSE = 8.0  # A recorder commits more often than once in this many seconds.


class Turns:
    def __init__(self, log_is_long: Callable[[], bool]) -> None:
        """`log_is_long` says that SQLite's write-ahead log has outgrown its usual size."""
        self._queries = 0
        self._queries_by_tenant: Counter[str] = Counter()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._any_thread, self._thread_for_sums = asyncio.Semaphore(_THREADS), asyncio.Semaphore(_THREADS - 1)
        self._look_at_log, self._log_thread = log_is_long, ThreadPoolExecutor(1, "log size")
        self._entrance, self._next_pause = asyncio.Lock(), 0.0

    @asynccontextmanager
    async def of_tenant(self, user: str, namespace: str) -> AsyncIterator[None]:
        """Waits until the tenant has no other query."""
        keys = Counter([f"user {user}", *([f"namespace {namespace}"] if namespace else [])])
        # The last half of the places is for tenants that have none, so that a few cannot take them all.
        most = _MOST_OF_ONE_TENANT if self._queries < MOST_QUERIES / 2 else 1
        if self._queries >= MOST_QUERIES or any(self._queries_by_tenant[key] >= most for key in keys):
            raise _too_many()
        self._queries += 1
        self._queries_by_tenant += keys
        try:
            async with AsyncExitStack() as held:
                async with _waiting():
                    await _acquire(held, [self._locks.setdefault(key, asyncio.Lock()) for key in keys])
                yield
        finally:
            self._queries -= 1
            self._queries_by_tenant -= keys

    async def in_thread(self, query: Callable[[], T], is_sum: bool = False) -> T:
        async with AsyncExitStack() as held:
            async with _waiting():
                await _acquire(held, [self._thread_for_sums] if is_sum else [])
                async with self._entrance:
                    await self._pause_if_log_is_long()
                await _acquire(held, [self._any_thread])
            return await asyncio.get_running_loop().run_in_executor(self._threads, query)

    async def _pause_if_log_is_long(self) -> None:
        """SQLite can empty its log only while nobody reads, so overlapping queries would let it grow for ever."""
        if time.monotonic() < self._next_pause or not await self._log_is_long():
            return
        async with AsyncExitStack() as held:
            await _acquire(held, [self._any_thread] * _THREADS)
            until = time.monotonic() + _LONGEST_PAUSE
            # If no recorder runs, the log stays long, and queries must still get most of the time.
            self._next_pause = until + 4 * _LONGEST_PAUSE
            while await self._log_is_long() and time.monotonic() < until:
                await asyncio.sleep(0.1)

    async def _log_is_long(self) -> bool:
        """Looks in a thread, because a volume that hangs must not stop the loop, which answers the probes."""
        return await asyncio.get_running_loop().run_in_executor(self._log_thread, self._look_at_log)


async def _acquire(held: AsyncExitStack, locks: Iterable[asyncio.Lock | asyncio.Semaphore]) -> None:
    for lock in locks:
        await held.enter_async_context(lock)


@asynccontextmanager
async def _waiting() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_LONGEST_WAIT):
            yield
    except TimeoutError:
        raise _too_many() from None


def _too_many() -> StatusError:
    message = "history is answering too many queries; try again in a moment"
    return StatusError(HTTPStatus.TOO_MANY_REQUESTS, message, {"retryAfterSeconds": 2})
