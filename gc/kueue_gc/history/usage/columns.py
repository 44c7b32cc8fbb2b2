"""Declares the columns of `usage`. The tally, the tables, JSON, CSV and the page's table all follow these lists.

A column's function returns None for runs of which the figure was not recorded. A row in which that is so for every run
has null, and never zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kueue_gc.history.lives.life import is_eviction
from kueue_gc.history.wording import length_text

if TYPE_CHECKING:
    from kueue_gc.history.usage.balance import Balance
    from kueue_gc.history.usage.portions import Portion
    from kueue_gc.history.usage.tally import Sums


@dataclass(frozen=True)
class Column:
    name: str
    title: str


@dataclass(frozen=True)
class HoursColumn(Column):
    """It has a figure for each resource: the amount times the seconds that the function takes from each portion."""

    seconds: Callable[["Portion"], float | None]
    in_breakdown: bool = True


@dataclass(frozen=True)
class QuotaColumn(Column):
    """It has a figure for each resource, in rows that keep a ClusterQueue whole."""

    amount_seconds: Callable[["Balance"], float]


@dataclass(frozen=True)
class CountColumn(Column):
    """It has one number, which is summed over the portions."""

    count: Callable[["Portion"], int | None]
    always_shown: bool = True  # Otherwise a table has it only if it is above zero somewhere.


@dataclass(frozen=True)
class SummaryColumn(Column):
    """It has one number, which is no sum and so is worked out from the finished row."""

    value: Callable[["Sums"], int | None]
    text: Callable[[int], str] = "{:,}".format


def _evicted_seconds(portion: "Portion") -> float:
    """An unseen run is known only from the sum that Kueue adds to when it evicts."""
    kind = portion.kind
    return portion.held_seconds if is_eviction(kind.ended_by) or (kind.unseen and not kind.ended_by) else 0


def _unready_seconds(portion: "Portion") -> float | None:
    return portion.unready_seconds if portion.kind.knows_readiness else None


def _reserved_seconds(portion: "Portion") -> float | None:
    return portion.reserved_seconds if portion.kind.knows_reservation or portion.reserved_seconds else None


def _check_retries(portion: "Portion") -> int | None:
    return portion.check_retries if portion.kind.knows_retries else None


# CSV has the columns in this order, and the period between the two lists. So add a new column at the very end.
FIRST_COLUMNS = (
    HoursColumn("hours", "Held", lambda portion: portion.held_seconds),
    HoursColumn("estimated_hours", "Estimated", lambda each: each.held_seconds * each.kind.estimated, False),
    SummaryColumn("workloads", "Workloads", lambda sums: sums.workloads),
    CountColumn("evictions", "Evictions", lambda portion: portion.evicted_runs + portion.unplaced_evictions),
    SummaryColumn("wait_p50_seconds", "Wait p50", lambda sums: sums.wait_percentile(50), length_text),
    SummaryColumn("wait_p95_seconds", "Wait p95", lambda sums: sums.wait_percentile(95), length_text),
)
LATER_COLUMNS = (
    CountColumn("check_retries", "Check retries", _check_retries, always_shown=False),
    HoursColumn("evicted_hours", "Evicted", _evicted_seconds),
    HoursColumn("unready_hours", "Unready", _unready_seconds),
    HoursColumn("reserved_hours", "Reserved", _reserved_seconds),
    QuotaColumn("quota_hours", "Quota", lambda balance: balance.quota),
    QuotaColumn("borrowed_hours", "Borrowed", lambda balance: balance.borrowed),
    QuotaColumn("unused_hours", "Unused", lambda balance: balance.unused),
)
COLUMNS: tuple[Column, ...] = (*FIRST_COLUMNS, *LATER_COLUMNS)
