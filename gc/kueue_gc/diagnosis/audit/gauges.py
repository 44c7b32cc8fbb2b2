"""Shows the last audit as gauges. What could not be measured has no series."""

from collections import Counter

from prometheus_client import CollectorRegistry

from kueue_gc.console.gauges import ReplaceableGauge
from kueue_gc.diagnosis.audit.figures import Check
from kueue_gc.diagnosis.audit.summary import Audit
from kueue_gc.diagnosis.rules.findings import FindingKind

_FIGURES = {
    Check.PENDING: ("audit_pending_workloads", "Workloads that are pending in the ClusterQueue."),
    Check.WAIT: ("audit_admission_wait_seconds", "The longest wait among its unadmitted Workloads."),
    Check.QUOTA: ("audit_quota_reservation_ratio", "The reserved share of its fullest quota."),
}


class AuditGauges:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._figures = {
            check: ReplaceableGauge(registry, *names, ["cluster_queue"]) for check, names in _FIGURES.items()
        }
        labels = ["cluster_queue", "check"]
        self._breach = ReplaceableGauge(registry, "audit_breach", "1 while the check is in breach, else 0.", labels)
        self._threshold = ReplaceableGauge(
            registry, "audit_threshold", "The check's limit, in its gauge's unit.", labels
        )
        self._findings = ReplaceableGauge(registry, "audit_findings", "Findings in the last audit.", ["kind"])
        self._waiting = ReplaceableGauge(
            registry, "audit_waiting_workloads", "Workloads that wait, by cause.", ["cluster_queue", "cause"]
        )

    def show(self, audit: Audit | None) -> None:
        figures: dict[Check, dict[tuple[str, ...], float]] = {check: {} for check in Check}
        breach: dict[tuple[str, ...], float] = {}
        threshold: dict[tuple[str, ...], float] = {}
        for queue in audit.queues if audit and not audit.blind else ():
            for check in Check:
                value, limit = queue.figures.values[check], queue.thresholds.of(check)
                scale = 100 if check is Check.QUOTA else 1
                if value is not None:
                    figures[check][queue.name,] = value / scale
                if value is not None or check in queue.breaches:
                    breach[queue.name, check.value] = float(check in queue.breaches)
                if limit is not None and queue.exists:
                    threshold[queue.name, check.value] = limit / scale
        for check, gauge in self._figures.items():
            gauge.replace(figures[check])
        self._breach.replace(breach)
        self._threshold.replace(threshold)
        existing = {queue.name for queue in (audit.queues if audit else ()) if queue.exists}
        waiting: Counter[tuple[str, ...]] = Counter()
        for each in (audit and audit.waiting) or ():
            waiting[each.cluster_queue if each.cluster_queue in existing else "", each.cause.kind.value] += 1
        self._waiting.replace(waiting)
        counts = Counter(finding.kind for finding in audit.findings) if audit else Counter()
        known = [kind for kind in FindingKind if audit and (counts[kind] or kind not in audit.unchecked)]
        self._findings.replace({(kind.value,): counts[kind] for kind in known})
