"""This module tells whether a Workload's job succeeded or failed, for a rule's `match.outcomes`."""

from kueue_gc.core.evidence import POD_GROUP, OwnerStatus
from kueue_gc.core.records import State, Workload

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
