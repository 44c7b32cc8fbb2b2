"""What the audit looks at: the queues, the Workloads in them, and what could not be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec import Struct

from kueue_gc.core.inventory import Inventory
from kueue_gc.core.records import Condition, Workload

PROVISIONING_CONTROLLER = "kueue.x-k8s.io/provisioning-request"


class Quota(Struct, frozen=True):
    """One resource of one flavor."""

    flavor: str
    resource: str
    nominal: Decimal
    borrowable: Decimal  # its borrowing limit, if it has one and a cohort to borrow from
    reserved: Decimal | None  # None until Kueue reports it


class ClusterQueue(Struct, frozen=True):
    name: str
    uid: str = ""
    stopped: bool = False
    active: bool | None = None  # None until Kueue reports it
    why_inactive: str = ""
    pending: int | None = None
    admitted: int | None = None
    quotas: tuple[Quota, ...] | None = None  # None if they cannot be read
    checks: tuple[str, ...] = ()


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
    active: bool | None = None  # None until its controller reports it
    why_inactive: str = ""


class ProvisioningApi(Struct, frozen=True):
    served: frozenset[str]
    needed: str | None  # None for a Kueue so old that it may want either version


class Admissions(Struct, frozen=True):
    """One ClusterQueue's figures from Kueue's own metrics."""

    total: int | None = None
    mean_wait: float | None = None
    recent: bool = False  # the mean is since the previous audit, and not since Kueue started


@dataclass(frozen=True)
class QueueSnapshot:
    """One look at a cluster. A part that is None could not be read, and `errors` or `warnings` says why."""

    cluster_queues: Mapping[str, ClusterQueue] | None = None
    local_queues: Mapping[tuple[str, str], LocalQueue] | None = None  # by namespace and name
    unfinished: Sequence[Workload] | None = None
    owners: Inventory | None = None  # of the Workloads that hold quota
    checks: Sequence[AdmissionCheck] | None = None
    provisioning: ProvisioningApi | None = None  # only looked for if a check needs it
    kueue_leads_until: float | None = None  # infinite if Kueue has no Lease
    admissions: Mapping[str, Admissions] = field(default_factory=dict)
    scrape_failure: str | None = None
    errors: tuple[str, ...] = ()  # these cost a figure
    warnings: tuple[str, ...] = ()

    def local_queue(self, workload: Workload) -> LocalQueue | None:
        return (self.local_queues or {}).get((workload.namespace, workload.local_queue or ""))

    def queue_name(self, workload: Workload) -> str | None:
        """Where it holds quota, or else where its LocalQueue leads."""
        local = self.local_queue(workload)
        return workload.cluster_queue or (local.cluster_queue if local else None)


def condition(workload: Workload, type_: str, status: str = "True") -> Condition | None:
    conditions = workload.progress.conditions if workload.progress else ()
    return next((each for each in conditions if each.type == type_ and each.status == status), None)


def waiting_since(workload: Workload) -> float | None:
    """Since when it has waited for admission, as Kueue counts. None if it is not waiting."""
    unreserved = condition(workload, "QuotaReserved", "False")
    if (
        not (workload.progress and workload.active)
        or workload.progress.gated
        or condition(workload, "Admitted")
        or condition(workload, "Requeued", "False")
        or condition(workload, "WaitingForReplacementPods")
        or (unreserved and unreserved.reason == "OnHold")
    ):
        return None
    requeued = condition(workload, "Requeued")
    return (requeued.since if requeued else None) or workload.created_at
