"""Knows when each cluster was being recorded, and so what the figures of a period may lack."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kueue_gc.core.durations import format_time

_STILL_RECORDING = 15  # A recorder stores its progress more often than once in this many seconds.
_SHORTEST_GAP = 1
_SHORT_GAP = 60  # An upgrade or a change of leader leaves a gap of less than this many seconds.
_MOST_GAPS = 100  # The warnings name at most this many gaps of each cluster.


class Gap(NamedTuple):
    since: float
    until: float
    single_sweeps: int  # This many runs of `run --once` each saw one moment of the gap.

    @property
    def is_short(self) -> bool:
        return self.until - self.since < _SHORT_GAP


@dataclass(frozen=True)
class Coverage:
    now: float
    periods: Mapping[str, Sequence[tuple[float, float]]]  # Each cluster's periods are in order of their starts.
    pruned_until: Mapping[str, float]

    def known_until(self, cluster: str) -> float:
        """Returns the last moment at which the cluster was recorded, or minus infinity if it never was."""
        latest = max((until for _, until in self.periods.get(cluster, ())), default=-math.inf)
        return self.now if latest >= self.now - _STILL_RECORDING else latest

    def gaps(self, cluster: str, since: float, until: float) -> Iterator[Gap]:
        since, until = max(since, self.pruned_until.get(cluster, since)), min(until, self.now)
        moments = 0
        for start, end in self.periods.get(cluster, ()):
            if start >= until:
                break
            if end == start:
                moments += start >= since
            elif end > since:
                if start - since >= _SHORTEST_GAP:
                    yield Gap(since, start, moments)
                still_recording = end >= self.now - _STILL_RECORDING
                since, moments = (self.now if still_recording else end), 0
        if until - since >= _SHORTEST_GAP:
            yield Gap(since, until, moments)

    def clusters(self, asked: Sequence[str]) -> Sequence[str]:
        return asked or sorted({*self.periods, *self.pruned_until}) or [""]

    def recorded_seconds(self, cluster: str, since: float, until: float) -> float:
        """Gives how much of the period was recorded, and still has its records. The future has not been recorded."""
        kept = min(until, self.now) - max(since, self.pruned_until.get(cluster, since))
        seconds = kept - sum(gap.until - gap.since for gap in self.gaps(cluster, since, until))
        return max(0.0, round(seconds, 3))

    def warnings(self, clusters: Sequence[str], since: float, until: float) -> Iterator[str]:
        for cluster in self.clusters(clusters):
            of_cluster = f" cluster {cluster}" if cluster else ""
            if (pruned := self.pruned_until.get(cluster, -math.inf)) >= since:
                where = f" from{of_cluster}" if cluster else ""
                yield f"Workloads that were removed{where} by {format_time(pruned)} are past history.keep, and missing."
            gaps = sorted(self.gaps(cluster, since, until), key=lambda gap: gap.since - gap.until)
            named = [gap for gap in gaps[:_MOST_GAPS] if not gap.is_short]
            for gap in sorted(named):
                but = f", except for {gap.single_sweeps:,} single sweep(s)" if gap.single_sweeps else ""
                when = f"from {format_time(gap.since)} to {format_time(gap.until)}"
                yield f"Nobody was recording{of_cluster} {when}{but}."
            if rest := gaps[len(named) :]:
                seconds = sum(gap.until - gap.since for gap in rest)
                what = f"{'shorter' if named else 'short'} gap{'s' * (len(rest) > 1)}"
                yield f"Nobody was recording{of_cluster} in {len(rest):,} {what}, of {seconds:,.0f}s in all."
