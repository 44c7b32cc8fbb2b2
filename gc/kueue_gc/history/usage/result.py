"""The usage of a period is a plain value. Every output reads only this, and msgspec can pass it through JSON."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.usage.calendar import Unit
from kueue_gc.history.wording import is_in_bytes, resource_order

SCHEMA = 1
UNSEEN = "not seen"  # This is the reason of an eviction that only Kueue's count shows.

Key = tuple[str | None, ...]

# These are the figures of a row, in the order of JSON and CSV. A new one goes at the end.
FIGURES = {
    "hours": "The quota that admitted runs held, times hours, by resource. Bytes are in GiB.",
    "estimated_hours": "The part of hours in runs that nobody saw start or end.",
    "workloads": "How many Workloads ran.",
    "evictions": "How often a run was evicted.",
    "wait_p50_seconds": "The median wait before an admission.",
    "wait_p95_seconds": "The wait that 95% of admissions stayed within.",
    "check_retries": "The retries of admission checks that interrupted no run.",
    "evicted_hours": "The part of hours in runs that ended in an eviction.",
    "unready_hours": "The part of hours in which pods were not ready.",
    "reserved_hours": "The quota that was held before admission, times hours. It is no part of hours.",
    "quota_hours": "A ClusterQueue's nominal quota, times the hours that were recorded.",
    "borrowed_hours": "What a ClusterQueue held above its nominal quota, in the hours that were recorded.",
    "unused_hours": "What a ClusterQueue left of its nominal quota, in the hours that were recorded.",
    "not_started": "How many Workloads waited in the period, and had never been admitted by its end.",
    "longest_wait_seconds": "The longest wait, counting those of the Workloads that had not started.",
}
HOURS = tuple(name for name in FIGURES if name.endswith("hours"))  # Each of these has a number for each resource.
QUOTA_HOURS = ("quota_hours", "borrowed_hours", "unused_hours")  # Only a row that keeps a ClusterQueue whole has these.

# These match nvidia.com/gpu, nvidia.com/mig-1g.5gb, google.com/tpu, aws.amazon.com/neuron, habana.ai/gaudi and others.
_ACCELERATOR = re.compile(r"gpu|(?<![a-z])(?:[tnxhid]pu|mlu|dcu|mig)(?![a-z])|neuron|gaudi|ascend", re.IGNORECASE)
# These count parts of an accelerator, such as nvidia.com/gpumem, nvidia.com/gpucores or aws.amazon.com/neuroncore.
_PART = re.compile(r"mem|core|percent|ratio|milli|share|tiles", re.IGNORECASE)
_SLICE = re.compile(r"(?<![a-z])(?:mig|vgpu)(?![a-z])", re.IGNORECASE)  # Several of these share one GPU.
_NETWORK = re.compile(r"(?<![a-z])(?:efa|roce)|rdma|sriov|infiniband|hca|mlnx|mellanox|eni$|network", re.IGNORECASE)


class UsageRow(Struct, frozen=True, gc=False):
    key: Key
    figures: dict[str, Any]  # It has each of FIGURES, just as `-o json` gives it. One that is not known is None.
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
    """These are a queue's hours of one resource and flavor, in the recorded part of one hour, day or month."""

    since: float
    until: float
    quota: float
    held: float
    borrowed: float
    unused: float
    recorded_seconds: float  # The hours cover this much of the step.


class QueueSeries(Struct, frozen=True):
    cluster: str | None
    cluster_queue: str
    flavor: str
    cohort: str | None  # The queue was last in this cohort.
    steps: list[QuotaStep]  # They are in order, and cover only recorded time in which the queue's quota is known.
    fullest: QuotaStep  # It left the least unused on this day, or in this hour if the steps are hours.
    is_deleted: bool  # The queue was gone by the end of the period.
    # Quota that has since been moved cannot be moved again, so these two allow for the last quota of the period.
    spare: float  # It could have done without this amount on every day.
    lacking_hours: float  # It would still have had to borrow this much.


class Usage(Struct, frozen=True, kw_only=True):
    since: float
    until: float
    time_zone: str
    by: tuple[str, ...]
    groupings: dict[str, list[UsageRow]]  # Use `grouped` to read this.
    period: str  # This is the period in words, such as "March 2026".
    filters: list[str]  # Each is a phrase such as "namespace vision".
    unrecorded_seconds: float  # This is the most that any one cluster lacks of the period.
    shortfall: str | None  # This sentence belongs at the top. There is none if nearly all of the period was recorded.
    why_empty: str  # This sentence stands in for the figures if there are none.
    warnings: list[str]
    queue_warnings: list[str] = []  # These are the warnings that concern a queue's three figures.
    gap_warnings: list[str] = []  # These are the warnings of time in which nobody was recording.
    byte_resources: frozenset[str]  # Their hours are GiB-hours, like those of the resources whose names imply that.
    partly_recorded: list[str]  # Some runs lack these columns, and others have them, so their sums may be too low.
    holders: dict[str, int] = {}  # This many Workloads held each resource, if the request asked for that.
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
        return (wanted or _lead_resource(hours, self.total.hours, self.byte_resources)) if hours else None

    def head(self) -> dict[str, Any]:
        period = {"since": format_time(self.since), "until": format_time(self.until)}
        unrecorded = round(self.unrecorded_seconds)
        return {"schema": SCHEMA, **period, "unrecorded_seconds": unrecorded, "by": self.by, "warnings": self.warnings}

    def entries(self) -> Iterator[dict[str, Any]]:
        for row in self.rows:
            yield {"key": dict(zip(self.by, row.key, strict=True)), **row.figures}

    def document(self) -> dict[str, Any]:
        """Gives what `usage -o json` prints."""
        return self.head() | {"rows": list(self.entries())}


def is_accelerator(resource: str) -> bool:
    """Says whether the resource counts GPUs, slices of them or the like, as opposed to their memory or cores."""
    name = resource.rpartition("/")[2]
    return bool(_ACCELERATOR.search(resource)) and not _PART.search(name) and not _NETWORK.search(resource)


def _lead_resource(resources: Collection[str], held: Mapping[str, float], byte_resources: Collection[str]) -> str:
    """Picks the most held accelerator. Failing that: a slice of one, a part of one, another device, or cpu."""

    def rank(name: str) -> tuple[object, ...]:
        is_counted = not (is_in_bytes(name, byte_resources) or _NETWORK.search(name) or "mem" in name)
        return (
            name not in held,
            not is_counted,
            not is_accelerator(name),
            bool(_SLICE.search(name)),
            not _ACCELERATOR.search(name),
            resource_order(name)[0],
            -held.get(name, 0),
            name,
        )

    return min(resources, key=rank)
