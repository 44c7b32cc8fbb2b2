"""This source lists once and then watches, to keep the answer to each query current.

Each query has a cache, which a list fills and a follower thread keeps up to date. The server is asked to end each watch
after a minute at most, and that clean end is the only proof of life on a quiet cluster. The cache is trusted while such
proof keeps coming. After a break the follower tries a few times, and then just ends. It is the next reader who puts
things right, by catching up or by a new list, and who gets the error if neither works. So nobody plans from a copy
that there is reason to doubt.

A restore of etcd takes the server back in time, and a watch from a version that it has not reached is merely silent.
So after a break the server's version is compared with ours. A busy server soon passes ours again, so if the server was
away altogether, as it is for a restore, the next reader lists again whatever the versions say.

A server that answers 429, or queues a watch, is busy and not away, and a list would only add to its load. The follower
then keeps trying, which is also how it would see the server go away. A reader gets the error in the meantime.
"""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import structlog

from kueue_gc.api.client import ATTEMPTS, LONGEST_RETRY_AFTER, retry_delay
from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.api.events import Event, longest_silence, open_watch
from kueue_gc.api.listener import Listener
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query, R

log = structlog.get_logger()

RELIST_AFTER = 6 * 3600.0  # A list this often makes up for anything that a watch missed unnoticed.
UNUSED_AFTER = 3600.0  # A cache that nobody has read for this many seconds gives its memory back.
_CAUGHT_UP = 100  # A one-second watch with fewer events than this had time to send them all.
_CATCH_UP_ROUNDS = 30
_LONGEST_THROTTLED = 300.0  # After this many seconds of 429s it lists, as a gateway may never let a watch through.
_SLOW_TO_OPEN = 2.0  # A watch that took more seconds than this to open may have been held while the server restarted.

# This is called with a watched record as it was before, or None if it is new, and as it is now.
OnChange = Callable[[object, object], None]
StartThread = Callable[[Callable[[], None]], None]


class _EndedWatch(NamedTuple):
    events: int
    was_slow_to_open: bool


def _start_thread(follow: Callable[[], None]) -> None:
    threading.Thread(target=follow, name="watch", daemon=True).start()


class Watches:
    """This Source never answers from a copy that it has reason to doubt: it catches up first, or raises."""

    def __init__(
        self,
        lists: Lists,
        clock: Callable[[], float] = time.monotonic,
        start_thread: StartThread = _start_thread,
        on_change: OnChange = lambda before, after: None,
    ) -> None:
        self._lists, self._clock, self._start_thread = lists, clock, start_thread
        self._lock = threading.Lock()
        self._on_change = on_change
        self._caches: dict[Query[Any], WatchCache[Any]] = {}
        self._closed = False

    def read(self, query: Query[R]) -> Mapping[str, R]:
        cache = self._cache_for(query)
        return cache.read() if cache else replace(self._lists, listener=Listener()).read(query)

    def list_again(self, wanted: Callable[[Query[Any]], bool] = lambda query: True) -> None:
        """Makes the next read of these queries a list, for a listener that has lost track."""
        with self._lock:
            for query, cache in self._caches.items():
                if wanted(query):
                    cache.needs_list.set()

    def close(self) -> None:
        """Ends every watch. A task that is still running gets plain lists from now on."""
        with self._lock:
            self._closed = True
            for cache in self._caches.values():
                cache.close()
            self._caches.clear()

    def _cache_for(self, query: Query[R]) -> "WatchCache[R] | None":
        with self._lock:
            if self._closed:
                return None
            self._caches = {key: each for key, each in self._caches.items() if not each.unused}
            cache = self._caches.get(query)
            if cache is None or cache.query.decode != query.decode:
                if cache:
                    cache.close()
                cache = self._caches[query] = WatchCache(
                    self._lists, query, self._clock, self._start_thread, self._on_change
                )
            return cache


