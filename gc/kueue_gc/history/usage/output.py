"""Writes usage to stdout, as a table, JSON or CSV."""

import sys
from collections.abc import Iterator, Sequence

import msgspec

from kueue_gc.console.formats import write_csv_rows
from kueue_gc.console.terminal import open_console, say, show_table, show_warnings
from kueue_gc.console.text import complain
from kueue_gc.history.usage.columns import HOURS_COLUMNS, NUMBER_COLUMNS
from kueue_gc.history.usage.keys import LABEL
from kueue_gc.history.usage.row import UsageRow
from kueue_gc.history.usage.usage import Usage
from kueue_gc.history.wording import hours_text, is_in_bytes, moment_text

_MOST_WARNINGS = 5  # A table shows only this many.


def write_usage_json(usage: Usage) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(usage.head() | {"rows": list(usage.entries())})))
    sys.stdout.buffer.write(b"\n")


def write_usage_csv(usage: Usage) -> None:
    figures = [(column.name, resource) for column in HOURS_COLUMNS for resource in usage.resources]
    numbers = [column.name for column in NUMBER_COLUMNS]
    titles = [*usage.by, *(f"{name}:{resource}" for name, resource in figures), *numbers]
    rows = (
        [*row["key"].values(), *(row[name].get(resource, 0) for name, resource in figures), *map(row.get, numbers)]
        for row in usage.entries()
    )
    write_csv_rows(titles, rows, sys.stdout)
    for warning in usage.warnings:  # A spreadsheet has no place for warnings.
        complain(f"warning: {warning}")


def write_usage_table(usage: Usage) -> None:
    console, resources = open_console(), usage.resources
    period = " to ".join(moment_text(each, usage.zone)[:-3] for each in (usage.since, usage.until))
    say(console, f"Hours of admitted quota, {period} ({usage.zone.key})", "bold")
    say(console)
    if rows := usage.rows:
        titles = [
            *(key.removeprefix(LABEL).upper() for key in usage.by),
            *(f">{name}{' (GiB)' * is_in_bytes(name)}" for name in resources),
            *(f">{column.title.upper()}" for column in NUMBER_COLUMNS),
        ]
        if len(rows) > 1:
            rows.append((("total", *[""] * (len(usage.by) - 1)), usage.total))
        show_table(console, titles, ([*key, *figure_cells(row, resources)] for key, row in rows))
    else:
        say(console, "Nothing that matches ran in this period.")
    total = usage.total
    shares = [
        f"{share_text(hours, total.hours[name])} of the {name} hours" for name, hours in total.estimated_hours.items()
    ]
    if shares or usage.warnings:
        say(console)
    if shares:
        say(console, f"~ is partly estimated: {', '.join(shares)}.")
    show_warnings(console, usage.warnings[:_MOST_WARNINGS])
    if more := usage.warnings[_MOST_WARNINGS:]:
        show_warnings(console, [f"{len(more):,} more; -o json has them all."])


def figure_cells(row: UsageRow, resources: Sequence[str]) -> Iterator[str]:
    hours, estimated = row.hours, row.estimated_hours
    yield from ("~" * (name in estimated) + hours_text(hours[name]) if name in hours else "-" for name in resources)
    for column in NUMBER_COLUMNS:
        value = column.value(row)
        yield "-" if value is None else column.text(value)


def share_text(part: float, whole: float) -> str:
    percent = 100 * part / whole if part else 0
    return "under 0.1%" if 0 < percent < 0.1 else f"{round(percent, 1):g}%"
