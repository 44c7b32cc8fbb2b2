"""These are the daemon's Prometheus metrics. No label holds a Workload's name."""

import threading
import time
from collections import Counter as Tally
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import disable_created_metrics as _disable_created_metrics

from kueue_gc import __version__
from kueue_gc.console.gauges import PREFIX, ReplaceableGauge
from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.brakes.brake import Cause, HeldBack
from kueue_gc.sweep.outcome import Outcome, RemovalResult

FORGET_AFTER = 86400.0


class DeletionCounter:
    def __init__(self, counter: Counter, clock: Callable[[], float] = time.monotonic) -> None:
        self._counter, self._clock = counter, clock
        self._lock = threading.Lock()
        self._seen_at: dict[tuple[str, Reason], float] = {}  # This says when each series' namespace was last seen.

    def count(self, namespace: str, reason: Reason) -> None:
        with self._lock:
            self._counter.labels(namespace, reason.value).inc()
            self._seen_at[namespace, reason] = self._clock()

    def forget_gone(self, plan: Plan) -> None:
        """Drops the series of namespaces that are long gone. Where Namespaces are not read, it goes by Workloads."""
        present = {name for name, namespace in plan.inventory.namespaces.items() if not namespace.unreadable}
        present.update(verdict.workload.namespace for verdict in plan.verdicts)
        now = self._clock()
        with self._lock:
            for (namespace, reason), seen_at in list(self._seen_at.items()):
                if namespace in present:
                    self._seen_at[namespace, reason] = now
                elif now - seen_at >= FORGET_AFTER:
                    self._counter.remove(namespace, reason.value)
                    del self._seen_at[namespace, reason]


class Metrics:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        _disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(PREFIX, registry=self.registry)

        deleted = self.counter("workloads_deleted", "Workloads that are gone by our hand.", "namespace", "reason")
        self._deleted = DeletionCounter(deleted, clock)
        self.reclaimed = self.counter("reclaimed_bytes", "The size of those Workloads, as JSON.")
        self.released = self.counter("finalizers_released", "Times that Kueue's finalizer was removed.")
        self.deletes = self.counter("deletes", "Due Workloads, by what became of them in a sweep.", "outcome")
        self.sweeps = self.counter("sweeps", "Sweeps, dry runs included.", "result")
        self.reloads = self.counter("config_reloads", "Changes of the config file.", "result")
        self.notifications = self.counter("notifications", "Attempts to post to Slack.", "result")
        self.history_records = self.counter("history_records", "Writes of a Workload's record to the history store.")
        self.history_errors = self.counter("history_errors", "Failed uses of the history store.")
        # Each series starts at 0, because one that first appears at 1 shows no increase.
        for outcome in Outcome:
            self.deletes.labels(outcome.value)
        for result in ("success", "error"):
            self.sweeps.labels(result)
            self.reloads.labels(result)
            self.notifications.labels(result)

        self.workloads = ReplaceableGauge(
            self.registry, "workloads", "Workloads in the last plan.", ["action", "reason"]
        )
        self.last_success = self.gauge("last_success_timestamp_seconds", "When a task last succeeded.", "task")
        self.dry_run = self.gauge("dry_run", "1 while nothing is deleted.")
        self.leader = self.gauge("leader", "1 while this process may sweep and audit.")
        self._held_back = self.gauge("held_back", "1 for each brake that holds deletes back.", "cause")
        self.history_lag = self.gauge("history_lag_seconds", "The age of the oldest change that history may lack.")
        self.rate = self.gauge("delete_rate_limit", "The deletes a second that pacing allows now.")
        self.gauge("build_info", "Always 1.", "version").labels(__version__).set(1)

        self.sweep_duration = self._histogram(
            "sweep_duration_seconds",
            "From the start of a sweep to its end.",
            (0.1, 1, 5, 15, 60, 300, 900, 3600),
        )
        self.lateness = self._histogram(
            "deletion_lateness_seconds",
            "From due to gone.",
            (1, 2, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400),
        )
        self.requests = self._histogram(
            "api_request_duration_seconds",
            "Requests to the API server, except watches.",
            (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30),
            "verb",
        )

    def counter(self, name: str, documentation: str, *labels: str) -> Counter:
        return Counter(name, documentation, labels, namespace=PREFIX, registry=self.registry)

    def gauge(self, name: str, documentation: str, *labels: str) -> Gauge:
        return Gauge(name, documentation, labels, namespace=PREFIX, registry=self.registry)

    def _histogram(self, name: str, documentation: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(name, documentation, labels, namespace=PREFIX, registry=self.registry, buckets=buckets)

    def show_plan(self, plan: Plan | None) -> None:
        reasons = Tally(verdict.reason for verdict in plan.verdicts) if plan else Tally()
        self.workloads.replace({(reason.action.value, reason.value): count for reason, count in reasons.items()})
        if plan:
            self._deleted.forget_gone(plan)

    def follow_brakes(self, holding: Callable[[], list[HeldBack]]) -> None:
        def applies(cause: Cause) -> bool:
            return any(each.cause is cause for each in holding())

        for cause in Cause:
            self._held_back.labels(cause.value).set_function(partial(applies, cause))

    def forget_success(self, task: str) -> None:
        """Drops the timestamp of a task that this process no longer runs."""
        with suppress(KeyError):
            self.last_success.remove(task)

    def count_notification(self, succeeded: bool) -> None:
        self.notifications.labels("success" if succeeded else "error").inc()

    def count_result(self, verdict: Verdict, result: RemovalResult) -> None:
        if result.outcome is not Outcome.DEFERRED:  # Deferred Workloads are counted together when the sweep ends.
            self.deletes.labels(result.outcome.value).inc()
        if result.released:
            self.released.inc()
        if result.outcome is Outcome.DELETED:
            self._deleted.count(verdict.workload.namespace, verdict.reason)
            self.reclaimed.inc(verdict.workload.size)
            if verdict.due_at is not None:
                self.lateness.observe(max(0, time.time() - verdict.due_at))
