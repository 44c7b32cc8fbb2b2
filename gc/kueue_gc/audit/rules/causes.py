"""Why a Workload waits: the causes, and the diagnosis of one Workload."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

from kueue_gc.core.records import Workload


class WaitCause(StrEnum):
    QUOTA = "quota"
    TOO_LARGE = "too-large"
    RESOURCE_NOT_COVERED = "resource-not-covered"
    NO_MATCHING_FLAVOR = "no-matching-flavor"
    NAMESPACE_NOT_SELECTED = "namespace-not-selected"
    INVALID = "invalid"
    BEHIND_HEAD = "behind-head"
    ADMISSION_CHECK = "admission-check"
    PREEMPTING = "preempting"
    TOPOLOGY = "topology"
    BACKOFF = "backoff"
    OWNER_TERMINATING = "owner-terminating"
    QUEUE_MISSING = "queue-missing"
    QUEUE_STOPPED = "queue-stopped"
    QUEUE_INACTIVE = "queue-inactive"
    UNKNOWN = "unknown"

    @property
    def permanent(self) -> bool:
        """It can never be admitted as things are configured."""
        return self in _PERMANENT


_PERMANENT = frozenset(
    {
        WaitCause.TOO_LARGE,
        WaitCause.RESOURCE_NOT_COVERED,
        WaitCause.NO_MATCHING_FLAVOR,
        WaitCause.NAMESPACE_NOT_SELECTED,
        WaitCause.INVALID,
    }
)


QUEUE_CAUSES = (WaitCause.QUEUE_MISSING, WaitCause.QUEUE_STOPPED, WaitCause.QUEUE_INACTIVE)


class Holder(Struct, frozen=True, gc=False):
    workload: Workload
    flavor: str
    resource: str
    amount: Decimal


class Obstacle(Struct, frozen=True, gc=False):
    """A cause with its particulars. Workloads that are alike share one."""

    cause: WaitCause
    evidence: str  # the cause in words, with its numbers
    holders: tuple[Holder, ...] = ()  # for `quota`: the largest, borrowers included
    head: str | None = None  # for `behind-head`, if it could be seen


class Waiting(Struct, frozen=True, gc=False):
    workload: Workload
    cluster_queue: str | None
    obstacle: Obstacle
    since: float | None  # None if it does not say when it was created
    queued: bool  # False while it is not yet requeued or lacks a pod, which is no wait for admission

    @property
    def cause(self) -> WaitCause:
        return self.obstacle.cause

    def age(self, now: float) -> float:
        return max(now - (self.since or now), 0)
