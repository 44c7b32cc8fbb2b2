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
from kueue_gc.cluster.lease import Lease, LeaseClient, annotations_of, configured_lease, find_daemons, with_metadata
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.brake import Cause, HeldBack, first_of, in_order, next_window
from kueue_gc.sweep.brakes.breaker import Approval, Trip
from kueue_gc.sweep.brakes.lease_state import APPROVAL, PAUSE, RESUME, LeaseState, Pause, Resume
from kueue_gc.sweep.clock import Clock

SCHEMA = 1
CONFIRM_WITHIN = 20.0  # `pause` waits this many seconds for the leader to confirm.
_POLL = 0.2
_ATTEMPTS = 20  # A write is tried this often, because the leader's renewals may overtake it.
_CLOCKS_AGREE = 2.0  # Clocks that differ by no more seconds than this count as agreeing.
_NAME_IT = "Name the daemon's Lease with --lease NAMESPACE/NAME"


def find_lease(client: Client, settings: Settings) -> LeaseClient:
    """Finds the Lease of the one daemon that a command without --lease can mean."""
    if settings.leader_election.namespace:
        return configured_lease(client, settings)
    try:
        found = [LeaseState.of(each) for each in find_daemons(client, settings)]
    except ClusterError as error:
        if error.is_forbidden:
            raise OperationError(
                f"this account may not list Leases in all namespaces, so it cannot look for the daemon. {_NAME_IT}"
            ) from None
        raise
    if not found:
        raise OperationError(
            f"there is no Lease {configured_lease(client, settings)}, and none in another namespace is a daemon's, so "
            "nothing was done. Check the context. A daemon has a Lease only with leaderElection.enabled"
        )
    if len(found) > 1:
        raise OperationError(f"several daemons have a Lease: {', '.join(map(str, found))}. {_NAME_IT}")
    return LeaseClient(client, found[0].namespace, found[0].name)


