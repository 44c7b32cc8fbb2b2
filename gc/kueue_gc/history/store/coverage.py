"""Knows when each cluster was being recorded, and so what the figures of a period may lack.

Each `run --once` stores the moment at which it looked, so a store can have millions of those. They stay in the
database, which counts them where a warning needs that.
"""

import heapq
import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from kueue_gc.core.durations import format_time
from kueue_gc.core.words import counted, plural
from kueue_gc.history.store.tables import forgettings, losses, prunings, recordings

_STILL_RECORDING = 15  # A recorder stores its progress more often than once in this many seconds.
_SHORTEST_GAP = 1
_SHORT_GAP = 60  # An upgrade or a change of leader leaves a gap of less than this many seconds.
_MOST_NAMED = 100  # The warnings name at most this many gaps, and as many losses, of each cluster.


class Gap(NamedTuple):
    since: float
    until: float

    @property
    def seconds(self) -> float:
        return self.until - self.since

    @property
    def is_short(self) -> bool:
        return self.seconds < _SHORT_GAP


class RecordedTime:
    """This is the part of a period in which a daemon recorded one cluster, and which still has its records."""

    def __init__(self, edges: Sequence[float]) -> None:
        """Recording starts at the first edge, stops at the second, starts again at the third, and so on."""
        self.edges = edges

    def has(self, moment: float) -> bool:
        return bisect_right(self.edges, moment) % 2 == 1

    def seconds(self, before: float = math.inf) -> float:
        parts = zip(self.edges[::2], self.edges[1::2], strict=True)
        return round(sum(min(until, before) - since for since, until in parts if since < before), 3)

    def gaps(self) -> Iterator[Gap]:
        return map(Gap, self.edges[1::2], self.edges[2::2])

    def edges_between(self, since: float, until: float) -> Sequence[float]:
        return self.edges[bisect_right(self.edges, since) : bisect_left(self.edges, until)]


class Coverage:
    """It reads only what it is asked for, and so must be used within the connection's transaction."""

    def __init__(self, connection: Connection, now: float) -> None:
        self._connection, self.now = connection, now
        self._recorded: dict[tuple[str, float, float], RecordedTime] = {}

    @cached_property
    def pruned_until(self) -> dict[str, float]:
        return {row.cluster: row.pruned_until for row in self._connection.execute(select(prunings))}

    @cached_property
    def forgotten_until(self) -> dict[str, float]:
        return {row.cluster: row.forgotten_until for row in self._connection.execute(select(forgettings))}

    @cached_property
    def _last_recorded(self) -> dict[str, float]:
        latest = select(recordings.c.cluster, func.max(recordings.c.ended_at).label("at")).group_by(
            recordings.c.cluster
        )
        return {row.cluster: row.at for row in self._connection.execute(latest)}

    def clusters(self, asked: Sequence[str]) -> Sequence[str]:
        return asked or sorted({*self._last_recorded, *self.pruned_until}) or [""]

    def known_until(self, cluster: str) -> float:
        """Gives the last moment at which the cluster was recorded, or minus infinity if it never was."""
        return self._or_now(self._last_recorded.get(cluster, -math.inf))

    def recorded(self, cluster: str, since: float, until: float) -> RecordedTime:
        """Neither the future nor the time whose records were pruned counts, whether as recorded or as a gap."""
        key = cluster, since, until
        if key not in self._recorded:
            since, until = max(since, self.pruned_until.get(cluster, since)), min(until, self.now)
            gaps = (edge for gap in self._gaps(cluster, since, until) for edge in gap)
            edges = array("d", chain([since], gaps, [until])) if since < until else ()
            self._recorded[key] = RecordedTime(edges)
        return self._recorded[key]

    def missing_records(self, cluster: str, since: float, until: float) -> Iterator[str]:
        """Warns of the records that the store once had."""
        of_cluster = f" of cluster {cluster}" if cluster else ""
        if (pruned := self.pruned_until.get(cluster, -math.inf)) >= since:
            where = f" from cluster {cluster}" if cluster else ""
            yield f"Workloads that were removed{where} by {format_time(pruned)} are past history.keep, and missing."
        for loss in self._losses(cluster, since, until):
            yield (
                f"The store lost what was recorded{of_cluster} {_when(loss)}, as in a failover or a restore. "
                "Workloads that were deleted in that time may be missing, with all their hours."
            )

    def gap_warnings(self, cluster: str, since: float, until: float) -> Iterator[str]:
        recorded, lost = self.recorded(cluster, since, until), self._losses(cluster, since, until)

        def gaps() -> Iterator[Gap]:
            return (gap for gap in recorded.gaps() if not any(_explains(loss, gap) for loss in lost))

        nobody = f"Nobody was recording cluster {cluster}" if cluster else "Nobody was recording"
        named = {gap for gap in heapq.nlargest(_MOST_NAMED, gaps(), lambda gap: gap.seconds) if not gap.is_short}
        for gap in sorted(named):
            sweeps = self._single_sweeps(cluster, gap)
            but = f", except for {counted(sweeps, 'single sweep')}" if sweeps else ""
            yield f"{nobody} {_when(gap)}{but}."
        if rest := array("d", (gap.seconds for gap in gaps() if gap not in named)):
            what = f"{'shorter' if named else 'short'} {plural(len(rest), 'gap')}"
            yield f"{nobody} in {len(rest):,} {what}, of {sum(rest):,.0f}s in all."

    def _gaps(self, cluster: str, since: float, until: float) -> Iterator[Gap]:
        start, end = recordings.c.started_at, recordings.c.ended_at
        periods = select(start, end).where(recordings.c.cluster == cluster, start < until, end > since, end > start)
        for period in self._connection.execute(periods.order_by(start), execution_options={"yield_per": 1000}):
            if period.started_at - since >= _SHORTEST_GAP:
                yield Gap(since, period.started_at)
            since = max(since, self._or_now(period.ended_at))
        if until - since >= _SHORTEST_GAP:
            yield Gap(since, until)

    def _single_sweeps(self, cluster: str, gap: Gap) -> int:
        start = recordings.c.started_at
        moments = select(func.count()).where(recordings.c.cluster == cluster, start >= gap.since, start < gap.until)
        return self._connection.scalar(moments.where(recordings.c.ended_at == start)) or 0

    def _losses(self, cluster: str, since: float, until: float) -> list[Gap]:
        start, end = losses.c.started_at, losses.c.ended_at
        found = select(start, end).where(losses.c.cluster == cluster, start < until, end >= since)
        return [Gap(*row) for row in self._connection.execute(found.order_by(start).limit(_MOST_NAMED))]

    def _or_now(self, last_recorded: float) -> float:
        return self.now if last_recorded >= self.now - _STILL_RECORDING else last_recorded


def _explains(loss: Gap, gap: Gap) -> bool:
    """A loss leaves a gap, which is a little longer since the daemon takes a moment to find it."""
    overlap = min(loss.until, gap.until) - max(loss.since, gap.since)
    return overlap > 0 and gap.seconds - overlap < _SHORT_GAP


def _when(gap: Gap) -> str:
    return f"from {format_time(gap.since)} to {format_time(gap.until)}"
