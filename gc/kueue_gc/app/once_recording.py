"""History for `run --once`, which records what its lists show. It is imported only with history on."""

import time
from dataclasses import replace

from kueue_gc.api.lists import Lists
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
from kueue_gc.history.store.writer import open_ledger
from kueue_gc.sweep.brakes.history import HistoryBrake

_PRUNE_FOR = 10.0  # seconds; the next run carries on
_LAST_COMMIT = 30.0


class OnceRecording:
    """Sweep `cluster` under `brake`. The store is touched only between `start` and `finish`."""

    def __init__(self, cluster: Cluster, settings: Settings, namespaces: tuple[str, ...]) -> None:
        ledger, policy = open_ledger(settings), to_policy(settings, namespaces)
        self._recorder = Recorder(lambda: ledger, settings, policy, cluster.client, RecorderHooks(), watching=False)
        self._started = False
        assert isinstance(cluster.source, Lists)
        self.cluster = replace(cluster, source=replace(cluster.source, listener=self._recorder.intake))
        self.brake = HistoryBrake(lambda: self._recorder)

    def start(self) -> None:
        self._started = True
        self._recorder.start()

    def finish(self, prune: bool) -> None:
        deadline = time.monotonic() + _PRUNE_FOR
        while prune and not self._recorder.failure and self._recorder.prune() and time.monotonic() < deadline:
            pass
        if self._started:
            self._recorder.close(_LAST_COMMIT)

    @property
    def failure(self) -> str | None:
        return self._recorder.failure
