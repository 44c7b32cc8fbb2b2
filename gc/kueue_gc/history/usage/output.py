"""Writes usage as JSON, as CSV, or as a table of every resource's hours or of one's breakdown."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec
from rich.console import Console

from kueue_gc.console.formats import write_csv_rows
from kueue_gc.console.terminal import open_console, say, show_rows, show_table, show_warnings
from kueue_gc.console.text import complain, printable
from kueue_gc.history.usage.request import LABEL, keeps_queues_whole
from kueue_gc.history.usage.result import FIGURES, HOURS, QUOTA_HOURS, Usage, UsageRow
from kueue_gc.history.wording import hours_text, length_text

Cells = dict[str, Callable[[UsageRow], str]]  # The key is a title, and the function words that column for a row.

_NUMBER_TITLES = {
    "workloads": "Workloads",
    "evictions": "Evictions",
    "check_retries": "Check retries",
    "wait_p50_seconds": "Wait p50",
    "wait_p95_seconds": "Wait p95",
    "longest_wait_seconds": "Longest",
    "not_started": "Not started",
}
_BREAKDOWN_TITLES = {
    "hours": "Held",
    "evicted_hours": "Evicted",
    "unready_hours": "Unready",
    "reserved_hours": "Reserved",
    "quota_hours": "Quota",
    "borrowed_hours": "Borrowed",
    "unused_hours": "Unused",
}
_PERIOD_COLUMNS = ("since", "until", "unrecorded_seconds")
_PERIOD_PLACE = list(FIGURES).index("check_retries")  # CSV has the period's columns before this figure.
_MOST_WARNINGS = 5  # A table shows only this many.
_MOST_FOLDED_ROWS = 200  # Folding cells to fit the terminal is too slow for a longer table.


def write_usage_json(usage: Usage) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(usage.document())))
    sys.stdout.buffer.write(b"\n")


def write_usage_csv(usage: Usage, wanted: str | None) -> None:
    """With `wanted`, the only hours are those of that resource."""
    usage.pick_resource(wanted)
    columns: list[tuple[str, str | None]] = []
    figures = list(FIGURES)
    for name in (*figures[:_PERIOD_PLACE], *_PERIOD_COLUMNS, *figures[_PERIOD_PLACE:]):
        if name in HOURS:
            columns += [(name, resource) for resource in ([wanted] if wanted else usage.resources_of(name))]
        else:
            columns.append((name, None))
    head = usage.head()

    def cell(row: UsageRow, name: str, resource: str | None) -> object:
        if resource is not None:
            return row.of(name, resource)
        return head[name] if name in _PERIOD_COLUMNS else row.figures[name]

    titles = (name if resource is None else f"{name}:{resource}" for name, resource in columns)
    rows = ([*row.key, *(cell(row, *column) for column in columns)] for row in usage.rows)
    write_csv_rows([*usage.by, *titles], rows, sys.stdout)
    for warning in usage.warnings:  # A spreadsheet has no place for warnings.
        complain(f"warning: {warning}")


def write_usage_table(usage: Usage, wanted: str | None) -> None:
    usage.pick_resource(wanted)
    console, resources = open_console(), [wanted] if wanted else usage.resources
    _show(console, usage, "Hours of admitted quota", usage.rows, figure_cells(usage, resources))
    _show_notes(console, usage, _estimates(usage, resources))


def write_breakdown(usage: Usage, wanted: str | None) -> None:
    console, resource = open_console(), usage.pick_resource(wanted)
    if resource is None:
        write_usage_table(usage, wanted)
        return
    title = f"{'GiB-hours' if usage.is_in_bytes(resource) else 'Hours'} of {resource}"
    _show(console, usage, title, breakdown_rows(usage), breakdown_cells(usage, resource))
    _show_notes(console, usage, [*breakdown_notes(usage), *_estimates(usage, [resource])])


def figure_cells(usage: Usage, resources: Sequence[str]) -> Cells:
    """Gives the columns of the plain table: the hours of each resource, and then the numbers."""
    cells: Cells = {f"{name}{' (GiB)' * usage.is_in_bytes(name)}": partial(_held_text, name) for name in resources}
    for name, title in _NUMBER_TITLES.items():
        if name != "check_retries" or usage.total.figures[name]:
            cells[title] = partial(_number_text, name)
    return cells


def breakdown_rows(usage: Usage) -> list[UsageRow]:
    """A row of Workloads that only waited has no hours to break down."""
    return [row for row in usage.rows if any(row.figures[name] for name in HOURS)]


def breakdown_cells(usage: Usage, resource: str) -> Cells:
    """Gives the columns of one resource's breakdown. A queue's three come only with rows that can have them."""
    return {
        title: partial(_hours_text, name, resource)
        for name, title in _BREAKDOWN_TITLES.items()
        if name not in QUOTA_HOURS or keeps_queues_whole(usage.by)
    }


def breakdown_notes(usage: Usage) -> list[str]:
    """Says how to read the breakdown, and what it does not show."""
    notes = ["Evicted and unready hours are parts of those held. An evicted job may have kept its work in checkpoints."]
    if keeps_queues_whole(usage.by) and usage.total.figures["quota_hours"] is not None:
        notes.append("Over recorded time, held - borrowed + unused = quota. Unused quota may have been lent.")
    else:
        notes.append("Quota, borrowed and unused need --by clusterQueue, recorded quota, and no -n, -l or --outcome.")
    if usage.total.figures["unready_hours"] is None:
        notes.append("Unready hours are not known. Kueue reports them only with waitForPodsReady.")
    partial_sums = [title.lower() for name, title in _BREAKDOWN_TITLES.items() if name in usage.partly_recorded]
    if partial_sums:
        notes.append(f"Some runs have no record of {' or '.join(partial_sums)} hours, so those may be too low.")
    return notes


def share_text(part: float, whole: float) -> str:
    percent = 100 * part / whole if part else 0
    return "under 0.1%" if 0 < percent < 0.1 else f"{round(percent, 1):g}%"


def _held_text(resource: str, row: UsageRow) -> str:
    return _hours_text("hours", resource, row) if resource in row.hours else "-"


def _hours_text(column: str, resource: str, row: UsageRow) -> str:
    hours = row.of(column, resource)
    is_estimate = column == "hours" and resource in row.figures["estimated_hours"]
    return "-" if hours is None else "~" * is_estimate + hours_text(hours)


def _number_text(column: str, row: UsageRow) -> str:
    value = row.figures[column]
    if value is None:
        return "-"
    return length_text(value) if column.endswith("_seconds") else f"{value:,}"


def _estimates(usage: Usage, resources: Sequence[str]) -> list[str]:
    estimated: Mapping[str, float] = usage.total.figures["estimated_hours"]
    shares = [
        f"{share_text(hours, usage.total.hours[name])} of the {name} hours"
        for name, hours in estimated.items()
        if name in resources
    ]
    return [f"~ is partly estimated: {', '.join(shares)}."] if shares else []


def _show(console: Console, usage: Usage, title: str, shown: Sequence[UsageRow], cells: Cells) -> None:
    say(console, f"{title}, {usage.period} ({usage.time_zone})", "bold")
    if shown and usage.shortfall:
        say(console, usage.shortfall, "yellow")
    say(console)
    if not shown:
        say(console, usage.why_empty)
        return
    named: list[tuple[Sequence[str | None], UsageRow]] = [(row.key, row) for row in shown]
    if len(named) > 1:
        named.append((("total", *[""] * (len(usage.by) - 1)), usage.total))
    rows = (
        [*("-" if each is None else each for each in key), *(cell(row) for cell in cells.values())]
        for key, row in named
    )
    keys = [key.removeprefix(LABEL).upper() for key in usage.by]
    titles = {*_NUMBER_TITLES.values(), *_BREAKDOWN_TITLES.values()}
    figures = [title.upper() if title in titles else title for title in cells]
    columns = [*keys, *(f">{title}" for title in figures)]
    if len(named) <= _MOST_FOLDED_ROWS:
        show_table(console, columns, rows)
    else:
        # To save memory, each row waits as one string, with tabs, which no printable cell can hold.
        lines = ["\t".join(map(printable, row)) for row in rows]
        show_rows(console, columns, lambda: (line.split("\t") for line in lines))


def _show_notes(console: Console, usage: Usage, notes: Sequence[str]) -> None:
    if notes or usage.warnings:
        say(console)
    for note in notes:
        say(console, note)
    show_warnings(console, usage.warnings[:_MOST_WARNINGS])
    if more := usage.warnings[_MOST_WARNINGS:]:
        show_warnings(console, [f"{len(more):,} more; -o json has them all."])
