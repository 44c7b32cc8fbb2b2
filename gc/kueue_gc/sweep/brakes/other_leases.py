"""Every sweep but that of a daemon with leader election obeys the cluster's daemons: one on a laptop, for example.

It obeys the Lease that its config or --lease names, and those that it finds by their label. A tenant can make a Lease
with any label and annotations, so one that was found can only hold deletes back.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_field

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.cluster.lease import LeaseClient, labelled_leases
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack
from kueue_gc.sweep.brakes.breaker import BreakerMemory, BreakerState
from kueue_gc.sweep.brakes.lease_state import CHARTS_CONFIG, LONGEST_UNREAD, HistoryStore, LeaseState
from kueue_gc.sweep.clock import Clock

_READ_EVERY = 2.0  # A sweep reads the Leases again after this many seconds, so it also sees one that is new.
_MAY_NOT_LIST = (
    "this account may not list leases.coordination.k8s.io in all namespaces, so a daemon's holds and pause cannot be "
    "ruled out. Grant it `list` on them in a ClusterRole, or name the daemon's Lease with --lease, or pass "
    "--standalone if no daemon runs here"
)


@dataclass(frozen=True)
class LeaseSearch:
    named: LeaseClient
    only_named: bool = False  # --lease named it, so it must exist, and no others count.
    takes_named: bool = False  # This process takes the named Lease, and obeys it through OwnLease.
    only_when_due: bool = False  # A daemon at rest makes no request, while a single run always says what it lacks.

    def read(self, retry: bool) -> list[LeaseState]:
        named = self.named if retry else self.named.without_retries()
        if self.only_named:
            return [LeaseState.of(named.read_existing())]
        try:
            states = [LeaseState.of(each) for each in labelled_leases(named.client)]
        except ClusterError as error:
            raise ClusterError(_MAY_NOT_LIST) if error.is_forbidden else error from None
        if self.takes_named:
            return [each for each in states if not self.is_named(each)]
        # The list has shown every daemon, so no right to the named Lease is needed.
        if not any(map(self.is_named, states)) and (lease := named.read_if_allowed()):
            states.append(LeaseState.of(lease))
        return states

    def is_named(self, state: LeaseState) -> bool:
        return str(state) == str(self.named)


class OtherLeases(Brake):
    """Holds for a pause or a trip on any of the Leases, and when they cannot be read.

    One worker at a time reads them, and replaces `states` as a whole.
    """

    def __init__(self, search: LeaseSearch, memory: BreakerMemory, clock: Clock, approved_policy: str | None) -> None:
        """A trip under `approved_policy` does not hold, because --approve has let that policy through."""
        self._search, self._memory, self._clock, self._approved_policy = search, memory, clock, approved_policy
        self.states: Sequence[LeaseState] = ()
        self._unreadable: HeldBack | None = None
        self._read_at, self._last_read_failed = -float("inf"), False
        self._reading = threading.Lock()

    def reasons(self) -> list[HeldBack]:
        now = self._clock.now()
        found = [
            replace(each, detail=f"on the Lease {state}, {each.detail}", by_label=not self._search.is_named(state))
            for state in self.states
            for each in state.holding(now, self._approved_policy)
        ]
        return [self._unreadable, *found] if self._unreadable else found

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        if self._search.only_when_due and not plan.due():
            self.states, self._unreadable = (), None
            return
        self._read(must_succeed=True)
        self._memory.change(self._with_the_daemons_allowance)

    def before_recheck(self, workload: Workload, stop: threading.Event) -> None:
        with self._reading:
            if self._age >= _READ_EVERY and not self._unreadable:
                # Where there was no daemon, a brief outage is left to the remover's retries, and to `before_write`.
                self._read(must_succeed=bool(self.states))

    def before_write(self, workload: Workload) -> HeldBack | None:
        if (self.states or self._last_read_failed) and self._age > LONGEST_UNREAD:
            detail = f"the daemons' Leases, which may hold a pause, were last read over {LONGEST_UNREAD:g}s ago"
            return HeldBack(Cause.LEASE_UNREADABLE, detail)
        return None

    @property
    def _age(self) -> float:
        return self._clock.monotonic() - self._read_at

    def _read(self, must_succeed: bool) -> None:
        started = self._clock.monotonic()
        try:
            self.states = self._search.read(retry=must_succeed)
        except StoppedError:  # The client sends no more writes either.
            return
        except ClusterError as error:
            self._last_read_failed = True
            if must_succeed:
                self._unreadable = HeldBack(Cause.LEASE_UNREADABLE, str(error))
            return
        self._read_at, self._last_read_failed, self._unreadable = started, False, None

    def _with_the_daemons_allowance(self, state: BreakerState) -> BreakerState:
        """Adopts the named Lease's allowance, so that what was approved there does not trip this run's own breaker."""
        named = next((each for each in self.states if self._search.is_named(each)), LeaseState())
        theirs, ours = named.approved_breaker.allowance, state.allowance
        if theirs is None or (ours and ours.approval == theirs.approval and ours.left <= theirs.left):
            return state
        return replace_field(state, allowance=theirs)


@dataclass(frozen=True)
class PolicyBrake(Brake):
    """Holds a run whose policy is not the daemon's, because it would delete what the daemon's rules keep."""

    leases: Callable[[], Sequence[LeaseState]]
    policy: str
    only_named: bool  # --lease shuts out every other Lease, so the one that it names must be a daemon's.

    def reasons(self) -> list[HeldBack]:
        leases = self.leases()
        if self.only_named and leases and leases[0].policy is None:
            return [HeldBack(Cause.OTHER_POLICY, _no_policy(leases[0]))]
        others = [each for each in leases if each.has_other_policy(self.policy)]
        return [HeldBack(Cause.OTHER_POLICY, _other_policy(others))] if others else []


def _no_policy(lease: LeaseState) -> str:
    return (
        f"no daemon has published a policy on the Lease {lease}, so its holds cannot be known. "
        "Name the daemon's Lease, or leave out --lease to look for it"
    )


def _other_policy(leases: Sequence[LeaseState]) -> str:
    first, more = leases[0], f", as do {len(leases) - 1:,} more that `kueue-gc doctor` names" if leases[1:] else ""
    return (
        f"the Lease {first} publishes another scope, retention, orphans or ownerKinds than this run's{more}. "
        "Use the daemon's config, which -n may narrow: with the chart, repeat this command with "
        f"`KUEUE_GC_LEADER_ELECTION__ENABLED=false` and {CHARTS_CONFIG}. {first.when_to_delete}"
    )


@dataclass(frozen=True)
class HistoryBrake(Brake):
    """Holds a run that does not record where the daemon does, because its deletes would leave holes in that history."""

    leases: Callable[[], Sequence[LeaseState]]
    own_store: Callable[[], HistoryStore | None]  # It returns None if this run keeps no history, and must not wait.
    open_store: Callable[[], None]

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        if any(each.history_store for each in self.leases()):
            self.open_store()

    def reasons(self) -> list[HeldBack]:
        return [
            HeldBack(Cause.HISTORY_UNAVAILABLE, f"on the Lease {each}, {problem}, or pass --without-history")
            for each in self.leases()
            if each.history_store and (problem := _why_not_shared(each.history_store, self.own_store()))
        ]


def _why_not_shared(theirs: HistoryStore, ours: HistoryStore | None) -> str | None:
    if ours is None:
        return "the daemon keeps history and this run keeps none; set history.url"
    if theirs.identity is None or ours.identity is None:
        who = "this run" if theirs.identity else "the daemon"
        return f"{who} has not opened its history store, so nothing shows that the two share one; try again once it has"
    if theirs.identity != ours.identity:
        return "the daemon keeps history in another store than this run's; set history.url to the daemon's"
    if theirs.cluster_name != ours.cluster_name:
        name = f"the clusterName {theirs.cluster_name}" if theirs.cluster_name else "no clusterName"
        return f"the daemon keeps history under {name}, and this run does not; make clusterName the same"
    return None
