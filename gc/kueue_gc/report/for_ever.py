"""This finds the Workloads that no passing of time will collect, and says what would release them."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kueue_gc.core.decision import Action, Reason, Verdict, decide
from kueue_gc.core.plan import Plan

RELEASED_BY: Mapping[Reason, str] = {
    Reason.PROTECTED: "removing the annotation, the hold or the setting of never that keeps it",
    Reason.KEEP_LAST: "newer ones finishing in its group, or a lower keepLast",
    Reason.DEACTIVATED: "deleting its job, or reactivating it and letting it end",
    Reason.ACTIVE: "Kueue finishing it, or deleting its job, which has stopped; the audit says more",
    Reason.NOT_DUE: "a time other than never in orphans.after",
    Reason.OWNER_RUNNING: "its owner ending or being deleted",
    Reason.OWNER_TERMINATING: "its owner's deletion completing, which a finalizer may be holding up",
    Reason.OWNER_UNKNOWN: "a rule in ownerKinds for its owner, or a way to read that owner",
    Reason.PODS_RUNNING: "its pods being seen to have ended",
    Reason.GROUP_COULD_REQUEUE: "deleting the pods that are left of its group",
    Reason.TERMINATING: "its finalizers being removed; orphans.releaseFinalizers removes only Kueue's",
    Reason.MANAGED_ELSEWHERE: "MultiKueue, or the Workload that owns it, removing it",
    Reason.INVALID_ANNOTATION: "correcting or removing the annotation",
    Reason.UNREADABLE: "a way to read it and its Namespace",
}
_END_OF_TIME = sys.float_info.max


@dataclass
class Leftovers:
    """These are the Workloads that stay for one reason."""

    reason: Reason
    workloads: int = 0
    bytes: int = 0
    oldest: str | None = None  # This is None if none of them says when it was created.
    oldest_age: float | None = None  # The age counts from when it finished, or else from when it was created.

    @property
    def released_by(self) -> str:
        return RELEASED_BY[self.reason]

    def as_json(self) -> dict[str, Any]:
        return {
            "reason": self.reason.value,
            "workloads": self.workloads,
            "bytes": self.bytes,
            "oldest": self.oldest,
            "oldest_age_seconds": None if self.oldest_age is None else int(self.oldest_age),
            "released_by": self.released_by,
        }


def leftovers(plan: Plan, verdicts: Iterable[Verdict]) -> list[Leftovers]:
    """Groups them by reason, with the commonest first."""
    found = {reason: Leftovers(reason) for reason in Reason}
    for verdict in verdicts:
        if not stays_for_ever(verdict, plan):
            continue
        group, workload = found[verdict.reason], verdict.workload
        group.workloads += 1
        group.bytes += workload.size
        if since := workload.finished_at or workload.created_at:
            age = max(plan.at - since, 0)
            if group.oldest_age is None or age > group.oldest_age:
                group.oldest, group.oldest_age = workload.key, age
    return sorted((group for group in found.values() if group.workloads), key=lambda group: -group.workloads)


def stays_for_ever(verdict: Verdict, plan: Plan) -> bool:
    """A job that waits or runs is left out, as it is expected to end."""
    if verdict.action is Action.DELETE or verdict.due_at is not None:
        return False
    workload = verdict.workload
    match verdict.reason:
        case Reason.ACTIVE:
            owners = plan.facts(verdict).owners
            return bool(owners) and all(owner.state.done for owner in owners)
        case Reason.MANAGED_ELSEWHERE:
            return workload.finished_at is not None or not workload.active
        case Reason.TERMINATING:  # It may only be within the minute that Kueue gets to remove its finalizer.
            return decide(plan.facts(verdict), plan.policy, _END_OF_TIME, verdict.rank).action is Action.KEEP
        case _:
            return True
