"""The sweep's side of history's journal, which history/recording/journal.py explains."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from kueue_gc.cluster.gate import StaleEvidenceError
from kueue_gc.core.decision import Verdict
from kueue_gc.core.errors import OperationError
from kueue_gc.core.records import Workload
from kueue_gc.history.recording.deletes import Effect, PlannedDelete, Refusal
from kueue_gc.sweep.brakes.brake import Cause, HeldBack, HeldBackError
from kueue_gc.sweep.outcome import CHANGED, Attempts, Outcome, RemovalResult

if TYPE_CHECKING:
    from kueue_gc.history.recording import journal


class Journal:
    """Turns history's answers into the sweep's results. With history off, it lets every delete through."""

    def __init__(self, history: "journal.Journal | None" = None) -> None:
        self._history = history

    def holding(self) -> HeldBack | None:
        failure = self._history.failure if self._history else None
        return HeldBack(Cause.HISTORY_UNAVAILABLE, failure) if failure else None

    def catch_up(self) -> None:
        if self._history:
            self._history.catch_up()

    def batch(self, verdicts: Iterable[Verdict]) -> AbstractContextManager[None]:
        return self._history.batch(map(_planned, verdicts)) if self._history else nullcontext()

    def begin(self, attempts: Attempts, per_second: float) -> RemovalResult | None:
        """Returns the result for a Workload that must not be deleted. It raises HeldBackError if the store fails."""
        if self._history is None:
            return None
        try:
            refusal = self._history.begin(_planned(attempts.planned, attempts.sent_a_write), per_second)
        except OperationError as error:
            raise HeldBackError(HeldBack(Cause.HISTORY_UNAVAILABLE, str(error))) from None
        if refusal is Refusal.CHANGED:
            return CHANGED
        if refusal is Refusal.GONE:
            return attempts.vanished()
        return RemovalResult(Outcome.DEFERRED, refusal.value, unrecorded=True) if refusal else None

    def check(self, workload: Workload) -> None:
        """Raises unless the Workload's intent is fresh and the store has not failed since. It never waits."""
        if held_back := self.holding():
            raise HeldBackError(held_back)
        if self._history and not self._history.check(workload.uid):
            raise StaleEvidenceError("its record was read back too long ago, or history's store has failed since")

    def finish(self, attempts: Attempts, result: RemovalResult) -> None:
        effect = (
            Effect.CONFIRMED if attempts.confirmed else Effect.UNKNOWN if attempts.may_have_written else Effect.NONE
        )
        if self._history:
            self._history.finish(attempts.planned.workload.uid, effect, gone=result.outcome is Outcome.DELETED)


def _planned(verdict: Verdict, or_newer: bool = False) -> PlannedDelete:
    workload = verdict.workload
    return PlannedDelete(workload.uid, workload.resource_version, verdict.reason.value, or_newer)
