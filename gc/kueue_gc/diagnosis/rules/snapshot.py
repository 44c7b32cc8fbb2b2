"""A snapshot is all that the rules look at: the queues, the jobs in them, their pods, and what could not be read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from msgspec import Struct

from kueue_gc.core.evidence import OwnerStatus, resolve_owners
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.records import (
    Condition,
    ExpectedPods,
    Kind,
    NotStarted,
    Owner,
    Scheduling,
    State,
    Submission,
    Workload,
)
from kueue_gc.diagnosis.rules.pods.evidence import Event, PodsSeen

PROVISIONING_CONTROLLER = "kueue.x-k8s.io/provisioning-request"
MULTIKUEUE_CONTROLLER = "kueue.x-k8s.io/multikueue"
_NO_SCHEDULING, _NO_PODS = Scheduling(), ExpectedPods()


class Quota(Struct, frozen=True):
    """A quota is for one resource of one flavor."""

    flavor: str
    resource: str
    nominal: Decimal
    reserved: Decimal | None  # This is None until Kueue reports it.
    borrowing_limit: Decimal | None  # This is None without a limit, and 0 where there is no cohort to borrow from.
    lending_limit: Decimal | None

    @property
    def borrowable(self) -> Decimal:
        return self.borrowing_limit or Decimal(0)

    @property
    def ceiling(self) -> Decimal:
        """A queue can never reserve more than this, whatever its cohort could lend."""
        return Decimal("inf") if self.borrowing_limit is None else self.nominal + self.borrowing_limit


class _QuotaHolder(Struct, frozen=True):
    name: str
    uid: str = ""
    quotas: tuple[Quota, ...] | None = None  # This is None if the quotas cannot be read.

    def quota(self, flavor: str, resource: str) -> Quota | None:
        return next((each for each in self.quotas or () if each.flavor == flavor and each.resource == resource), None)


class Cohort(_QuotaHolder, frozen=True):
    parent: str = ""


class ClusterQueue(_QuotaHolder, frozen=True):
    stopped: bool = False
    active: bool | None = None  # This is None until Kueue reports it.
    why_inactive: str = ""
    pending: int | None = None
    admitted: int | None = None
    checks: tuple[str, ...] = ()
    cohort: str = ""
    strict_fifo: bool = False
    orders_by_usage: bool = False  # With admission fair sharing, a LocalQueue's past usage comes before priority.
    preempts_own: bool = False  # It preempts its own Workloads of a lower priority.
    reclaims: str = "Never"  # This says which borrowers it preempts to take its quota back: LowerPriority, or Any.
    preempts_to_borrow: bool = False  # It preempts borrowers of a lower priority even to borrow itself.
    namespaces_selected: Literal["all", "some", "none"] = "some"
    changed_at: float = 0.0  # This is the latest of its creation and its conditions' transitions.
    terminating_since: float | None = None
    finalizers: tuple[str, ...] = ()

    @property
    def flavor_groups(self) -> list[set[str]]:
        """Returns, for each resource, the flavors that it can be taken from."""
        groups: dict[str, set[str]] = {}
        for quota in self.quotas or ():
            groups.setdefault(quota.resource, set()).add(quota.flavor)
        return list(groups.values())


class LocalQueue(Struct, frozen=True):
    namespace: str
    name: str
    uid: str = ""
    cluster_queue: str | None = None
    stopped: bool = False


class AdmissionCheck(Struct, frozen=True):
    name: str
    uid: str = ""
    controller: str = ""
    active: bool | None = None  # This is None until its controller reports it.
    why_inactive: str = ""


class ProvisioningApi(Struct, frozen=True):
    served: frozenset[str]
    needed: str | None  # This is None for a Kueue so old that it may want either version.


class Admissions(Struct, frozen=True):
    """Holds one ClusterQueue's figures from Kueue's own metrics."""

    total: int | None = None
    mean_wait: float | None = None
    recent: bool = False  # The mean is since the previous audit, and not since Kueue started.


class QueuedJob(NamedTuple):
    """This is a job or pod that names a queue, and is neither done, being deleted nor scaled to zero."""

    kind: Kind
    owner: Owner
    submission: Submission


@dataclass(frozen=True)
class Snapshot:
    """A part is None if it could not be read. Such a part is unknown, and is never taken for empty."""

    cluster_queues: Mapping[str, ClusterQueue] | None = None
    local_queues: Mapping[tuple[str, str], LocalQueue] | None = None  # The key is a namespace and a name.
    unfinished: Sequence[Workload] | None = None
    owners: Inventory | None = None  # Only the owners of unfinished Workloads are read.
    checks: Sequence[AdmissionCheck] | None = None
    provisioning: ProvisioningApi | None = None  # The API is looked for only if a check needs it.
    kueue_leads_until: float | None = None  # This is infinite if Kueue has no Lease.
    cohorts: Mapping[str, Cohort] | None = None  # They are read only if some ClusterQueue is in a cohort.
    admissions: Mapping[str, Admissions] = field(default_factory=dict)
    scrape_failure: str | None = None
    finished: Sequence[Workload] = ()
    unsettled: frozenset[str] = frozenset()  # These ClusterQueues' counts cannot be compared with their Workloads.
    every_queue: bool = True  # This is False for a tenant who may read only some ClusterQueues.
    every_workload: bool = True
    jobs: Sequence[QueuedJob] = ()
    every_job: bool = True
    job_events: Mapping[str, Sequence[Event]] = field(default_factory=dict)  # Only jobs with no Workload have any.
    pods: Mapping[str, PodsSeen] = field(default_factory=dict)  # Only suspects' pods are read. The key is their UID.
    errors: tuple[str, ...] = ()  # Each error has cost a figure, which a warning has not.
    warnings: tuple[str, ...] = ()
    not_seen: tuple[str, ...] = ()  # These name the parts that are missing, for someone who asks about one job.

    def workloads(self) -> Iterator[Workload]:
        return chain(self.unfinished or (), self.finished)

    def owners_of(self, workload: Workload) -> tuple[OwnerStatus, ...]:
        return resolve_owners(workload, self.owners) if self.owners else ()

    def for_its_preemptor(self, workload: Workload) -> str:
        """Ends a sentence about a Workload's last preemption with the one that it made room for, if that was seen."""
        other = self._by_uid.get(scheduling(workload).preemptor)
        return f", to make room for {other.key}" if other else ""

    @cached_property
    def _by_uid(self) -> Mapping[str, Workload]:
        return {each.uid: each for each in self.unfinished or ()}

    def controller_of(self, check: str) -> str | None:
        return next((each.controller for each in self.checks or () if each.name == check), None)

    def local_queue(self, workload: Workload) -> LocalQueue | None:
        return (self.local_queues or {}).get((workload.namespace, workload.local_queue or ""))

    def queue_name(self, workload: Workload) -> str | None:
        """Names the ClusterQueue in which a Workload holds quota, or else the one to which its LocalQueue leads."""
        local = self.local_queue(workload)
        return workload.cluster_queue or (local.cluster_queue if local else None)


def condition(workload: Workload, type_: str, status: str = "True") -> Condition | None:
    conditions = workload.progress.conditions if workload.progress else ()
    return next((each for each in conditions if each.type == type_ and each.status == status), None)


def not_started(owner: OwnerStatus) -> NotStarted | None:
    """A pod group has started as soon as one of its pods has."""
    reasons = [each.progress.not_started for each in owner.objects]
    return reasons[0] if owner.state is State.RUNNING and reasons and all(reasons) else None


def scheduling(workload: Workload) -> Scheduling:
    return workload.progress.scheduling if workload.progress else _NO_SCHEDULING


def expected_pods(workload: Workload) -> ExpectedPods:
    return workload.progress.pods if workload.progress else _NO_PODS
