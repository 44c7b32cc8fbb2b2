"""Writes usage to stdout as JSON or CSV."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec

from kueue_gc.console.formats import write_csv_rows
from kueue_gc.console.text import complain
from kueue_gc.history.usage.columns import FIRST_COLUMNS, LATER_COLUMNS, Column, HoursColumn, QuotaColumn
from kueue_gc.history.usage.result import Usage, UsageRow

_Cells = dict[str, Callable[[UsageRow], object]]  # The key is the title of a CSV column.


def write_usage_json(usage: Usage) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(usage.document())))
    sys.stdout.buffer.write(b"\n")


def write_usage_csv(usage: Usage) -> None:
    head = usage.head()
    period = {name: partial(_constant, head[name]) for name in ("since", "until", "unrecorded_seconds")}
    cells: _Cells = {**dict(_cells(usage, FIRST_COLUMNS)), **period, **dict(_cells(usage, LATER_COLUMNS))}
    rows = ([*row.key, *(cell(row) for cell in cells.values())] for row in usage.rows)
    write_csv_rows([*usage.by, *cells], rows, sys.stdout)
    for warning in usage.warnings:  # A spreadsheet has no place for warnings.
        complain(f"warning: {warning}")


def _cells(usage: Usage, columns: Iterable[Column]) -> Iterator[tuple[str, Callable[[UsageRow], object]]]:
    for column in columns:
        if isinstance(column, HoursColumn | QuotaColumn):
            for resource in usage.resources_of(column.name):
                yield f"{column.name}:{resource}", partial(UsageRow.of, column=column.name, resource=resource)
        else:
            yield column.name, partial(_figure, column.name)


def _figure(name: str, row: UsageRow) -> object:
    return row.figures[name]


def _constant(value: object, row: UsageRow) -> object:
    return value
