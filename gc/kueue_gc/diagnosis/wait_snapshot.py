"""Reads what bears on one Workload's wait, as far as the caller may. A tenant may read only one namespace."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.queries import Queries
from kueue_gc.config.settings import Settings
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import WORKLOAD, Workload
from kueue_gc.diagnosis import queue_reader
from kueue_gc.diagnosis.outage import read_kueue_lease
from kueue_gc.diagnosis.rules import situations
from kueue_gc.diagnosis.rules.causes import WaitCause
from kueue_gc.diagnosis.rules.cohorts import CohortTree
from kueue_gc.diagnosis.rules.kueue_messages import read_refusal
from kueue_gc.diagnosis.rules.queue_findings import LEASE_GRACE
from kueue_gc.diagnosis.rules.queues import ClusterQueue, LocalQueue, QueueSnapshot, scheduling
from kueue_gc.diagnosis.rules.waits import diagnose_wait

T = TypeVar("T")

_MOST_NAMESPACES = 20  # With more namespaces than this, one cluster-wide list is quicker.
_EVERYWHERE = ("",)
_OTHER_WORKLOADS = "the Workloads of other namespaces, which may hold the quota or be ahead of it"


def read_one_wait(
    cluster: Cluster, settings: Settings, policy: Policy, workload: Workload, inventory: Inventory
) -> QueueSnapshot:
    """The inventory must cover the Workload's namespace. The snapshot's `errors` name what could not be read."""
    unseen: list[str] = []

    namespace = workload.namespace
    local_queues = _attempt(
        unseen, lambda: queue_reader.read_local_queues(cluster, namespace), f"the LocalQueues of {namespace}"
    )
    snapshot = QueueSnapshot(
        local_queues=local_queues,
        unfinished=_unfinished(inventory, {}),
        owners=inventory,
        kueue_leads_until=_kueue_down_since(cluster, settings),
        every_queue=False,
        every_workload=False,
    )
    if workload.progress and workload.progress.checks:
        what = "the AdmissionChecks, which say whether a check should take this long"
        snapshot = replace(snapshot, checks=_attempt(unseen, lambda: queue_reader.read_admission_checks(cluster), what))
    if name := snapshot.queue_name(workload):
        snapshot, sharing = _with_queues(cluster, snapshot, name, unseen)
        if elsewhere := _attempt(unseen, lambda: _elsewhere(cluster, policy, sharing, namespace), _OTHER_WORKLOADS):
            local_queues, others = elsewhere
            snapshot = replace(
                snapshot, local_queues=local_queues, unfinished=_unfinished(inventory, others), every_workload=True
            )
    if snapshot.every_workload and _may_be_blocked(workload, snapshot):
        every = _attempt(unseen, lambda: _workloads(cluster, policy, _EVERYWHERE), _OTHER_WORKLOADS)
        unfinished = snapshot.unfinished if every is None else _unfinished(inventory, every)
        snapshot = replace(snapshot, unfinished=unfinished, every_workload=every is not None)
    return replace(snapshot, errors=tuple(unseen))


def _attempt(unseen: list[str], read: Callable[[], T], what: str) -> T | None:
    try:
        return read()
    except StoppedError:
        raise
    except ClusterError as error:
        unseen.append(f"{what} ({'forbidden' if error.is_forbidden else error})")
        return None


def _unfinished(inventory: Inventory, others: Mapping[str, Workload]) -> list[Workload]:
    every = {**others, **{each.uid: each for each in inventory.workloads}}
    return [each for each in every.values() if each.finished_at is None]


def _kueue_down_since(cluster: Cluster, settings: Settings) -> float | None:
    """Returns when Kueue's Lease expired, if it has. Few tenants may read it, so a failure is not worth a mention."""
    with suppress(ClusterError):
        until = read_kueue_lease(cluster, settings)
        return until if cluster.client.clock.now() - until > LEASE_GRACE else None
    return None


def _with_queues(
    cluster: Cluster, snapshot: QueueSnapshot, name: str, unseen: list[str]
) -> tuple[QueueSnapshot, set[str]]:
    """Adds the ClusterQueues and Cohorts to the snapshot, and names the queues that share quota with this one."""
    found = _attempt(unseen, lambda: _cluster_queues(cluster, name), f"the quota and settings of ClusterQueue {name}")
    queues, every_queue = found or (None, False)
    snapshot = replace(snapshot, cluster_queues=queues, every_queue=every_queue)
    if not (queues and name in queues and (cohort := queues[name].cohort)):
        return snapshot, {name}
    if not every_queue:
        unseen.append(f"the other ClusterQueues of cohort {cohort} (forbidden)")
        return snapshot, {name}
    cohorts = _attempt(unseen, lambda: queue_reader.read_cohorts(cluster), "the Cohorts, which may hold or lend quota")
    tree = CohortTree(queues, cohorts or {})
    root = tree.root(cohort)
    return replace(snapshot, cohorts=cohorts), {each.name for each in tree.members(root)} if root else {name}


def _cluster_queues(cluster: Cluster, name: str) -> tuple[dict[str, ClusterQueue], bool]:
    """Returns the ClusterQueues, and whether they are all there. A caller who may not list gets only the named one."""
    try:
        return queue_reader.read_cluster_queues(cluster), True
    except ClusterError as error:
        if not error.is_forbidden:
            raise
    queue = queue_reader.read_cluster_queue(cluster, name)
    return {name: queue} if queue else {}, False


def _elsewhere(
    cluster: Cluster, policy: Policy, queues: Collection[str], own: str
) -> tuple[dict[tuple[str, str], LocalQueue], dict[str, Workload]]:
    """Reads every LocalQueue, and the Workloads of the other namespaces that use these ClusterQueues."""
    local_queues = queue_reader.read_local_queues(cluster)
    namespaces = {each.namespace for each in local_queues.values() if each.cluster_queue in queues} - {own}
    return local_queues, _workloads(cluster, policy, namespaces if len(namespaces) <= _MOST_NAMESPACES else _EVERYWHERE)


def _workloads(cluster: Cluster, policy: Policy, namespaces: Iterable[str]) -> dict[str, Workload]:
    queries = Queries(cluster.discovery, policy)

    def read(resource: Resource) -> dict[str, Workload]:
        return {
            uid: workload
            for namespace in namespaces
            for uid, workload in cluster.source.read(queries.workloads(resource, namespace)).items()
        }

    return cluster.discovery.read_kueue(WORKLOAD.name, read)


def _may_be_blocked(workload: Workload, snapshot: QueueSnapshot) -> bool:
    """Says whether `blockAdmission` could be the cause, in which case a Workload of any queue may be to blame."""
    if read_refusal(scheduling(workload).message).situation is situations.BLOCKED:
        return True
    wait = diagnose_wait(workload, snapshot)
    return wait is not None and (
        wait.cause is WaitCause.BLOCKED_BY_UNREADY or wait.obstacle.situation is situations.NOT_TRIED
    )
