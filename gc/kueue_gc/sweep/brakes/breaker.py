"""The breaker: whether a plan deletes more than anybody has agreed to. Pure.

A trip describes one plan. An approval signs that description, and becomes an allowance: so many Workloads, of those
that were due by the trip's moment, under that policy. The allowance only shrinks. Whatever is due beyond it is
unapproved, and counts toward the limits.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Set
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from kueue_gc.config.brakes import BrakeSettings
from kueue_gc.config.settings import Settings
from kueue_gc.core.decision import Action
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.brakes.causes import Cause, HeldBack

Moment = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0)]

_LARGEST_NAMESPACES = 5
_MOST_GAPS = 200  # an annotation is small. A gap that is left out later looks new, which errs toward staying tripped.


class Trip(Struct, frozen=True):
    policy: str
    since: Moment  # when it first tripped. Later plans bring the rest up to date.
    at: Moment
    count: Count  # all that was due, which is what an approval allows
    unapproved: Count
    in_scope: Count
    namespaces: dict[str, int]
    only: tuple[str, ...] = ()  # --namespace
    gaps: tuple[str, ...] = ()  # the evidence that was missing already

    @property
    def summary(self) -> str:
        largest = ", ".join(f"{count:,} in {name}" for name, count in self.namespaces.items())
        beyond = f", {self.unapproved:,} of them unapproved" if self.unapproved < self.count else ""
        return f"{self.count:,} of {self.in_scope:,} Workloads are due at once{beyond} ({largest})"

    def held_back(self, advice: str) -> HeldBack:
        return HeldBack(Cause.TRIPPED, f"the breaker has tripped: {self.summary}; {advice}")

    @property
    def would_hold_back(self) -> HeldBack:
        return HeldBack(Cause.TRIPPED, f"the breaker would trip: {self.summary}, which is over brakes.maxDue")


class Approval(Struct, frozen=True):
    id: str
    by: str
    at: Moment
    trip: Trip


class Allowance(Struct, frozen=True):
    approval: str  # its id. It stays when nothing is left, so that one approval is never taken twice.
    policy: str
    due_by: Moment
    left: Count
    only: tuple[str, ...] = ()  # these two as in its trip
    gaps: tuple[str, ...] = ()


class BreakerState(Struct, frozen=True, omit_defaults=True):
    trip: Trip | None = None
    allowance: Allowance | None = None
    posted: Moment | None = None  # the `since` of the trip that Slack believes to be standing


def policy_hash(settings: Settings) -> str:
    sections = settings.model_dump(mode="json", include={"scope", "retention", "orphans", "owner_kinds"})
    # A dump does not tell a count that is inherited from one that an explicit null cleared.
    inherited = [(rule.inherits("keep_last"), rule.inherits("keep_at_most")) for rule in settings.retention.rules]
    return hashlib.sha256(json.dumps([sections, inherited], sort_keys=True).encode()).hexdigest()[:16]


def take_approval(state: BreakerState, approval: Approval | None) -> BreakerState:
    """A new approval ends the trip that it signed. The next plan is judged as ever, with the allowance."""
    if approval is None or (state.allowance and state.allowance.approval == approval.id):
        return state
    signed, trip = approval.trip, state.trip
    answered = trip and (trip.since, trip.policy) == (signed.since, signed.policy)
    # One that answers no standing trip is late, or is an old one whose allowance was lost.
    allowance = Allowance(
        approval.id, signed.policy, signed.at, signed.count if answered else 0, signed.only, signed.gaps
    )
    return replace(state, trip=None if answered else trip, allowance=allowance)


def under_policy(state: BreakerState, policy: str) -> BreakerState:
    """Another policy voids the allowance for good."""
    return leave_at_most(state, 0) if state.allowance and state.allowance.policy != policy else state


def leave_at_most(state: BreakerState, count: int) -> BreakerState:
    if state.allowance is None or state.allowance.left <= count:
        return state
    return replace(state, allowance=replace(state.allowance, left=max(count, 0)))


def judge(
    state: BreakerState, plan: Plan, policy: str, limits: BrakeSettings, removed: Set[str] = frozenset()
) -> BreakerState:
    """The state after a plan. `removed` has UIDs that are gone, although a watch may not have shown that yet."""
    state = under_policy(state, policy)
    due = [each for each in plan.verdicts if each.action is Action.DELETE and each.workload.uid not in removed]
    gaps, only, approved = evidence_gaps(plan), plan.policy.scope.only, 0
    if allowance := state.allowance:
        due_by = allowance.due_by.timestamp()
        approved = min(allowance.left, sum(each.due_at is not None and each.due_at <= due_by for each in due))
        if not sees_less_than(allowance, plan):
            state = leave_at_most(state, approved)

    standing, unapproved = state.trip, len(due) - approved
    sees_less = standing is not None and sees_less_than(standing, plan)
    if not _is_too_many(unapproved, len(plan.verdicts), limits):
        return state if sees_less else replace(state, trip=None)
    if standing and standing.policy == policy and (sees_less or standing.count == len(due)):
        return state
    at = datetime.fromtimestamp(plan.at, UTC)
    largest = dict(Counter(each.workload.namespace for each in due).most_common(_LARGEST_NAMESPACES))
    trip = Trip(
        policy, at, at, len(due), unapproved, len(plan.verdicts), largest, only, tuple(sorted(gaps)[:_MOST_GAPS])
    )
    if standing:
        trip = replace(trip, since=standing.since)
        trip = replace(trip, only=standing.only, gaps=standing.gaps) if sees_less else trip
    return replace(state, trip=trip)


def _is_too_many(unapproved: int, in_scope: int, limits: BrakeSettings) -> bool:
    if limits.max_due is None or unapproved <= limits.max_due:
        return False
    return limits.max_due_percent is None or unapproved * 100 > limits.max_due_percent * in_scope


def sees_less_than(earlier: Trip | Allowance, plan: Plan) -> bool:
    """Fewer are due in such a plan for want of evidence, which says nothing of the policy."""
    narrowed = plan.policy.scope.only not in (earlier.only, ())
    lost_evidence = any({gap, gap.partition(" in ")[0]}.isdisjoint(earlier.gaps) for gap in evidence_gaps(plan))
    return narrowed or lost_evidence


def evidence_gaps(plan: Plan) -> set[str]:
    """What could not be read: a kind, a kind in one namespace, or a Namespace."""
    inventory, by_namespace = plan.inventory, plan.policy.scope.literal_namespaces is not None
    gaps = {
        f"{kind} in {namespace}" if by_namespace else str(kind)
        for (kind, namespace), listing in inventory.owners.items()
        if listing.problem
    }
    return gaps | {f"Namespace {name}" for name, each in inventory.namespaces.items() if each.unreadable}
