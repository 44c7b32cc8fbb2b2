"""The breaker at work: its state from one sweep to the next, and the brake that judges each plan."""

import threading
from collections.abc import Callable

import structlog

from kueue_gc.config.settings import Settings
from kueue_gc.core.decision import Verdict
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake
from kueue_gc.sweep.brakes.breaker import BreakerState, judge, leave_at_most, policy_hash
from kueue_gc.sweep.brakes.causes import HeldBack
from kueue_gc.sweep.brakes.notes import APPROVE_ADVICE
from kueue_gc.sweep.outcome import Outcome, RemovalResult

log = structlog.get_logger()


class BreakerMemory:
    """Outlives a reload. With leader election the Lease has a copy, which outlives the process."""

    def __init__(self) -> None:
        self.state = BreakerState()
        self.removed: set[str] = set()  # UIDs, until a plan no longer has them
        self._lock = threading.Lock()

    def change(self, step: Callable[[BreakerState], BreakerState]) -> tuple[BreakerState, BreakerState]:
        """Gives the state before and after."""
        with self._lock:
            before, self.state = self.state, step(self.state)
            return before, self.state


class BreakerBrake(Brake):
    def __init__(self, memory: BreakerMemory, settings: Settings, may_clear: bool = True) -> None:
        self._memory, self._settings, self._may_clear = memory, settings, may_clear
        self._policy = policy_hash(settings)
        self._advice = APPROVE_ADVICE
        if not settings.leader_election.enabled:
            self._advice = "take the change back, or let one sweep through with `kueue-gc run --once --approve`"
        self._would_trip: HeldBack | None = None
        self._judgement: HeldBack | None = None

    def holding(self) -> HeldBack | None:
        trip = self._memory.state.trip
        return trip.held_back(self._advice) if trip else self._would_trip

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
        # An approval may end the trip at any moment, but it was not weighed against this plan.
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
