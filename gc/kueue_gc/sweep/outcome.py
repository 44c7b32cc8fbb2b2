"""These types say what became of each due Workload in a plan."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from kueue_gc.api.errors import ClusterError
from kueue_gc.core.decision import Action, Verdict


class Outcome(StrEnum):
    DELETED = "deleted"  # We deleted it, and it is gone.
    TERMINATING = "terminating"  # Our delete was accepted, but a finalizer holds it.
    GONE = "gone"  # Somebody else deleted it first.
    CHANGED = "changed"  # The re-check or a precondition said no.
    DEFERRED = "deferred"  # It was past maxPerSweep, history lacks it, or the sweep was stopped.
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class RemovalResult:
    outcome: Outcome
    note: str | None = None
    accepted: bool = False  # The API server accepted our delete, whatever came of it.
    in_doubt: bool = False  # A delete was sent, and nobody knows what came of it.
    released: bool = False  # We took Kueue's finalizer off.
    unrecorded: bool = False  # It was deferred by itself, because history lacks the version that was judged.
    error: ClusterError | None = None

    @property
    def failed_without_effect(self) -> bool:
        return (self.outcome is Outcome.FAILED or self.unrecorded) and not (self.accepted or self.in_doubt)


DEFERRED = RemovalResult(Outcome.DEFERRED)
CHANGED = RemovalResult(Outcome.CHANGED, "it changed after the plan was made")


@dataclass(frozen=True)
class SweepResult:
    due: int
    taken: Mapping[str, RemovalResult] = field(default_factory=dict)  # The keys are UIDs.
    gave_up: str | None = None  # This says why the sweep ended early, unless it was asked to stop.

    def of(self, verdict: Verdict) -> RemovalResult | None:
        return self.taken.get(verdict.workload.uid, DEFERRED) if verdict.action is Action.DELETE else None

    @property
    def counts(self) -> Counter[Outcome]:
        counts = Counter(result.outcome for result in self.taken.values())
        counts[Outcome.DEFERRED] += self.due - len(self.taken)
        return +counts

    @property
    def failure(self) -> str | None:
        failed = [result for result in self.taken.values() if result.outcome is Outcome.FAILED]
        return self.gave_up or (f"{len(failed)} delete(s) failed; the first: {failed[0].note}" if failed else None)
