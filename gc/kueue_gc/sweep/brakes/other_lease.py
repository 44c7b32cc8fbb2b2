"""A sweep that runs with leader election off, such as on a laptop, still obeys the brakes on a daemon's Lease."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from msgspec.structs import replace as replace_field

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.cluster.lease_object import LeaseObject, annotations_of
from kueue_gc.core.decision import Action
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack, first_of
from kueue_gc.sweep.brakes.breaker import BreakerMemory, BreakerState
from kueue_gc.sweep.brakes.lease_annotations import HistoryStore, Orders, read_orders
from kueue_gc.sweep.brakes.own_lease import LONGEST_UNREAD
from kueue_gc.sweep.clock import Clock

_READ_EVERY = 1.0  # A sweep reads the Lease again after this many seconds.
_LOOK_FOR_EVERY = 3.0  # While there is no Lease, a sweep looks for one after this many seconds.


class OtherLease(Brake):
    """One worker at a time reads the Lease. The others use `orders` without the lock, which the GIL makes safe."""

    def __init__(self, lease: LeaseObject, memory: BreakerMemory, clock: Clock, approved_policy: str | None) -> None:
        """A trip under `approved_policy` does not hold, because --approve has let that policy through."""
        self._lease, self._memory, self._clock, self._approved_policy = lease, memory, clock, approved_policy
        self.orders = Orders()
        self._exists = self._is_forbidden = False
        self._read_at = 0.0
        self._reading = threading.Lock()

    def holding(self) -> HeldBack | None:
        orders = self.orders
        trip = orders.breaker.trip
        if trip and trip.policy == self._approved_policy:
            orders = replace(orders, breaker=BreakerState())
        found = first_of(orders.holding(self._clock.now()))
        return found and replace(found, detail=f"on the Lease {self._lease}, {found.detail}")

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        self._exists = False
        if any(each.action is Action.DELETE for each in plan.verdicts):
            self._read()
            self._memory.change(self._with_the_daemons_allowance)
        else:
            self.orders = Orders()

    def before_recheck(self, workload: Workload, stop: threading.Event) -> None:
        with self._reading:
            age = self._clock.monotonic() - self._read_at
            if self._exists and age > _READ_EVERY:
                self._read()
            elif not (self._exists or self._is_forbidden) and age > _LOOK_FOR_EVERY:
                self._look_for_it()

    def before_write(self, workload: Workload) -> HeldBack | None:
        if self._exists and self._clock.monotonic() - self._read_at > LONGEST_UNREAD:
            detail = f"the Lease {self._lease}, which may hold a pause, was last read over {LONGEST_UNREAD:g}s ago"
            return HeldBack(Cause.LEASE_UNREADABLE, detail)
        return None

    def _read(self) -> None:
        started, self._is_forbidden = self._clock.monotonic(), False
        try:
            lease = self._lease.read()
            self.orders = read_orders(annotations_of(lease or {}))
        except StoppedError:
            return
        except ClusterError as error:
            lease, self._is_forbidden = None, error.is_forbidden
            problem = HeldBack(Cause.LEASE_UNREADABLE, f"a pause cannot be ruled out: {error}")
            self.orders = Orders() if error.is_forbidden else Orders(unreadable=problem)
        self._read_at = started
        self._exists |= lease is not None

    def _look_for_it(self) -> None:
        """A daemon may start in mid-sweep. Until its Lease has been seen, a look that fails stops nothing."""
        with suppress(ClusterError):
            self._exists = replace(self._lease, client=self._lease.client.without_retries()).read() is not None
        self._read_at = self._clock.monotonic()
        if self._exists:
            self._read()

    def _with_the_daemons_allowance(self, state: BreakerState) -> BreakerState:
        """Adopts the daemon's allowance, so that what was approved there does not trip this run's own breaker."""
        theirs, ours = self.orders.approved_breaker.allowance, state.allowance
        if theirs is None or (ours and ours.approval == theirs.approval and ours.left <= theirs.left):
            return state
        return replace_field(state, allowance=theirs)


class DaemonsHistoryBrake(Brake):
    """Holds a run that does not record where the daemon does, because its deletes would leave holes in that history."""

    def __init__(
        self, orders: Callable[[], Orders], own_store: Callable[[], HistoryStore | None], open_store: Callable[[], None]
    ) -> None:
        """`own_store` returns None for a run that keeps no history, and must not wait. `open_store` may."""
        self._orders, self._own_store, self._open_store = orders, own_store, open_store

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        if self._orders().history_store:
            self._open_store()

    def holding(self) -> HeldBack | None:
        orders = self._orders()
        problem = _why_not_shared(orders.history_store, self._own_store()) if orders.keeps_history else None
        return HeldBack(Cause.HISTORY_UNAVAILABLE, f"{problem}, or pass --without-history") if problem else None


def _why_not_shared(theirs: HistoryStore | None, ours: HistoryStore | None) -> str | None:
    if ours is None:
        return "the daemon keeps history and this run keeps none; set history.url"
    if theirs is None:  # A daemon of 0.2.0 does not say which store it has.
        return None
    if theirs.identity is None or ours.identity is None:
        who = "this run" if theirs.identity else "the daemon"
        return f"{who} has not opened its history store, so nothing shows that the two share one; try again once it has"
    if theirs.identity != ours.identity:
        return "the daemon keeps history in another store than this run's; set history.url to the daemon's"
    if theirs.cluster_name != ours.cluster_name:
        name = f"the clusterName {theirs.cluster_name}" if theirs.cluster_name else "no clusterName"
        return f"the daemon keeps history under {name}, and this run does not; make clusterName the same"
    return None
