"""Reads the queues, the AdmissionChecks and Kueue's own objects from a cluster. `doctor` and history use these too."""

import math
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import msgspec

from kueue_gc.api.errors import ApiError, NotServedError
from kueue_gc.api.lists import get_record
from kueue_gc.api.query import Query, R
from kueue_gc.api.resources import LEASES, Resource
from kueue_gc.api.wire import Wire
from kueue_gc.cluster.connection import Cluster
from kueue_gc.core.records import KUEUE_GROUP, WORKLOAD, Kind
from kueue_gc.diagnosis.reading.decode_queues import (
    Lease,
    decode_admission_check,
    decode_cluster_queue,
    decode_cohort,
    decode_local_queue,
)
from kueue_gc.diagnosis.rules.queue_findings import KUEUE_LEASE
from kueue_gc.diagnosis.rules.snapshot import AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ProvisioningApi

if TYPE_CHECKING:
    from kueue_gc.history.records.quota import QueueQuota

KUEUE_CONFIG_MAP = "kueue-manager-config"
_CONFIG_MAPS = Resource("", "v1", "configmaps")
_COHORT = Kind(KUEUE_GROUP, "Cohort")
_PROVISIONING_REQUEST = Kind("autoscaling.x-k8s.io", "ProvisioningRequest")


class _ConfigMap(Wire):
    data: dict[str, str] | None = None


def read_cluster_queues(cluster: Cluster) -> dict[str, ClusterQueue]:
    return {each.name: each for each in _read(cluster, "ClusterQueue", decode_cluster_queue)}


def read_nominal_quota(cluster: Cluster) -> dict[str, "QueueQuota"]:
    """History records this. It is read here, since a second decoder of ClusterQueues would need a second watch."""
    from kueue_gc.history.records.quota import QueueQuota

    def nominal(queue: ClusterQueue) -> dict[tuple[str, str], float]:
        return {(each.flavor, each.resource): float(each.nominal) for each in queue.quotas or ()}

    return {
        name: QueueQuota(queue.cohort or None, None if queue.quotas is None else nominal(queue))
        for name, queue in read_cluster_queues(cluster).items()
    }


def read_cluster_queue(cluster: Cluster, name: str) -> ClusterQueue | None:
    return cluster.discovery.read_kueue(
        "ClusterQueue", lambda resource: get_record(cluster.client, Query(resource, decode_cluster_queue), name)
    )


def read_cohorts(cluster: Cluster) -> dict[str, Cohort]:
    """Returns no Cohorts for a Kueue that is too old to have them."""
    try:
        return {each.name: each for each in _read(cluster, _COHORT.name, decode_cohort)}
    except NotServedError:
        if _served_versions(cluster, _COHORT):  # They exist, at a version that cannot be read.
            raise
        return {}


def read_local_queues(cluster: Cluster, namespace: str = "") -> dict[tuple[str, str], LocalQueue]:
    return {(each.namespace, each.name): each for each in _read(cluster, "LocalQueue", decode_local_queue, namespace)}


def read_admission_checks(cluster: Cluster) -> list[AdmissionCheck]:
    return list(_read(cluster, "AdmissionCheck", decode_admission_check))


def _read(cluster: Cluster, kind: str, decode: Callable[[msgspec.Raw], R], namespace: str = "") -> Collection[R]:
    return cluster.discovery.read_kueue(kind, lambda at: cluster.source.read(Query(at, decode, namespace))).values()


def read_provisioning_api(cluster: Cluster) -> ProvisioningApi:
    # Kueue has wanted v1 since 0.13, and has served v1beta2 of its own API since 0.15.
    needed = "v1" if "v1beta2" in _served_versions(cluster, WORKLOAD) else None
    return ProvisioningApi(_served_versions(cluster, _PROVISIONING_REQUEST), needed)


def _served_versions(cluster: Cluster, kind: Kind) -> frozenset[str]:
    try:
        return frozenset(resource.version for resource in cluster.discovery.served(kind))
    except NotServedError:
        return frozenset()


def kueue_leads_until(cluster: Cluster, namespace: str) -> float:
    """Returns when Kueue's leader Lease expires, or infinity if there is none, as Kueue can run without an election."""
    try:
        return cluster.client.get(LEASES.at(namespace, KUEUE_LEASE), Lease).expires_at
    except ApiError as error:
        if error.is_not_found:
            return math.inf
        raise


def read_kueue_config(cluster: Cluster, namespace: str) -> list[str]:
    """Returns the text of each file in Kueue's ConfigMap, or an empty list if there is no such ConfigMap."""
    try:
        data = cluster.client.get(_CONFIG_MAPS.at(namespace, KUEUE_CONFIG_MAP), _ConfigMap).data
    except ApiError as error:
        if error.is_not_found:
            return []
        raise
    return list((data or {}).values())
