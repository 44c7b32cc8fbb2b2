"""An event is one thing that happened in the cluster and that history has to record."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from kueue_gc.api.query import Query
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion


@dataclass(eq=False)
class Feed:
    """A feed is one list of one query, together with the watch that carries on from that list."""

    query: Query[Any]
    began_at: float
    listing: bool = True
    listed_uids: set[str] = field(default_factory=set)  # The list has brought these Workloads so far.
    healthy_since: float | None = None  # No event was missed since then. It is None while the watch is broken.
    live_from: float = 0.0  # After a slow list the watch begins with old events, so none counts as live before then.


class WorkloadSeen(Struct, frozen=True):
    version: WorkloadVersion
    at: float
    seen_live: bool = False  # A healthy watch brought it as it happened, so `at` is the time of the change.
    listed: bool = False  # A list brought it, and `at` is when that list began.
    deleted: bool = False


class WorkloadsListed(Struct, frozen=True):
    """A list is complete, so a Workload that it lacks is gone."""

    namespace: str  # It is blank for a list of all namespaces.
    uids: Set[str]
    began_at: float


class OwnerSeen(Struct, frozen=True):
    uid: str
    report: OwnerReport
    feed: Feed
    deleted: bool = False


class OwnersListed(Struct, frozen=True):
    feed: Feed


class DeleteAccepted(Struct, frozen=True):
    """The API server accepted a delete that kueue-gc sent."""

    uid: str
    reason: str
    at: float
    gone: bool  # No finalizer holds the Workload.


Event = WorkloadSeen | WorkloadsListed | OwnerSeen | OwnersListed | DeleteAccepted
