"""Puts together the brakes of one process, whether a daemon, a single sweep or a report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kueue_gc.api.client import Client
from kueue_gc.cluster.lease import Elector, elector_for
from kueue_gc.cluster.lease_object import LeaseObject, daemons_lease
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.sweep.brakes.brake import Brake
from kueue_gc.sweep.brakes.breaker import policy_hash
from kueue_gc.sweep.brakes.breaker_brake import BreakerBrake, BreakerMemory
from kueue_gc.sweep.brakes.causes import Cause, HeldBack
from kueue_gc.sweep.brakes.notes import Orders
from kueue_gc.sweep.brakes.other_lease import OtherLease
from kueue_gc.sweep.brakes.own_lease import OwnLease, PauseBrake
from kueue_gc.sweep.brakes.window_brake import WindowBrake
from kueue_gc.sweep.clock import Clock


@dataclass(frozen=True)
class BrakeFlags:
    lease: tuple[str, str] | None = None  # namespace and name
    approve: bool = False
    without_history: bool = False


class HistoryMarkBrake(Brake):
    """For a run that keeps no history, whose deletes would leave holes in the daemon's."""

    def __init__(self, orders: Callable[[], Orders]) -> None:
        self._orders = orders

    def holding(self) -> HeldBack | None:
        if not self._orders().keeps_history:
            return None
        detail = "the daemon keeps history and this run keeps none; set history.url, or pass --without-history"
        return HeldBack(Cause.HISTORY_UNAVAILABLE, detail)


class BrakeAssembly:
    """It holds what must outlive a reload: the breaker's state, and the elector."""

    def __init__(self, client: Client, settings: Settings, flags: BrakeFlags, is_daemon: bool) -> None:
        self._flags, self._is_daemon = flags, is_daemon
        self._clock = Clock(now=client.clock.now)
        self.memory = BreakerMemory()
        self.own_lease: OwnLease | None = None
        self.elector: Elector | None = None
        # A dry single sweep writes nothing at all, so it takes no Lease.
        if settings.leader_election.enabled and (is_daemon or not settings.dry_run):
            if flags.lease not in (None, daemons_lease(client, settings)):
                raise ConfigError("--lease: with leaderElection.enabled, the config names the Lease; drop one")
            self.own_lease = OwnLease(self.memory, self._clock, is_daemon)
            self.elector = elector_for(client, settings, self.own_lease)
            self.own_lease.look_soon = self.elector.look_soon

    def follow(self, settings: Settings, holding: Callable[[], list[HeldBack]]) -> None:
        """Call it before the elector starts, and after each reload."""
        if self.own_lease:
            self.own_lease.follow(settings, holding)

    def publish(self, sweep: dict[str, Any]) -> None:
        if self.own_lease:
            self.own_lease.last_sweep = {"at": format_time(self._clock.now()), **sweep}
            self.own_lease.look_soon()

    def brakes(self, client: Client, settings: Settings) -> list[Brake]:
        """For one set of settings. The Lease comes first, as the breaker starts from what is on it."""
        flags, brakes = self._flags, list[Brake]()
        lease: OwnLease | OtherLease | None = self.own_lease
        if self.own_lease:
            brakes += [self.own_lease, PauseBrake(self.own_lease)]
        elif not (self._is_daemon and settings.dry_run):
            theirs = LeaseObject(client, *(flags.lease or daemons_lease(client, settings)))
            lease = OtherLease(theirs, self.memory, self._clock, policy_hash(settings) if flags.approve else None)
            brakes.append(lease)
        writes_the_mark = self.own_lease and self._is_daemon
        if lease and not (writes_the_mark or settings.dry_run or settings.history.enabled or flags.without_history):
            brakes.append(HistoryMarkBrake(lambda: lease.orders))
        if not flags.approve:
            # Or any config without a breaker would undo the trip of a daemon that happens to be down.
            may_clear = self._is_daemon or settings.brakes.max_due is not None
            brakes.append(BreakerBrake(self.memory, settings, may_clear))
        return [*brakes, WindowBrake(settings, self._clock.now)]
