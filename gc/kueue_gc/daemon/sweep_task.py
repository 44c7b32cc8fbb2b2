"""Runs the daemon's sweeps, and watches the brakes to start one when they let go and to tell Slack of the breaker."""

import threading
import time
from collections.abc import Callable
from typing import Any

import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.schedule import Task
from kueue_gc.sweep.announcement import announce_breaker
from kueue_gc.sweep.assembly import Assembly
from kueue_gc.sweep.brakes.brake import Cause, CauseKind
from kueue_gc.sweep.collector import Collector, log_sweep
from kueue_gc.sweep.outcome import Outcome

log = structlog.get_logger()


def run_sweep(
    collector: Collector, metrics: Metrics, stop: threading.Event, is_leader: Callable[[], bool]
) -> dict[str, Any] | None:
    """Returns the fields of the sweep's `sweep_finished`, or None if the process is ending."""
    started, succeeded, braked = time.monotonic(), False, False
    summary: dict[str, Any] = {"result": "error", "dry_run": collector.settings.dry_run, "held_back": None}
    try:
        live = collector.plan()
        metrics.show_plan(live.plan)
        swept = collector.sweep(live, stop, is_leader, metrics.count_result)
        if swept.result:
            metrics.deletes.labels(Outcome.DEFERRED.value).inc(swept.result.counts[Outcome.DEFERRED])
        summary = log_sweep(swept, time.monotonic() - started)
        succeeded, braked = swept.failure is None, swept.held_back is not None
    except StoppedError:
        return None
    except ClusterError as error:
        metrics.show_plan(None)
        summary["error"] = str(error)
        log.error("sweep_finished", **summary)
    except Exception:
        metrics.show_plan(None)
        log.exception("sweep_finished", **summary)
    metrics.sweep_duration.observe(time.monotonic() - started)
    if succeeded and (braked or not stop.is_set()):  # A sweep that a reload or a lost Lease cut short proves nothing.
        metrics.last_success.labels("sweep").set_to_current_time()
    metrics.sweeps.labels("success" if succeeded else "error").inc()
    return summary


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
