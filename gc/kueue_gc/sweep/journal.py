"""The journal records a Workload before the sweep deletes it, and afterwards says who did.

1. `begin` checks that the store has the very version that was judged, and saves an intent to delete it.
2. The remover checks again and deletes. The gate calls `check`, so that no write goes out without a fresh intent.
3. `finish` confirms the intent, or withdraws it when nothing was written. If an answer was lost, it stays open.

The intent is part of the record, and `removed_by` follows from it alone. So it does not matter in which order the
answer, the watch's event, a list and a kill arrive.

This class is the journal of a sweep without history, and does nothing. The real one is in history_journal.py, which is
imported only with history on.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kueue_gc.core.decision import Verdict
from kueue_gc.core.records import Workload
from kueue_gc.sweep.attempts import Attempts
from kueue_gc.sweep.brakes.brake import HeldBack
from kueue_gc.sweep.outcome import RemovalResult


class Journal:
    def holding(self) -> HeldBack | None:
        """Says why nothing can be recorded, and so nothing deleted, at this moment. It never waits."""
        return None

    def catch_up(self) -> None:
        """Commits what the plan's lists and watches brought. It is called before each sweep, also in a dry run."""

    @contextmanager
    def batch(self, verdicts: Iterable[Verdict]) -> Iterator[None]:
        """Names the Workloads that come next. At the end, the intents of those that nobody took up are withdrawn."""
        yield

    def begin(self, attempts: Attempts, per_second: float) -> RemovalResult | None:
        """Makes sure that this Workload has a fresh intent, or returns the result for one that must not be deleted.

        To spare the store, one transaction also opens the intents that this pace will need next. It raises
        HeldBackError if the store fails.
        """
        return None

    def check(self, workload: Workload) -> None:
        """Raises unless the Workload's intent is fresh and the store has not failed since. It never waits."""

    def finish(self, attempts: Attempts, result: RemovalResult) -> None:
        """Queues what came of the intent for the next commit. It never waits."""
