"""This lists the permissions that one config needs, and whether this account has them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, partial

from kueue_gc.api.access import is_allowed
from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.resources import CRDS, LEASES, NAMESPACES, PODS, Resource
from kueue_gc.config.policy import reads_namespaces
from kueue_gc.config.settings import Settings
from kueue_gc.core.policy import Scope
from kueue_gc.diagnosis.reading.cluster import EVENTS
from kueue_gc.diagnosis.rules.queue_findings import KUEUE_LEASE
from kueue_gc.doctor.result import CheckResult, Grade, skipped, some_of

_EVERYWHERE = ("",)


@dataclass(frozen=True)
class RunMode:
    """Holds the flags of the `run` that is being checked."""

    is_daemon: bool
    standalone: bool

    def obeys_other_daemons(self, settings: Settings) -> bool:
        return not (self.standalone or (self.is_daemon and settings.leader_election.enabled))


@dataclass(frozen=True)
class Permission:
    verbs: tuple[str, ...]
    resource: Resource
    namespaces: tuple[str, ...]
    otherwise: str  # This says what happens without the permission.
    name: str = ""
    optional: bool = False


def needs(
    settings: Settings,
    scope: Scope,
    workloads: Resource,
    owners: Mapping[Resource, Set[str]],
    jobs: Iterable[Resource],
    own_namespace: str,
    mode: RunMode,
) -> Iterator[Permission]:
    """`owners` has each kind of owner that is in use, with its namespaces. `jobs` has each kind that is served."""
    literal, daemon = scope.literal_namespaces, mode.is_daemon
    in_scope = _EVERYWHERE if literal is None else literal
    listing = ("list", "watch") if daemon else ("list",)
    reading = ("get", *listing)

    yield Permission(reading, workloads, in_scope, "nothing can be planned")
    if not settings.dry_run:
        yield Permission(("delete",), workloads, in_scope, "nothing can be deleted")
        if settings.orphans.release_finalizers:
            yield Permission(("patch",), workloads, in_scope, "Kueue's finalizer cannot be taken off")
    for resource, used_in in owners.items():
        where = tuple(sorted(used_in)) if literal is not None and resource.namespaced else _EVERYWHERE
        if resource != PODS:
            yield Permission(reading, resource, where, "the Workloads that they own are kept")
    yield Permission(reading, PODS, in_scope, "the Workloads of pods, and orphans that hold quota, are kept")
    if reads_namespaces(settings):
        verbs = reading if literal is None else ("get",)
        yield Permission(verbs, NAMESPACES, in_scope, "Workloads are kept, since their Namespace may protect them")
    elif settings.history.enabled and (settings.history.labels or settings.history.namespace_labels):
        yield Permission(("get",), NAMESPACES, in_scope, "history records no label of a Namespace")
    slower = "lists may go through Kueue's conversion webhook, which is slow"
    yield Permission(("get",), CRDS, _EVERYWHERE, slower, str(workloads), optional=True)

    election = settings.leader_election
    if election.enabled and (daemon or not settings.dry_run):
        where, idle = (election.namespace or own_namespace,), "it never becomes the leader"
        yield Permission(("get", "update"), LEASES, where, idle, election.name)
        yield Permission(("create",), LEASES, where, idle)
    if not settings.dry_run and mode.obeys_other_daemons(settings):
        unseen = "nothing is deleted without --lease or --standalone, as a daemon's holds cannot be ruled out"
        yield Permission(("list",), LEASES, _EVERYWHERE, unseen)

    if settings.history.enabled and not (settings.audit.enabled and daemon):
        queues = Resource(workloads.group, workloads.version, "clusterqueues")
        yield Permission(listing, queues, _EVERYWHERE, "usage cannot show borrowed or unused quota", optional=True)

    if settings.audit.enabled and daemon:
        blind = "the audit is incomplete (or set audit.enabled to false)"
        for plural in ("clusterqueues", "localqueues", "admissionchecks", *(() if literal is None else ("workloads",))):
            yield Permission(listing, Resource(workloads.group, workloads.version, plural), _EVERYWHERE, blind)
        cohorts = Resource(workloads.group, workloads.version, "cohorts")
        unseen = "the audit cannot follow quota that is lent through Cohort objects"
        yield Permission(listing, cohorts, _EVERYWHERE, unseen, optional=True)
        for resource in () if literal is None else owners:
            yield Permission(listing, resource, _EVERYWHERE, "the audit skips quota-leak for them", optional=True)
        for resource in jobs:
            if resource not in owners and (resource != PODS or literal is not None):  # The rest are checked above.
                yield Permission(listing, resource, _EVERYWHERE, "the audit skips no-workload for them", optional=True)
        unexplained = "the audit cannot say why a pod was not created or a volume did not mount"
        yield Permission(("list",), EVENTS, _EVERYWHERE, unexplained, optional=True)
        where = (settings.audit.kueue_namespace,)
        yield Permission(("get",), LEASES, where, "the audit skips kueue-down", KUEUE_LEASE, optional=True)


def check_permissions(client: Client, wanted: Iterator[Permission]) -> Iterator[CheckResult]:
    ask = cache(partial(is_allowed, client))

    def allowed(need: Permission, verb: str, namespace: str) -> bool:
        # A Namespace counts as being in itself, which is how a Role can grant `get` on it.
        name = namespace if need.resource == NAMESPACES else need.name
        return ask(verb, need.resource, "", need.name) or (
            bool(namespace) and ask(verb, need.resource, namespace, name)
        )

    for need in wanted:
        try:
            lacking = {(verb, at) for verb in need.verbs for at in need.namespaces if not allowed(need, verb, at)}
        except ClusterError as error:
            yield skipped("permissions", error)
            return
        if lacking:
            yield _missing(need, lacking)
        elif need.namespaces:
            yield CheckResult("permissions", Grade.OK, f"may {_describe(need, need.verbs, set(need.namespaces))}")


def _missing(need: Permission, lacking: set[tuple[str, str]]) -> CheckResult:
    verbs = tuple(verb for verb in need.verbs if any(verb == each for each, _ in lacking))
    namespaces = {namespace for _, namespace in lacking}
    rule = {"apiGroups": [need.resource.group], "resources": [need.resource.plural], "verbs": verbs}
    rule |= {"resourceNames": [need.name]} if need.name else {}
    role = "a ClusterRole" if "" in namespaces else f"a Role in {some_of(namespaces)}"
    otherwise = "the daemon cannot follow changes" if verbs == ("watch",) else need.otherwise
    return CheckResult(
        "permissions",
        Grade.WARNING if need.optional else Grade.PROBLEM,
        f"may not {_describe(need, verbs, namespaces)}, so {otherwise}",
        f"Add this rule to {role} that is bound to this account: {json.dumps(rule)}",
    )


def _describe(need: Permission, verbs: tuple[str, ...], namespaces: set[str]) -> str:
    where = "cluster-wide" if "" in namespaces else f"in {some_of(namespaces)}"
    return " ".join(filter(None, (", ".join(verbs), str(need.resource), need.name, where)))
