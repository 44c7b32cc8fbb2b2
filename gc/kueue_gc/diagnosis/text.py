"""Puts an audit's figures into the words that the table and Slack share."""

from kueue_gc.core.durations import format_duration
from kueue_gc.core.quantities import format_quantity
from kueue_gc.diagnosis.rules.audit import Audit, AuditStatus, QueueAudit
from kueue_gc.diagnosis.rules.queue_checks import Check


def headline(audit: Audit) -> str:
    if audit.blind:
        return f"{audit.status}: the ClusterQueues could not be read"
    troubled = sum(queue.status is AuditStatus.ALERT for queue in audit.queues)
    total = counted(len(audit.queues), "ClusterQueue")
    if audit.status is AuditStatus.ALERT:
        return f"{audit.status}: {troubled:,} of {total} in trouble, {counted(len(audit.findings), 'finding')}"
    if audit.status is AuditStatus.UNKNOWN:
        return f"{audit.status}: some figures could not be read"
    return f"{audit.status}: {total}, no breach and no finding"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(queue: QueueAudit, check: Check) -> str:
    value = queue.figures.values[check]
    if value is None:
        return "unknown" if check in queue.figures.unread else "none"
    return _in_unit(check, value)


def threshold(queue: QueueAudit, check: Check) -> str:
    value = queue.thresholds.of(check)
    return "off" if value is None else _in_unit(check, value)


def mean_wait(queue: QueueAudit) -> str | None:
    mean = queue.figures.admissions.mean_wait
    return None if mean is None else format_duration(round(mean, 1 if mean < 60 else 0))


def causes(queue: QueueAudit) -> str | None:
    """Says why a queue's Workloads wait, as in "70 quota, 3 too-large". The result holds no text from the cluster."""
    return ", ".join(f"{count:,} {cause}" for cause, count in (queue.waiting_by_cause or {}).items()) or None


def evidence(queue: QueueAudit, check: Check) -> str | None:
    """Names the Workload or the quota that a figure comes from."""
    wait, quota = queue.figures.wait, queue.figures.fullest
    if check is Check.WAIT and wait and wait.workload:
        return f"{wait.workload} has waited longest"
    if check is Check.QUOTA and quota and quota.reserved is not None:
        amounts = f"{format_quantity(quota.reserved)} of {format_quantity(quota.nominal + quota.borrowable)}"
        return f"{amounts} {quota.resource} reserved in flavor {quota.flavor}"
    return None


def _in_unit(check: Check, value: float) -> str:
    if check is Check.WAIT:
        return format_duration(value)
    return f"{round(value, 2):g}%" if check is Check.QUOTA else f"{value:,}"
