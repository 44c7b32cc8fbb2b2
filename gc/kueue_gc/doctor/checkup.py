"""Runs every check that can be made, and shows the others as skipped."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import msgspec

from kueue_gc.api.errors import ClusterError, NotServedError
from kueue_gc.api.resources import Resource, Target
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.config.settings import Settings
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import JOB, UNRECOGNISED, WORKLOAD, Kind
from kueue_gc.doctor import dependency_checks, matching
from kueue_gc.doctor.daemons import DAEMONS, check_daemons
from kueue_gc.doctor.history import check_history
from kueue_gc.doctor.history_api import HISTORY_API, check_history_api
from kueue_gc.doctor.permissions import RunMode, check_permissions, needs
from kueue_gc.doctor.result import CheckResult, Grade, skipped

CONNECTION = "connection"
_CLUSTER_CHECKS = {
    "namespaces": matching.check_namespaces,
    "queue-names": matching.check_queue_names,
    "kueue-running": dependency_checks.check_kueue_runs,
    "kueue-retention": dependency_checks.check_kueue_retention,
    "provisioning-api": dependency_checks.check_provisioning,
}
_NEED_WORKLOADS = ("owner-kinds", "rules")
_NEED_KUEUE = ("permissions", *_NEED_WORKLOADS, DAEMONS, *_CLUSTER_CHECKS)


class _Version(msgspec.Struct, rename="camel"):
    git_version: str


def checkup(connect: Callable[[], Cluster], settings: Settings, policy: Policy, mode: RunMode) -> list[CheckResult]:
    live_uids: list[str] = []  # The checks of the cluster fill this in, if they can read its Workloads.
    connect = cache(connect)
    results = list(_check_cluster(connect, settings, policy, mode, live_uids))
    return [
        *results,
        check_history(settings, connect().client if results[0].grade is Grade.OK else None, live_uids),
        dependency_checks.check_metrics(settings),
        dependency_checks.check_slack(settings),
    ]


def _check_cluster(
    connect: Callable[[], Cluster], settings: Settings, policy: Policy, mode: RunMode, live_uids: list[str]
) -> Iterator[CheckResult]:
    try:
        cluster = connect()
        version = cluster.client.get(Target("/version", "the server's version"), _Version).git_version
    except ClusterError as error:
        fix = "Choose the cluster with --kubeconfig and --context. This must work with the same two: kubectl version"
        yield CheckResult(CONNECTION, Grade.PROBLEM, str(error), fix)
        yield from _all_skipped(("clock", HISTORY_API, "kueue-api", *_NEED_KUEUE), "there is no connection")
        return
    yield CheckResult(CONNECTION, Grade.OK, f"{cluster.client.credentials.server} runs Kubernetes {version}")
    yield dependency_checks.check_clock(cluster.client.clock)
    yield check_history_api(cluster.client)
    try:
        workloads = cluster.discovery.read_kueue(WORKLOAD.name, lambda resource: resource)
    except ClusterError as error:
        fix = "Check that this is the right cluster, and that it has Kueue: kubectl api-resources -o name"
        yield CheckResult("kueue-api", Grade.PROBLEM, str(error), fix)
        yield from _all_skipped(_NEED_KUEUE, "Kueue's API is missing")
        return
    yield CheckResult("kueue-api", Grade.OK, f"Workloads are served at {workloads.group}/{workloads.version}")
    yield from _check_collection(cluster, settings, policy, workloads, mode, live_uids)
    try:
        yield from check_daemons(cluster.client, settings, mode)
    except ClusterError as error:
        yield _not_made(DAEMONS, error)
    for name, check in _CLUSTER_CHECKS.items():
        try:
            yield from check(cluster, settings)
        except ClusterError as error:
            yield _not_made(name, error)


def _check_collection(
    cluster: Cluster, settings: Settings, policy: Policy, workloads: Resource, mode: RunMode, live_uids: list[str]
) -> Iterator[CheckResult]:
    try:
        inventory = gather(cluster, policy)[0]
        live_uids.extend(each.uid for each in inventory.workloads if policy.scope.covers(each.namespace))
        results = [*matching.check_owner_kinds(inventory, policy), *matching.check_rules(inventory, policy)]
    except ClusterError as error:
        inventory, results = Inventory(()), [_not_made(name, error) for name in _NEED_WORKLOADS]
    try:
        owners = _owner_resources(cluster, inventory, policy)
        jobs = (cluster.discovery.resource(kind) for kind in policy.owner_rules if cluster.discovery.serves(kind))
        wanted = needs(settings, policy.scope, workloads, owners, jobs, cluster.client.credentials.namespace, mode)
        yield from check_permissions(cluster.client, wanted)
    except ClusterError as error:
        yield _not_made("permissions", error)
    yield from results


def _owner_resources(cluster: Cluster, inventory: Inventory, policy: Policy) -> dict[Resource, set[str]]:
    used: defaultdict[Kind, set[str]] = defaultdict(set)
    for workload in inventory.workloads:
        for ref in workload.owners:
            used[ref.kind].add(workload.namespace)
    if not used:  # This is a new installation, where Jobs are the best guess.
        used[JOB] = set(policy.scope.literal_namespaces or ())
    resources = {}
    for kind in sorted(used.keys() - {WORKLOAD, UNRECOGNISED}):
        with suppress(NotServedError):  # The check of owner kinds reports this error.
            resources[cluster.discovery.resource(kind)] = used[kind]
    return resources


def _not_made(check: str, error: ClusterError) -> CheckResult:
    """A refusal is no fault in itself: the permissions that matter have a check of their own."""
    if error.is_refusal:
        return skipped(check, error)
    return CheckResult(
        check, Grade.PROBLEM, str(error), "Try again once the API server is well: kubectl get --raw /readyz"
    )


def _all_skipped(checks: tuple[str, ...], why: str) -> Iterator[CheckResult]:
    return (CheckResult(check, Grade.SKIPPED, why) for check in checks)
