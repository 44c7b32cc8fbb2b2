"""Replicas elect their leader through a Lease.

Every replica reads the Lease every two seconds or sooner. The holder renews it, and leads for two thirds of its
duration from just before each renewal was sent. A standby takes over once it has seen the same `spec` for a whole
duration, so the last third is left for a delete that is already on its way. Both count on their own monotonic clock,
and trust no time that another wrote. Every write names the version that was read: of two that claim at once one
fails, and a holder whose write was overtaken by an annotation reads again and renews.
"""

import math
import queue
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import structlog

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.cluster.lease import Lease, LeaseClient, annotations_of, claimed_until, configured_lease, labels_of
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread

log = structlog.get_logger()

_TRUSTED_SHARE = 2 / 3
_LONGEST_BETWEEN_READS = 2.0  # Every replica reads the Lease at least once in this many seconds.
_ATTEMPTS = 5  # A write that others keep overtaking is tried this often.
_RELEASE_TIMEOUT = 4.0  # Handing the Lease back may take this many of the ten seconds that follow SIGTERM.


def _boot_clock() -> float:
    """Reads a monotonic clock that keeps running while the machine is suspended, as time.monotonic does not."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()


@dataclass(frozen=True)
class Candidate:
    """Describes this process, just after it has read the Lease."""

    identity: str
    was_leader: bool
    may_lead: bool  # It will lead if the write that follows succeeds.
    read_seconds_ago: float  # This counts from when the request was sent.


class LeaseHandler:
    """Is shown the Lease each time the elector reads it."""

    def on_read(self, lease: Lease, candidate: Candidate) -> Lease:
        """Returns the Lease with the labels and annotations that it should have. One that is absent comes blank.

        It runs before this process may lead, and must not wait.
        """
        return lease

    def on_error(self, error: str) -> None:
        pass


class Elector:
    """Campaigns for the Lease, and renews it while this process leads. Any thread may ask `is_leader`."""

    def __init__(
        self, lease: LeaseClient, duration: float, handler: LeaseHandler, clock: Callable[[], float] = _boot_clock
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.holder: str | None = None  # This is the holder as it was last seen.
        self.description = str(lease)
        self._lease, self._duration, self._handler, self._clock = lease, duration, handler, clock
        self._lock = threading.Lock()
        self._renewed_at = -math.inf
        self._term = 0  # This counts how often this process has become the leader.
        # This pairs the Lease's spec with the time when it was first seen.
        self._seen: tuple[dict[str, Any], float] = ({}, 0.0)
        self._holders_duration = duration
        self._resigned = threading.Event()
        self._woken = threading.Event()
        self._changes: queue.SimpleQueue[bool | None] = queue.SimpleQueue()  # None means that no more will come.
        self.threads: list[WatchedThread] = []

    def is_leader(self) -> bool:
        return self._clock() < self._renewed_at + self._duration * _TRUSTED_SHARE and not self._resigned.is_set()

    def read_soon(self) -> None:
        """Asks for the next read at once, because the handler has something to write."""
        self._woken.set()

    def campaign(self) -> bool:
        """Reads the Lease, and takes or renews it if it may."""
        with self._lock:
            for _ in range(_ATTEMPTS):
                if self._resigned.is_set():
                    break
                try:
                    self._read_and_write()
                    break
                except ApiError as error:
                    if not error.is_conflict:
                        raise
            return self.is_leader()

    def _read_and_write(self) -> None:
        # The lead counts from before the request, because a standby counts from when it sees the write, which is later.
        started = self._clock()
        lease = self._read()
        may_lead = not self._held_by_another(lease)
        if self.holder != self.identity:
            self._renewed_at = -math.inf
        wanted = self._handled(lease, started, may_lead)
        is_changed = (labels_of(wanted), annotations_of(wanted)) != (labels_of(lease), annotations_of(lease))
        if not may_lead:
            if is_changed:
                self._lease.save(wanted)
            return
        is_renewal_due = started + self._read_period > self._renewed_at + self._period
        if is_changed or is_renewal_due or lease["spec"].get("holderIdentity") != self.identity:
            self._lease.save(self._claimed(wanted))
            self.holder = self.identity
            if not self.is_leader():
                self._term += 1
            self._renewed_at = started

    def campaign_until_settled(self, stop: threading.Event) -> bool:
        """Campaigns for `run --once`. It gives way once it sees the holder renew, and outwaits one that has died."""
        if self.campaign():
            return True
        first_seen = self._seen[0]
        if claimed_until(first_seen) - time.time() > self._duration + self._period:
            return False
        log.info("waiting_for_lease", lease=self.description, holder=self.holder, at_most=self._holders_duration)
        while not stop.wait(self._period):
            if self.campaign():
                return True
            if self._seen[0] != first_seen:
                break
        return False

    def start(self, on_change: Callable[[bool], None] = lambda leading: None) -> None:
        """`on_change` is told whether this process leads. It has a thread of its own, so it can delay no renewal."""
        campaigner = WatchedThread("lease", lambda: self._keep_campaigning(campaigner))
        notifier = WatchedThread("role change", lambda: self._pass_on_changes(on_change, notifier))
        self.threads = [campaigner, notifier]
        for thread in self.threads:
            thread.start()

    def resign(self) -> None:
        """Hands the Lease back, so that a standby need not wait. Call it once no delete is in flight."""
        self._resigned.set()
        self._changes.put(None)
        self._woken.set()
        # The release runs in a thread, because no request's timeout covers a login or a name lookup.
        release = threading.Thread(target=self._release, name="lease", daemon=True)
        release.start()
        release.join(_RELEASE_TIMEOUT)
        if release.is_alive() and self.holder == self.identity:
            log.warning("lease_not_released", lease=self.description, error=f"no answer in {_RELEASE_TIMEOUT:g}s")

    def _release(self) -> None:
        # The lock comes first, because a claim that is in flight may yet make this process the holder.
        with self._lock:
            for attempt in range(1, _ATTEMPTS + 1):
                if self.holder != self.identity:
                    return
                try:
                    started, lease = self._clock(), self._read()
                    if lease["spec"].get("holderIdentity") == self.identity:
                        handled = self._handled(lease, started, may_lead=True)
                        self._lease.save({**handled, "spec": {**lease["spec"], "holderIdentity": ""}})
                    return
                except ClusterError as error:
                    if not error.is_conflict or attempt == _ATTEMPTS:
                        log.warning("lease_not_released", lease=self.description, error=str(error))
                        return

    @property
    def _period(self) -> float:
        """Returns the seconds between two renewals."""
        return min(self._duration / 7.5, 10)

    @property
    def _read_period(self) -> float:
        return min(self._period, _LONGEST_BETWEEN_READS)

    def _keep_campaigning(self, thread: WatchedThread) -> None:
        announced, last_error = None, ""
        while not self._resigned.is_set():
            thread.beat()
            self._woken.clear()
            try:
                self.campaign()
                last_error = ""
            except ClusterError as error:
                if str(error) != last_error:
                    log.warning("lease_failed", lease=self.description, error=str(error))
                last_error = str(error)
            except Exception:  # If this thread ended, the process would never lead again.
                log.exception("lease_failed", lease=self.description)
            # This compares terms, because a lead that ran out and was won back since the last read has still ended a
            # sweep.
            term = self._term if self.is_leader() else 0
            if term != announced and not self._resigned.is_set():
                announced = term
                log.info("leading" if term else "standing_by", lease=self.description, holder=self.holder)
                self._changes.put(bool(term))
            self._woken.wait(self._read_period)

    def _pass_on_changes(self, on_change: Callable[[bool], None], thread: WatchedThread) -> None:
        while (leading := self._changes.get()) is not None and not self._resigned.is_set():
            thread.beat()
            try:
                on_change(leading)
            except Exception:  # A leader whose recorder did not start would never delete, so it tries again.
                log.exception("unexpected_error", task=thread.name)
                self._resigned.wait(self._read_period)
                self._changes.put(self.is_leader())
            thread.rest()

    def _read(self) -> Lease:
        try:
            return self._lease.read() or self._lease.blank()
        except ClusterError as error:
            self._handler.on_error(str(error))
            raise

    def _handled(self, lease: Lease, asked_at: float, may_lead: bool) -> Lease:
        was_leader = self.holder == self.identity
        return self._handler.on_read(lease, Candidate(self.identity, was_leader, may_lead, self._clock() - asked_at))

    def _held_by_another(self, lease: Lease) -> bool:
        spec, now = lease["spec"], self._clock()
        if spec != self._seen[0]:
            self._seen = (spec, now)
        if spec:  # A Lease that was deleted still belongs to its last holder, who may not have noticed.
            self.holder = spec.get("holderIdentity") or None
            self._holders_duration = spec.get("leaseDurationSeconds") or self._duration
        if self.holder in (None, self.identity):
            return False
        return now - self._seen[1] < self._holders_duration

    def _claimed(self, lease: Lease) -> Lease:
        spec, now = dict(lease["spec"]), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        return {**lease, "spec": spec}


def elector_for(client: Client, settings: Settings, handler: LeaseHandler) -> Elector:
    duration = settings.leader_election.lease_duration
    # The elector's client has a stop event of its own, because the Lease is handed back after everything else has
    # stopped.
    own = replace(client, timeout=min(client.timeout, duration / 3), stop=threading.Event(), retries=False)
    return Elector(configured_lease(own, settings), duration, handler)
