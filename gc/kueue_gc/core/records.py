"""A record keeps only what a decision, the audit or the log of a delete needs from an object.

There can be a quarter of a million of each, so they are structs that Python's cycle collector ignores.
Times are seconds since the epoch.
"""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from kueue_gc.core.selectors import Selector


class ExpectedPods(Struct, frozen=True, gc=False):
    """Holds what Kueue says about an unfinished Workload's pods. Workloads that are alike share one."""

    in_spec: int = 0
    wanted: int = 0  # This many were admitted and have not yet succeeded.
    timeouts: int = 0  # It was evicted this often because its pods were not ready in time.
    delegated: bool = False  # MultiKueue has sent it to a worker cluster.
    unhealthy_nodes: tuple[str, ...] = ()


class Readiness(Struct, frozen=True, gc=False):
    """Holds an owner's own count. A Job counts its pods, a JobSet its Jobs, and a Pod itself."""

    ready: int
    active: int
    wanted: int
    has_lost_pods: bool = False  # Some of a Job's pods have ended or are being deleted.

    @property
    def is_short(self) -> bool:
        return self.ready < self.wanted


CUT = "…"  # This ends a message that was too long to keep whole.


class Scheduling(Struct, frozen=True, gc=False):
    """Workloads that are alike share one, so it holds a name or a time only in the rare cases that need them."""

    message: str = ""  # This says why it has no quota.
    deactivation: str = ""  # This is the message of the eviction that deactivated it.
    check_messages: tuple[tuple[str, str], ...] = ()  # Each is an admission check's name with its message.
    priority: int = 0
    shape: int = 0  # This is equal for Workloads whose pods ask for the same resources and nodes.
    pod_sets: int = 1
    least_share: Decimal = Decimal(1)  # This is below 1 if it accepts fewer pods than it asks for.
    requests: tuple[tuple[str, Decimal], ...] = ()  # Kueue gives these once it has tried the Workload.
    granted: tuple[tuple[str, str, Decimal], ...] = ()  # Each is a flavor, a resource and an amount.
    has_claims: bool = False  # Its pods ask for devices through resource claims.
    topology_is_delayed: bool = False  # Kueue is to place its pods once an admission check has brought the nodes.
    replaces: str = ""  # For an elastic job that is to grow, this is the namespace and name of its running slice.
    preemptor: str = ""  # This is the UID of the Workload that it was last preempted for.
    requeue_at: float | None = None  # During a back-off, this is when the back-off ends.


class NotStarted(StrEnum):
    """This says why an unfinished owner runs nothing."""

    SUSPENDED = "is still suspended"
    GATED = "still has Kueue's scheduling gate"
    INVALID = "was refused as invalid"


KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_FINALIZER = f"{KUEUE_GROUP}/resource-in-use"


class Kind(NamedTuple):
    """A kind has no version here, because an owner reference may name a version that is no longer served."""

    group: str
    name: str

    def __str__(self) -> str:
        return f"{self.name}.{self.group}" if self.group else self.name


JOB = Kind("batch", "Job")
POD = Kind("", "Pod")
NAMESPACE = Kind("", "Namespace")
WORKLOAD = Kind(KUEUE_GROUP, "Workload")
UNRECOGNISED = Kind("", "Unknown")


