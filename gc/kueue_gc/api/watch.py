"""List once, then watch: a source that keeps the answer to each query current."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Generic

import msgspec
import structlog

from kueue_gc.api.client import ApiStatus, Client, retry_delay
from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.api.lists import Lists, Query, R
from kueue_gc.api.wire import Wire

log = structlog.get_logger()

RELIST_AFTER = 6 * 3600.0  # a backstop for whatever a watch could miss without anyone noticing
UNUSED_AFTER = 3600.0  # nobody has asked for this long, so the memory is given back
_CAUGHT_UP = 100  # a one-second watch with fewer events than this was not cut short by its time
_CATCH_UP_ROUNDS = 30


class _Identity(Wire):
    resource_version: str
    uid: str = ""


class _Subject(Wire):
    metadata: _Identity


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watches:
    """A Source. It never answers from a copy that it has reason to doubt: it catches up first, or raises."""

    def __init__(self, lists: Lists) -> None:
        self._lists = lists
        self._lock = threading.Lock()
        self._caches: dict[Query[Any], WatchCache[Any]] = {}

    def read(self, query: Query[R]) -> Mapping[str, R]:
        with self._lock:
            self._caches = {key: each for key, each in self._caches.items() if not each.unused}
            cache = self._caches.get(query)
            if cache is None or cache.query.decode != query.decode:
                if cache:
                    cache.close()
                cache = self._caches[query] = WatchCache(self._lists, query)
        return cache.read()

    def close(self) -> None:
        with self._lock:
            for cache in self._caches.values():
                cache.close()
            self._caches.clear()


class WatchCache(Generic[R]):
    """A thread follows the watch. On trouble that lasts it just ends, and the next reader puts things right."""

    def __init__(self, lists: Lists, query: Query[R]) -> None:
        self.query = query
        self._lists = lists
        self._client: Client = lists.client
        # The server ends each watch after this long, and that clean end is proof of life on a quiet cluster.
        self._span = min(60, math.ceil(self._client.timeout))
        self._reading = threading.Lock()  # one reader at a time, so that two never list at once
        self._lock = threading.Lock()
        self._records: dict[str, R] = {}
        self._version: str | None = None  # None: only a list can help
        self._generation = 0  # a follower of an earlier turn has been given up on, and may change nothing
        self._heard_at = self._listed_at = -math.inf
        self._read_at = time.monotonic()
        self._closed = self._refused = self._shared = False

    @property
    def unused(self) -> bool:
        return time.monotonic() - self._read_at > UNUSED_AFTER and not self._reading.locked()

    def close(self) -> None:
        self._closed = True

    def read(self) -> Mapping[str, R]:
        with self._reading:
            now = self._read_at = time.monotonic()
            with self._lock:
                if now - self._listed_at > RELIST_AFTER:
                    self._version = None
                if self._version and now - self._heard_at <= _longest_silence(self._span):
                    return self._share()
                self._generation += 1
                self._heard_at = -math.inf
            if not self._caught_up():
                self._list()
            self._read_at = time.monotonic()
            records = self._share()
            threading.Thread(target=self._follow, args=(self._generation,), name="watch", daemon=True).start()
            return records

    def _share(self) -> Mapping[str, R]:
        """Readers share the records until the next event, which then works on a copy."""
        self._shared = True
        return self._records

    def _list(self) -> None:
        self._version, self._records = None, {}  # first, or memory would double
        self._records, self._version = self._lists.snapshot(self.query)
        self._heard_at = self._listed_at = time.monotonic()

    def _caught_up(self) -> bool:
        """Takes the events that were missed, which is far cheaper than a list."""
        for _ in range(_CATCH_UP_ROUNDS if self._version else 0):
            try:
                if self._watch(self._generation, 1) < _CAUGHT_UP:
                    return True
            except ApiError:
                break
        return False

    def _follow(self, generation: int) -> None:
        failures = 0
        while generation == self._generation and not self._closed and not self.unused:
            try:
                self._watch(generation, 1 if failures else self._span)
                failures = 0
                continue
            except ClusterError as error:
                failures += 1
                delay = retry_delay(error, failures)
                self._log_interruption(error)
                with self._lock:
                    if generation == self._generation:
                        self._heard_at = -math.inf
                        if error.is_expired:
                            self._version = None
            if delay is None or self._client.stop.wait(delay):
                return
        with self._lock:
            if generation == self._generation:
                self._version, self._records = None, {}

    def _log_interruption(self, error: ClusterError) -> None:
        entry = log.bind(resource=str(self.query.resource), error=str(error))
        if error.is_refusal and not self._refused:
            self._refused = True
            entry.warning("watch_refused", note="until it is allowed, each sweep lists them again")
        else:
            entry.debug("watch_interrupted")

    def _watch(self, generation: int, span: int) -> int:
        """Applies one watch's events, and gives their number."""
        request = self.query.request(
            "watch",
            watch="true",
            allowWatchBookmarks="true",
            resourceVersion=self._version or "",
            timeoutSeconds=str(span),
        )
        started, count = time.monotonic(), 0
        with self._client.open(request, _longest_silence(span)) as chunks:
            for line in _lines(chunks):
                if not self._apply(generation, line):
                    raise ApiError(f"the watch of {self.query.resource} was given up")
                count += 1
        if time.monotonic() - started < span / 2:
            # A server that is shutting down, or a proxy. Either way it does not show that all was sent.
            raise ApiError(f"the watch of {self.query.resource} ended early")
        with self._lock:
            if generation == self._generation:
                self._heard_at = time.monotonic()
        return count

    def _apply(self, generation: int, line: bytes) -> bool:
        try:
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=ApiStatus)
                raise ApiError(f"cannot watch {self.query.resource}: {status.message}", status.code)
            identity = msgspec.json.decode(event.object, type=_Subject).metadata
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ApiError(f"cannot watch {self.query.resource}: an event is malformed") from None
        record = self.query.record(event.object) if event.type in ("ADDED", "MODIFIED") else None
        with self._lock:
            if generation != self._generation or self._closed:
                return False
            if self._shared and event.type != "BOOKMARK":
                self._records, self._shared = dict(self._records), False
            if record is not None:
                self._records[record.uid] = record
            elif event.type == "DELETED":
                self._records.pop(identity.uid, None)
            self._version = identity.resource_version
            if self._heard_at > -math.inf:  # after a break, only a watch that ran to its end restores trust
                self._heard_at = time.monotonic()
        return True


def _longest_silence(span: int) -> float:
    """How long a watch of this span may be silent."""
    return span * 1.1 + 2


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
    if rest:
        yield rest
