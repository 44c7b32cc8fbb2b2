"""Why deletes are held back."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from kueue_gc.core.durations import format_time


class Cause(StrEnum):
    """Where several apply, the first is reported."""

    LEASE_UNREADABLE = "lease-unreadable"
    HISTORY_UNAVAILABLE = "history-unavailable"
    PAUSED = "paused"
    TRIPPED = "tripped"
    OUTSIDE_WINDOW = "outside-window"

    @property
    def is_fault(self) -> bool:
        """Something is broken, as opposed to a brake that holds on purpose. The sweep ends as an error."""
        return self in (Cause.LEASE_UNREADABLE, Cause.HISTORY_UNAVAILABLE)


@dataclass(frozen=True)
class HeldBack:
    cause: Cause
    detail: str  # for people: what holds, and what would release it
    next_window: float | None = None  # when one opens


def in_order(found: Iterable[HeldBack | None]) -> list[HeldBack]:
    """The first that was found of each cause."""
    by_cause = {each.cause: each for each in reversed(list(found)) if each}
    return [by_cause[cause] for cause in Cause if cause in by_cause]


def first_of(found: Iterable[HeldBack | None]) -> HeldBack | None:
    return next(iter(in_order(found)), None)


def next_window(found: Iterable[HeldBack]) -> str | None:
    return next((format_time(each.next_window) for each in found if each.next_window), None)