class WatchCache(Generic[R]):
    """Holds the objects of one query. The follower reads `_generation` and `_closed` without the lock, relying on the
    GIL, but only to decide whether to go on: it checks the generation again under the lock before it applies an event.
    """

    def __init__(
        self, lists: Lists, query: Query[R], clock: Callable[[], float], start_thread: StartThread, on_change: OnChange
    ) -> None:
        self._on_change = on_change
        self.query = query
        self.needs_list = threading.Event()  # Any thread may set this. Only a list that is about to begin clears it.
        self.needs_list.set()
        self._lists, self._clock, self._start_thread = lists, clock, start_thread
        self._span = min(60, math.ceil(lists.client.timeout))  # The server ends each watch after this many seconds.
        self._reading = threading.Lock()  # Readers take turns, so that two never list at once.
        self._lock = threading.Lock()
        self._records: dict[str, R] = {}
        self._shared = False  # While a reader holds `_records`, the next event must work on a copy.
        self._version = ""  # The version is blank if there is none to resume from.
        self._generation = 0  # A follower of an earlier generation has been given up on, and may change nothing.
        self._alive_at = self._listed_at = -math.inf
        self._read_at = clock()
        self._throttled_since = math.inf
        self._closed = self._refusal_logged = False

    @property
    def unused(self) -> bool:
        return self._clock() - self._read_at > UNUSED_AFTER and not self._reading.locked()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._give_up_on_follower()

    def read(self) -> Mapping[str, R]:
        with self._reading:
            now = self._read_at = self._clock()
            if now - self._listed_at > RELIST_AFTER:
                self.needs_list.set()
            with self._lock:
                if not self.needs_list.is_set() and now - self._alive_at <= longest_silence(self._span):
                    return self._share()
                generation = self._give_up_on_follower()
            must_list = not self._caught_up(generation)
            if must_list:
                self._list()
            else:
                self._regain_trust(generation)
            self._read_at = self._clock()
            records = self._share()
            self._start_thread(lambda: self._follow(generation, just_listed=must_list))
            return records

    def _give_up_on_follower(self) -> int:
        self._lose_trust()
        self._generation += 1
        return self._generation

    def _lose_trust(self) -> None:
        if self._alive_at > -math.inf:
            self._lists.listener.watch_broke(self.query)
        self._alive_at = -math.inf

    def _share(self) -> Mapping[str, R]:
        self._shared = True
        return self._records

    def _list(self) -> None:
        self.needs_list.clear()
        self._throttled_since = math.inf
        self._version, self._records = "", {}  # Dropping the old records first saves memory.
        self._records, self._version = self._lists.snapshot(self.query, self._notify)
        self._alive_at = self._listed_at = self._clock()

    def _notify(self, call: Callable[[Listener], None]) -> None:
        """Calls the listener, unless this cache was closed: its list must not mix with that of its successor."""
        with self._lock:
            if not self._closed:
                call(self._lists.listener)

    def _caught_up(self, generation: int) -> bool:
        """Applies the events that were missed, which is far cheaper than a list. Returns False if a list is needed."""
        attempt = 0
        while self._version and not self.needs_list.is_set():
            attempt += 1
            try:
                has_all = any(self._watch(generation, 1).events < _CAUGHT_UP for _ in range(_CATCH_UP_ROUNDS))
                return has_all and self._server_has_our_version()
            except ApiError as error:
                if not self._should_wait_out(error):
                    break
                if (delay := retry_delay(error, attempt)) is None:
                    self._start_thread(lambda: self._follow(generation, just_listed=False, failures=1))
                    raise
            self._lists.client.stop.wait(delay)
        return False

    def _should_wait_out(self, error: ClusterError) -> bool:
        """Returns whether the error is a 429 that has not lasted too long yet."""
        if not error.is_throttled:
            return False
        now = self._clock()
        self._throttled_since = min(self._throttled_since, now)
        if now - self._throttled_since > _LONGEST_THROTTLED:
            self.needs_list.set()
        return not self.needs_list.is_set()

    def _server_has_our_version(self) -> bool:
        ours = self._version
        theirs = self._lists.current_version(self.query)
        return ours.isdecimal() and theirs.isdecimal() and int(theirs) >= int(ours)

    def _follow(self, generation: int, just_listed: bool, failures: int = 0) -> None:
        while generation == self._generation and not self._closed and not self.unused:
            try:
                watch = self._watch(generation, 1 if failures else self._span)
                if (failures or watch.was_slow_to_open) and not self._server_has_our_version():
                    raise ApiError(f"the API server has gone back to before our copy of {self.query.resource}", 410)
                failures, just_listed = 0, False
                self._regain_trust(generation)
                continue
            except ClusterError as error:
                failures += 1
                self._broke(generation, error, confirmed=just_listed and failures == 1)
                delay = retry_delay(error, failures)
                if delay is None and self._should_wait_out(error):
                    delay = retry_delay(error, ATTEMPTS - 1) or LONGEST_RETRY_AFTER
            if delay is None or self._lists.client.stop.wait(delay):
                return
        with self._lock:
            if generation == self._generation:
                self._lose_trust()
                self._version, self._records = "", {}

    def _regain_trust(self, generation: int) -> None:
        with self._lock:
            # After a possible restore, the listener must not hear that the watch has missed nothing.
            if generation == self._generation and not self.needs_list.is_set():
                self._alive_at, self._throttled_since = self._clock(), math.inf
                self._lists.listener.watch_alive(self.query)

    def _broke(self, generation: int, error: ClusterError, confirmed: bool) -> None:
        """Logs a break. A starting server refuses everything, so a refusal is `confirmed` only right after a list."""
        entry = log.bind(resource=str(self.query.resource), error=str(error))
        if error.is_refusal and confirmed and not self._refusal_logged:
            self._refusal_logged = True
            entry.warning("watch_refused", note="until it is allowed, each sweep lists them again")
        else:
            entry.debug("watch_interrupted")
        with self._lock:
            if generation == self._generation:
                self._lose_trust()
                if error.is_expired:
                    self.needs_list.set()

    def _watch(self, generation: int, span: int) -> _EndedWatch:
        """Applies one watch's events. It raises unless the server ended the watch at the end of its span."""
        started, count, opened_at = self._clock(), 0, None
        try:
            with open_watch(self._lists.client, self.query, self._version, span) as events:
                opened_at = self._clock()
                for event in events:
                    self._apply(generation, event)
                    count += 1
        except ApiError as error:
            # A 429 that is not throttling says that storage is initializing, as it is after a restart.
            was_away = error.is_transient and not error.is_throttled and (opened_at is None or error.status == 429)
            if was_away and generation == self._generation:
                self.needs_list.set()  # The server may come back from a backup.
            raise
        if self._clock() - started < span / 2:
            # A proxy or a server that is shutting down ended it, so it does not show that all was sent.
            raise ApiError(f"the watch of {self.query.resource} ended early")
        return _EndedWatch(count, was_slow_to_open=opened_at - started > _SLOW_TO_OPEN)

    def _apply(self, generation: int, event: Event) -> None:
        listener = self._lists.listener
        record = self.query.record(event.raw) if event.type in ("ADDED", "MODIFIED") else None
        with self._lock:
            if generation != self._generation:
                raise ApiError(f"the watch of {self.query.resource} was given up")
            if self._shared and event.type != "BOOKMARK":
                self._records, self._shared = dict(self._records), False
            if record is not None:
                listener.saw(self.query, event.raw, record.uid)
                self._on_change(self._records.get(record.uid), record)
                self._records[record.uid] = record
            elif event.type == "DELETED":
                listener.deleted(self.query, event.raw)
                self._records.pop(event.uid, None)
            self._version = event.version
            if self._alive_at > -math.inf:  # After a break, only a watch that ran to its end restores trust.
                self._alive_at = self._clock()
                listener.watch_alive(self.query)
