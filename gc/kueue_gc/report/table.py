"""Shows a report or a comparison to a person: what goes, from where, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console

from kueue_gc.console.terminal import open_console, say, show_rows, show_table, show_warnings
from kueue_gc.console.text import format_bytes
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import format_age, format_time
from kueue_gc.core.explanation import MEANINGS
from kueue_gc.report.comparison import CHANGES, Comparison, detail_of, reason_of
from kueue_gc.report.report import Report
from kueue_gc.sweep.outcome import Outcome

_NAMESPACES = 10
_ROWS = 10


def write_report(report: Report, every_row: bool = False) -> None:
    console = open_console()
    due = [verdict for verdict in report.verdicts if verdict.action is Action.DELETE]
    _headline(console, report, due)
    if report.filter_note:
        say(console, report.filter_note)
    show_warnings(console, report.warnings)
    if due:
        _namespaces(console, due)
    for action, title in ((Action.DELETE, "WHY THEY GO"), (Action.KEEP, "WHY THEY STAY")):
        reasons = Counter(verdict.reason for verdict in report.verdicts if verdict.action is action)
        if reasons:
            say(console)
            rows = ((reason, f"{count:,}", MEANINGS[reason]) for reason, count in reasons.most_common())
            show_table(console, (title, ">WORKLOADS", ""), rows)
    _for_ever(console, report)
    if every_row:
        shown = report.verdicts
    else:
        # What went wrong comes first, then the order of the sweep.
        due.sort(key=lambda verdict: (not _went_wrong(report, verdict), verdict.due_at))
        shown = (due or (report.verdicts if report.filter else []))[:_ROWS]
    _rows(console, report, shown)
    if len(shown) < len(report.verdicts):
        say(console)
        say(
            console,
            "--all lists every Workload. `kueue-gc explain NAMESPACE/NAME` gives the evidence for one.",
            "dim",
        )


def _headline(console: Console, report: Report, due: list[Verdict]) -> None:
    examined = f"{len(report.verdicts):,} {'matching ' if report.filter else ''}Workloads"
    if report.sweep is None:
        size = format_bytes(sum(verdict.workload.size for verdict in due))
        say(
            console,
            f"{len(due):,} of {examined} would be deleted, reclaiming {size}. No job is touched.",
            "bold",
        )
        state = "Dry run: nothing was deleted."
    else:
        results = ((verdict, report.result_of(verdict)) for verdict in due)
        sizes = [verdict.workload.size for verdict, result in results if result and result.outcome is Outcome.DELETED]
        say(console, f"Deleted {len(sizes):,} of {examined}, reclaiming {format_bytes(sum(sizes))}.", "bold")
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in report.sweep.counts.items())
        state = f"{len(due):,} were due: {outcomes}." if due else "None was due."
    where = f" for {report.cluster}" if report.cluster else ""
    say(console, f"{state} Planned{where} as of {format_time(report.plan.at)}.")


def _namespace_rows(counts: Counter[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's label and namespaces. Each of the fullest has a row, and all the rest share one."""
    names = [name for name, _ in counts.most_common()]
    yield from ((name, [name]) for name in names[:_NAMESPACES])
    if rest := names[_NAMESPACES:]:
        yield f"({len(rest):,} more)", rest


def _namespaces(console: Console, due: list[Verdict]) -> None:
    counts = Counter(verdict.workload.namespace for verdict in due)
    sizes: Counter[str] = Counter()
    for verdict in due:
        sizes[verdict.workload.namespace] += verdict.workload.size
    rows = (
        (
            label,
            f"{sum(counts[name] for name in members):,}",
            format_bytes(sum(sizes[name] for name in members)),
        )
        for label, members in _namespace_rows(counts)
    )
    say(console)
    show_table(console, ("NAMESPACE", ">DUE", ">SIZE"), rows)


def _for_ever(console: Console, report: Report) -> None:
    rows = [
        (
            group.reason,
            f"{group.workloads:,}",
            format_bytes(group.bytes),
            None if group.oldest_age is None else format_age(group.oldest_age),
            group.released_by,
        )
        for group in report.stays_for_ever()
    ]
    if rows:
        say(console)
        show_table(console, ("STAYS FOR EVER", ">WORKLOADS", ">SIZE", ">OLDEST", "RELEASED BY"), rows)


def _went_wrong(report: Report, verdict: Verdict) -> bool:
    result = report.result_of(verdict)
    return result is not None and result.outcome not in (Outcome.DELETED, Outcome.DEFERRED)


def _rows(console: Console, report: Report, verdicts: Sequence[Verdict]) -> None:
    def fate(verdict: Verdict) -> str:
        result = report.result_of(verdict)
        return result.outcome if result else verdict.action

    if verdicts:
        say(console)
        show_rows(
            console,
            ("WORKLOAD", "OUTCOME" if report.sweep else "ACTION", "REASON", "DETAIL"),
            lambda: ((verdict.workload.key, fate(verdict), verdict.reason) for verdict in verdicts),
            (report.entry(verdict)["detail"] for verdict in verdicts),
        )


def write_comparison(comparison: Comparison, every_row: bool = False) -> None:
    console, changes, summary = open_console(), comparison.changes, comparison.summary
    say(console, comparison.headline, "bold")
    where = f" for {comparison.before.cluster}" if comparison.before.cluster else ""
    say(console, f"Dry run: nothing was deleted. Both planned{where} as of {format_time(comparison.before.plan.at)}.")
    for note in filter(None, (comparison.filter_note, comparison.timing_note)):
        say(console, note)
    show_warnings(console, comparison.warnings)
    say(console)
    sides = ((comparison.before_name, summary["before"]), (comparison.after_name, summary["after"]))
    totals = (
        (name, f"{each['examined']:,}", f"{each['delete']:,}", format_bytes(each["bytes"])) for name, each in sides
    )
    show_table(console, ("CONFIG", ">IN SCOPE", ">DUE", ">SIZE"), totals)
    if not changes:
        return

    counts = Counter((pair.workload.namespace, pair.action) for pair in changes)
    groups = _namespace_rows(Counter(pair.workload.namespace for pair in changes))
    say(console)
    show_table(
        console,
        ("NAMESPACE", ">NEWLY DELETED", ">NEWLY SPARED"),
        ((label, *(f"{sum(counts[n, action] for n in group):,}" for action in Action)) for label, group in groups),
    )
    moves = Counter((CHANGES[pair.action], reason_of(pair.before), reason_of(pair.after)) for pair in changes)
    say(console)
    show_table(console, ("CHANGE", "FROM", "TO", ">WORKLOADS"), ((*move, f"{n:,}") for move, n in moves.most_common()))

    shown = changes
    if not every_row:
        shown = [pair for action in Action for pair in [each for each in changes if each.action is action][:_ROWS]]
    say(console)
    show_rows(
        console,
        ("WORKLOAD", "CHANGE", "REASON", "DETAIL"),
        lambda: ((pair.workload.key, CHANGES[pair.action], reason_of(pair.after)) for pair in shown),
        (detail_of(comparison.entry(pair)) for pair in shown),
    )
    if len(shown) < len(changes):
        say(console)
        say(console, f"--all lists all {len(changes):,} changes.", "dim")
