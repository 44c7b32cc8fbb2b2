"""The daemon's side of the brakes: it starts a sweep when one lets go, and tells Slack about the breaker."""

import threading
from collections.abc import Callable
from typing import Any

from kueue_gc.api.client import Client
from kueue_gc.config.settings import Settings
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.schedule import Task
from kueue_gc.sweep.brakes.announcing import announce
from kueue_gc.sweep.brakes.assembly import BrakeAssembly, BrakeFlags
from kueue_gc.sweep.brakes.causes import Cause
from kueue_gc.sweep.collector import Collector


class Braking:
    """One of these outlives every reload."""

    def __init__(self, flags: BrakeFlags, metrics: Metrics, is_leader: Callable[[], bool]) -> None:
        self._flags, self._metrics, self._is_leader = flags, metrics, is_leader
        self.posts = Task("breaker notification", self._post)  # a task of its own, so that Slack can delay no sweep
        self.assembly: BrakeAssembly
        self._collector: Collector
        self._causes: set[Cause] = set()
        self._approvals_taken = 0
        self._stopped_last_sweep: str | None = None

    def connect(self, client: Client, settings: Settings) -> None:
        self.assembly = BrakeAssembly(client, settings, self._flags, is_daemon=True)

    def follow(self, collector: Collector) -> None:
        self._collector = collector
        self._metrics.follow_brakes(collector.brakes.holding)
        self.assembly.follow(collector.settings, collector.brakes.holding)

    @property
    def is_tripped(self) -> bool:
        return self.assembly.memory.state.trip is not None

    def after_sweep(self, summary: dict[str, Any]) -> None:
        self._stopped_last_sweep = summary.get("held_back")
        self.assembly.publish(summary)
        self.posts.trigger()

    def has_let_go(self) -> bool:
        """Whether a brake has stopped holding since the last call, so that deleting should start."""
        before, self._causes = self._causes, {each.cause for each in self._collector.brakes.holding()}
        let_go = bool((before - self._causes) & {Cause.PAUSED, Cause.OUTSIDE_WINDOW})
        if lease := self.assembly.own_lease:
            if before != self._causes:
                lease.look_soon()
            if self._approvals_taken != lease.approvals_taken:
                self._approvals_taken, let_go = lease.approvals_taken, True
                self.posts.trigger()
            if self._stopped_last_sweep == Cause.LEASE_UNREADABLE and Cause.LEASE_UNREADABLE not in self._causes:
                self._stopped_last_sweep, let_go = None, True
        return let_go

    def _post(self, stop: threading.Event) -> None:
        if self._is_leader():
            settings = self._collector.settings
            announce(self.assembly, settings, self._collector.cluster.name(settings.cluster_name), stop, self._count)

    def _count(self, succeeded: bool) -> None:
        self._metrics.notifications.labels("success" if succeeded else "error").inc()
