"""`pause`, `resume`, `approve` and `status` work a daemon's brakes from outside, through its Lease."""

import getpass
import math
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from kueue_gc.api.access import who_am_i
from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.lease_object import LeaseObject, annotations_of, claimed_until, with_annotations
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.brake import Cause, HeldBack, first_of, in_order, next_window
from kueue_gc.sweep.brakes.breaker import Approval, Trip
from kueue_gc.sweep.brakes.lease_annotations import (
    APPROVAL,
    BREAKER,
    PAUSE,
    RESUME,
    STATUS,
    LeaderStatus,
    Orders,
    Pause,
    Resume,
    read_orders,
)
from kueue_gc.sweep.clock import Clock

SCHEMA = 1
CONFIRM_WITHIN = 20.0  # `pause` waits this many seconds for the leader to confirm.
_POLL = 0.2
_ATTEMPTS = 20  # A write is tried this often, because the leader's renewals may overtake it.
_CLOCKS_AGREE = 2.0  # Clocks that differ by no more seconds than this count as agreeing.


@dataclass(frozen=True)
class DaemonStatus:
    lease: str
    now: float
    leader: str | None  # This is None if the Lease is free or has run out.
    published: LeaderStatus | None
    orders: Orders

    @property
    def trip(self) -> Trip | None:
        return self.orders.approved_breaker.trip

    @property
    def leaders_status(self) -> LeaderStatus | None:
        """Returns what the leader published about itself or, with no leader, what the last one did."""
        return self.published if self.published and self.leader in (None, self.published.holder) else None

    @property
    def holding(self) -> list[HeldBack]:
        published = self.leaders_status.holding if self.leaders_status and self.leader else ()
        # A leader that wrote its status can read the Lease, and we see for ourselves if an annotation is unreadable.
        published = tuple(each for each in published if each.cause is not Cause.LEASE_UNREADABLE)
        return in_order([*self.orders.holding(self.now), *published])

    def document(self) -> dict[str, Any]:
        reported, first, pause = self.leaders_status, first_of(self.holding), self.orders.pause
        allowance = self.orders.approved_breaker.allowance
        return {
            "schema": SCHEMA,
            "lease": self.lease,
            "leader": self.leader,
            "version": reported.version if reported else None,
            "dry_run": reported.dry_run if reported else None,
            "keeps_history": self.orders.keeps_history,
            "held_back": first.cause.value if first else None,
            "brakes": [{"cause": each.cause.value, "detail": each.detail} for each in self.holding],
            "next_window": next_window(self.holding),
            "pause": msgspec.to_builtins(pause) if pause and pause.held_back(self.now) else None,
            "trip": msgspec.to_builtins(self.trip),
            "approved_left": allowance.left if allowance else 0,
            "last_sweep": self.published.last_sweep if self.published else None,
        }

    def rows(self) -> list[tuple[str, str]]:
        document, reported = self.document(), self.leaders_status
        rows = [("Lease", self.lease), ("Leader", self.leader or "none, so nothing is being deleted")]
        if reported:
            rows += [
                ("Version", reported.version),
                ("Dry run", "yes, nothing is deleted" if reported.dry_run else "no"),
            ]
        elif self.leader:
            rows.append(("Version", "unknown: this leader publishes no status, and may know of no brakes"))
        rows += [("Held back", f"{each.cause}: {each.detail}") for each in self.holding] or [("Held back", "no")]
        if document["approved_left"]:
            rows.append(("Approved", f"{document['approved_left']:,} more may go"))
        return [*rows, ("Last sweep", _in_words(document["last_sweep"]))]


def _in_words(sweep: dict[str, Any] | None) -> str:
    if not sweep:
        return "none has finished yet"
    outcomes = sweep.get("outcomes")
    counts = {"due": sweep.get("due"), **(outcomes if isinstance(outcomes, dict) else {})}
    figures = "".join(f", {count:,} {name}" for name, count in counts.items() if isinstance(count, int))
    held_back = f" ({sweep['held_back']})" if sweep.get("held_back") else ""
    error = f": {sweep['error']}" if sweep.get("error") else ""
    return f"{sweep.get('at')}, {sweep.get('result')}{figures}{held_back}{error}"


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
        self._read()  # The answer also shows the API server's time, which `_now` needs.
        now = self._now()
        until = None if seconds is None else datetime.fromtimestamp(math.ceil(now.timestamp() + seconds), UTC)
        pause = Pause(uuid.uuid4().hex, self._who(), now, reason, until)
        self._change(lambda annotations: PAUSE.written(RESUME.written(annotations, None), pause))
        return pause

    def wait_until_confirmed(self, pause: Pause) -> str:
        """Returns the leader that confirmed this pause, or a later one that took its place."""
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
        """Returns False if it was not paused."""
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
        """Returns the API server's time, because a laptop's may be far out."""
        ahead = self._client.clock.ahead_by or 0
        return datetime.fromtimestamp(time.time() - (ahead if abs(ahead) > _CLOCKS_AGREE else 0), UTC)

    def _who(self) -> str:
        with suppress(ClusterError):
            return who_am_i(self._client.without_retries())
        with suppress(OSError, KeyError):
            return f"{getpass.getuser()} (a local name)"
        return "unknown"
