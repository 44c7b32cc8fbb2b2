"""Queries take turns, so that memory is bounded and no tenant can shut out another.

A tenant has one query at a time, from its start until its answer is sent. A tenant is both a user and a namespace, so
neither many accounts in one namespace nor one account in many gets more. The store is read by a few threads, which
tenants get in the order in which they came. All of this runs on the event loop, and so needs no locks.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus
from typing import TypeVar

from kueue_gc.serve.status import StatusError

T = TypeVar("T")

THREADS = 3
LONGEST_WAIT = 15.0  # A query that has waited this many seconds for its turn, or for a thread, is refused.
_MOST_OF_ONE_TENANT = 8
_MOST_IN_ALL = 200
_LONGEST_PAUSE = 8.0  # A recorder commits more often than once in this many seconds.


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
        self._entrance = asyncio.Lock()
        self._free_threads = asyncio.Semaphore(THREADS)
        self._threads = ThreadPoolExecutor(THREADS, "query")

    @asynccontextmanager
    async def of_tenant(self, user: str, namespace: str) -> AsyncIterator[None]:
        keys = Counter([f"user {user}", *([f"namespace {namespace}"] if namespace else [])])
        if any(self._asking[key] >= _MOST_OF_ONE_TENANT for key in keys) or self._asking.total() >= 2 * _MOST_IN_ALL:
            raise _too_many()
        self._asking += keys
        try:
            async with self._waiting(), self._freed:
                await self._freed.wait_for(lambda: self._busy.isdisjoint(keys))
                self._busy.update(keys)
            try:
                yield
            finally:
                self._busy.difference_update(keys)
                async with self._freed:
                    self._freed.notify_all()
        finally:
            self._asking -= keys

    async def in_thread(self, query: Callable[[], T]) -> T:
        async with self._waiting(), self._entrance:
            if time.monotonic() >= self._next_pause and await self._log_is_long():
                await self._pause()
            await self._free_threads.acquire()
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, query)
        finally:
            self._free_threads.release()

    async def _log_is_long(self) -> bool:
        """Looks in a thread, because a volume that hangs must not stop the loop, which answers the probes."""
        return await asyncio.get_running_loop().run_in_executor(self._log_thread, self._look_at_log)

    async def _pause(self) -> None:
        """SQLite can empty its log only while nobody reads, so overlapping queries would let it grow for ever."""
        async with AsyncExitStack() as stack:
            for _ in range(THREADS):
                await stack.enter_async_context(self._free_threads)
            until = time.monotonic() + _LONGEST_PAUSE
            # If no recorder runs, the log stays long, and queries must still get most of the time.
            self._next_pause = until + 4 * _LONGEST_PAUSE
            while await self._log_is_long() and time.monotonic() < until:
                await asyncio.sleep(0.1)

    @asynccontextmanager
    async def _waiting(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                yield
        except TimeoutError:
            raise _too_many() from None
