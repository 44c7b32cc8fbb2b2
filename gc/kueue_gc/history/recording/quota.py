"""Notes each ClusterQueue's nominal quota as it changes.

It reads the same watch as the audit, so the two cost one. An event on that watch only wakes its thread, which then
reads the cache and saves the whole picture; the store works out what changed. No delete waits for any of this, and a
ClusterQueue that may not be read leaves only `usage` without its figures.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.listener import Listener, Relay
from kueue_gc.api.query import Query
from kueue_gc.core.policy import Scope
from kueue_gc.core.records import KUEUE_GROUP
from kueue_gc.history.lives.quota import QueueQuota, QuotaSnapshot

log = structlog.get_logger()

# All of these are in seconds.
_SHORTEST_PAUSE = 0.5  # A busy queue's status changes all the time, so reads are at least this far apart.
_LONGEST_PAUSE = 60.0
_SAVE_EVERY = 60.0  # The store may have come back from a backup, so even an unchanged quota is saved again.

_MOST_UNSAVED = 100  # While the store is away, only this many of the latest changes are kept.


class QuotaRecorder(Relay):
    """It stands between the watches and the recorder's event handler, and passes everything on."""

    def __init__(
        self,
        handler: Listener,
        read: Callable[[], Mapping[str, QueueQuota]],
        save: Callable[[QuotaSnapshot], bool],
        scope: Scope,
        now: Callable[[], float],
    ) -> None:
        """`save` returns False if the store failed."""
        self.target, self._read, self._save, self._now = handler, read, save, now
        self._all_namespaces = _leaves_nothing_out(scope)
        self._unsaved: deque[QuotaSnapshot] = deque(maxlen=_MOST_UNSAVED)
        self._latest: QuotaSnapshot | None = None
        self._wake, self._closed = threading.Event(), threading.Event()
        # The watch's thread and this one both set this flag. The GIL makes each assignment atomic.
        self._is_broken = False
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._work, name="quota", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def saw(self, query: Query[Any], raw: msgspec.Raw, uid: str = "") -> None:
        super().saw(query, raw, uid)
        self._notice(query)

    def deleted(self, query: Query[Any], raw: msgspec.Raw) -> None:
        super().deleted(query, raw)
        self._notice(query)

    def watch_broke(self, query: Query[Any]) -> None:
        super().watch_broke(query)
        if self._notice(query):
            self._is_broken = True

    def _notice(self, query: Query[Any]) -> bool:
        """Wakes the thread for an event of ClusterQueues that its own read did not cause, and says whether it did."""
        is_of_queues = query.resource.plural == "clusterqueues" and query.resource.group == KUEUE_GROUP
        if not is_of_queues or threading.current_thread() is self._thread:
            return False
        self._wake.set()
        return True

    def record(self) -> None:
        """Reads the quota, and saves it if it has changed or has not been saved for a while. It raises nothing."""
        try:
            queues = self._read()
        except StoppedError:
            return
        except ClusterError as error:
            if error.is_refusal and str(error) != self._failure:
                log.warning("quota_not_recorded", error=str(error), note="usage cannot show borrowed or unused quota")
            self._failure = str(error)
        else:
            # Kueue's times are cut to whole seconds, so a job that new quota lets in must not seem to come first.
            snapshot, latest = QuotaSnapshot(math.floor(self._now()), queues, self._all_namespaces), self._latest
            is_due = latest and not self._unsaved and snapshot.at - latest.at >= _SAVE_EVERY
            if latest is None or queues != latest.queues or is_due:
                self._unsaved.append(snapshot)
                self._latest = snapshot
            self._failure = None
        while self._unsaved and not self._closed.is_set() and self._save(self._unsaved[0]):
            self._unsaved.popleft()

    def _work(self) -> None:
        pause = _SHORTEST_PAUSE
        while not self._closed.is_set():
            self._wake.clear()
            was_broken, self._is_broken = self._is_broken, False
            try:
                self.record()
            except Exception:
                log.exception("unexpected_error", task="quota")
                was_broken = True
            # A watch that keeps breaking, as one does that is not allowed, makes each read a list.
            pause = min(2 * pause, _LONGEST_PAUSE) if was_broken or self._failure else _SHORTEST_PAUSE
            self._closed.wait(pause)
            if not (self._failure or self._unsaved):
                self._wake.wait(_SAVE_EVERY)


def _leaves_nothing_out(scope: Scope) -> bool:
    names_all = not scope.namespaces or "*" in scope.namespaces
    return names_all and not (scope.exclude_namespaces or scope.only or scope.namespace_selector.terms)
