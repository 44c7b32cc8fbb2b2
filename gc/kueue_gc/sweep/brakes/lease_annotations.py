"""People and the leader speak to each other through these annotations on the Lease. Each holds JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.brake import Cause, HeldBack
from kueue_gc.sweep.brakes.breaker import APPROVE_ADVICE, Approval, BreakerState, Moment, take_approval

T = TypeVar("T")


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

    def held_back(self, now: float) -> HeldBack | None:
        has_run_out = self.until and self.until.timestamp() <= now
        return None if has_run_out else HeldBack(Cause.PAUSED, self.summary)


class Resume(Struct, frozen=True):
    by: str
    at: Moment
    reason: str | None = None


class LeaderStatus(Struct, frozen=True):
    # This process wrote the status. A holder from before there were brakes leaves its predecessor's in place.
    holder: str
    version: str
    dry_run: bool
    holding: tuple[HeldBack, ...] = ()  # This leaves out a pause and a trip, which have their own annotations.
    confirmed_pause: str | None = None  # This is the pause's id, once no write is in flight.
    last_sweep: dict[str, Any] | None = None


class HistoryStore(Struct, frozen=True):
    """Says where a process records history. Two processes share their records only if both fields agree."""

    identity: str | None  # This is None until the store has been opened.
    cluster_name: str | None = None


class UnreadableAnnotationError(OperationError):
    pass


@dataclass(frozen=True)
class Annotation(Generic[T]):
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

    def read_or_none(self, annotations: Mapping[str, str]) -> T | None:
        """Takes an unreadable value for an absent one. Use it only where that cannot allow a delete."""
        try:
            return self.read(annotations)
        except UnreadableAnnotationError:
            return None

    def is_readable(self, annotations: Mapping[str, str]) -> bool:
        return self.key not in annotations or self.read_or_none(annotations) is not None

    def written(self, annotations: Mapping[str, str], value: T | None) -> dict[str, str]:
        """Returns a copy of the annotations with this value, or without this annotation if the value is None."""
        if value is None:
            return {key: text for key, text in annotations.items() if key != self.key}
        return {**annotations, self.key: msgspec.json.encode(value).decode()}


# People write these, through the commands.
PAUSE = Annotation("kueue-gc/pause", Pause)
RESUME = Annotation("kueue-gc/resume", Resume)
APPROVAL = Annotation("kueue-gc/approval", Approval)
# The leader writes these.
BREAKER = Annotation("kueue-gc/breaker", BreakerState)
KEEPS_HISTORY = Annotation("kueue-gc/keeps-history", bool)
HISTORY_STORE = Annotation("kueue-gc/history-store", HistoryStore)
STATUS = Annotation("kueue-gc/status", LeaderStatus)


@dataclass(frozen=True)
class Orders:
    """Holds everything on a Lease that can stop a delete."""

    pause: Pause | None = None
    breaker: BreakerState = BreakerState()  # noqa: RUF009
    approval: Approval | None = None
    keeps_history: bool = False
    history_store: HistoryStore | None = None  # A daemon of 0.2.0 publishes none.
    unreadable: HeldBack | None = None

    @property
    def approved_breaker(self) -> BreakerState:
        """Returns the breaker's state as it will be once the leader has seen the approval."""
        return take_approval(self.breaker, self.approval)

    def holding(self, now: float) -> list[HeldBack]:
        trip = self.approved_breaker.trip
        found = (self.unreadable, self.pause and self.pause.held_back(now), trip and trip.held_back(APPROVE_ADVICE))
        return [each for each in found if each]


def read_orders(annotations: Mapping[str, str]) -> Orders:
    problems = []

    def read(annotation: Annotation[T]) -> T | None:
        try:
            return annotation.read(annotations)
        except UnreadableAnnotationError as error:
            problems.append(HeldBack(Cause.LEASE_UNREADABLE, str(error)))
            return None

    found = read(PAUSE), read(BREAKER) or BreakerState(), read(APPROVAL), bool(read(KEEPS_HISTORY)), read(HISTORY_STORE)
    return Orders(*found, problems[0] if problems else None)


def pause_or_resume(annotations: Mapping[str, str]) -> Pause | Resume | None:
    """Returns the last word on pausing. The commands leave only one of the two on a Lease."""
    return PAUSE.read_or_none(annotations) or RESUME.read_or_none(annotations)


def with_pause_or_resume(annotations: Mapping[str, str], order: Pause | Resume) -> dict[str, str]:
    if isinstance(order, Pause):
        return PAUSE.written(RESUME.written(annotations, None), order)
    return RESUME.written(PAUSE.written(annotations, None), order)
