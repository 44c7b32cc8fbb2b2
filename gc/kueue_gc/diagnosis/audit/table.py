"""Prints an audit for a person: each queue's figures beside its thresholds, and then what was found.

Slack's messages use the same words for the figures.
"""

from collections.abc import Sequence

from rich.console import Console

from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_age, format_duration, format_time
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.words import counted
from kueue_gc.diagnosis.audit.document import WORST_FEW
from kueue_gc.diagnosis.audit.figures import Check
from kueue_gc.diagnosis.audit.summary import Audit, AuditStatus, QueueAudit
from kueue_gc.diagnosis.rules.findings import by_kind
from kueue_gc.diagnosis.rules.waits.causes import CauseKind, Waiting

_MOST_CAUSES = 20
_STYLES = {AuditStatus.ALERT: "bold red", AuditStatus.UNKNOWN: "bold yellow", AuditStatus.NOMINAL: "bold green"}


def write_audit_table(audit: Audit, cluster: str | None, every_finding: bool = False) -> None:
    console = open_console()
    say(console, f"{headline(audit)}.", _STYLES[audit.status])
    say(console, f"Audited {f'{cluster} ' if cluster else ''}at {format_time(audit.at)}.")
    show_warnings(console, audit.warnings)
    if audit.queues:
        _queues(console, sorted(audit.queues, key=lambda queue: list(AuditStatus).index(queue.status)))
    if audit.waiting:
        _waiting(console, audit.waiting, audit.at, every_finding)
    for kind, findings in by_kind(audit.findings).items():
        shown = findings if every_finding else findings[:WORST_FEW]
        say(console)
        say(console, f"{kind} ({len(findings):,})", "bold")
        for finding in shown:
            where = f" in {finding.cluster_queue}" if finding.cluster_queue not in (None, finding.object) else ""
            say(console, f"  {finding.object}{where}: {finding.detail}")
            # The terminal wraps this line, so that the command can be copied in one piece.
            console.print(printable(f"    {finding.advice}"), style="cyan", soft_wrap=True)
        if len(shown) < len(findings):
            say(console, f"  and {len(findings) - len(shown):,} more; --all lists them", "dim")


def _waiting(console: Console, waiting: Sequence[Waiting], now: float, every: bool) -> None:
    """Prints the count and the longest wait for each queue and cause. The largest counts come first."""
    groups: dict[tuple[str | None, CauseKind], list[Waiting]] = {}
    for each in waiting:
        groups.setdefault((each.cluster_queue, each.cause.kind), []).append(each)
    ordered = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0][0] or "", item[0][1]))
    say(console)
    say(console, f"waiting ({len(waiting):,})", "bold")
    for (queue, cause), group in ordered if every else ordered[:_MOST_CAUSES]:
        say(console, f"  {cause} ({len(group):,}){f' in {queue}' if queue else ''}")
        for each in group if every else group[:1]:
            age = f", for {format_age(each.age(now))}" if each.since else ""
            say(console, f"    {each.workload.key}{age}: {each.cause.evidence}")
    if not every and len(waiting) > min(len(ordered), _MOST_CAUSES):
        say(console, "  --all lists each, and `kueue-gc explain NAMESPACE/NAME` gives the next step for one", "dim")


def _queues(console: Console, queues: list[QueueAudit]) -> None:
    scraped = any(queue.figures.admissions.total is not None for queue in queues)
    columns = ["CLUSTERQUEUE", "STATUS", ">PENDING", ">WAIT", ">QUOTA", ">ADMITTED"]
    columns += [">EVER ADMITTED", ">MEAN WAIT"] if scraped else []
    rows = (
        (
            queue.name,
            queue.status + (" (stopped)" if queue.stopped else "" if queue.exists else " (missing)"),
            *(f"{figure(queue, check)} / {threshold(queue, check)}" for check in Check),
            "unknown" if queue.figures.admitted is None else f"{queue.figures.admitted:,}",
            *((queue.figures.admissions.total, mean_wait(queue)) if scraped else ()),
            ",".join(queue.breaches) or None,
        )
        for queue in queues
    )
    say(console)
    show_table(console, [*columns, "BREACHES"], rows)
    say(console, "Each figure is followed by its threshold.", "dim")
    for queue in queues:
        if behind := [text for check in queue.breaches if (text := evidence(queue, check))]:
            say(console, f"{queue.name}: {'; '.join(behind)}.")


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
