"""An event is one thing that happened in the cluster and that history has to record."""

from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum, auto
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
    # This is true once the list ends, false when the watch breaks, and true again once the watch has caught up.
    healthy: bool = False
    live_from: float = 0.0  # After a slow list the watch begins with old events, so none counts as live before then.
    unreadable: set[str] = field(default_factory=set)  # History cannot decode these Workloads, and has said so.


class WorkloadSeen(Struct, frozen=True):
    version: WorkloadVersion
    at: float
    seen_live: bool = False  # A healthy watch brought it as it happened, so `at` is the time of the change.
    listed: bool = False  # A list brought it, and `at` is when that list began.
    deleted: bool = False


class WorkloadUnreadable(Struct, frozen=True):
    """History cannot decode the latest version of this Workload, and so no longer knows what it does."""

    uid: str
    at: float
    deleted: bool


class CoverageLost(Struct, frozen=True):
    """The recorder has stopped following the Workloads in all namespaces but these."""

    still_watched: Set[str] = frozenset()


class WorkloadsListed(Struct, frozen=True):
    """A list is complete, so a Workload that it lacks is gone."""

    namespace: str  # It is blank for a list of all namespaces.
    uids: Set[str]
    began_at: float


class OwnerSeen(Struct, frozen=True):
    uid: str
    report: OwnerReport
    feed: Feed
    at: float
    deleted: bool = False


class OwnersListed(Struct, frozen=True):
    feed: Feed


class Effect(Enum):
    NONE = auto()  # Nothing was sent, or the API server refused it.
    UNKNOWN = auto()  # A write was sent, and its answer was lost.
    CONFIRMED = auto()  # The API server answered that it had made our write.


class DeleteFinished(Struct, frozen=True):
    """A sweep is done with a Workload for which it opened an intent."""

    uid: str
    attempt: str
    reason: str
    effect: Effect
    at: float
    gone: bool = False  # The sweep knows that the Workload no longer exists.


Event = WorkloadSeen | WorkloadUnreadable | WorkloadsListed | CoverageLost | OwnerSeen | OwnersListed | DeleteFinished
