"""History takes these facts from one version of a Workload, and from its owner."""

from collections.abc import Mapping

from msgspec import Struct

from kueue_gc.core.records import OwnerRef
from kueue_gc.history.records.record import Amount, RecordOutcome


class Readiness(Struct, frozen=True, gc=False):
    """This is the condition PodsReady."""

    ready: bool
    since: float
    was_ready_before: bool  # Its reason is WaitForRecovery or Recovered.


class WorkloadVersion(Struct, frozen=True, gc=False, kw_only=True):
    uid: str
    namespace: str
    name: str
    resource_version: str
    created_at: float
    owners: tuple[OwnerRef, ...] = ()  # The main owner comes first.
    pod_group: bool = False
    local_queue: str | None = None
    cluster_queue: str | None = None
    priority: int | None = None
    labels: Mapping[str, str] = {}  # Only the labels that are to be recorded are here.
    images: tuple[str, ...] = ()
    requests: tuple[Amount, ...] = ()
    byte_resources: tuple[str, ...] = ()  # Kueue wrote these with a binary suffix, which their names do not imply.
    pods: int = 0  # The spec asks for this many pods, less the reclaimable ones.
    reserved: bool = False
    reserved_changed_at: float | None = None  # `reserved` got its present value then.
    admitted: bool = False
    admitted_changed_at: float | None = None  # `admitted` got its present value then.
    granted: tuple[Amount, ...] = ()
    held: tuple[Amount, ...] = ()  # Kueue still counts this much of what it granted.
    readiness: Readiness | None = None
    past_seconds: float = 0  # This is Kueue's sum of the runs that have ended.
    evictions: Mapping[str, int] = {}  # The counts are by reason. A Kueue that does not count them gives none.
    eviction: str | None = None  # The reason stays from an eviction until the Workload holds quota again.
    evicted_at: float | None = None
    preemptor_uid: str | None = None  # This is the latest preemptor.
    preemption_reason: str | None = None
    on_hold: bool = False
    stopped: bool = False  # It is deactivated or on hold.
    stopped_at: float | None = None  # This is its condition's time, which may be left from an earlier stop.
    reactivated_at: float | None = None
    finished_at: float | None = None
    finish_reason: str = ""
    message: str | None = None
    deleted_at: float | None = None
    variant: bool = False
    worker_copy: bool = False
    delegated_to: str | None = None
    # A MultiKueue worker runs the job, although an admission check keeps the manager from admitting it.
    runs_on_worker: bool = False
    runs_on_worker_since: float | None = None
    replaces: str | None = None  # This is the name of the previous slice.


class OwnerReport(Struct, frozen=True, gc=False):
    """An owner says this of itself."""

    outcome: RecordOutcome | None = None  # It succeeded or failed, or was cancelled by being deleted unfinished.
    ended_at: float | None = None
    labels: Mapping[str, str] = {}
    group_size: int | None = None  # A pod's group has this many pods.
