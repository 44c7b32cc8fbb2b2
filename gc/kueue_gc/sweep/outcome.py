"""These types say what the attempts at each due Workload have done, and what became of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.decode.metadata import Metadata
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.records import KUEUE_FINALIZER


class Outcome(StrEnum):
    DELETED = "deleted"  # We deleted it, and it is gone.
    TERMINATING = "terminating"  # Our delete was accepted, but a finalizer holds it.
    GONE = "gone"  # Somebody else deleted it first.
    CHANGED = "changed"  # The re-check or a precondition said no.
    DEFERRED = "deferred"  # It was past maxPerSweep, history lacks it, or the sweep was stopped.
    FAILED = "failed"


class RemovalResult(Struct, frozen=True):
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
RELEASED_BUT_HELD = RemovalResult(Outcome.TERMINATING, "held by another party's finalizer", released=True)


@dataclass(eq=False)
class Attempts:
    """Tracks what the attempts at one Workload have done. An answer can be lost, so some of that is uncertain."""

    planned: Verdict
    writing: bool = False  # A delete or a patch is on its way.
    maybe_deleted: bool = False  # A delete was sent, and its answer was lost.
    accepted: bool = False  # Our delete took effect: its answer said so, or the Workload began to terminate.
    confirmed: bool = False  # We received a successful answer to our delete or to our patch.
    crashed: bool = False  # An unexpected error ended the attempt, perhaps after a write was sent.
    held_version: str | None = None  # Our delete left the Workload at this version, held by a finalizer.
    maybe_released: bool = False  # A patch that takes Kueue's finalizer off was sent, and its answer was lost.

    @property
    def sent_a_write(self) -> bool:
        """A write was accepted, or was sent and its answer was lost."""
        return self.maybe_deleted or self.accepted or self.maybe_released

    @property
    def may_have_written(self) -> bool:
        return self.sent_a_write or self.writing or self.crashed

    def vanished(self) -> RemovalResult:
        return RemovalResult(Outcome.DELETED if self.sent_a_write else Outcome.GONE, released=self.maybe_released)

    def reconcile_with(self, current: Metadata, label_keys: frozenset[str]) -> RemovalResult | None:
        """Infers from the live Workload whether a write whose answer was lost took effect, and notes that here.

        It returns a result if the removal must end, as it must when the Workload has changed since the plan.
        """
        workload = self.planned.workload
        if self.maybe_deleted and not self.accepted and current.deletion_timestamp:
            self.accepted = True
            # The lost delete moved the version, so only annotations and labels can show that someone objects.
            if current.overrides() == workload.annotations and current.labels_among(label_keys) == workload.labels:
                self.held_version = current.resource_version
        if self.maybe_released and KUEUE_FINALIZER not in (current.finalizers or ()):
            return RELEASED_BUT_HELD
        return None if current.resource_version == (self.held_version or workload.resource_version) else CHANGED

    def conclude(self, result: RemovalResult) -> RemovalResult:
        """Corrects the last attempt's result for what earlier attempts did, or may have done."""
        unfinished = result.outcome in (Outcome.DEFERRED, Outcome.FAILED)
        if self.accepted:
            held = result.outcome in (Outcome.CHANGED, Outcome.DEFERRED)
            return replace(result, outcome=Outcome.TERMINATING if held else result.outcome, accepted=True)
        if unfinished and (self.sent_a_write or self.writing):
            note = f"{result.note or 'stopped'}; a delete may have gone through"
            return replace(result, outcome=Outcome.FAILED, note=note, in_doubt=True)
        return result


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
