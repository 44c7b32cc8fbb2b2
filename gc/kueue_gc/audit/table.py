"""The audit for a person: each queue's figures beside its thresholds, then what was found."""

from rich.console import Console

from kueue_gc.audit.document import WORST_FEW
from kueue_gc.audit.rules.audit import Audit, AuditStatus, QueueAudit
from kueue_gc.audit.rules.findings import by_kind
from kueue_gc.audit.rules.queue_checks import Check
from kueue_gc.audit.text import evidence, figure, headline, mean_wait, threshold
from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.console.text import printable
from kueue_gc.core.durations import format_time

_STYLES = {AuditStatus.ALERT: "bold red", AuditStatus.UNKNOWN: "bold yellow", AuditStatus.NOMINAL: "bold green"}


def write_audit_table(audit: Audit, cluster: str | None, every_finding: bool = False) -> None:
    console = open_console()
    say(console, f"{headline(audit)}.", _STYLES[audit.status])
    say(console, f"Audited {f'{cluster} ' if cluster else ''}at {format_time(audit.at)}.")
    show_warnings(console, audit.warnings)
    if audit.queues:
        _queues(console, sorted(audit.queues, key=lambda queue: list(AuditStatus).index(queue.status)))
    for kind, findings in by_kind(audit.findings).items():
        shown = findings if every_finding else findings[:WORST_FEW]
        say(console)
        say(console, f"{kind} ({len(findings):,})", "bold")
        for finding in shown:
            where = f" in {finding.cluster_queue}" if finding.cluster_queue not in (None, finding.object) else ""
            say(console, f"  {finding.object}{where}: {finding.detail}")
            # Left to the terminal to wrap, so that the command can be copied in one piece.
            console.print(printable(f"    {finding.advice}"), style="cyan", soft_wrap=True)
        if len(shown) < len(findings):
            say(console, f"  and {len(findings) - len(shown):,} more; --all lists them", "dim")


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
