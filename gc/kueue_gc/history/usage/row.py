"""Holds the sums of one row of `usage`."""

import math
from array import array
from collections import Counter, defaultdict

from kueue_gc.history.wording import GIB, is_in_bytes


class UsageRow:
    __slots__ = ("evictions", "seconds", "waits", "workloads")

    def __init__(self) -> None:
        # This holds amounts times seconds, by the name of a column and a resource.
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)
        self.evictions: Counter[str] = Counter()  # The keys are the reasons.
        self.waits = array("d")
        self.workloads = 0

    def add(self, other: "UsageRow") -> None:
        """Adds the sums of a row that shares no Workload with this one."""
        for key, seconds in other.seconds.items():
            self.seconds[key] += seconds
        self.evictions += other.evictions
        self.waits += other.waits
        self.workloads += other.workloads

    def hours_of(self, column: str) -> dict[str, float]:
        return {
            resource: float(f"{amount / 3600 / (GIB if is_in_bytes(resource) else 1):.10g}")
            for (name, resource), amount in sorted(self.seconds.items())
            if amount and name == column
        }

    @property
    def hours(self) -> dict[str, float]:
        return self.hours_of("hours")

    @property
    def estimated_hours(self) -> dict[str, float]:
        return self.hours_of("estimated_hours")

    def wait_percentiles(self, *percents: int) -> list[float | None]:
        """The percentiles go by nearest rank, so each is a wait that somebody had."""
        ordered = sorted(self.waits)
        return [ordered[math.ceil(len(ordered) * each / 100) - 1] if ordered else None for each in percents]