@dataclass(frozen=True)
class DaemonStatus:
    """Shows a Lease as `status` does. What the leader published stays on it when there is none."""

    lease: LeaseState
    now: float

    @property
    def leader(self) -> str | None:
        return self.lease.holder if self.now < self.lease.claimed_until + _CLOCKS_AGREE else None

    @property
    def trip(self) -> Trip | None:
        return self.lease.approved_breaker.trip

    @property
    def holding(self) -> list[HeldBack]:
        status = self.lease.status
        published = status.holding if status and status.holder == self.leader else ()
        # A leader that wrote its status can read the Lease, and we see for ourselves if an annotation is unreadable.
        published = tuple(each for each in published if each.cause is not Cause.LEASE_UNREADABLE)
        return in_order([*self.lease.holding(self.now), *published])

    def document(self) -> dict[str, Any]:
        status, first, allowance = self.lease.status, first_of(self.holding), self.lease.approved_breaker.allowance
        return {
            "schema": SCHEMA,
            "lease": str(self.lease),
            "leader": self.leader,
            "version": status.version if status else None,
            "dry_run": status.dry_run if status else None,
            "keeps_history": self.lease.history_store is not None,
            "held_back": first.cause.value if first else None,
            "brakes": [{"cause": each.cause.value, "detail": each.detail} for each in self.holding],
            "next_window": next_window(self.holding),
            "pause": msgspec.to_builtins(self.lease.pause_at(self.now)),
            "trip": msgspec.to_builtins(self.trip),
            "approved_left": allowance.left if allowance else 0,
            "last_sweep": status.last_sweep if status else None,
        }

    def rows(self) -> list[tuple[str, str]]:
        document = self.document()
        rows = [("Lease", str(self.lease)), ("Leader", self.leader or "none, so this daemon deletes nothing")]
        if status := self.lease.status:
            rows += [("Version", status.version), ("Dry run", "yes, nothing is deleted" if status.dry_run else "no")]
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
    def __init__(self, lease: LeaseClient, clock: Clock | None = None) -> None:
        self.lease = lease
        self._client, self._clock = lease.client, clock or Clock()

    def status(self) -> DaemonStatus:
        return DaemonStatus(LeaseState.of(self._read()), self._now().timestamp())

    def pause(self, seconds: float | None, reason: str | None) -> tuple[Pause, Pause | None]:
        """Writes a pause in place of any other. Returns it, and the one that it replaced."""
        who, now = self._who(), self._now()
        until = None if seconds is None else datetime.fromtimestamp(math.ceil(now.timestamp() + seconds), UTC)
        pause = Pause(uuid.uuid4().hex, who, now, reason, until)
        before = self._change(lambda lease: PAUSE.written(RESUME.written(annotations_of(lease), None), pause))
        return pause, before.pause_at(now.timestamp())

    def wait_until_confirmed(self, asked: Pause) -> tuple[str, Pause]:
        """Returns the leader and the pause that it confirmed, which lasts at least as long as the one asked for."""
        deadline, problem = self._clock.monotonic() + CONFIRM_WITHIN, ""
        while self._clock.monotonic() < deadline:
            try:
                lease = self.lease.without_retries().read()
            except ClusterError as error:
                lease, problem = None, f" ({error})"
            if lease and (confirmed := _confirmation(asked, LeaseState.of(lease))):
                return confirmed
            self._clock.wait(self._client.stop, _POLL)
        raise OperationError(
            f"no leader confirmed in {CONFIRM_WITHIN:g}s{problem}. The pause stays written on the Lease {self.lease}, "
            "and binds whoever leads next. If a pod is still deleting, scale its Deployment to 0"
        )

    def resume(self, reason: str | None) -> bool:
        """Returns False if it was not paused. It also removes a pause that cannot be read."""
        if PAUSE.key not in annotations_of(self._read()):
            return False
        resume = Resume(self._who(), self._now(), reason)
        self._change(lambda lease: RESUME.written(PAUSE.written(annotations_of(lease), None), resume))
        return True

    def approve(self, trip: Trip) -> bool:
        """Returns False if somebody else has approved that trip meanwhile."""
        approval = Approval(uuid.uuid4().hex, self._who(), self._now(), trip)

        def sign(lease: Lease) -> Mapping[str, str]:
            state = LeaseState.of(lease)
            if state.unreadable:
                raise OperationError(state.unreadable.detail)
            breaker = state.approved_breaker
            if breaker.trip and breaker.trip.is_same_as(trip):
                return APPROVAL.written(annotations_of(lease), approval)
            if breaker.allowance and breaker.allowance.left and breaker.allowance.trip.is_same_as(trip):
                return annotations_of(lease)
            raise OperationError("that trip has cleared or its policy has changed, so nothing was approved")

        standing = self._change(sign).approved_breaker.trip
        return standing is not None and standing.is_same_as(trip)

    def _read(self) -> Lease:
        try:
            return self.lease.read_existing()
        except ClusterError as error:
            raise self._explained(error) from None

    def _change(self, annotate: Callable[[Lease], Mapping[str, str]]) -> LeaseState:
        """Gives the latest Lease new annotations, and returns its state from just before."""
        for attempt in range(1, _ATTEMPTS + 1):
            lease = self._read()
            annotations = annotate(lease)
            try:
                if annotations != annotations_of(lease):
                    self.lease.save(with_metadata(lease, annotations=annotations))
                break
            except ClusterError as error:
                if not error.is_conflict or attempt == _ATTEMPTS:
                    raise self._explained(error) from None
        return LeaseState.of(lease)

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


def _confirmation(asked: Pause, lease: LeaseState) -> tuple[str, Pause] | None:
    """Returns None if the answer is yet to come, and raises if the pause that was asked for no longer applies."""
    status, pause = lease.status, lease.pause
    if pause is None:
        if lease.resume:
            raise OperationError(f"{lease.resume.by} has resumed meanwhile, so it is not paused")
        if status and status.confirmed_pause == asked.id:
            raise OperationError("the pause was removed meanwhile, so it is not paused")
        return None
    if asked.outlasts(pause):
        raise OperationError(f"a shorter pause has replaced this one: {pause.summary}. Pause again to replace that")
    return (status.holder, pause) if status and status.confirmed_pause == pause.id else None
