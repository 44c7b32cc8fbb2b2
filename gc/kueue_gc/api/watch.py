"""A watch lists once, and then follows the changes, to keep the answer to one query current.

Each watch has a thread, which makes all of its requests and reconnects by itself. The server is asked to end each
request after a minute at most, and that clean end is the only proof of life on a quiet cluster. The copy is trusted
while such proof keeps coming. Otherwise a reader waits until the thread has caught up or listed again, and gets the
error if neither works. So nobody plans from a copy that there is reason to doubt.

A restore of etcd takes the server back in time, and a watch from a version that it has not reached is merely silent.
So after a break the server's version is compared with ours. A busy server soon passes ours again, so if the server was
away altogether, as it is for a restore, the watch lists again whatever the versions say.

A server that answers 429, or queues a request, is busy and not away. A list would only add to its load, so the watch
keeps trying to resume, which is also how it would see the server go away.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Generic

import structlog

from kueue_gc.api.client import ATTEMPTS, LONGEST_RETRY_AFTER, retry_delay
from kueue_gc.api.errors import ApiError, ClusterError, StoppedError
from kueue_gc.api.events import WatchEvent, longest_silence, open_watch
from kueue_gc.api.handler import Handler
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query, R

log = structlog.get_logger()

_CAUGHT_UP = 100  # A one-second request with fewer events than this had time to send them all.

# All of these are in seconds.
RELIST_AFTER = 6 * 3600.0  # A list this often makes up for anything that a watch missed unnoticed.
UNUSED_AFTER = 3600.0  # A watch that nobody has read for this long ends, and gives its memory back.
_LONGEST_THROTTLED = 300.0  # After this long with only 429s it lists, as a gateway may never let a watch through.
_SLOW_TO_OPEN = 2.0  # A request that took longer than this to open may have been held while the server restarted.
_LONGEST_PAUSE = 60.0  # Where only lists are allowed, the pause between them grows to this.
_LONGEST_PAUSE_UNANSWERED = 5.0  # An API server that is away is tried more often, to keep the gap in history short.
_ERROR_LASTS = 10.0  # `peek` repeats a failed list's error for this long, and only then has it tried again.
_MOMENT = 0.2

# This is called with a watched record as it was before, or None if it is new, and as it is now.
OnChange = Callable[[object, object], None]


class StillListingError(Exception):
    """`peek` has nothing to give yet."""


class _ClosedError(Exception):
    """The watch was closed, and a reader should ask its successor."""


@dataclass(frozen=True)
class WatchClock:
    now: Callable[[], float] = time.monotonic
    wait: Callable[[threading.Event, float], object] = threading.Event.wait


class Watches:
    """This Source has one watch for each query, which the sweep, the audit and the recorder share."""

    def __init__(
        self, lists: Lists, on_change: OnChange = lambda before, after: None, clock: WatchClock | None = None
    ) -> None:
        self._lists, self._on_change, self._clock = lists, on_change, clock or WatchClock()
        self._lock = threading.Lock()
        self._watches: dict[Query[Any], Watch[Any]] = {}
        self._closed = False

    def read(self, query: Query[R]) -> Mapping[str, R]:
        """Makes a plain list if a reader with another decoder takes the watch over, as may happen around a reload.

        Otherwise each would keep ending the other's list, and neither would ever finish.
        """
        watch = self._watch_of(query)
        while watch:
            with suppress(_ClosedError):
                return watch.read()
            watch = self._watch_of(query, may_take_over=False)
        return replace(self._lists, handler=Handler()).read(query)

    def peek(self, query: Query[R]) -> Mapping[str, R]:
        """Starts the query's watch, or keeps it from ending, and returns its copy even if that is out of date.

        It waits only for a moment. Without a copy it raises StillListingError, or the error of the latest list.
        """
        with suppress(_ClosedError):
            if watch := self._watch_of(query):
                return watch.peek()
        raise StillListingError

    def hand_to(self, handler: Handler) -> None:
        """Ends every watch. Those that the next reads start tell this handler everything, beginning with a list."""
        with self._lock:
            if not self._closed:
                self._end_all(handler)

    def list_again(self) -> None:
        """Ends every watch, for a handler that has lost track."""
        with self._lock:
            self._end_all(self._lists.handler)

    def close(self) -> None:
        """Ends every watch. A task that is still running gets plain lists from now on."""
        with self._lock:
            self._closed = True
            self._end_all(Handler())

    def _end_all(self, next_handler: Handler) -> None:
        for watch in self._watches.values():
            watch.close()
        self._watches, self._lists = {}, replace(self._lists, handler=next_handler)

    def _watch_of(self, query: Query[R], may_take_over: bool = True) -> "Watch[R] | None":
        with self._lock:
            if self._closed:
                return None
            watch = self._watches.get(query)
            if watch is None or watch.is_closed or watch.query.decode != query.decode:
                if watch and not watch.is_closed:
                    if not may_take_over:
                        return None
                    watch.close()
                self._watches = {key: each for key, each in self._watches.items() if not each.is_closed}
                watch = self._watches[query] = Watch(self._lists, query, self._on_change, self._clock)
            return watch


class Watch(Generic[R]):
    """Holds a copy of the objects that match one query."""

    def __init__(self, lists: Lists, query: Query[R], on_change: OnChange, clock: WatchClock) -> None:
        self.query = query
        self._lists, self._handler, self._on_change, self._clock = lists, lists.handler, on_change, clock
        self._span = min(60, math.ceil(lists.client.timeout))  # The server ends each request after this many seconds.
        self._wake = threading.Event()  # A reader sets this, to cut the thread's pause short.
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)  # The first reader starts it.

        # The lock guards these. The handler is called under it too, so a closed watch tells it nothing more.
        self._lock = threading.Lock()
        self.is_closed = False
        self._records: dict[str, R] | None = None
        self._is_shared = False  # A reader may hold `_records`, so the next event must work on a copy.
        self._alive_at: float | None = None  # This is None from a break until the watch has made up for it.
        self._read_at = clock.now()
        self._answer: Future[Mapping[str, R]] | None = None  # Readers are waiting for this.
        self._failed_list: tuple[Exception, float] | None = None
        self._abort_request: Callable[[], None] = lambda: None

        # Only the thread uses these.
        self._version = ""  # The version is blank while a list is needed.
        self._listed_at: float | None = None
        self._failures = 0  # This many attempts in a row have failed.
        self._futile_lists = 0  # This many lists in a row were followed by no watch that worked.
        self._throttled_since = math.inf
        self._has_warned = False

    def read(self) -> Mapping[str, R]:
        with self._while_open():
            self._read_at = now = self._clock.now()
            if self._alive_at is not None and now - self._alive_at <= longest_silence(self._span):
                return self._share()
            answer = self._ask()
        while not wait([answer], _MOMENT).done:
            if self._lists.client.stop.is_set():
                raise StoppedError("stopping")
        return answer.result()

    def peek(self) -> Mapping[str, R]:
        with self._while_open():
            self._read_at = self._clock.now()
            if self._records is not None:
                return self._share()
            if self._failed_list and self._read_at - self._failed_list[1] < _ERROR_LASTS:
                raise self._failed_list[0].with_traceback(None)
            answer = self._ask()
        if not wait([answer], _MOMENT).done:
            raise StillListingError
        return answer.result()

    def close(self) -> None:
        with suppress(_ClosedError), self._while_open():
            self._lose_trust()
            self.is_closed, self._records = True, None
            self._tell_readers(_ClosedError())
            self._abort_request()
        self._wake.set()

    def _run(self) -> None:
        try:
            with suppress(_ClosedError):
                while not self.is_closed and (self._answer or self._clock.now() - self._read_at <= UNUSED_AFTER):
                    if pause := self._follow() if self._version else self._list():
                        self._clock.wait(self._wake, pause)
        except Exception as error:
            if not isinstance(error, StoppedError):
                log.exception("unexpected_error", task="watch")
            with self._lock:
                self._tell_readers(error)
        finally:
            self.close()

    def _list(self) -> float:
        """Lists the objects, and returns the seconds to pause before the next step, as `_follow` does."""
        with self._while_open():
            self._lose_trust()
            self._records = None  # Dropping the old records first saves memory.
        try:
            records, self._version = self._lists.snapshot(self.query, self._while_open)
        except StoppedError:
            raise
        except ClusterError as error:
            self._failures += 1
            with self._while_open():
                self._failed_list = error, self._clock.now()
                self._tell_readers(error)
            if self._listed_at is None and not error.is_transient:
                return self._pause_before_list(math.inf)  # The reader may well make do with another query.
            longest = _LONGEST_PAUSE if error.is_refusal else _LONGEST_PAUSE_UNANSWERED
            return self._pause_before_list(min(_doubling(self._failures), longest))
        self._listed_at, self._throttled_since = self._clock.now(), math.inf
        self._failures, self._futile_lists = 0, self._futile_lists + 1
        with self._while_open():
            self._records, self._is_shared, self._failed_list = records, False, None
            self._trust()
        return 0

    def _follow(self) -> float:
        owes_a_list = self._handler.is_owed_a_list(self.query)
        try:
            if self._failures or owes_a_list:  # A list would not show what came and went among the missed events.
                self._catch_up()
            else:
                self._watch(self._span)
        except StoppedError:
            raise
        except ClusterError as error:
            return self._after_break(error)
        with self._while_open():
            if self._failures:
                self._handler.watch_resumed(self.query)
            self._trust()
        self._failures, self._futile_lists, self._throttled_since = 0, 0, math.inf
        if owes_a_list or self._clock.now() - (self._listed_at or 0) > RELIST_AFTER:
            self._version = ""
        return 0

    def _after_break(self, error: ClusterError) -> float:
        self._log_break(error)
        self._failures += 1
        delay = retry_delay(error, self._failures)
        now = self._clock.now()
        self._throttled_since = min(self._throttled_since, now if error.is_throttled else math.inf)
        keeps_trying = error.is_throttled and now - self._throttled_since <= _LONGEST_THROTTLED
        with self._while_open():
            self._wake.clear()
            self._lose_trust()
            if delay is None and keeps_trying:
                self._tell_readers(error)
                return retry_delay(error, ATTEMPTS - 1) or LONGEST_RETRY_AFTER
        if delay is not None and self._version:
            return delay
        self._version, self._failures = "", 0
        return self._pause_before_list(min(_doubling(self._futile_lists), _LONGEST_PAUSE))

    def _pause_before_list(self, seconds: float) -> float:
        """A list is costly, so unless the handler wants it, it is made only for a reader."""
        if self._answer:
            return 0
        return min(seconds if self._handler.wants(self.query) else math.inf, UNUSED_AFTER + 1)

    def _log_break(self, error: ClusterError) -> None:
        entry = log.bind(resource=str(self.query.resource), error=str(error))
        # A server that is starting refuses everything, so a refusal is believed only right after a list.
        if error.is_refusal and self._futile_lists and not self._failures and not self._has_warned:
            self._has_warned = True
            entry.warning("watch_refused", note="until it is allowed, each sweep lists them again")
        else:
            entry.debug("watch_interrupted")

    def _catch_up(self) -> None:
        """Applies the events that were missed, which is far cheaper than a list."""
        events = self._watch(1)
        goal = self._server_version()
        while events >= _CAUGHT_UP and int(self._version) < goal:
            events = self._watch(1)

    def _server_version(self) -> int:
        """Raises as for an expired watch if the server has not reached our version."""
        ours, theirs = self._version, self._lists.current_version(self.query)
        if not (ours.isdecimal() and theirs.isdecimal() and int(theirs) >= int(ours)):
            raise ApiError(f"the API server has gone back to before our copy of {self.query.resource}", 410)
        return int(theirs)

    def _watch(self, span: int) -> int:
        """Applies one request's events, and counts them. It raises unless the server ended it after its span."""
        started, count, is_open = self._clock.now(), 0, False
        try:
            with open_watch(self._lists.client, self.query, self._version, span) as (events, abort):
                with self._while_open():
                    is_open, self._abort_request = True, abort
                if self._clock.now() - started > _SLOW_TO_OPEN:
                    self._server_version()
                for event in events:
                    self._apply(event)
                    count += 1
        except ApiError as error:
            # A 429 that is not throttling says that storage is initializing, as it is after a restart.
            was_away = error.is_transient and not error.is_throttled and (not is_open or error.status == 429)
            if was_away:
                self._version = ""  # The server may come back from a backup.
            raise
        if self._clock.now() - started < span / 2:
            # A proxy or a server that is shutting down ended it, so it does not show that all was sent.
            raise ApiError(f"the watch of {self.query.resource} ended early")
        return count

    def _apply(self, event: WatchEvent) -> None:
        record = self.query.record(event.raw) if event.type in ("ADDED", "MODIFIED") else None
        with self._while_open():
            assert self._records is not None
            if self._is_shared and event.type != "BOOKMARK":
                self._records, self._is_shared = dict(self._records), False
            if record is not None:
                self._handler.saw(self.query, event.raw, record.uid)
                self._on_change(self._records.get(record.uid), record)
                self._records[record.uid] = record
            elif event.type == "DELETED":
                self._handler.deleted(self.query, event.raw)
                self._records.pop(event.uid, None)
            if self._alive_at is not None:  # After a break, only a request that ran to its end restores trust.
                self._trust()
        self._version = event.version

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        """Holds the lock, which the methods below need."""
        with self._lock:
            if self.is_closed:
                raise _ClosedError
            yield

    def _ask(self) -> Future[Mapping[str, R]]:
        if self._answer is None:
            self._answer = Future()
            self._wake.set()
        if self._thread.ident is None:
            self._thread.start()
        return self._answer

    def _share(self) -> Mapping[str, R]:
        assert self._records is not None
        self._is_shared = True
        return self._records

    def _trust(self) -> None:
        self._alive_at = self._clock.now()
        if answer := self._answer:
            self._answer, self._read_at = None, self._alive_at
            self._wake.clear()
            answer.set_result(self._share())

    def _lose_trust(self) -> None:
        if self._alive_at is not None:
            self._handler.watch_broke(self.query)
        self._alive_at = None

    def _tell_readers(self, error: Exception) -> None:
        if answer := self._answer:
            self._answer = None
            self._wake.clear()
            answer.set_exception(error)


def _doubling(count: int) -> float:
    """Gives 0, 1, 2, 4 and so on."""
    return 2.0 ** min(count - 1, 10) if count else 0
