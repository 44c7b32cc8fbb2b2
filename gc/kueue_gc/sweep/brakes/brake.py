"""This module says what a brake is, why one may hold, and how a sweep asks all of them.

A brake can only say no. It is asked at three moments: once before the first delete, before each Workload's re-check,
and in the write gate. The first no ends the sweep, and whatever is still due is deferred.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Self

from kueue_gc.api.errors import WriteRefusedError
from kueue_gc.core.decision import Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.outcome import RemovalResult


class CauseKind(Enum):
    FAULT = auto()  # Something is broken, so the sweep ends as an error.
    WAIT = auto()  # Somebody planned this. The daemon starts a sweep as soon as it is over.
    OBJECTION = auto()  # A person must decide, so `run --once` exits 1, although the sweep did not fail.


class Cause(StrEnum):
    """Each row declares one value of `held_back`, and its kind. Where several apply, the first row is reported."""

    LEASE_UNREADABLE = "lease-unreadable", CauseKind.FAULT
    OTHER_POLICY = "other-policy", CauseKind.FAULT
    HISTORY_UNAVAILABLE = "history-unavailable", CauseKind.FAULT
    PAUSED = "paused", CauseKind.WAIT
    TRIPPED = "tripped", CauseKind.OBJECTION
    OUTSIDE_WINDOW = "outside-window", CauseKind.WAIT

    kind: CauseKind

    def __new__(cls, value: str, kind: CauseKind) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.kind = value, kind
        return member

    @property
    def is_fault(self) -> bool:
        return self.kind is CauseKind.FAULT


@dataclass(frozen=True)
class HeldBack:
    cause: Cause
    detail: str  # This tells a person what holds, and what would release it.
    next_window: float | None = None  # The next window opens at this time.
    # It comes from a Lease that was found by its label. Whoever started the sweep may not know of that daemon.
    by_label: bool = False


def in_order(found: Iterable[HeldBack | None]) -> list[HeldBack]:
    """Keeps the first answer for each cause, and sorts those as `Cause` does."""
    by_cause = {each.cause: each for each in reversed(list(found)) if each}
    return [by_cause[cause] for cause in Cause if cause in by_cause]


def first_of(found: Iterable[HeldBack | None]) -> HeldBack | None:
    return min(filter(None, found), key=lambda each: list(Cause).index(each.cause), default=None)


def next_window(found: Iterable[HeldBack]) -> str | None:
    return next((format_time(each.next_window) for each in found if each.next_window), None)


class HeldBackError(WriteRefusedError):
    def __init__(self, held_back: HeldBack) -> None:
        super().__init__(f"held back: {held_back.cause}")
        self.held_back = held_back


class Brake:
    """A brake overrides the methods that it needs, and any thread may call any of them.

    A brake that cannot tell whether deleting is allowed answers with a `HeldBack`, and does not raise.
    """

    def holding(self) -> HeldBack | None:
        """Says why nothing may be deleted at this moment. It must not wait, because the gate and the metrics ask it."""
        return None

    def reasons(self) -> list[HeldBack]:
        """A brake that can hold for several causes at once overrides this in place of `holding`."""
        return [held_back] if (held_back := self.holding()) else []

    def preview(self, plan: Plan) -> HeldBack | None:
        """Tells `report` why this plan would be held back. Override it if `before_sweep` logs, writes or waits."""
        self.before_sweep(plan, threading.Event())
        return first_of(self.reasons())

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        """Sees every plan, also in a dry run or while another brake holds. It may wait, and `holding` is asked next."""

    def before_recheck(self, workload: Workload, stop: threading.Event) -> HeldBack | None:
        """Runs before each Workload's re-check, which is the last moment at which a brake may wait."""
        return None

    def before_write(self, workload: Workload) -> HeldBack | None:
        """Says why this version may not be deleted or released. It runs in the gate, and must not wait."""
        return None

    def after_write(self, workload: Workload) -> None:
        """Runs after each write, whether it was answered, failed or was refused."""

    def after_removal(self, verdict: Verdict, result: RemovalResult) -> None:
        """Receives the final result for one Workload. It runs under the sweep's lock, and must not wait."""


@dataclass(frozen=True)
class Brakes:
    """Passes each call on to every brake. Before a re-check or a write, a no becomes a `HeldBackError`."""

    each: Sequence[Brake] = ()

    def holding(self) -> list[HeldBack]:
        return [held_back for brake in self.each for held_back in brake.reasons()]

    def before_sweep(self, plan: Plan, stop: threading.Event) -> HeldBack | None:
        for brake in self.each:
            brake.before_sweep(plan, stop)
        return first_of(self.holding())

    def before_recheck(self, workload: Workload, stop: threading.Event) -> None:
        _refuse([*(brake.before_recheck(workload, stop) for brake in self.each), *self.holding()])

    def before_write(self, workload: Workload) -> None:
        _refuse([*(brake.before_write(workload) for brake in self.each), *self.holding()])

    def after_write(self, workload: Workload) -> None:
        for brake in self.each:
            brake.after_write(workload)

    def after_removal(self, verdict: Verdict, result: RemovalResult) -> None:
        for brake in self.each:
            brake.after_removal(verdict, result)


def _refuse(found: Iterable[HeldBack | None]) -> None:
    if held_back := first_of(found):
        raise HeldBackError(held_back)
