"""The report for a person: what goes, from where, and why the rest stay."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from rich.console import Console

from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.explanation import MEANINGS
from kueue_gc.observe.report import Report
from kueue_gc.observe.terminal import open_console, say, show_table
from kueue_gc.observe.text import format_bytes
from kueue_gc.sweep.outcome import Outcome

_NAMESPACES = 10
_ROWS = 10
_CHUNK = 1000


def write_table(report: Report, every_row: bool = False) -> None:
    console = open_console()
    due = [verdict for verdict in report.verdicts if verdict.action is Action.DELETE]
    _headline(console, report, due)
    for warning in report.warnings:
        say(console, f"Warning: {warning}", "yellow")
    if due:
        _namespaces(console, due)
    for action, title in ((Action.DELETE, "WHY THEY GO"), (Action.KEEP, "WHY THEY STAY")):
        reasons = Counter(verdict.reason for verdict in report.verdicts if verdict.action is action)
        if reasons:
            say(console)
            rows = ((reason, f"{count:,}", MEANINGS[reason]) for reason, count in reasons.most_common())
            show_table(console, (title, ">WORKLOADS", ""), rows)
    if every_row:
        _rows(console, report, report.verdicts)
    elif due:
        # What went wrong comes first, then the order of the sweep.
        due.sort(key=lambda verdict: (not _went_wrong(report, verdict), verdict.due_at))
        _rows(console, report, due[:_ROWS])
    if not every_row and len(report.verdicts) > min(len(due), _ROWS):
        say(console)
        say(
            console,
            "--all lists every Workload. `kueue-gc explain NAMESPACE/NAME` gives the evidence for one.",
            "dim",
        )


def _headline(console: Console, report: Report, due: list[Verdict]) -> None:
    examined = f"{len(report.verdicts):,} Workloads"
    if report.sweep is None:
        size = format_bytes(sum(verdict.workload.size for verdict in due))
        say(
            console,
            f"{len(due):,} of {examined} would be deleted, reclaiming {size}. No job is touched.",
            "bold",
        )
        state = "Dry run: nothing was deleted."
    else:
        results = ((verdict, report.sweep.of(verdict)) for verdict in due)
        sizes = [verdict.workload.size for verdict, result in results if result and result.outcome is Outcome.DELETED]
        say(console, f"Deleted {len(sizes):,} of {examined}, reclaiming {format_bytes(sum(sizes))}.", "bold")
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in report.sweep.counts.items())
        state = f"{len(due):,} were due: {outcomes}." if due else "None was due."
    where = f" for {report.cluster}" if report.cluster else ""
    say(console, f"{state} Planned{where} as of {format_time(report.plan.at)}.")


def _namespaces(console: Console, due: list[Verdict]) -> None:
    counts = Counter(verdict.workload.namespace for verdict in due)
    sizes: Counter[str] = Counter()
    for verdict in due:
        sizes[verdict.workload.namespace] += verdict.workload.size
    names = [name for name, _ in counts.most_common()]
    groups = [(name, [name]) for name in names[:_NAMESPACES]]
    if rest := names[_NAMESPACES:]:
        groups.append((f"({len(rest):,} more)", rest))
    rows = (
        (
            label,
            f"{sum(counts[name] for name in members):,}",
            format_bytes(sum(sizes[name] for name in members)),
        )
        for label, members in groups
    )
    say(console)
    show_table(console, ("NAMESPACE", ">DUE", ">SIZE"), rows)


def _went_wrong(report: Report, verdict: Verdict) -> bool:
    result = report.sweep.of(verdict) if report.sweep else None
    return result is not None and result.outcome not in (Outcome.DELETED, Outcome.DEFERRED)


def _rows(console: Console, report: Report, verdicts: Iterable[Verdict]) -> None:
    entries = map(report.entry, verdicts)
    while chunk := list(islice(entries, _CHUNK)):
        say(console)
        rows = (
            (
                f"{each['namespace']}/{each['name']}",
                each["outcome"] or each["action"],
                each["reason"],
                each["detail"],
            )
            for each in chunk
        )
        show_table(console, ("WORKLOAD", "OUTCOME" if report.sweep else "ACTION", "REASON", "DETAIL"), rows)
