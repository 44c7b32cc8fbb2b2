"""This module joins the elector, the brakes and the recorder to a collector, for the daemon and `run --once` alike."""

from dataclasses import dataclass
from typing import Any

from kueue_gc.api.client import Client
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.elector import Elector, elector_for
from kueue_gc.cluster.lease import LeaseClient, configured_lease
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.recording.service import EventSource, Recording
from kueue_gc.sweep.brakes.brake import Brake
from kueue_gc.sweep.brakes.breaker import BreakerMemory, policy_hash
from kueue_gc.sweep.brakes.catalog import configured_brakes
from kueue_gc.sweep.brakes.lease_state import HistoryStore, LeaseState
from kueue_gc.sweep.brakes.other_leases import HistoryBrake, LeaseSearch, OtherLeases, PolicyBrake
from kueue_gc.sweep.brakes.own_lease import OwnLease
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.collector import Collector
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.kueue_strain import KueueStrain


@dataclass(frozen=True)
class RunFlags:
    """These are the flags of `run` that concern the sweep, and that the config cannot set."""

    namespaces: tuple[str, ...] = ()
    lease: tuple[str, str] | None = None  # This is the namespace and the name that --lease gave.
    approve: bool = False
    without_history: bool = False
    standalone: bool = False


class Assembly:
    """A process has one of these. It holds what outlives a reload: the elector, the breaker's state and the recorder.

    Call `configure` first and after each reload. Then start the elector, if there is one, and tell `recording` when
    the lead is won or lost. At the end, call `close`.
    """

    def __init__(
        self, client: Client, settings: Settings, flags: RunFlags, events: EventSource, is_daemon: bool
    ) -> None:
        self._flags, self._events, self._is_daemon = flags, events, is_daemon
        self._clock = Clock(now=client.clock.now)
        self._has_election = settings.leader_election.enabled
        self.breaker = BreakerMemory()
        self.recording = Recording(events, self.is_leader)
        self._store: HistoryStore | None = None  # This stands in while there is no recorder to ask.
        self.own_lease: OwnLease | None = None
        self.elector: Elector | None = None
        # A dry run of `run --once` writes nothing to the cluster, so it takes no Lease.
        if self._has_election and (is_daemon or not settings.dry_run):
            _check_lease_to_take(client, settings, flags, is_daemon)
            self.own_lease = OwnLease(self.breaker, self._clock, is_daemon, self._own_store)
            self.elector = elector_for(client, settings, self.own_lease)
            self.own_lease.read_soon = self.elector.read_soon

    def is_leader(self) -> bool:
        """With election off, every process leads. With it on, only the one that holds the Lease does."""
        return self.elector.is_leader() if self.elector else not self._has_election

    def configure(self, cluster: Cluster, settings: Settings, kueue_strain: KueueStrain | None = None) -> Collector:
        """Puts the settings in force, and returns the collector that sweeps under them."""
        brakes = self.brakes(self._events.cluster().client, settings)
        journal = Journal(self.recording.journal(settings))
        collector = Collector(cluster, settings, self._flags.namespaces, brakes, kueue_strain, journal)
        self.recording.configure(settings, collector.policy)
        self._store = HistoryStore(None, settings.cluster_name or None) if settings.history.enabled else None
        if self.own_lease:
            self.own_lease.configure(settings, collector.holding)
        return collector

    def publish_sweep(self, summary: dict[str, Any]) -> None:
        """Has the elector write the last sweep's figures on the Lease, for `kueue-gc status`."""
        if self.own_lease:
            self.own_lease.last_sweep = {"at": format_time(self._clock.now()), **summary}
            self.own_lease.read_soon()

    @property
    def threads(self) -> list[WatchedThread]:
        return [*(self.elector.threads if self.elector else ()), *self.recording.threads]

    def close(self) -> None:
        """Stops the recorder and then hands the Lease back, in that order because only a leader may record."""
        self._store = self._own_store()  # The Lease goes on naming it, for a sweep that runs while the daemon is down.
        self.recording.close()
        if self.elector:
            self.elector.resign()

    def brakes(self, client: Client, settings: Settings) -> list[Brake]:
        """The Lease's brakes come first, because the breaker starts from the state that they read."""
        breaker = None if self._flags.approve else self.breaker
        return [
            *self._lease_brakes(client, settings),
            *configured_brakes(settings, self._clock.now, breaker, self._is_daemon),
        ]

    def _lease_brakes(self, client: Client, settings: Settings) -> list[Brake]:
        flags, own, policy = self._flags, self.own_lease, policy_hash(settings)
        if self._is_daemon and (own or settings.dry_run):
            return [own] if own else []  # No Lease that somebody else makes can stop a daemon with leader election.
        others = None
        if not (flags.standalone or (own and flags.lease)):
            named = LeaseClient(client, *flags.lease) if flags.lease else configured_lease(client, settings)
            search = LeaseSearch(
                named, only_named=bool(flags.lease), takes_named=bool(own), only_when_due=self._is_daemon
            )
            others = OtherLeases(search, self.breaker, self._clock, policy if flags.approve else None)

        def leases() -> list[LeaseState]:
            return [*([own.state] if own else ()), *(others.states if others else ())]

        brakes: list[Brake] = [each for each in (own, others) if each]
        brakes.append(PolicyBrake(leases, policy, only_named=bool(flags.lease)))
        if not (settings.dry_run or flags.without_history):
            brakes.append(HistoryBrake(leases, self._own_store, self._open_store))
        return brakes

    def _own_store(self) -> HistoryStore | None:
        """Says where this process records, without waiting for the store."""
        store, recorder = self._store, self.recording.recorder
        return HistoryStore(recorder.store_identity, store.cluster_name) if store and recorder else store

    def _open_store(self) -> None:
        if (recorder := self.recording.recorder) and recorder.store_identity is None:
            recorder.commit()


def _check_lease_to_take(client: Client, settings: Settings, flags: RunFlags, is_daemon: bool) -> None:
    """The elector makes a Lease that is absent, so a wrong name would quietly start a second leader."""
    own = configured_lease(client, settings)
    if flags.lease and LeaseClient(client, *flags.lease) != own:
        raise ConfigError("--lease: with leaderElection.enabled, the config names the Lease; drop one")
    if flags.lease and not is_daemon:
        own.read_existing()
