"""What a brake is, and how a sweep asks all of them.

A brake can only say no. It is asked at three moments: once before the first delete, before each Workload's re-check,
and in the write gate. The first no ends the sweep, and whatever is still due is deferred.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kueue_gc.cluster.gate import WriteRefusedError
from kueue_gc.core.decision import Verdict
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.causes import HeldBack, first_of
from kueue_gc.sweep.outcome import RemovalResult


class HeldBackError(WriteRefusedError):
    def __init__(self, held_back: HeldBack) -> None:
        super().__init__(f"held back: {held_back.cause}")
        self.held_back = held_back


class SupersededError(Exception):
    """For `before_recheck` to raise when it knows that the version which was judged is no longer the latest."""

    def __init__(self, gone: bool) -> None:
        self.gone = gone


class Brake:
    """Override what applies. Any thread may call any method, and a failure is an answer, not an exception."""

    def holding(self) -> HeldBack | None:
        """Why nothing may be deleted at this moment. It must not wait: the gate and the metrics ask it."""
        return None

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        """Called in a dry run too, and while another brake holds. It may wait, and `holding` is asked next."""

    def before_recheck(self, workload: Workload, stop: threading.Event) -> HeldBack | None:
        """The last moment at which a brake may wait for the sake of one Workload."""
        return None

    def before_write(self, workload: Workload) -> HeldBack | None:
        """Why this very version may not be deleted or released, whatever `holding` says next. It must not wait."""
        return None

    def after_write(self, workload: Workload) -> None:
        """The write was answered, failed or was refused."""

    def after_removal(self, verdict: Verdict, result: RemovalResult) -> None:
        """It must not wait."""

    def after_sweep(self) -> None:
        """Of one that was not held back from the start."""


@dataclass(frozen=True)
class Brakes:
    each: Sequence[Brake] = ()

    def holding(self) -> list[HeldBack]:
        return [held_back for brake in self.each if (held_back := brake.holding())]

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

    def after_sweep(self) -> None:
        for brake in self.each:
            brake.after_sweep()


def _refuse(found: Iterable[HeldBack | None]) -> None:
    if held_back := first_of(found):
        raise HeldBackError(held_back)
