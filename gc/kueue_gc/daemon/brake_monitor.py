"""The daemon watches its brakes, to start a sweep when one lets go and to tell Slack about the breaker."""

import threading
from typing import Any

from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.schedule import Task
from kueue_gc.sweep.announcement import announce_breaker
from kueue_gc.sweep.assembly import Assembly
from kueue_gc.sweep.brakes.brake import Cause, CauseKind
from kueue_gc.sweep.collector import Collector


class BrakeMonitor:
    """One monitor outlives every reload. Call `follow` with each new collector."""

    def __init__(self, assembly: Assembly, metrics: Metrics) -> None:
        self._assembly, self._metrics = assembly, metrics
        # Posting is a task of its own, so that Slack can delay no sweep.
        self.posts = Task("breaker notification", self._post)
        self._collector: Collector
        self._causes: set[Cause] = set()
        self._approvals_taken = 0
        # The sweep's thread sets this and the main thread clears it.
        self._stopped_last_sweep: str | None = None

    def follow(self, collector: Collector) -> None:
        self._collector = collector
        self._metrics.follow_brakes(collector.holding)

    @property
    def is_tripped(self) -> bool:
        return self._assembly.breaker.state.trip is not None

    def after_sweep(self, summary: dict[str, Any]) -> None:
        self._stopped_last_sweep = summary.get("held_back")
        self._assembly.publish_sweep(summary)
        self.posts.trigger()

    def has_let_go(self) -> bool:
        """Says whether a brake has stopped holding since the last call, so that a sweep should start."""
        before, self._causes = self._causes, {each.cause for each in self._collector.holding()}
        let_go = any(cause.kind is CauseKind.WAIT for cause in before - self._causes)
        if lease := self._assembly.own_lease:
            if before != self._causes:
                lease.read_soon()
            if self._approvals_taken != lease.approvals_taken:
                self._approvals_taken, let_go = lease.approvals_taken, True
                self.posts.trigger()
            if self._stopped_last_sweep == Cause.LEASE_UNREADABLE and Cause.LEASE_UNREADABLE not in self._causes:
                self._stopped_last_sweep, let_go = None, True
        return let_go

    def _post(self, stop: threading.Event) -> None:
        if self._assembly.is_leader():
            settings = self._collector.settings
            cluster = self._collector.cluster.name(settings.cluster_name)
            announce_breaker(self._assembly, settings, cluster, stop, self._metrics.count_notification)
