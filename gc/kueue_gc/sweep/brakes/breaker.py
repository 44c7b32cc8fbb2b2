"""The breaker holds a plan that deletes more than anybody has agreed to.

A trip describes one plan. An approval signs that description, and becomes an allowance: so many Workloads, of those
that were due by the trip's moment, where it showed them and under that policy. The allowance only shrinks. Whatever is
due beyond it is unapproved, and counts toward the limits.

For example, `maxDue` is 500, and 900 are approved: 600 in one namespace and 300 in another. A sweep deletes 400, which
leaves 500. If 50 more then fall due, only those are unapproved, and all 550 go. If instead a pin is taken off a third
namespace, where 700 have long been due, those are unapproved, and it trips again.

The functions are pure steps from one state to the next. `BreakerBrake`, at the end, applies them to each sweep.
"""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence, Set
from datetime import UTC, datetime
from typing import Annotated

import structlog
from msgspec import Meta, Struct
from msgspec.structs import replace

from kueue_gc.config.settings import BrakeSettings, Settings
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.core.selectors import admits
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack
from kueue_gc.sweep.outcome import Outcome, RemovalResult

log = structlog.get_logger()

Moment = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0)]

APPROVE_ADVICE = "take the change back, or run `kueue-gc approve`"
POLICY_SECTIONS = ("scope", "retention", "orphans", "owner_kinds")

_LARGEST_NAMESPACES = 5
# A trip names at most this many gaps, to keep its annotation small. A gap that is left out looks new later, which errs
# toward staying tripped.
_MOST_GAPS = 200


class Trip(Struct, frozen=True):
    policy: str
    since: Moment  # It first tripped at this time. Later plans bring the other fields up to date.
    at: Moment
    count: Count  # This many were due, and an approval allows this many.
    unapproved: Count
    in_scope: Count
    namespaces: dict[str, int]
    only: tuple[str, ...] = ()  # These are the namespaces that --namespace narrowed the plan to.
    gaps: tuple[str, ...] = ()  # This evidence was already missing when it tripped.
    kept_by: str | None = None  # This names what the latest plan lacks, without which the trip cannot clear.

    @property
    def summary(self) -> str:
        largest = ", ".join(f"{count:,} in {name}" for name, count in self.namespaces.items())
        beyond = f", {self.unapproved:,} of them unapproved" if self.unapproved < self.count else ""
        return f"{self.count:,} of {self.in_scope:,} Workloads are due at once{beyond} ({largest})"

    def is_same_as(self, other: "Trip") -> bool:
        """Later plans change a trip's counts, and it is still the same trip unless its policy has changed."""
        return (self.since, self.policy) == (other.since, other.policy)

    def held_back(self, advice: str) -> HeldBack:
        if self.kept_by:
            advice = f"{advice}. It cannot clear by itself while {self.kept_by}"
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
    # This is the latest approval's id. It stays when nothing is left, so that one approval is never taken twice.
    approval: str
    trip: Trip  # This is the trip as it was signed.
    left: Count

    def is_in_time(self, verdict: Verdict) -> bool:
        return verdict.due_at is not None and verdict.due_at <= self.trip.at.timestamp()

    def covered(self, due: Sequence[Verdict], sees_less: bool) -> int:
        """Counts how many of the due Workloads it allows. No namespace gets the share that was shown for another."""
        shown = self.trip.namespaces
        counts = Counter(each.workload.namespace for each in due if self.is_in_time(each))
        named = sum(min(counts[name], most) for name, most in shown.items())
        others = sum(count for name, count in counts.items() if name not in shown and admits(self.trip.only, name))
        # Those that the trip counted but did not name may be just the ones that this plan cannot see.
        unnamed = 0 if sees_less else max(self.trip.count - sum(shown.values()), 0)
        return min(self.left, named + min(others, unnamed))


class BreakerState(Struct, frozen=True, omit_defaults=True):
    trip: Trip | None = None
    allowance: Allowance | None = None
    posted: Moment | None = None  # This is the `since` of the trip that Slack was last told is standing.


