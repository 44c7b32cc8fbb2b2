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

    def held_back(self, now: float) -> HeldBack | None:
        until = self.until.timestamp() if self.until else None
        if until is not None and until <= now:
            return None
        why = f" ({self.reason})" if self.reason else ""
        end = format_time(until) if until else "`kueue-gc resume`"
        return HeldBack(Cause.PAUSED, f"paused by {self.by} at {format_time(self.at.timestamp())}{why}, until {end}")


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
STATUS = Annotation("kueue-gc/status", LeaderStatus)


@dataclass(frozen=True)
class Orders:
    """Holds everything on a Lease that can stop a delete."""

    pause: Pause | None = None
    breaker: BreakerState = BreakerState()  # noqa: RUF009
    approval: Approval | None = None
    keeps_history: bool = False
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

    found = read(PAUSE), read(BREAKER) or BreakerState(), read(APPROVAL), bool(read(KEEPS_HISTORY))
    return Orders(*found, problems[0] if problems else None)
