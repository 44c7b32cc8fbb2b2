"""People, the leader and other sweeps speak to each other through annotations on a daemon's Lease.

`LeaseState` is the one reading of them. The daemon acts on it in own_lease.py, any other sweep in other_leases.py, and
the commands in remote.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import msgspec
from msgspec import Struct

from kueue_gc.cluster.lease import Lease, annotations_of, claimed_until, is_labelled
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.brake import Cause, HeldBack
from kueue_gc.sweep.brakes.breaker import APPROVE_ADVICE, Approval, BreakerState, Moment, take_approval

T = TypeVar("T")

LONGEST_UNREAD = 5.0  # A pause takes at most this many seconds to act, even if the Lease cannot be read.
# This names no Lease that was found. A tenant may have made that one, and a config beside it that deletes everything.
CHARTS_CONFIG = "`--config configmap:NAMESPACE/NAME`, naming the ConfigMap of your own installation"


class Pause(Struct, frozen=True):
    id: str
    by: str
    at: Moment
    reason: str | None = None
    until: Moment | None = None

    def outlasts(self, other: "Pause") -> bool:
        return other.until is not None and (self.until is None or self.until > other.until)

    @property
    def end(self) -> str | None:
        return format_time(self.until.timestamp()) if self.until else "`kueue-gc resume`"

    @property
    def summary(self) -> str:
        why = f" ({self.reason})" if self.reason else ""
        return f"paused by {self.by} at {format_time(self.at.timestamp())}{why}, until {self.end}"


class Resume(Struct, frozen=True):
    by: str
    at: Moment
    reason: str | None = None


class LeaderStatus(Struct, frozen=True):
    holder: str
    version: str
    dry_run: bool
    holding: tuple[HeldBack, ...] = ()  # This leaves out a pause and a trip, which have their own annotations.
    confirmed_pause: str | None = None  # This is the pause's id, once no write is in flight.
    last_sweep: dict[str, Any] | None = None


class HistoryStore(Struct, frozen=True):
    """Says where a process records history. Two processes share their records only if both fields agree.

    A copy that was made with `cp` or `pg_dump` keeps the store's identity, and cannot be told from it.
    """

    identity: str | None  # This is None until the store has been opened.
    cluster_name: str | None = None


class UnreadableAnnotationError(OperationError):
    pass


@dataclass(frozen=True)
class Annotation(Generic[T]):
    """An annotation that holds JSON."""

    key: str
    shape: type[T]

    def read(self, annotations: Mapping[str, str]) -> T | None:
        if self.key not in annotations:
            return None
        try:
            return msgspec.json.decode(annotations[self.key], type=self.shape)
        except (msgspec.DecodeError, RecursionError) as error:
            fix = "`kueue-gc resume`" if self is PAUSE else f"`kubectl -n NAMESPACE annotate lease NAME {self.key}-`"
            raise UnreadableAnnotationError(
                f"the Lease's annotation {self.key} cannot be read ({str(error)[:200]}); remove it with {fix}"
            ) from None

    def written(self, annotations: Mapping[str, str], value: T | None) -> dict[str, str]:
        """Returns a copy of the annotations with this value, or without this annotation if the value is None."""
        if value is None:
            return {key: text for key, text in annotations.items() if key != self.key}
        return {**annotations, self.key: msgspec.json.encode(value).decode()}


# People write these, through the commands. A pause and a resume replace each other.
PAUSE = Annotation("kueue-gc/pause", Pause)
RESUME = Annotation("kueue-gc/resume", Resume)
APPROVAL = Annotation("kueue-gc/approval", Approval)
# Whoever leads writes these.
BREAKER = Annotation("kueue-gc/breaker", BreakerState)
STATUS = Annotation("kueue-gc/status", LeaderStatus)
# Only a daemon that leads writes these, and they stay while it is down.
HISTORY_STORE = Annotation("kueue-gc/history-store", HistoryStore)
POLICY = "kueue-gc/policy"  # This one holds the plain `policy_hash`.

_ONLY_SHOWN = (RESUME.key, STATUS.key)  # No delete depends on these, so an unreadable one counts as absent.


@dataclass(frozen=True)
class LeaseState:
    namespace: str = ""
    name: str = ""
    uid: str | None = None  # This is None if the Lease does not exist.
    holder: str | None = None
    claimed_until: float = 0
    is_labelled: bool = False
    policy: str | None = None
    pause: Pause | None = None  # It may have run out.
    resume: Resume | None = None
    approval: Approval | None = None
    breaker: BreakerState = BreakerState()  # noqa: RUF009
    status: LeaderStatus | None = None
    history_store: HistoryStore | None = None
    problems: tuple[tuple[str, str], ...] = ()  # Each is the key of an annotation that cannot be read, and why.

    @classmethod
    def of(cls, lease: Lease) -> Self:
        """Accepts any Lease, whoever wrote it."""
        metadata, spec, annotations = lease["metadata"], lease.get("spec") or {}, annotations_of(lease)
        problems = []

        def read(annotation: Annotation[T]) -> T | None:
            try:
                return annotation.read(annotations)
            except UnreadableAnnotationError as error:
                if annotation.key not in _ONLY_SHOWN:
                    problems.append((annotation.key, str(error)))
                return None

        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata.get("uid"),
            holder=spec.get("holderIdentity") or None,
            claimed_until=claimed_until(spec),
            is_labelled=is_labelled(lease),
            policy=annotations.get(POLICY),
            pause=read(PAUSE),
            resume=read(RESUME),
            approval=read(APPROVAL),
            breaker=read(BREAKER) or BreakerState(),
            status=read(STATUS),
            history_store=read(HISTORY_STORE),
            problems=tuple(problems),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def can_read(self, annotation: Annotation[T]) -> bool:
        return annotation.key not in dict(self.problems)

    @property
    def unreadable(self) -> HeldBack | None:
        return HeldBack(Cause.LEASE_UNREADABLE, self.problems[0][1]) if self.problems else None

    @property
    def approved_breaker(self) -> BreakerState:
        """Returns the breaker's state as it will be once the leader has seen the approval."""
        return take_approval(self.breaker, self.approval)

    def pause_at(self, now: float) -> Pause | None:
        has_run_out = self.pause and self.pause.until and self.pause.until.timestamp() <= now
        return None if has_run_out else self.pause

    def paused(self, now: float) -> HeldBack | None:
        pause = self.pause_at(now)
        return HeldBack(Cause.PAUSED, pause.summary) if pause else None

    def holding(self, now: float, approved_policy: str | None = None) -> list[HeldBack]:
        """Gives the brakes that bind every sweep. A trip under `approved_policy` is left out, for --approve."""
        trip = self.approved_breaker.trip
        tripped = trip.held_back(APPROVE_ADVICE) if trip and trip.policy != approved_policy else None
        return [each for each in (self.unreadable, self.paused(now), tripped) if each]

    def has_other_policy(self, ours: str) -> bool:
        """A Lease that only `run --once` has taken has neither the label nor a policy, and suits any."""
        return (self.is_labelled or self.policy is not None) and self.policy != ours

    @property
    def when_to_delete(self) -> str:
        command = f"kubectl delete lease -n {self.namespace} {self.name}"
        return f"Only if that daemon is gone for good, or never existed, delete its Lease: `{command}`"
