"""Why deletes are held back."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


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


def first_of(found: Iterable[HeldBack | None]) -> HeldBack | None:
    return min(filter(None, found), key=lambda each: list(Cause).index(each.cause), default=None)
