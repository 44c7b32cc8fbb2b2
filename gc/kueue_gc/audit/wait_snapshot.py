"""Reads what bears on one Workload's wait, as far as the caller may. A tenant may read only one namespace."""

from collections.abc import Callable
from typing import TypeVar

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.resources import Resource
from kueue_gc.audit import queue_reader
from kueue_gc.audit.rules.queues import ClusterQueue, LocalQueue, QueueSnapshot
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.queries import Queries
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import WORKLOAD, Workload

T = TypeVar("T")

_MOST_NAMESPACES = 20  # With more namespaces than this, one cluster-wide list is quicker.


def read_one_wait(cluster: Cluster, policy: Policy, workload: Workload, inventory: Inventory) -> QueueSnapshot:
    """The inventory must cover the Workload's namespace. The snapshot's `errors` name what could not be read."""
    unseen: list[str] = []

    def attempt(read: Callable[[], T], what: str) -> T | None:
        try:
            return read()
        except StoppedError:
            raise
        except ClusterError as error:
            unseen.append(f"{what} ({'forbidden' if error.is_forbidden else error})")
            return None

    namespace = workload.namespace
    local_queues = attempt(
        lambda: queue_reader.read_local_queues(cluster, namespace), f"the LocalQueues of {namespace}"
    )
    name = QueueSnapshot(local_queues=local_queues).queue_name(workload)
    workloads = {each.uid: each for each in inventory.workloads}
    queues, every_queue, others = None, False, None
    if name:
        found = attempt(lambda: _cluster_queues(cluster, name), f"the quota and settings of ClusterQueue {name}")
        queues, every_queue = found or (None, False)
        cohort = queues[name].cohort if queues and name in queues else ""
        if cohort and not every_queue:
            unseen.append(f"the other ClusterQueues of cohort {cohort} (forbidden)")
        sharing = {name} | {each.name for each in (queues or {}).values() if cohort and each.cohort == cohort}
        what = "the Workloads of other namespaces, which may hold the quota or be ahead of it"
        if elsewhere := attempt(lambda: _elsewhere(cluster, policy, sharing, namespace), what):
            local_queues, others = elsewhere
    return QueueSnapshot(
        cluster_queues=queues,
        local_queues=local_queues,
        unfinished=[each for each in {**(others or {}), **workloads}.values() if each.finished_at is None],
        owners=inventory,
        every_queue=every_queue,
        every_workload=others is not None,
        errors=tuple(unseen),
    )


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
    cluster: Cluster, policy: Policy, queues: set[str], own: str
) -> tuple[dict[tuple[str, str], LocalQueue], dict[str, Workload]]:
    """Reads every LocalQueue, and the Workloads of the other namespaces that use these ClusterQueues."""
    local_queues = queue_reader.read_local_queues(cluster)
    namespaces = {each.namespace for each in local_queues.values() if each.cluster_queue in queues} - {own}
    queries = Queries(cluster.discovery, policy)

    def read(resource: Resource) -> dict[str, Workload]:
        return {
            uid: workload
            for namespace in (namespaces if len(namespaces) <= _MOST_NAMESPACES else [""])
            for uid, workload in cluster.source.read(queries.workloads(resource, namespace)).items()
        }

    return local_queues, cluster.discovery.read_kueue(WORKLOAD.name, read)
