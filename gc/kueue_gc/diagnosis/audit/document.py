"""Writes an audit as JSON, and as log lines that have the same fields."""

from typing import Any

import structlog

from kueue_gc.core.durations import format_time
from kueue_gc.diagnosis.audit.summary import Audit, AuditStatus, QueueAudit
from kueue_gc.diagnosis.rules.findings import Finding, by_kind
from kueue_gc.diagnosis.rules.waits.causes import Waiting

log = structlog.get_logger()

WORST_FEW = 3  # The log, the table and Slack show this many findings of each kind.


def audit_document(audit: Audit, cluster: str | None) -> dict[str, Any]:
    return {
        "status": audit.status.value,
        "audit_timestamp": format_time(audit.at),
        "cluster": cluster,
        "degraded_cluster_queues": [queue.name for queue in audit.queues if queue.status is AuditStatus.ALERT],
        "queues": [_queue_entry(queue, audit.at) for queue in audit.queues],
        "findings": [_finding_entry(finding) for finding in audit.findings],
        "waiting": None if audit.waiting is None else [_waiting_entry(each) for each in audit.waiting],
        "errors": list(audit.errors),
        "warnings": list(audit.warnings),
    }


def log_audit(audit: Audit) -> None:
    """A nominal audit is one line for each queue, and no more."""
    for queue in audit.queues:
        write = log.info if queue.status is AuditStatus.NOMINAL else log.warning
        write("queue_audited", **_queue_entry(queue, audit.at))
    for findings in by_kind(audit.findings).values():
        for finding in findings[:WORST_FEW]:
            log.warning("audit_finding", **_finding_entry(finding), of_this_kind=len(findings))
    for warning in audit.warnings:
        log.warning("audit_warning", detail=warning)
    for error in audit.errors:
        log.error("audit_incomplete", status=audit.status.value, error=error)


def _queue_entry(queue: QueueAudit, at: float) -> dict[str, Any]:
    figures, limits = queue.figures, queue.thresholds
    mean, causes = figures.admissions.mean_wait, queue.waiting_by_cause
    return {
        "status": queue.status.value,
        "cluster_queue": queue.name,
        "pending_workloads": figures.pending,
        "admission_wait_seconds": figures.wait.seconds if figures.wait else None,
        "admitted_workloads": figures.admitted,
        "quota_reservation_percent": None if figures.quota_percent is None else round(figures.quota_percent, 2),
        "admitted_workloads_total": figures.admissions.total,
        "mean_admission_wait_seconds": None if mean is None else round(mean, 3),
        "audit_timestamp": format_time(at),
        "breaches": [check.value for check in queue.breaches],
        "thresholds": {"pending": limits.pending, "wait": limits.wait, "quota": limits.quota_percent},
        "stopped": queue.stopped,
        "longest_waiting": figures.wait.workload if figures.wait else None,
        "fullest_quota": f"{figures.fullest.flavor}/{figures.fullest.resource}" if figures.fullest else None,
        "waiting_by_cause": None if causes is None else {cause.value: count for cause, count in causes.items()},
    }


def _waiting_entry(waiting: Waiting) -> dict[str, Any]:
    return {
        "object": waiting.workload.key,
        "owner": waiting.workload.owner_name,
        "cluster_queue": waiting.cluster_queue,
        "cause": waiting.cause.kind.value,
        "message": waiting.cause.evidence,
        "since": format_time(waiting.since),
    }


def _finding_entry(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind.value,
        "object": finding.object,
        "cluster_queue": finding.cluster_queue,
        "cause": finding.cause,
        "detail": finding.detail,
        "advice": finding.advice,
    }
