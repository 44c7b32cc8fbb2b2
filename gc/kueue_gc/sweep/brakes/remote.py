"""`pause`, `resume`, `approve` and `status` work a daemon's brakes from outside, through its Lease."""

import getpass
import math
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from kueue_gc.api.access import who_am_i
from kueue_gc.api.client import Client
from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.lease_object import LeaseObject, annotations_of, claimed_until, with_annotations
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.brake import Cause, HeldBack, first_of, in_order, next_window
from kueue_gc.sweep.brakes.breaker import Approval, BreakerState, Trip, take_approval
from kueue_gc.sweep.brakes.lease_annotations import (
    APPROVAL,
    BREAKER,
    PAUSE,
    STATUS,
    LeaderStatus,
    Orders,
    Pause,
    Resume,
    pause_or_resume,
    read_orders,
    with_pause_or_resume,
)
from kueue_gc.sweep.clock import Clock

SCHEMA = 1
CONFIRM_WITHIN = 20.0  # `pause` waits this many seconds for the leader to confirm.
_POLL = 0.2
_LONGEST_SKEW = timedelta(minutes=1)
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


class Pausing(NamedTuple):
    asked: Pause
    standing: Pause  # This is the one that was asked for, or a longer one that was made at the same time.
    replaced: HeldBack | None = None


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

    def pause(self, seconds: float | None, reason: str | None) -> Pausing:
        """Writes a pause in place of any other, unless somebody is making a longer one at the same time."""
        seen_first = PAUSE.read_or_none(annotations_of(self._read()))
        now = self._now()
        until = None if seconds is None else datetime.fromtimestamp(math.ceil(now.timestamp() + seconds), UTC)
        ours = Pause(uuid.uuid4().hex, self._who(), now, reason, until)
        done = Pausing(ours, ours)

        def write(annotations: Mapping[str, str]) -> Mapping[str, str]:
            nonlocal done
            theirs = PAUSE.read_or_none(annotations)
            if theirs and theirs.outlasts(ours) and (theirs != seen_first or _is_awaited(theirs, annotations, now)):
                done = Pausing(ours, theirs)
                return annotations
            written = replace(ours, at=_after_last_order(now, annotations))
            done = Pausing(written, written, theirs.held_back(now.timestamp()) if theirs else None)
            return with_pause_or_resume(annotations, written)

        self._change(write)
        return done

    def wait_until_confirmed(self, pausing: Pausing) -> tuple[str, Pause]:
        """Returns the leader and the pause that it confirmed, which lasts at least as long as the one asked for."""
        deadline, problem = self._clock.monotonic() + CONFIRM_WITHIN, ""
        brief = LeaseObject(self._client.without_retries(), self.lease.namespace, self.lease.name)
        while self._clock.monotonic() < deadline:
            try:
                lease = brief.read()
            except ClusterError as error:
                lease, problem = None, f" ({error})"
            if lease and (confirmed := _confirmation(pausing, annotations_of(lease))):
                return confirmed
            self._clock.wait(self._client.stop, _POLL)
        raise OperationError(
            f"no leader confirmed in {CONFIRM_WITHIN:g}s{problem}. The pause stays written on the Lease {self.lease}, "
            "and binds whoever leads next. If a pod is still deleting, scale its Deployment to 0"
        )

    def resume(self, reason: str | None) -> bool:
        """Returns False if it was not paused."""
        if PAUSE.key not in annotations_of(self._read()):
            return False
        who, now = self._who(), self._now()
        self._change(lambda found: with_pause_or_resume(found, Resume(who, _after_last_order(now, found), reason)))
        return True

    def approve(self, trip: Trip) -> bool:
        """Returns False if somebody else has approved that trip meanwhile."""
        approval = Approval(uuid.uuid4().hex, self._who(), self._now(), trip)

        def sign(annotations: Mapping[str, str]) -> Mapping[str, str]:
            state = take_approval(BREAKER.read(annotations) or BreakerState(), APPROVAL.read(annotations))
            if state.trip and state.trip.is_same_as(trip):
                return APPROVAL.written(annotations, approval)
            if state.allowance and state.allowance.left and state.allowance.trip.is_same_as(trip):
                return annotations
            raise OperationError("that trip has cleared or its policy has changed, so nothing was approved")

        return self._change(sign)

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

    def _change(self, edit: Callable[[Mapping[str, str]], Mapping[str, str]]) -> bool:
        """Applies the edit to the latest Lease. Returns False if it left the annotations as they were."""
        for attempt in range(1, _ATTEMPTS + 1):
            lease = self._read()
            edited = edit(annotations_of(lease))
            if edited == annotations_of(lease):
                return False
            try:
                self.lease.save(with_annotations(lease, edited))
                break
            except ClusterError as error:
                if not error.is_conflict or attempt == _ATTEMPTS:
                    raise self._explained(error) from None
        return True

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


def _is_awaited(pause: Pause, annotations: Mapping[str, str], now: datetime) -> bool:
    """Says whether the command that wrote this pause may still be waiting for the leader to confirm it."""
    status = STATUS.read_or_none(annotations)
    is_confirmed = status and status.confirmed_pause == pause.id
    return not is_confirmed and abs((now - pause.at).total_seconds()) < CONFIRM_WITHIN


def _after_last_order(now: datetime, annotations: Mapping[str, str]) -> datetime:
    """Dates an order after the one that it replaces, because replicas go by the dates when a Lease is made anew."""
    last = pause_or_resume(annotations)
    return last.at + timedelta(milliseconds=1) if last and now <= last.at < now + _LONGEST_SKEW else now


def _confirmation(pausing: Pausing, annotations: Mapping[str, str]) -> tuple[str, Pause] | None:
    """Returns None if the answer is yet to come, and raises if the pause that was asked for no longer holds."""
    status, order = STATUS.read_or_none(annotations), pause_or_resume(annotations)
    if order is None:
        if status and status.confirmed_pause == pausing.standing.id:
            raise OperationError("the pause was removed meanwhile, so it is not paused")
        return None
    if isinstance(order, Resume):
        raise OperationError(f"{order.by} has resumed meanwhile, so it is not paused")
    if pausing.asked.outlasts(order):
        raise OperationError(f"a shorter pause has replaced this one: {order.summary}. Pause again to replace that")
    return (status.holder, order) if status and status.confirmed_pause == order.id else None
