"""The facts are all that the decision table reads: one Workload, its evidence and the settings that apply to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import Struct

from kueue_gc.core.annotations import Override, read_override
from kueue_gc.core.evidence import (
    POD_GROUP,
    OwnerStatus,
    is_orphan,
    may_account_for_pods,
    pods_may_run,
    quiet_since,
    resolve_owners,
)
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Hold, Match, Policy, Retention, Setting
from kueue_gc.core.records import Namespace, State, Workload
from kueue_gc.core.selectors import Selector

FAILURE_REASONS = frozenset({"Failed", "FAILED", "FailedToStart", "OutOfSync", "AdmissionChecksRejected"})
_SUCCESS_REASONS = frozenset({"Succeeded", "SUCCEEDED"})


def outcome_of(workload: Workload, owners: tuple[OwnerStatus, ...]) -> State | None:
    """Returns SUCCEEDED or FAILED, or None if the job has not ended or nothing shows how it did."""
    states = {owner.state for owner in owners}
    if State.FAILED in states:
        return State.FAILED
    if states == {State.SUCCEEDED}:
        return None if any(map(_lacks_pods, owners)) else State.SUCCEEDED
    if states - {State.GONE}:  # An owner is not done, or one has succeeded and another is gone.
        return None
    if workload.finish_reason in FAILURE_REASONS:
        return State.FAILED
    # Kueue gives a pod group the reason Succeeded even when its pods have failed.
    return State.SUCCEEDED if workload.finish_reason in _SUCCESS_REASONS and not workload.pod_group else None


def _lacks_pods(owner: OwnerStatus) -> bool:
    """Says whether this is a pod group that has fewer pods than its size. Those that are gone may have failed."""
    return owner.kind == POD_GROUP and any(
        (each.pod.group_size or 0) > len(owner.objects) for each in owner.objects if each.pod
    )


class AppliedHold(Struct, frozen=True):
    rule: str
    doubt: str | None = None  # This says why nobody can tell whether the hold matches.


def find_hold(
    holds: Sequence[Hold],
    workload: Workload,
    namespace: Namespace,
    owners: tuple[OwnerStatus, ...],
    labels: Mapping[str, str],
) -> AppliedHold | None:
    """Gives the first hold that matches, or else the first that might."""
    in_doubt, outcome = None, outcome_of(workload, owners)
    for hold in holds:
        selects_namespace, selector = namespace.matches(hold.match.namespace_selector), hold.match.selector
        match, doubt = _without_unknown_parts(hold.match, workload, owners, outcome)
        if selects_namespace is False or not match.fits_apart_from_labels(workload, outcome):
            continue
        # One pod of a group is enough, although the others' labels may hide its own.
        each_owners = ({**each.labels, **workload.labels} for owner in owners for each in owner.objects)
        if selector.matches(labels) or any(map(selector.matches, each_owners)):
            if selects_namespace and not doubt:
                return AppliedHold(hold.rule)
            in_doubt = in_doubt or AppliedHold(hold.rule, doubt or namespace.why_labels_are_unknown)
        elif _has_lost_an_owner(workload, owners) and selector.could_match(workload.labels):
            in_doubt = in_doubt or AppliedHold(hold.rule, "the labels of an owner that is gone are not known")
    return in_doubt


def _without_unknown_parts(
    match: Match, workload: Workload, owners: tuple[OwnerStatus, ...], outcome: State | None
) -> tuple[Match, str | None]:
    """Drops each part of a match that cannot be tested on this Workload, and says why if it dropped any."""
    doubt = None
    if match.outcomes and outcome is None and _is_over(workload, owners):
        match, doubt = replace(match, outcomes=()), "nothing shows whether it succeeded or failed"
    if match.cluster_queues and _has_lost_its_queue(workload, owners):
        match, doubt = replace(match, cluster_queues=()), "an eviction erased its ClusterQueue"
    return match, doubt


def _is_over(workload: Workload, owners: tuple[OwnerStatus, ...]) -> bool:
    return is_orphan(owners) or (workload.finished_at is not None and _have_ended(owners))


def _have_ended(owners: tuple[OwnerStatus, ...]) -> bool:
    """Says whether the owners have ended. If not, the Workload is kept anyway, for a clearer reason than a doubt."""
    return all(owner.state.done or owner.state is State.GONE for owner in owners)


def _has_lost_its_queue(workload: Workload, owners: tuple[OwnerStatus, ...]) -> bool:
    was_evicted = bool(workload.past_run_seconds or (workload.progress and workload.progress.evictions))
    return workload.cluster_queue is None and was_evicted and _have_ended(owners)


def _has_lost_an_owner(workload: Workload, owners: tuple[OwnerStatus, ...]) -> bool:
    if not _have_ended(owners):
        return False
    found = {each.uid for owner in owners for each in owner.objects}
    return any(ref.uid not in found for ref in workload.owners) or (workload.pod_group and not found)


_NO_OVERRIDE = Override()


class Group(Struct, frozen=True):
    """A group is the Workloads among which `keepLast` and `keepAtMost` count."""

    rule: str | None
    namespace: str | None
    key: str
    annotated: bool = False  # A Workload with an annotated time to live is ranked among the rest, but takes no place.


class WorkloadFacts(Struct, frozen=True):
    workload: Workload
    owners: tuple[OwnerStatus, ...]
    orphan: bool
    failed: bool
    hold: AppliedHold | None
    unreadable: str | None
    pods_may_run: str | None
    override: Override
    retention: Retention
    ttl: Setting[float]
    group: Group | None

    def owner_in(self, state: State) -> OwnerStatus | None:
        for owner in self.owners:
            if owner.state is state:
                return owner
        return None


def gather_facts(workload: Workload, inventory: Inventory, policy: Policy) -> WorkloadFacts | None:
    """Gives None if a selector of the scope leaves the Workload out. The caller has checked its namespace's name."""
    namespace = inventory.namespace(workload.namespace)
    if (in_scope := policy.scope.selects(namespace)) is False:
        return None
    owners = resolve_owners(workload, inventory)
    labels = _labels(workload, owners)
    if policy.scope.selector.terms and not _selected(policy.scope.selector, workload, owners, labels):
        return None

    unreadable, override = workload.unreadable, _NO_OVERRIDE
    if policy.annotations:
        if namespace.unreadable and not unreadable:
            unreadable = f"its Namespace, which may protect it, cannot be read: {namespace.unreadable}"
        on_owners = [
            (f"{owner.kind} {owner.name}", each.annotations)
            for owner in owners
            for each in owner.objects
            if each.annotations
        ]
        if workload.annotations or on_owners or namespace.annotations:
            levels = (
                [("the Workload", workload.annotations)] if workload.annotations else [],
                on_owners,
                [(f"Namespace {namespace.name}", namespace.annotations)] if namespace.annotations else [],
            )
            override = read_override(levels, policy.annotations)

    orphan = is_orphan(owners)
    if orphan and not quiet_since(workload):
        unreadable = unreadable or "its owner is gone, and it has no time that shows how long it has been quiet"
    ended = [owner.state for owner in owners if owner.state.done]
    failed = State.FAILED in ended if ended else workload.finish_reason in FAILURE_REASONS
    outcome = outcome_of(workload, owners) if policy.rules else None
    retention = policy.retention_for(workload, labels, namespace, outcome)
    if in_scope is None or (retention is None and not orphan):
        unreadable = unreadable or f"a namespaceSelector decides, but {namespace.why_labels_are_unknown}"
    retention = retention or policy.default
    by_policy = retention.after_failed if failed else retention.after_succeeded
    counted = retention.counts and not orphan and not override.leaves_the_counts(by_policy)
    return WorkloadFacts(
        workload=workload,
        owners=owners,
        orphan=orphan,
        failed=failed,
        hold=find_hold(policy.holds, workload, namespace, owners, labels) if policy.holds else None,
        unreadable=unreadable,
        pods_may_run=pods_may_run(workload, inventory) if orphan and may_account_for_pods(workload) else None,
        override=override,
        retention=retention,
        ttl=override.time_to_live(by_policy),
        group=_group(workload, owners, labels, retention, bool(override.ttl)) if counted else None,
    )


