"""This module runs a recorder while history is on and the process leads. Only then is the store imported."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import structlog

from kueue_gc.api.listener import Listener, Relay
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.policy import Policy
from kueue_gc.history.recording.journal import Journal

if TYPE_CHECKING:
    from kueue_gc.history.lives.quota import QueueQuota
    from kueue_gc.history.recording.backlog import Backlog
    from kueue_gc.history.recording.quota import QuotaRecorder
    from kueue_gc.history.recording.recorder import Recorder
    from kueue_gc.history.recording.resyncer import Resyncer

log = structlog.get_logger()

LAST_COMMIT = 3.0  # A recorder that is being stopped gets this many seconds to commit what it has.


@dataclass(frozen=True)
class EventSource:
    """Tells the recorder where its events come from: the daemon's watches, or the lists of `run --once`."""

    relay: Relay  # The lists and watches pass every object to this.
    cluster: Callable[[], Cluster]  # This is a function, because a reload may replace the connection.
    read_quota: Callable[[Cluster], Mapping[str, "QueueQuota"]]  # The audit provides this, to share its watch.
    list_again: Callable[[], None] | None = None  # This is None where there are no watches.
    on_written: Callable[[int], None] = lambda records: None
    on_error: Callable[[], None] = lambda: None


class _Running(NamedTuple):
    recorder: "Recorder"
    resyncer: "Resyncer | None"
    quota: "QuotaRecorder"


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
        self._lock = threading.Lock()
        # Other threads read this without the lock. It is replaced in one assignment, which the GIL makes atomic.
        self._running: _Running | None = None
        self._made_for: object = None
        self._unsaved: Backlog | None = None  # The last recorder could not commit this, so the next one takes it over.
        self._closed = False
        self._migrations: set[threading.Thread] = set()  # These threads are migrating the store, or waiting to.
        self._settings: Settings
        self._policy: Policy

    @property
    def recorder(self) -> "Recorder | None":
        return running.recorder if (running := self._running) else None

    @property
    def lag(self) -> float:
        return recorder.lag if (recorder := self.recorder) else 0

    @property
    def threads(self) -> list[WatchedThread]:
        running = self._running
        return [each.thread for each in (running.recorder, running.resyncer) if each] if running else []

    @property
    def is_migrating(self) -> bool:
        return bool(self._migrations)

    def journal(self, settings: Settings) -> Journal | None:
        return Journal(lambda: self.recorder) if settings.history.enabled else None

    def configure(self, settings: Settings, policy: Policy) -> None:
        """The policy must be the sweep's, or the recorder and the sweep would not share their watches."""
        with self._lock:
            if (recorder := self.recorder) and _destination(settings) != _destination(self._settings):
                recorder.lose_coverage()
            self._settings, self._policy = settings, policy
            # A new recorder needs new lists, so it is made only for a change that concerns it.
            needs = (settings.history, settings.cluster_name, settings.api.timeout, policy.scope, policy.owner_rules)
            if needs != self._made_for:
                self._made_for = needs
                self._restart(self._is_leader(), LAST_COMMIT)

    def change_role(self, leading: bool) -> None:
        with self._lock:
            self._restart(leading, patience=0)

    def record_quota(self) -> None:
        """`run --once` calls this after its sweep. A daemon's recorder follows the quota by itself."""
        if running := self._running:
            running.quota.record()

    def prune_for(self, seconds: float) -> None:
        """`run --once` calls this after its sweep. A daemon's recorder prunes by itself."""
        recorder, deadline = self.recorder, time.monotonic() + seconds
        while recorder and recorder.prune() and time.monotonic() < deadline:
            pass

    def close(self, patience: float = LAST_COMMIT) -> None:
        """Stops recording for good, and waits up to `patience` seconds for the last commit."""
        with self._lock:
            self._closed = True
            self._restart(False, patience)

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
        running, self._running = self._running, None
        self._events.relay.target = Listener()
        if running:
            running.quota.close()
            if running.resyncer:
                running.resyncer.close()
            running.recorder.close(patience)
            self._unsaved = running.recorder.backlog
        if leading and self._settings.history.enabled and not self._closed:
            self._start()

    def _start(self) -> None:
        from kueue_gc.history.recording.quota import QuotaRecorder
        from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
        from kueue_gc.history.recording.resyncer import Resyncer
        from kueue_gc.history.store.writer import open_store

        settings, events, resyncer = self._settings, self._events, None
        cluster = replace(events.cluster(), gone_pods=set())
        hooks = RecorderHooks(self._is_leader, events.on_written, events.on_error)
        backlog = None if self._unsaved is None else self._unsaved.for_next_recorder()
        self._unsaved = None
        watching = events.list_again is not None
        store = partial(open_store, settings, spare_daemon=not watching, migrating=self._migrating)
        recorder = Recorder(store, settings, self._policy, cluster.client, hooks, watching, backlog)
        if events.list_again:
            resyncer = Resyncer(recorder, lambda: gather(cluster, self._policy)[0], events.list_again)
        read_quota = partial(events.read_quota, cluster)
        quota = QuotaRecorder(recorder.handler, read_quota, recorder.save_quota, self._policy.scope, recorder.now)
        self._running = _Running(recorder, resyncer, quota)
        events.relay.target = quota  # Every event goes this way, and the QuotaRecorder passes it on to the handler.
        recorder.start()
        if resyncer:
            resyncer.start()
            quota.start()
