"""Leader election on a Lease. No clock but this process's own monotonic one is trusted."""

import math
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import structlog

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.api.resources import LEASES
from kueue_gc.cluster.gate import save_lease
from kueue_gc.config.settings import Settings

log = structlog.get_logger()

# A standby waits the whole duration. The last third is for a delete that is already on its way.
_TRUSTED_SHARE = 2 / 3
_RELEASE_TIMEOUT = 4.0  # all told; it comes out of the ten seconds after SIGTERM


def _clock() -> float:
    """Monotonic. On Linux time.monotonic stands still while the machine is suspended, and this does not."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()


class Elector:
    def __init__(self, client: Client, namespace: str, name: str, duration: float) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.holder: str | None = None  # as last seen
        self.description = f"{namespace}/{name}"
        # A stop event of its own, because the Lease is handed back after everything else has stopped.
        self._client = replace(client, timeout=min(client.timeout, duration / 3), stop=threading.Event(), retries=False)
        self._namespace, self._name, self._duration = namespace, name, duration
        self._lock = threading.Lock()
        self._leads_until = -math.inf
        self._term = 0  # how often it has become the leader
        self._seen: tuple[dict[str, Any], float] = ({}, 0.0)  # the Lease's content, and since when
        self._holders_duration = duration
        self._resigned = threading.Event()

    def is_leader(self) -> bool:
        return _clock() < self._leads_until and not self._resigned.is_set()

    def campaign(self) -> bool:
        """One attempt to take or renew the Lease."""
        with self._lock:
            if self._resigned.is_set():
                return False
            # From before the request: a standby starts counting when it sees the write, which is later.
            started = _clock()
            lease = self._read()
            if self._held_by_another(lease):
                self._leads_until = -math.inf
                return False
            try:
                save_lease(self._client, self._claimed(lease))
            except ApiError as error:
                if not error.is_conflict:
                    raise
                self._leads_until = -math.inf
                return False
            self.holder = self.identity
            if not self.is_leader():
                self._term += 1
            self._leads_until = started + self._duration * _TRUSTED_SHARE
            return self.is_leader()

    def campaign_until_settled(self, stop: threading.Event) -> bool:
        """For a single sweep. It gives way once it sees the holder renew, and outwaits one that has died."""
        if self.campaign():
            return True
        first_seen = self._seen[0]
        if self._claims_to_last() > self._duration + self._period:
            return False
        log.info("waiting_for_lease", lease=self.description, holder=self.holder, at_most=self._holders_duration)
        while not stop.wait(self._period):
            if self.campaign():
                return True
            if self._seen[0] != first_seen:
                break
        return False

    def start(self, on_change: Callable[[bool], None] = lambda leading: None) -> None:
        threading.Thread(target=self._keep_campaigning, args=(on_change,), name="lease", daemon=True).start()

    def resign(self) -> None:
        """Hands the Lease back, so that a standby need not wait. Call it once no delete is in flight."""
        self._resigned.set()
        # In a thread, because no request's timeout covers a login or a name lookup.
        release = threading.Thread(target=self._release, name="lease", daemon=True)
        release.start()
        release.join(_RELEASE_TIMEOUT)
        if release.is_alive() and self.holder == self.identity:
            log.warning("lease_not_released", lease=self.description, error=f"no answer in {_RELEASE_TIMEOUT:g}s")

    def _release(self) -> None:
        # The lock comes first, because a claim that is in flight may yet make this process the holder.
        with self._lock:
            if self.holder != self.identity:
                return
            try:
                lease = self._read()
                if lease["spec"].get("holderIdentity") == self.identity:
                    save_lease(self._client, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}})
            except ClusterError as error:
                log.warning("lease_not_released", lease=self.description, error=str(error))

    @property
    def _period(self) -> float:
        return min(self._duration / 7.5, 10)

    def _keep_campaigning(self, on_change: Callable[[bool], None]) -> None:
        announced, last_error = None, ""
        while not self._resigned.is_set():
            try:
                self.campaign()
                last_error = ""
            except ClusterError as error:
                if str(error) != last_error:
                    log.warning("lease_failed", lease=self.description, error=str(error))
                last_error = str(error)
            except Exception:  # were this thread to end, the process would look healthy and never lead again
                log.exception("lease_failed", lease=self.description)
            # By term, because a lead that ran out and was won back since the last look has still ended a sweep.
            term = self._term if self.is_leader() else 0
            if term != announced and not self._resigned.is_set():
                announced = term
                log.info("leading" if term else "standing_by", lease=self.description, holder=self.holder)
                on_change(bool(term))
            self._resigned.wait(self._period)

    def _read(self) -> dict[str, Any]:
        blank = {
            "apiVersion": f"{LEASES.group}/{LEASES.version}",
            "kind": "Lease",
            "metadata": {"namespace": self._namespace, "name": self._name},
            "spec": {},
        }
        try:
            return blank | self._client.get(LEASES.at(self._namespace, self._name), dict[str, Any])
        except ApiError as error:
            if error.says_gone(self._name):
                return blank
            raise

    def _held_by_another(self, lease: dict[str, Any]) -> bool:
        spec, now = lease["spec"], _clock()
        if spec != self._seen[0]:
            self._seen = (spec, now)
        if spec:  # a Lease that was deleted is still its last holder's, who may not have noticed
            self.holder = spec.get("holderIdentity") or None
            self._holders_duration = spec.get("leaseDurationSeconds") or self._duration
        if self.holder in (None, self.identity):
            return False
        return now - self._seen[1] < self._holders_duration

    def _claims_to_last(self) -> float:
        """The seconds that the holder has left by its own word. Good enough to give way, never to take over."""
        renewed = self._seen[0].get("renewTime")
        return datetime.fromisoformat(renewed).timestamp() + self._holders_duration - time.time() if renewed else 0

    def _claimed(self, lease: dict[str, Any]) -> dict[str, Any]:
        spec, now = dict(lease["spec"]), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        return {**lease, "spec": spec}


def elector_for(client: Client, settings: Settings) -> Elector | None:
    election = settings.leader_election
    if not election.enabled:
        return None
    return Elector(client, election.namespace or client.credentials.namespace, election.name, election.lease_duration)
