"""The usage of a period is a plain value. Every output reads only this, and msgspec can pass it through JSON."""

from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.usage.calendar import Unit
from kueue_gc.history.usage.keys import Key
from kueue_gc.history.usage.resources import lead_resource
from kueue_gc.history.wording import is_in_bytes, resource_order

SCHEMA = 1
UNSEEN = "not seen"  # This is the reason of an eviction that only Kueue's count shows.


class UsageRow(Struct, frozen=True, gc=False):
    key: Key
    figures: dict[str, Any]  # It has each column of columns.py by name, just as `-o json` gives it.
    eviction_reasons: dict[str, int]
    admissions: int  # The percentiles are taken over this many waits.

    @property
    def hours(self) -> dict[str, float]:
        hours: dict[str, float] = self.figures["hours"]
        return hours

    def of(self, column: str, resource: str) -> float | None:
        """Gives one resource's hours in a column, or None if the row does not have that figure."""
        hours: dict[str, float] | None = self.figures[column]
        return None if hours is None else hours.get(resource, 0)


class QuotaStep(Struct, frozen=True, gc=False):
    """These are a queue's hours of one resource and flavor, in one hour, day or month."""

    since: float
    until: float
    quota: float
    held: float
    borrowed: float
    unused: float
    recorded_seconds: float  # Somebody was recording for this much of the step.


class QueueSeries(Struct, frozen=True):
    cluster: str | None
    cluster_queue: str
    flavor: str
    cohort: str | None  # The queue was last in this cohort.
    steps: list[QuotaStep]  # They are in order, and cover only the time in which the queue's quota is known.


class Extent(Struct, frozen=True):
    """This says what a result covers, in words that suit text and page alike."""

    period: str
    filters: list[str]  # Each is a phrase such as "namespace vision".
    unrecorded_seconds: float  # This is the most that any one cluster lacks of the period.
    shortfall: str | None  # This sentence belongs at the top. There is none if nearly all of the period was recorded.
    why_empty: str  # This sentence stands in for the figures if there are none.


class Usage(Struct, frozen=True, kw_only=True):
    since: float
    until: float
    time_zone: str
    by: tuple[str, ...]
    groupings: dict[str, list[UsageRow]]  # Use `grouped` to read this.
    extent: Extent
    warnings: list[str]
    queue_warnings: list[str] = []  # These are the warnings that concern a queue's three figures.
    byte_resources: frozenset[str]  # Their hours are GiB-hours, like those of the resources whose names imply that.
    partly_recorded: list[str]  # Some runs lack these columns, and others have them, so their sums may be too low.
    series_unit: Unit | None = None
    series: list[QueueSeries] = []  # They are of the resource that `pick_resource` gives for the request's.

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def grouped(self, *keys: str) -> list[UsageRow]:
        """Gives the rows by `by`, or by any other keys that the request named, in order of their keys."""
        return self.groupings[",".join(keys)]

    @property
    def rows(self) -> list[UsageRow]:
        return self.grouped(*self.by)

    @property
    def total(self) -> UsageRow:
        return self.grouped()[0]

    @property
    def resources(self) -> list[str]:
        """These resources were held in the period."""
        return sorted(self.total.hours, key=resource_order)

    def resources_of(self, column: str) -> list[str]:
        """Gives the resources that were held, and any others that this column has, such as an idle queue's."""
        return sorted({*self.total.hours, *(self.total.figures[column] or ())}, key=resource_order)

    def is_in_bytes(self, resource: str) -> bool:
        return is_in_bytes(resource, self.byte_resources)

    def pick_resource(self, wanted: str | None) -> str | None:
        """Checks the value of --resource, or picks the accelerator that people count. It is None if there is none."""
        hours: dict[str, float] = {}
        for column in ("quota_hours", "reserved_hours", "hours"):
            hours |= self.total.figures[column] or {}
        if wanted is not None and hours and wanted not in hours:
            known = ", ".join(sorted(hours, key=resource_order))
            raise ConfigError(f"--resource: nothing used {wanted!r} in this period; try {known}")
        return (wanted or lead_resource(hours, self.total.hours, self.byte_resources)) if hours else None

    def head(self) -> dict[str, Any]:
        period = {"since": format_time(self.since), "until": format_time(self.until)}
        unrecorded = round(self.extent.unrecorded_seconds)
        return {"schema": SCHEMA, **period, "unrecorded_seconds": unrecorded, "by": self.by, "warnings": self.warnings}

    def entries(self) -> Iterator[dict[str, Any]]:
        for row in self.rows:
            yield {"key": dict(zip(self.by, row.key, strict=True)), **row.figures}

    def document(self) -> dict[str, Any]:
        """Gives what `usage -o json` prints."""
        return self.head() | {"rows": list(self.entries())}
