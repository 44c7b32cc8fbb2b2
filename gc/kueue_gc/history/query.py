"""Describes which records a command asks for."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kueue_gc.core.selectors import Selector, admits
from kueue_gc.history.records.record import Record, RecordOutcome, Run

LAST_MOMENT = 7258118400  # No period goes beyond the start of the year 2200.


class StoredRecord(NamedTuple):
    cluster: str  # This is empty without a clusterName.
    record: Record
    known_until: float  # A record that has not ended is known up to then, which is as far as its cluster was recorded.


@dataclass(frozen=True, kw_only=True)
class RecordQuery:
    """An empty field lets everything through. The database filters first, and `selects` has the last word."""

    uid: str | None = None
    name: str | None = None  # This is the Workload's name or its owner's.
    clusters: tuple[str, ...] = ()
    cluster_is_implied: bool = False  # The history API set `clusters` unasked, so no output calls that a filter.
    namespaces: tuple[str, ...] = ()  # Each is a name or a glob.
    queues: tuple[str, ...] = ()  # Each is a name or a glob, of a LocalQueue or a ClusterQueue.
    outcomes: tuple[RecordOutcome, ...] = ()
    selector: Selector = field(default_factory=Selector)
    # A record is in the period if its Workload waited or ran at some time from `since` and before `until`.
    since: float | None = None
    until: float | None = None
    created_since: float | None = None  # Records that were created before then are left out altogether.

    @property
    def narrows(self) -> bool:
        """Says whether the query leaves records out by anything but time."""
        lists = (self.clusters, self.namespaces, self.queues, self.outcomes, self.selector.terms)
        return bool(self.uid or self.name or self.created_since) or any(lists)

    @property
    def selects_whole_queues(self) -> bool:
        """A filter on LocalQueues is no obstacle, since only the ClusterQueues that it names get figures."""
        return not replace(self, clusters=(), queues=()).narrows

    def selects(self, record: Record) -> bool:
        if not (admits(self.namespaces, record.namespace) and self.selector.matches(record.labels)):
            return False
        queued: tuple[Record | Run, ...] = (record, *record.runs)
        return not self.queues or any(
            admits(self.queues, each.local_queue) or admits(self.queues, each.cluster_queue) for each in queued
        )