def _labels(workload: Workload, owners: tuple[OwnerStatus, ...]) -> Mapping[str, str]:
    """Kueue copies almost no labels to a Workload, so its owners' stand in."""
    labels: dict[str, str] = {}
    for owner in reversed(owners):
        for each in reversed(owner.objects):
            labels.update(each.labels)
    labels.update(workload.labels)
    return labels


def _selected(
    selector: Selector, workload: Workload, owners: tuple[OwnerStatus, ...], labels: Mapping[str, str]
) -> bool:
    if workload.unreadable or any(each.state is State.UNKNOWN and not each.objects for each in owners):
        # It is certain to be kept. Unless a known label rules it out, show it, so that the gap is seen.
        return selector.could_match(labels)
    if is_orphan(owners) or (workload.pod_group and not owners):
        # `tier!=prod` matches any orphan, even one whose owner was labelled tier=prod.
        return selector.matches(labels) and any(term.positive for term in selector.terms)
    # A group whose pods disagree is in scope only if each of them is.
    return selector.matches(labels) and all(
        selector.matches({**labels, **each.labels, **workload.labels}) for owner in owners for each in owner.objects
    )


def _group(
    workload: Workload,
    owners: tuple[OwnerStatus, ...],
    labels: Mapping[str, str],
    retention: Retention,
    annotated: bool,
) -> Group | None:
    by = retention.group_by.value
    key: str | None
    if by == "namespace":
        key = workload.namespace
    elif by == "localQueue":
        key = workload.local_queue
    elif by == "clusterQueue":
        key = workload.cluster_queue
    elif by == "cronJob":
        key = next((each.cron_job for owner in owners for each in owner.objects if each.cron_job), None)
    else:
        key = labels.get(by.removeprefix("label:"))
    if key is None:
        return None
    return Group(retention.rule, None if by == "clusterQueue" else workload.namespace, key, annotated)
