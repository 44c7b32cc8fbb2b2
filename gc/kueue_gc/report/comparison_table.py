"""This shows a comparison to a person: how many Workloads change sides, where and why."""

from collections import Counter

from kueue_gc.console.terminal import open_console, say, show_rows, show_table, show_warnings
from kueue_gc.console.text import format_bytes
from kueue_gc.core.decision import Action
from kueue_gc.core.durations import format_time
from kueue_gc.report.comparison import CHANGES, Comparison, detail_of, reason_of
from kueue_gc.report.table import namespace_rows

_ROWS = 10  # This many Workloads are shown for each kind of change.


def write_table(comparison: Comparison, every_row: bool = False) -> None:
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
    groups = namespace_rows(Counter(pair.workload.namespace for pair in changes))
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
