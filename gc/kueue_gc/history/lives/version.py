"""What history takes from one version of a Workload, and from its owner."""

from collections.abc import Mapping

from msgspec import Struct

from kueue_gc.core.records import OwnerRef
from kueue_gc.history.lives.life import Amount, LifeOutcome


class WorkloadVersion(Struct, frozen=True, gc=False, kw_only=True):
    uid: str
    namespace: str
    name: str
    resource_version: str
    created_at: float
    owners: tuple[OwnerRef, ...] = ()  # the main one first
    pod_group: bool = False
    local_queue: str | None = None
    cluster_queue: str | None = None
    priority: int | None = None
    labels: Mapping[str, str] = {}  # only those that are to be recorded
    images: tuple[str, ...] = ()
    requests: tuple[Amount, ...] = ()
    pods: int = 0  # how many its spec asks for, less the reclaimable ones
    admitted: bool = False
    admitted_changed_at: float | None = None  # when `admitted` became what it is
    granted: tuple[Amount, ...] = ()
    held: tuple[Amount, ...] = ()  # what Kueue still counts of that
    past_seconds: float = 0  # Kueue's sum of the runs that have ended
    evictions: Mapping[str, int] = {}  # by reason; empty on a Kueue that does not count them
    eviction: str | None = None  # the reason, from an eviction until it holds quota again
    preemptor_uid: str | None = None  # of the latest preemption
    finished_at: float | None = None
    finish_reason: str = ""
    message: str | None = None
    deleted_at: float | None = None
    variant: bool = False
    worker_copy: bool = False
    delegated_to: str | None = None
    replaces: str | None = None  # the name of the previous slice


class OwnerReport(Struct, frozen=True, gc=False):
    """What an owner says of itself."""

    outcome: LifeOutcome | None = None  # succeeded, failed, or cancelled if it was deleted unfinished
    ended_at: float | None = None
    labels: Mapping[str, str] = {}
    group_size: int | None = None  # of the group that this pod is in
