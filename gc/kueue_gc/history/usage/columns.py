"""Declares the columns of `usage`. The tally, the table, JSON, CSV and the page's table all follow these lists."""

from collections.abc import Callable
from dataclasses import dataclass

from kueue_gc.history.lives.life import Run
from kueue_gc.history.usage.row import UsageRow
from kueue_gc.history.wording import length_text


@dataclass(frozen=True)
class HoursColumn:
    """A column of this kind has a figure for each resource: its amount times the hours of some of the runs."""

    name: str
    counts: Callable[[Run], bool]


@dataclass(frozen=True)
class NumberColumn:
    """A column of this kind has one number for a row."""

    name: str
    title: str
    value: Callable[[UsageRow], int | None]
    text: Callable[[int], str] = "{:,}".format


HOURS_COLUMNS = (
    HoursColumn("hours", lambda run: True),
    HoursColumn("estimated_hours", lambda run: run.estimated),
)
NUMBER_COLUMNS = (
    NumberColumn("workloads", "Workloads", lambda row: row.workloads),
    NumberColumn("evictions", "Evictions", lambda row: row.evictions.total()),
    NumberColumn("wait_p50_seconds", "Wait p50", lambda row: _wait(row, 50), length_text),
    NumberColumn("wait_p95_seconds", "Wait p95", lambda row: _wait(row, 95), length_text),
)


def _wait(row: UsageRow, percent: int) -> int | None:
    (seconds,) = row.wait_percentiles(percent)
    return None if seconds is None else round(seconds)
