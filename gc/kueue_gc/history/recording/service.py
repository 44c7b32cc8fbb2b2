"""Runs a recorder while history is on and the process leads. Only then is the rest of history imported."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import structlog

from kueue_gc.api.watch import Watches
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.policy import Policy

if TYPE_CHECKING:
    from kueue_gc.history.recording.events import Backlog
    from kueue_gc.history.recording.journal import Journal
    from kueue_gc.history.recording.recorder import Recorder
    from kueue_gc.history.records.quota import QueueQuota

log = structlog.get_logger()

# All of these are in seconds.
_LAST_COMMIT = 3.0  # A recorder that is being stopped gets this long to commit what it has.
_LAST_COMMIT_OF_A_RUN = 30.0
_PRUNE_FOR = 10.0  # `run --once` prunes for this long at most, and the next run carries on.


@dataclass(frozen=True)
class EventSource:
    """Tells the recorder where its events come from: the daemon's watches, or the lists of `run --once`."""

    cluster: Callable[[], Cluster]  # This is a function, because a reload may replace the connection.
    read_quota: Callable[[Cluster], Mapping[str, "QueueQuota"]]  # The audit provides this, to share its watch.
    on_written: Callable[[int], None] = lambda records: None
    on_error: Callable[[], None] = lambda: None


def check_history(settings: Settings) -> None:
    """Raises ConfigError for settings with which nothing could ever be recorded."""
    if settings.history.enabled:
        from kueue_gc.history.store.database import check_can_record

        check_can_record(settings)


def _destination(settings: Settings) -> object:
    """Records go to this store, under this name. Those that went elsewhere are no longer kept up to date."""
    return settings.history.url, settings.history.url_file, settings.cluster_name


class Recording:
    """Starts, replaces and stops the process's recorder as the settings and the lead change."""

    def __init__(self, events: EventSource, is_leader: Callable[[], bool]) -> None:
        self._events, self._is_leader = events, is_leader
        self._lock = threading.Lock()  # Whoever changes anything below holds this.
        self.recorder: Recorder | None = None
        self._made_for: object = None
        self._unsaved: Backlog | None = None  # The last recorder could not commit this, so the next one takes it over.
        self._closed = False
        self._migrations: set[threading.Thread] = set()  # These threads are migrating the store, or waiting to.
        self._settings: Settings
        self._policy: Policy

    @property
    def lag(self) -> float:
        return recorder.lag if (recorder := self.recorder) else 0

    @property
    def threads(self) -> list[WatchedThread]:
        return [recorder.thread] if (recorder := self.recorder) else []

    @property
    def is_migrating(self) -> bool:
        return bool(self._migrations)

    def journal(self, settings: Settings) -> "Journal | None":
        if not settings.history.enabled:
            return None
        from kueue_gc.history.recording.journal import Journal

        return Journal(lambda: self.recorder)

    def configure(self, settings: Settings, policy: Policy) -> None:
        with self._lock:
            if self.recorder and _destination(settings) != _destination(self._settings):
                self.recorder.lose_coverage()
            self._settings, self._policy = settings, policy
            # A new recorder needs new lists, so it is made only for a change that concerns it.
            needs = (settings.history, settings.cluster_name, settings.api.timeout, policy.scope, policy.owner_rules)
            if needs != self._made_for:
                self._made_for = needs
                self._restart(self._is_leader(), _LAST_COMMIT)
            elif self.recorder and self.recorder.subscription:
                self.recorder.subscription.policy = policy

    def change_role(self, leading: bool) -> None:
        with self._lock:
            self._restart(leading, patience=0)

    def finish_run(self, interrupted: bool) -> str | None:
        """Ends a `run --once` with what a daemon's recorder does by itself. Returns why the store failed, if it did."""
        recorder = self.recorder
        if recorder and not interrupted:
            recorder.quota.record()
            recorder.prune(_PRUNE_FOR)
        self.close(_LAST_COMMIT if interrupted else _LAST_COMMIT_OF_A_RUN)
        return recorder.failure if recorder else None

    def close(self, patience: float = _LAST_COMMIT) -> None:
        """Stops recording for good, and waits up to `patience` seconds for the last commit."""
        with self._lock:
            self._closed, recorder = True, self.recorder
            self._restart(False, patience)
            if recorder and recorder.backlog and (recorder.failure or recorder.thread.is_alive()):
                note = "the store was away at the stop, so Workloads that are gone by the next start may have no record"
                log.warning("history_events_dropped", events=len(recorder.backlog), note=note)

    @contextmanager
    def _migrating(self) -> Iterator[None]:
        log.info("history_migrating", note="nothing is deleted until the store has this release's format")
        thread, started = threading.current_thread(), time.monotonic()
        self._migrations.add(thread)
        try:
            yield
        finally:
            self._migrations.remove(thread)
        log.info("history_migrated", seconds=round(time.monotonic() - started, 3))

    def _restart(self, leading: bool, patience: float) -> None:
        recorder, self.recorder = self.recorder, None
        if recorder:
            recorder.close(patience)
            self._unsaved = recorder.backlog
        if leading and self._settings.history.enabled and not self._closed:
            self._start()

    def _start(self) -> None:
        from kueue_gc.history.recording.events import Backlog
        from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
        from kueue_gc.history.store.writer import open_store

        events, cluster = self._events, self._events.cluster()
        hooks = RecorderHooks(events.read_quota, self._is_leader, events.on_written, events.on_error)
        is_daemon = isinstance(cluster.source, Watches)
        store = partial(open_store, self._settings, spare_daemon=not is_daemon, migrating=self._migrating)
        backlog = Backlog() if self._unsaved is None else self._unsaved.for_next_recorder()
        takes_over = self._unsaved is not None or self._settings.leader_election.enabled
        recorder = Recorder(store, self._settings, self._policy, cluster, hooks, backlog, takes_over)
        recorder.listen()
        recorder.thread.start()
        self.recorder, self._unsaved = recorder, None
