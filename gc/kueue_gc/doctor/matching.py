"""This checks whether the config fits what is in the cluster: its owner kinds, its rules and the names in it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.lists import get_record
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.config.settings import Settings
from kueue_gc.core.facts import gather_facts
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import UNRECOGNISED, WORKLOAD
from kueue_gc.core.selectors import is_glob, matches_any
from kueue_gc.diagnosis.reading.queues import read_cluster_queues, read_local_queues
from kueue_gc.doctor.result import CheckResult, Grade, skipped, some_of

Names = Sequence[tuple[str, Sequence[str]]]  # Each is a setting's key, with the names or globs in it.


def check_owner_kinds(inventory: Inventory, policy: Policy) -> Iterator[CheckResult]:
    counts = Counter(kind for each in inventory.workloads for kind in {ref.kind for ref in each.owners} - {WORKLOAD})
    fine = []
    for kind, count in sorted(counts.items()):
        owned = f"{count:,} Workload(s) are owned by {kind}"
        listings = (listing for (each, _), listing in inventory.owners.items() if each == kind)
        problem = next((listing.problem for listing in listings if listing.problem), None)
        if problem:
            fix = "Grant the permission, or install the kind's CRD again. Until then they are kept."
            yield CheckResult("owner-kinds", Grade.PROBLEM, f"{owned}, which cannot be read: {problem}", fix)
        if kind == UNRECOGNISED:
            detail = f"{count:,} Workload(s) have lost their owner reference, and their names show no known kind"
            yield CheckResult(
                "owner-kinds", Grade.PROBLEM, detail, "Add the kind to ownerKinds. Until then they are kept."
            )
        elif kind not in policy.owner_rules:
            entry = f'{{group: "{kind.group}", kind: {kind.name}, succeeded: {{condition: Succeeded}}}}'
            fix = f"Add it to ownerKinds, with the condition that it really sets: {entry}"
            yield CheckResult("owner-kinds", Grade.PROBLEM, f"{owned}, which has no rule for when it is done", fix)
        elif not problem:
            fine.append(str(kind))
    if fine or not counts:
        detail = f"can read, and has a rule for, {some_of(fine, 20)}" if fine else "no Workload in scope has an owner"
        yield CheckResult("owner-kinds", Grade.OK, detail)


def check_rules(inventory: Inventory, policy: Policy) -> Iterator[CheckResult]:
    yield from _check_namespace_selector(inventory, policy)
    cases = (gather_facts(workload, inventory, policy) for workload in inventory.workloads)
    counts = Counter(facts.hold.rule if facts.hold else facts.retention.rule for facts in cases if facts)
    if inventory.workloads and not counts:
        detail = f"scope.selector matches none of {len(inventory.workloads):,} Workload(s)"
        yield CheckResult(
            "rules", Grade.PROBLEM, detail, "Correct it. It sees the labels of a Workload and of its owner."
        )
    unread_owners = any(listing.problem for listing in inventory.owners.values())
    unread_namespaces = any(inventory.namespace(each.namespace).labels is None for each in inventory.workloads)
    for name, match in policy.rule_matches.items():
        rule = f"rule {name}"
        if unread_namespaces and match.namespace_selector.terms:
            yield CheckResult("rules", Grade.SKIPPED, f"{rule} selects Namespaces, and some cannot be read")
        elif counts[name]:
            yield CheckResult("rules", Grade.OK, f"{rule} applies to {counts[name]:,} Workload(s)")
        elif not counts:
            yield CheckResult("rules", Grade.SKIPPED, f"{rule}: there is no Workload in scope to try it on")
        elif policy.scope.only:
            yield CheckResult("rules", Grade.SKIPPED, f"{rule} applies to nothing here, but --namespace hides the rest")
        elif unread_owners and match.selector.terms:
            yield CheckResult(
                "rules", Grade.SKIPPED, f"{rule} selects by label, and some owners' labels cannot be read"
            )
        else:
            fix = (
                "Correct its match, or move it above a broader rule, since the first match wins and holds come first. "
                "If it is for Workloads that are yet to come, leave it."
            )
            yield CheckResult("rules", Grade.PROBLEM, f"{rule} applies to none of {counts.total():,} Workload(s)", fix)


def _check_namespace_selector(inventory: Inventory, policy: Policy) -> Iterator[CheckResult]:
    scope = policy.scope
    read = [each for name, each in inventory.namespaces.items() if scope.covers(name)]
    if (
        scope.namespace_selector.terms
        and read
        and not scope.only
        and all(scope.selects(each) is False for each in read)
    ):
        fix = "Correct it, or label a Namespace. To see their labels: kubectl get namespaces --show-labels"
        yield CheckResult(
            "rules", Grade.PROBLEM, f"scope.namespaceSelector matches none of {len(read):,} Namespace(s)", fix
        )


def check_queue_names(cluster: Cluster, settings: Settings) -> Iterator[CheckResult]:
    audit, rules = settings.audit, settings.retention.rules
    of_cluster_queues: Names = [
        ("audit.clusterQueues", audit.cluster_queues),
        *(("audit.overrides", each.cluster_queues) for each in audit.overrides),
        *((f"rule {rule.name}", rule.match.cluster_queues) for rule in rules),
    ]
    of_local_queues: Names = [(f"rule {rule.name}", rule.match.local_queues) for rule in rules]
    kinds: list[tuple[str, Names, Callable[[], set[str]]]] = [
        ("ClusterQueue", of_cluster_queues, lambda: set(read_cluster_queues(cluster))),
        ("LocalQueue", of_local_queues, lambda: {name for _, name in read_local_queues(cluster)}),
    ]
    for kind, names, read in kinds:
        if any(patterns for _, patterns in names):
            try:
                yield from _unmatched("queue-names", kind, names, read())
            except ClusterError as error:
                yield skipped("queue-names", error)


def check_namespaces(cluster: Cluster, settings: Settings) -> Iterator[CheckResult]:
    scope = settings.scope
    names: Names = [("scope.namespaces", scope.namespaces), ("scope.excludeNamespaces", scope.exclude_namespaces)]
    patterns = [*scope.namespaces, *scope.exclude_namespaces]
    if any(map(is_glob, patterns)):
        existing = {each.name for each in cluster.source.read(NAMESPACE_QUERY).values()}
    else:
        existing = {name for name in patterns if get_record(cluster.client, NAMESPACE_QUERY, name)}
    if patterns:
        yield from _unmatched("namespaces", "Namespace", names, existing)


def _unmatched(check: str, kind: str, names: Names, existing: Collection[str]) -> Iterator[CheckResult]:
    missing = [
        (key, pattern)
        for key, patterns in names
        for pattern in patterns
        if not any(matches_any(name, [pattern]) for name in existing)
    ]
    for key, pattern in missing:
        fix = f"Correct it or drop it. These exist: kubectl get {kind.lower()}s{' -A' if kind == 'LocalQueue' else ''}"
        yield CheckResult(check, Grade.PROBLEM, f"{pattern} in {key} matches no {kind}", fix)
    if not missing:
        yield CheckResult(check, Grade.OK, f"each {kind} that the config names exists")
