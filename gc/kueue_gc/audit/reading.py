"""Takes one look at the cluster. A part that cannot be read is left out, and the snapshot says so."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import Query, R, Source
from kueue_gc.audit import read_queues as queues
from kueue_gc.audit.rules.queues import PROVISIONING_CONTROLLER, QueueSnapshot
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.cluster.queries import Queries
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_GROUP, WORKLOAD, Workload

T = TypeVar("T")


def read_snapshot(cluster: Cluster, policy: Policy, kueue_namespace: str) -> QueueSnapshot:
    policy = policy.for_audit()
    errors: list[str] = []
    warnings: list[str] = []

    def attempt(read: Callable[[], T], notes: list[str], loss: str = "") -> T | None:
        try:
            return read()
        except StoppedError:
            raise
        except ClusterError as error:
            notes.append(f"{loss}{error}")
            return None

    cluster_queues = attempt(lambda: queues.read_cluster_queues(cluster), errors)
    if cluster_queues is None:
        return QueueSnapshot(errors=tuple(errors))
    # Workloads before LocalQueues, so that one made in between cannot seem to have no queue.
    unfinished = attempt(lambda: _unfinished(cluster, policy), errors, "waits are not known: ")
    local_queues = attempt(lambda: queues.read_local_queues(cluster), errors, "waits are not known: ")
    owners = None
    if unfinished is not None:
        owners = attempt(lambda: _owners(cluster, policy, unfinished), warnings, "quota-leak was skipped: ")
    problems = {kind: each.problem for (kind, _), each in (owners.owners if owners else {}).items() if each.problem}
    warnings += (f"quota-leak was skipped for owners of kind {kind}: {why}" for kind, why in sorted(problems.items()))

    skipped = "provisioning-api-missing and check-inactive were skipped: "
    checks = attempt(lambda: queues.read_admission_checks(cluster), warnings, skipped)
    provisioning = None
    if any(check.controller == PROVISIONING_CONTROLLER for check in checks or ()):
        provisioning = attempt(lambda: queues.read_provisioning_api(cluster), warnings, skipped)
    until = attempt(lambda: queues.kueue_leads_until(cluster, kueue_namespace), warnings, "kueue-down was skipped: ")
    return QueueSnapshot(
        cluster_queues,
        local_queues,
        unfinished,
        owners,
        checks,
        provisioning,
        until,
        errors=tuple(errors),
        warnings=tuple(warnings),
    )


def _unfinished(cluster: Cluster, policy: Policy) -> list[Workload]:
    queries = Queries(cluster.discovery, policy)
    every = cluster.discovery.read_kueue(WORKLOAD.name, lambda at: cluster.source.read(queries.workloads(at, "")))
    return [workload for workload in every.values() if workload.finished_at is None]


def _owners(cluster: Cluster, policy: Policy, unfinished: list[Workload]) -> Inventory:
    """Only a Workload that holds quota can leak it, so no other's kind of owner is listed."""
    holders = {workload.uid: workload for workload in unfinished if workload.holds_quota}
    return gather(replace(cluster, source=_WithWorkloads(cluster.source, holders)), policy)[0]


@dataclass(frozen=True)
class _WithWorkloads:
    """A Source in which these are the only Workloads."""

    source: Source
    workloads: Mapping[str, Workload]

    def read(self, query: Query[R]) -> Mapping[str, R]:
        if (query.resource.group, query.resource.plural) == (KUEUE_GROUP, "workloads"):
            return cast(Mapping[str, R], self.workloads)
        return self.source.read(query)
