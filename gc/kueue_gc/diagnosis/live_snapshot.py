"""Builds a QueueSnapshot from the cluster. A part that cannot be read is left out, and the snapshot says so."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import Source
from kueue_gc.api.query import Query, R
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.cluster.queries import Queries
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_GROUP, WORKLOAD, Workload
from kueue_gc.diagnosis import queue_reader as queues
from kueue_gc.diagnosis.pod_reader import with_pods
from kueue_gc.diagnosis.rules.pod_diagnosis import pod_suspects
from kueue_gc.diagnosis.rules.queue_findings import lease_not_found
from kueue_gc.diagnosis.rules.queues import PROVISIONING_CONTROLLER, ClusterQueue, QueueSnapshot
from kueue_gc.diagnosis.rules.quota_mismatch import excesses

T = TypeVar("T")

_AS_WERE = "as were admitted-not-started and owner-terminating"
_STATUS_LAG = 3.0  # Kueue writes a queue's status about a second after a Workload has gone.


def read_snapshot(cluster: Cluster, policy: Policy, kueue_namespace: str, stuck_after: float) -> QueueSnapshot:
    policy = policy.for_audit()
    errors: list[str] = []
    warnings: list[str] = []

    def attempt(read: Callable[[], T], problems: list[str], loss: str = "") -> T | None:
        try:
            return read()
        except StoppedError:
            raise
        except ClusterError as error:
            problems.append(f"{loss}{error}")
            return None

    cluster_queues = attempt(lambda: queues.read_cluster_queues(cluster), errors)
    if cluster_queues is None:
        return QueueSnapshot(errors=tuple(errors))
    # Workloads are read before LocalQueues, so that a Workload made in between cannot seem to have no queue.
    workloads = attempt(lambda: _workloads(cluster, policy), errors, "waits are not known: ")
    unfinished = None if workloads is None else [each for each in workloads if each.finished_at is None]
    local_queues = attempt(lambda: queues.read_local_queues(cluster), errors, "waits are not known: ")
    owners = None
    if unfinished is not None:
        owners = attempt(
            lambda: _owners(cluster, policy, unfinished), warnings, f"quota-leak was skipped, {_AS_WERE}: "
        )
    problems = {kind: each.problem for (kind, _), each in (owners.owners if owners else {}).items() if each.problem}
    warnings += (
        f"quota-leak was skipped for owners of kind {kind}, {_AS_WERE}: {why}" for kind, why in sorted(problems.items())
    )

    skipped = "provisioning-api-missing and check-inactive were skipped, as was check-stalled: "
    checks = attempt(lambda: queues.read_admission_checks(cluster), warnings, skipped)
    provisioning = None
    if any(check.controller == PROVISIONING_CONTROLLER for check in checks or ()):
        provisioning = attempt(lambda: queues.read_provisioning_api(cluster), warnings, skipped)
    cohorts = None
    if any(queue.cohort for queue in cluster_queues.values()):
        loss = "quota that is lent through Cohort objects cannot be followed: "
        cohorts = attempt(lambda: queues.read_cohorts(cluster), warnings, loss)
    until = attempt(lambda: queues.kueue_leads_until(cluster, kueue_namespace), warnings, "kueue-down was skipped: ")
    if until == math.inf:
        warnings.append(lease_not_found(kueue_namespace))
    snapshot = QueueSnapshot(
        cluster_queues,
        local_queues,
        unfinished,
        owners,
        checks,
        provisioning,
        until,
        cohorts=cohorts,
        finished=[each for each in workloads or () if each.finished_at is not None],
        errors=tuple(errors),
        warnings=tuple(warnings),
    )
    snapshot = with_pods(cluster.client, snapshot, pod_suspects(snapshot, stuck_after, cluster.client.clock.now()))
    # A Workload that was deleted leaves no trace, so only a second look tells a lag from a mismatch.
    suspects = [
        queue for queue, *_ in excesses(snapshot) if cluster.client.clock.now() - queue.changed_at >= stuck_after
    ]
    if not suspects:
        return snapshot
    cluster.client.stop.wait(_STATUS_LAG)
    later = attempt(lambda: queues.read_cluster_queues(cluster), warnings, "quota-mismatch was skipped: ") or {}
    unsettled = frozenset(each.name for each in suspects if _counts(later.get(each.name)) != _counts(each))
    return replace(snapshot, unsettled=unsettled, warnings=tuple(warnings))


def _counts(queue: ClusterQueue | None) -> object:
    return queue and (queue.admitted, queue.quotas)


def _workloads(cluster: Cluster, policy: Policy) -> list[Workload]:
    queries = Queries(cluster.discovery, policy)
    every = cluster.discovery.read_kueue(WORKLOAD.name, lambda at: cluster.source.read(queries.workloads(at, "")))
    return list(every.values())


def _owners(cluster: Cluster, policy: Policy, unfinished: list[Workload]) -> Inventory:
    """No finding is about a Finished Workload, so kinds that own only those are not listed."""
    by_uid = {workload.uid: workload for workload in unfinished}
    return gather(replace(cluster, source=_WithWorkloads(cluster.source, by_uid)), policy)[0]


@dataclass(frozen=True)
class _WithWorkloads:
    """Answers every query for Workloads with the given ones, and passes other queries on to the source."""

    source: Source
    workloads: Mapping[str, Workload]

    def read(self, query: Query[R]) -> Mapping[str, R]:
        if (query.resource.group, query.resource.plural) == (KUEUE_GROUP, "workloads"):
            return cast(Mapping[str, R], self.workloads)
        return self.source.read(query)