def policy_hash(settings: Settings) -> str:
    """Covers every setting that `to_policy` reads, and so all that decides whether and when a Workload goes.

    It leaves out --namespace, since a plan that sees fewer Workloads never has one due that the whole plan keeps.
    """
    sections = settings.model_dump(mode="json", include=set(POLICY_SECTIONS))
    # A dump does not tell a count that is inherited from one that an explicit null cleared.
    inherited = [(rule.inherits("keep_last"), rule.inherits("keep_at_most")) for rule in settings.retention.rules]
    return hashlib.sha256(json.dumps([sections, inherited], sort_keys=True).encode()).hexdigest()[:16]


def take_approval(state: BreakerState, approval: Approval | None) -> BreakerState:
    """A new approval ends the trip that it signed. The next plan is judged as ever, with the allowance."""
    if approval is None or (state.allowance and state.allowance.approval == approval.id):
        return state
    signed, trip = approval.trip, state.trip
    if trip and trip.is_same_as(signed):
        return replace(state, trip=None, allowance=Allowance(approval.id, signed, signed.count))
    # An approval that answers no standing trip is late or is a second one. It is taken, and changes no allowance.
    unchanged = state.allowance or Allowance(approval.id, signed, 0)
    return replace(state, allowance=replace(unchanged, approval=approval.id))


def under_policy(state: BreakerState, policy: str) -> BreakerState:
    """Voids the allowance for good if it was given under another policy."""
    return leave_at_most(state, 0) if state.allowance and state.allowance.trip.policy != policy else state


def leave_at_most(state: BreakerState, count: int) -> BreakerState:
    if state.allowance is None or state.allowance.left <= count:
        return state
    return replace(state, allowance=replace(state.allowance, left=max(count, 0)))


def judge(
    state: BreakerState, plan: Plan, policy: str, limits: BrakeSettings, removed: Set[str] = frozenset()
) -> BreakerState:
    """Returns the state after a plan. `removed` has UIDs that are gone, although a watch may not show it yet."""
    state = under_policy(state, policy)
    due = [each for each in plan.verdicts if each.action is Action.DELETE and each.workload.uid not in removed]
    approved = 0
    if allowance := state.allowance:
        sees_less = what_it_lacks(plan, allowance.trip) is not None
        approved = allowance.covered(due, sees_less)
        if not sees_less:
            state = leave_at_most(state, approved)

    standing, unapproved = state.trip, len(due) - approved
    lack = what_it_lacks(plan, standing) if standing else None
    is_too_many = _is_too_many(unapproved, len(plan.verdicts), limits)
    if standing and lack and (standing.policy == policy or not is_too_many):
        return replace(state, trip=replace(standing, kept_by=lack))
    if not is_too_many:
        return replace(state, trip=None)

    at = datetime.fromtimestamp(plan.at, UTC)
    largest = dict(Counter(each.workload.namespace for each in due).most_common(_LARGEST_NAMESPACES))
    only, gaps = plan.policy.scope.only, tuple(sorted(evidence_gaps(plan))[:_MOST_GAPS])
    if standing and lack:
        only, gaps = standing.only, standing.gaps
    since = standing.since if standing else at
    trip = Trip(policy, since, at, len(due), unapproved, len(plan.verdicts), largest, only, gaps, lack)
    if standing and replace(trip, at=standing.at, in_scope=standing.in_scope) == standing:
        return state  # There is nothing new to publish.
    return replace(state, trip=trip)


def _is_too_many(unapproved: int, in_scope: int, limits: BrakeSettings) -> bool:
    if limits.max_due is None or unapproved <= limits.max_due:
        return False
    return limits.max_due_percent is None or unapproved * 100 > limits.max_due_percent * in_scope


def what_it_lacks(plan: Plan, earlier: Trip) -> str | None:
    """Says in words what this plan cannot see that the trip's plan could.

    Fewer Workloads are due in a plan that sees less, and that does not show that the policy was fixed.
    """
    if plan.policy.scope.only not in (earlier.only, ()):
        return "--namespace narrows the plan"
    lost = [gap for gap in evidence_gaps(plan) if {gap, gap.partition(" in ")[0]}.isdisjoint(earlier.gaps)]
    return f"it cannot read {min(lost)}" if lost else None