class State(StrEnum):
    """This is what is known of an owner."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RUNNING = "running"
    TERMINATING = "terminating"
    GONE = "gone"
    UNKNOWN = "unknown"

    @property
    def done(self) -> bool:
        return self is State.SUCCEEDED or self is State.FAILED


class Annotations(Struct, frozen=True, gc=False):
    """These are the text of `kueue-gc/keep` and `kueue-gc/ttl`, not yet parsed."""

    keep: str | None = None
    ttl: str | None = None


class OwnerRef(Struct, frozen=True, gc=False):
    kind: Kind
    name: str
    uid: str
    controller: bool = True
    from_job_uid_label: bool = False  # Only the job-uid label shows this owner, so its name is a guess.


class Condition(Struct, frozen=True, gc=False):
    type: str
    status: str
    reason: str
    since: float | None


class AdmissionCheckState(Struct, frozen=True, gc=False):
    name: str
    state: str
    retries: int
    since: float | None


class AdmissionProgress(Struct, frozen=True, gc=False):
    """This says how far an unfinished Workload has come."""

    conditions: tuple[Condition, ...] = ()
    checks: tuple[AdmissionCheckState, ...] = ()
    check_evictions: int = 0
    gated: bool = False
    scheduling: Scheduling = Scheduling()
    evictions: int = 0  # This counts evictions for any reason.
    preemptions: int = 0
    pods: ExpectedPods = ExpectedPods()


class Workload(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    resource_version: str = ""
    size: int = 0
    unreadable: str | None = None  # This says why it could not be read, and the fields below are then blank.
    created_at: float = 0.0  # This is 0 if it was trimmed from a dump.
    admitted_at: float | None = None
    finished_at: float | None = None
    changed_at: float = 0.0  # This is the latest of its creation and its conditions' transitions.
    terminating_since: float | None = None
    finish_reason: str = ""
    finish_message: str = ""  # This is kept only if Kueue gave the Workload up, and not if its job ended.
    active: bool = True
    holds_quota: bool = False
    held_by_kueue: bool = False  # It carries Kueue's finalizer.
    worker_copy: bool = False  # It is MultiKueue's copy on a worker cluster.
    pod_group: bool = False
    owners: tuple[OwnerRef, ...] = ()
    job_uid: str | None = None
    local_queue: str | None = None
    cluster_queue: str | None = None
    labels: Mapping[str, str] = {}  # Only the labels that the policy looks at are kept.
    annotations: Annotations | None = None
    requests: tuple[tuple[str, Decimal], ...] = ()
    granted: tuple[tuple[str, Decimal], ...] = ()  # Its latest admission granted these, unless that was taken back.
    past_run_seconds: int = 0  # This is Kueue's sum of the admissions that were taken back.
    progress: AdmissionProgress | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def main_owner(self) -> OwnerRef | None:
        """Gives the owner to show, which is what made the pods rather than one of the pods."""
        if len(self.owners) < 2:
            return self.owners[0] if self.owners else None
        return min(self.owners, key=lambda ref: (ref.kind == POD, not ref.controller))

    @property
    def owner_name(self) -> str | None:
        ref = self.main_owner
        return f"{ref.kind.name}/{ref.name}" if ref else None


class PodFacts(Struct, frozen=True, gc=False):
    live: bool
    workload: str | None = None
    job_uids: tuple[str, ...] = ()
    group: str | None = None
    group_size: int | None = None
    fast_admission: bool = False
    retriable: bool = True


class Submission(Struct, frozen=True, gc=False):
    """This is how a job or pod asks to be queued, and whether anything has come of it."""

    local_queue: str
    changed_at: float  # This is the latest of its creation and its conditions' transitions.
    has_started: bool  # Its status shows that its controller has worked on it.
    parent: OwnerRef | None = None
    prebuilt_workload: str | None = None
    priority_class: str | None = None


class EndedWork(Struct, frozen=True, gc=False):
    """This is the end of a job's work, which its operator has reported without ending the job itself."""

    outcome: str
    at: float | None
    message: str


class JobProgress(Struct, frozen=True, gc=False):
    """This says how far an owner that is not done has come. Only the diagnosis reads it, and no decision."""

    not_started: NotStarted | None = None
    readiness: Readiness | None = None
    submission: Submission | None = None  # This is None if it names no queue, or is scaled to zero.
    ended_work: EndedWork | None = None


class Owner(Struct, frozen=True, gc=False):
    """An owner is an object that exists and could own a Workload: a Job, a Pod, or any other kind."""

    namespace: str
    name: str  # To save memory this is blank once the owner is done, unless it is a pod. References have the name.
    uid: str
    state: State
    ended_at: float | None = None
    labels: Mapping[str, str] = {}
    annotations: Annotations | None = None
    cron_job: str | None = None
    pod: PodFacts | None = None
    progress: JobProgress = JobProgress()
    # This says why it could not be read. Its state, labels and annotations are then unknown.
    unreadable: str | None = None


class Namespace(Struct, frozen=True, gc=False):
    name: str
    uid: str = ""
    annotations: Annotations | None = None
    unreadable: str | None = None  # This says why it could not be read.
    # These are all its labels, or None if it is unreadable or missing from a dump.
    labels: Mapping[str, str] | None = None

    def matches(self, selector: Selector) -> bool | None:
        """Says whether its labels match, or gives None if that cannot be told."""
        if not selector.terms:
            return True
        return None if self.labels is None else selector.matches(self.labels)

    @property
    def why_labels_are_unknown(self) -> str:
        return f"its Namespace cannot be read: {self.unreadable}" if self.unreadable else "the dump lacks its Namespace"
