"""Defines the causes for which a Workload can wait, and the diagnosis of one waiting Workload."""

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
    BLOCKED_BY_UNREADY = "blocked-by-unready"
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
        """Says whether a Workload with this cause can never be admitted as things are configured."""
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


class Mender(StrEnum):
    SUBMITTER = "submitter"
    ADMIN = "admin"


class Situation(Struct, frozen=True, gc=False):
    """A situation is a cause together with what to do about it. They are all listed in `situations.py`."""

    cause: WaitCause
    advice: str
    waiting_helps: bool | None  # This is None where the evidence cannot tell.
    mended_by: Mender | None  # This is None where nothing is wrong.


class Holder(Struct, frozen=True, gc=False):
    workload: Workload
    flavor: str
    resource: str
    amount: Decimal


class Obstacle(Struct, frozen=True, gc=False):
    """An obstacle is a situation with its particulars. Workloads that are alike share one."""

    situation: Situation
    evidence: str  # This says the cause in words, with its numbers.
    holders: tuple[Holder, ...] = ()  # For `quota`, these hold the most of it, borrowers included.
    head: str | None = None  # For `behind-head` and `blocked-by-unready`, this Workload is in the way.

    @property
    def cause(self) -> WaitCause:
        return self.situation.cause


class Waiting(Struct, frozen=True, gc=False):
    workload: Workload
    cluster_queue: str | None
    obstacle: Obstacle
    since: float | None  # This is None if the Workload does not say when it was created.
    queued: bool  # This is False before a requeue and while a pod is missing, which is no wait for admission.

    @property
    def cause(self) -> WaitCause:
        return self.obstacle.cause

    def age(self, now: float) -> float:
        return max(now - (self.since or now), 0)
