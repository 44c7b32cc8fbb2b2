"""This decides whether a hold keeps a Workload. Unlike other rules, a hold also applies where it only might match."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import Struct

from kueue_gc.core.evidence import OwnerStatus, is_orphan
from kueue_gc.core.job_outcome import outcome_of
from kueue_gc.core.policy import Hold, Match
from kueue_gc.core.records import Namespace, State, Workload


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
