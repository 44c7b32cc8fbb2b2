"""This is the decision table. The numbers in the comments are its rows in docs/safety.md."""

from enum import StrEnum

from msgspec import Struct

from kueue_gc.core.durations import NEVER
from kueue_gc.core.evidence import quiet_since
from kueue_gc.core.facts import Group, WorkloadFacts
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import WORKLOAD, State, Workload

# Kueue normally takes its own finalizer off within moments. Give it the chance.
FINALIZER_GRACE = 60.0


class Action(StrEnum):
    DELETE = "delete"
    KEEP = "keep"


class Reason(StrEnum):
    UNREADABLE = "unreadable"
    PROTECTED = "protected"
    INVALID_ANNOTATION = "invalid-annotation"
    MANAGED_ELSEWHERE = "managed-elsewhere"
    TERMINATING = "terminating"
    PODS_RUNNING = "pods-running"
    ORPHANED = "orphaned"
    NOT_DUE = "not-due"
    DEACTIVATED = "deactivated"
    ACTIVE = "active"
    OWNER_UNKNOWN = "owner-unknown"
    OWNER_TERMINATING = "owner-terminating"
    OWNER_RUNNING = "owner-running"
    GROUP_COULD_REQUEUE = "group-could-requeue"
    KEEP_LAST = "keep-last"
    EXPIRED = "expired"
    OVER_LIMIT = "over-limit"

    @property
    def action(self) -> Action:
        return Action.DELETE if self in _DELETES else Action.KEEP


_DELETES = frozenset({Reason.ORPHANED, Reason.EXPIRED, Reason.OVER_LIMIT})


class Rank(Struct, frozen=True, gc=False):
    """A rank is a Workload's place in its group, with the times at which newer ones pushed it past each count."""

    group: Group
    newer: int
    left_keep_last_at: float | None = None
    passed_keep_at_most_at: float | None = None


class Verdict(Struct, frozen=True, gc=False):
    workload: Workload
    reason: Reason
    rule: str | None = None
    due_at: float | None = None
    rank: Rank | None = None

    @property
    def action(self) -> Action:
        return self.reason.action


def decide(facts: WorkloadFacts, policy: Policy, now: float, rank: Rank | None) -> Verdict:
    return check_safety(facts, policy, now) or apply_retention(facts, now, rank)


def check_safety(facts: WorkloadFacts, policy: Policy, now: float) -> Verdict | None:
    """Applies rows 1 to 12. None means that deleting it would be safe, and only retention is left to ask."""
    workload = facts.workload
    asked = facts.override.ttl

    def verdict(reason: Reason, due_at: float = NEVER) -> Verdict:
        # Of all the rules, only holds apply to orphans.
        return Verdict(workload, reason, None if facts.orphan else facts.retention.rule, _finite(due_at))

    if facts.hold:  # 1
        return Verdict(workload, Reason.PROTECTED, facts.hold.rule)
    if facts.unreadable:  # 2
        return verdict(Reason.UNREADABLE)
    if asked and asked.value == NEVER:  # 3
        return verdict(Reason.PROTECTED)
    if facts.override.invalid:  # 4
        return verdict(Reason.INVALID_ANNOTATION)
    if workload.worker_copy or any(ref.kind == WORKLOAD for ref in workload.owners):  # 5
        return verdict(Reason.MANAGED_ELSEWHERE)
    if workload.terminating_since is not None and not (  # 6
        now - workload.terminating_since >= FINALIZER_GRACE and workload.held_by_kueue and policy.release_finalizers
    ):
        return verdict(Reason.TERMINATING)
    if facts.pods_may_run:  # 7
        return verdict(Reason.PODS_RUNNING)
    if facts.orphan:  # 8, 9
        due_at = quiet_since(workload) + max(policy.orphans_after.value, asked.value if asked else 0)
        return verdict(Reason.ORPHANED if due_at <= now else Reason.NOT_DUE, due_at)
    if workload.finished_at is None:  # 10
        return verdict(Reason.ACTIVE if workload.active else Reason.DEACTIVATED)
    # 11. Finished is not enough: Kueue stops a live job that has no Workload, and queues it again.
    if facts.owner_in(State.UNKNOWN):
        return verdict(Reason.OWNER_UNKNOWN)
    if facts.owner_in(State.TERMINATING):
        return verdict(Reason.OWNER_TERMINATING)
    if facts.owner_in(State.RUNNING):
        return verdict(Reason.OWNER_RUNNING)
    if any(owner.could_requeue for owner in facts.owners):  # 12
        return verdict(Reason.GROUP_COULD_REQUEUE)
    return None


def apply_retention(facts: WorkloadFacts, now: float, rank: Rank | None) -> Verdict:
    """Applies rows 13 to 16 to a Workload that `check_safety` let through."""
    workload, keep_last = facts.workload, facts.retention.keep_last
    assert workload.finished_at is not None

    def verdict(reason: Reason, due_at: float = NEVER) -> Verdict:
        return Verdict(workload, reason, facts.retention.rule, _finite(due_at), rank)

    if rank and keep_last and rank.newer < keep_last.value:  # 13
        return verdict(Reason.KEEP_LAST)
    expires_at = workload.finished_at + facts.ttl.value
    if expires_at <= now:  # 14
        return verdict(Reason.EXPIRED, max(expires_at, (rank and rank.left_keep_last_at) or expires_at))
    if rank and rank.passed_keep_at_most_at is not None:  # 15
        asked_until = workload.finished_at + facts.override.ttl.value if facts.override.ttl else 0
        if asked_until <= now:
            return verdict(Reason.OVER_LIMIT, max(asked_until, rank.passed_keep_at_most_at))
        expires_at = asked_until
    return verdict(Reason.PROTECTED if expires_at == NEVER else Reason.NOT_DUE, expires_at)  # 16


def _finite(moment: float) -> float | None:
    return None if moment == NEVER else moment
