"""The daemon's recorder: there is one while history is on and this replica leads. Otherwise none of it is loaded."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from kueue_gc.api.listener import Listener
from kueue_gc.cluster.inventory import gather
from kueue_gc.config.settings import Settings
from kueue_gc.core.policy import Policy
from kueue_gc.daemon.connection import Connection
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.sweep.brakes.brake import Brake

if TYPE_CHECKING:
    from kueue_gc.history.recording.recorder import Recorder
    from kueue_gc.history.recording.resyncer import Resyncer

_LAST_COMMIT = 3.0  # seconds


class _Running(NamedTuple):
    recorder: "Recorder"
    resyncer: "Resyncer"


def check_history(settings: Settings) -> None:
    """Raises ConfigError for settings with which nothing could ever be recorded."""
    if settings.history.enabled:
        from kueue_gc.history.store.writer import check_cluster_name

        check_cluster_name(settings)


class Recording:
    def __init__(self, connection: Connection, metrics: Metrics, is_leader: Callable[[], bool]) -> None:
        self._connection, self._metrics, self._is_leader = connection, metrics, is_leader
        self._lock = threading.Lock()
        self._running: _Running | None = None
        self._made_for: object = None
        self._closed = False
        self._settings: Settings
        self._policy: Policy
        metrics.history_lag.set_function(lambda: recorder.lag if (recorder := self._recorder()) else 0)

    def _recorder(self) -> "Recorder | None":
        return running.recorder if (running := self._running) else None

    def brakes(self, settings: Settings) -> list[Brake]:
        if not settings.history.enabled:
            return []
        from kueue_gc.sweep.brakes.history import HistoryBrake

        return [HistoryBrake(self._recorder)]

    def configure(self, settings: Settings, policy: Policy) -> None:
        """The policy must be the sweep's, or the two would not share their watches."""
        with self._lock:
            self._settings, self._policy = settings, policy
            # A new recorder needs new lists, so it is made only for a change that concerns it.
            needs = (settings.history, settings.cluster_name, settings.api.timeout, policy.scope, policy.owner_rules)
            if needs != self._made_for:
                self._made_for = needs
                self._restart(self._is_leader(), _LAST_COMMIT)

    def change_role(self, leading: bool) -> None:
        with self._lock:
            self._restart(leading, patience=0)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._restart(False, _LAST_COMMIT)

    def _restart(self, leading: bool, patience: float) -> None:
        running, self._running = self._running, None
        self._connection.listener.target = Listener()
        if running:
            running.resyncer.close()
            running.recorder.close(patience)
        if leading and self._settings.history.enabled and not self._closed:
            self._start()

    def _start(self) -> None:
        from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
        from kueue_gc.history.recording.resyncer import Resyncer
        from kueue_gc.history.store.writer import open_ledger

        settings, connection, metrics = self._settings, self._connection, self._metrics
        hooks = RecorderHooks(self._is_leader, metrics.history_records.inc, metrics.history_errors.inc)
        recorder = Recorder(lambda: open_ledger(settings), settings, self._policy, connection.client, hooks, True)
        cluster = replace(connection.for_audits, gone_pods=set())
        resyncer = Resyncer(recorder, lambda: gather(cluster, self._policy)[0], connection.list_again)
        self._running = _Running(recorder, resyncer)
        connection.listener.target = recorder.handler
        recorder.start()
        resyncer.start()
