"""Describes what a command asks of `read_usage`."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from kueue_gc.history.query import RecordQuery
from kueue_gc.history.usage.calendar import Unit


@dataclass(frozen=True, kw_only=True)
class UsageRequest:
    query: RecordQuery  # It must have `since` and `until`.
    by: tuple[str, ...]
    zone: ZoneInfo
    also: tuple[tuple[str, ...], ...] = ()  # The result has rows by each of these lists of keys too.
    with_quota: bool = True  # Without it, a queue's three figures are null and there is no series.
    series_unit: Unit | None = None  # With it, the result has each queue's series, for one resource.
    resource: str | None = None  # The series is of this resource, or else of the lead one.
    most_rows: int | None = None  # All the groupings together may have this many rows, or the request is refused.
    own_runs: bool = False  # A MultiKueue manager's runs count, even where their workers recorded them.
