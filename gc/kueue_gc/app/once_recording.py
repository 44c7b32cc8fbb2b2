"""History for `run --once`, which records what its lists show. It is imported only with history on."""

import time
from collections.abc import Callable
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
_LAST_COMMIT_IF_INTERRUPTED = 3.0


class OnceRecording:
    """Sweep its `cluster` under its `brake`, inside a `with` block."""

    def __init__(
        self, cluster: Cluster, settings: Settings, namespaces: tuple[str, ...], is_leader: Callable[[], bool]
    ) -> None:
        ledger, policy, hooks = open_ledger(settings), to_policy(settings, namespaces), RecorderHooks(is_leader)
        self._recorder = Recorder(lambda: ledger, settings, policy, cluster.client, hooks, watching=False)
        assert isinstance(cluster.source, Lists)
        self.cluster = replace(cluster, source=replace(cluster.source, listener=self._recorder.handler))
        self.brake = HistoryBrake(lambda: self._recorder)

    def __enter__(self) -> None:
        self._recorder.start()

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        interrupted = raised is not None or self.cluster.client.stop.is_set()
        deadline = time.monotonic() + _PRUNE_FOR
        while not interrupted and not self.failure and self._recorder.prune() and time.monotonic() < deadline:
            pass
        self._recorder.close(_LAST_COMMIT_IF_INTERRUPTED if interrupted else _LAST_COMMIT)

    @property
    def failure(self) -> str | None:
        return self._recorder.failure
