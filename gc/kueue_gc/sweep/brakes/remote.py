"""Works a daemon's brakes from outside, through its Lease: pause, resume, approve and status."""

import getpass
import math
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from kueue_gc.api.access import who_am_i
from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.lease_object import LeaseObject, annotations_of, claimed_until, with_annotations
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.breaker import Approval, Trip
from kueue_gc.sweep.brakes.notes import APPROVAL, BREAKER, PAUSE, RESUME, STATUS, Pause, Resume, read_orders
from kueue_gc.sweep.brakes.status import DaemonStatus
from kueue_gc.sweep.clock import Clock

CONFIRM_WITHIN = 20.0  # seconds
_POLL = 0.2
_ATTEMPTS = 20  # at a write, which the leader's renewal may overtake
_CLOCKS_AGREE = 2.0  # seconds


class RemoteBrakes:
    def __init__(self, client: Client, namespace: str, name: str, clock: Clock | None = None) -> None:
        self.lease = LeaseObject(client, namespace, name)
        self._client, self._clock = client, clock or Clock()

    def status(self) -> DaemonStatus:
        lease = self._read()
        annotations, now = annotations_of(lease), self._now().timestamp()
        holder = lease["spec"].get("holderIdentity") or None
        leader = holder if now < claimed_until(lease["spec"]) + _CLOCKS_AGREE else None
        return DaemonStatus(str(self.lease), now, leader, STATUS.read_or_none(annotations), read_orders(annotations))

    def pause(self, seconds: float | None, reason: str | None) -> Pause:
        self._read()  # which also shows the API server's time
        now = self._now()
        until = None if seconds is None else datetime.fromtimestamp(math.ceil(now.timestamp() + seconds), UTC)
        pause = Pause(uuid.uuid4().hex, self._who(), now, reason, until)
        self._change(lambda annotations: PAUSE.written(RESUME.written(annotations, None), pause))
        return pause

    def wait_until_confirmed(self, pause: Pause) -> str:
        """Gives the leader that confirmed it, or a later pause that took its place."""
        deadline, problem = self._clock.monotonic() + CONFIRM_WITHIN, ""
        brief = LeaseObject(self._client.without_retries(), self.lease.namespace, self.lease.name)
        while self._clock.monotonic() < deadline:
            try:
                annotations = annotations_of(brief.read() or {})
            except ClusterError as error:
                annotations, problem = {}, f" ({error})"
            status, current = STATUS.read_or_none(annotations), PAUSE.read_or_none(annotations)
            if resume := RESUME.read_or_none(annotations):
                raise OperationError(f"{resume.by} has resumed meanwhile, so it is not paused")
            if status and status.confirmed_pause == (current or pause).id:
                return status.holder
            self._clock.wait(self._client.stop, _POLL)
        raise OperationError(
            f"no leader confirmed in {CONFIRM_WITHIN:g}s{problem}. The pause stays written on the Lease {self.lease}, "
            "and binds whoever leads next. If a pod is still deleting, scale its Deployment to 0"
        )

    def resume(self, reason: str | None) -> bool:
        """False if it was not paused."""
        if PAUSE.key not in annotations_of(self._read()):
            return False
        resume = Resume(self._who(), self._now(), reason)
        self._change(lambda annotations: RESUME.written(PAUSE.written(annotations, None), resume))
        return True

    def approve(self, trip: Trip) -> None:
        approval = Approval(uuid.uuid4().hex, self._who(), self._now(), trip)

        def sign(annotations: Mapping[str, str]) -> Mapping[str, str]:
            state = BREAKER.read(annotations)
            if not (state and state.trip and (state.trip.since, state.trip.policy) == (trip.since, trip.policy)):
                raise OperationError("that trip has cleared or its policy has changed, so nothing was approved")
            return APPROVAL.written(annotations, approval)

        self._change(sign)

    def _read(self) -> dict[str, Any]:
        try:
            lease = self.lease.read()
        except ClusterError as error:
            raise self._explained(error) from None
        if lease is None:
            raise OperationError(
                f"there is no Lease {self.lease}, so nothing was done. Name the daemon's with --lease NAMESPACE/NAME; "
                "it has one only with leaderElection.enabled"
            )
        return lease

    def _change(self, edit: Callable[[Mapping[str, str]], Mapping[str, str]]) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            lease = self._read()
            try:
                self.lease.save(with_annotations(lease, edit(annotations_of(lease))))
                return
            except ClusterError as error:
                if not error.is_conflict or attempt == _ATTEMPTS:
                    raise self._explained(error) from None

    def _explained(self, error: ClusterError) -> OperationError:
        if not error.is_forbidden or error.from_webhook:
            return error
        rule = (
            "{apiGroups: [coordination.k8s.io], resources: [leases], "
            f"resourceNames: [{self.lease.name}], verbs: [get, update]}}"
        )
        return OperationError(
            f"{error.message or 'forbidden'}. It takes a Role in {self.lease.namespace} with the rule {rule}, "
            "such as the chart's Role whose name ends in -on-call"
        )

    def _now(self) -> datetime:
        """The API server's time, as a laptop's may be far out."""
        ahead = self._client.clock.ahead_by or 0
        return datetime.fromtimestamp(time.time() - (ahead if abs(ahead) > _CLOCKS_AGREE else 0), UTC)

    def _who(self) -> str:
        with suppress(ClusterError):
            return who_am_i(self._client.without_retries())
        with suppress(OSError, KeyError):
            return f"{getpass.getuser()} (a local name)"
        return "unknown"