def evidence_gaps(plan: Plan) -> set[str]:
    """Names each thing that could not be read: a kind, a kind in one namespace, or a Namespace."""
    inventory, by_namespace = plan.inventory, plan.policy.scope.literal_namespaces is not None
    gaps = {
        f"{kind} in {namespace}" if by_namespace else str(kind)
        for (kind, namespace), listing in inventory.owners.items()
        if listing.problem
    }
    return gaps | {f"Namespace {name}" for name, each in inventory.namespaces.items() if each.unreadable}


class BreakerMemory:
    """Keeps the breaker's state across reloads. With leader election, a copy on the Lease outlives the process.

    `state` is immutable, and is replaced only under the lock.
    """

    def __init__(self, state: BreakerState | None = None) -> None:
        self.state = state or BreakerState()
        # These UIDs were deleted, and stay here until a plan no longer has them. Only a sweep uses the set.
        self.removed: set[str] = set()
        self._lock = threading.Lock()

    def change(self, step: Callable[[BreakerState], BreakerState]) -> tuple[BreakerState, BreakerState]:
        """Applies one step, and returns the state before and after it."""
        with self._lock:
            before, self.state = self.state, step(self.state)
            return before, self.state


class BreakerBrake(Brake):
    def __init__(self, memory: BreakerMemory, settings: Settings, is_daemon: bool) -> None:
        self._memory, self._settings = memory, settings
        # A single sweep whose config has no breaker must not undo the trip of a daemon that happens to be down.
        self._may_clear = is_daemon or settings.brakes.max_due is not None
        self._policy = policy_hash(settings)
        self._advice = APPROVE_ADVICE
        if not settings.leader_election.enabled:
            self._advice = "take the change back, or let one sweep through with `kueue-gc run --once --approve`"
        self._would_trip: HeldBack | None = None
        self._judgement: HeldBack | None = None

    def holding(self) -> HeldBack | None:
        trip = self._memory.state.trip
        return trip.held_back(self._advice) if trip else self._would_trip

    def preview(self, plan: Plan) -> HeldBack | None:
        """Reports only a new trip, because a report shows a standing one with the rest of the Lease."""
        state = self._memory.state
        trip = None if state.trip else judge(state, plan, self._policy, self._settings.brakes).trip
        return trip.would_hold_back if trip else None

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        memory = self._memory
        if memory.removed:
            memory.removed = memory.removed.intersection(each.workload.uid for each in plan.verdicts)
        before, after = (state.trip for state in memory.change(lambda state: self._judge(state, plan)))
        self._judgement = after.held_back(self._advice) if after else None
        if after and not before:
            log.warning("breaker_tripped", due=after.count, namespaces=after.namespaces, policy=after.policy)
        elif before and not after:
            log.info("breaker_cleared", policy=self._policy)
        elif after and after.kept_by:
            log.warning("breaker_stays_tripped", note=after.kept_by)

    def _judge(self, state: BreakerState, plan: Plan) -> BreakerState:
        judged = judge(state, plan, self._policy, self._settings.brakes, self._memory.removed)
        self._would_trip = None
        if self._settings.dry_run and judged.trip and not state.trip:
            self._would_trip = judged.trip.would_hold_back
            return state
        return state if state.trip and not self._may_clear else judged

    def before_write(self, workload: Workload) -> HeldBack | None:
        # An approval may have ended the trip meanwhile, but it was not weighed against this plan, so this still holds.
        return self._judgement

    def after_removal(self, verdict: Verdict, result: RemovalResult) -> None:
        if result.outcome is Outcome.DELETED:
            self._memory.removed.add(verdict.workload.uid)
        if result.accepted or result.in_doubt or result.outcome in (Outcome.DELETED, Outcome.GONE):
            self._memory.change(lambda state: _spend(state, verdict))


def _spend(state: BreakerState, verdict: Verdict) -> BreakerState:
    allowance = state.allowance
    if allowance and allowance.is_in_time(verdict):
        return leave_at_most(state, allowance.left - 1)
    return state
