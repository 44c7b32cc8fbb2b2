"""This module tracks what the attempts at one Workload have done. An answer can be lost, so some is uncertain."""

from dataclasses import dataclass, replace

from kueue_gc.cluster.metadata import Metadata
from kueue_gc.core.decision import Verdict
from kueue_gc.core.records import KUEUE_FINALIZER
from kueue_gc.sweep.outcome import CHANGED, Outcome, RemovalResult

RELEASED_BUT_HELD = RemovalResult(Outcome.TERMINATING, "held by another party's finalizer", released=True)


@dataclass(eq=False)
class Attempts:
    planned: Verdict
    writing: bool = False  # A delete or a patch is on its way.
    maybe_deleted: bool = False  # A delete was sent, and its answer was lost.
    accepted: bool = False  # The API server accepted our delete.
    confirmed: bool = False  # An answer said that one of our writes was made. `accepted` may be only inferred.
    crashed: bool = False  # An unexpected error ended the attempt, perhaps after a write was sent.
    held_version: str | None = None  # Our delete left the Workload at this version, held by a finalizer.
    maybe_released: bool = False  # A patch that takes Kueue's finalizer off was sent, and its answer was lost.

    @property
    def wrote(self) -> bool:
        return self.maybe_deleted or self.accepted or self.maybe_released

    @property
    def may_have_written(self) -> bool:
        return self.wrote or self.writing or self.crashed

    def vanished(self) -> RemovalResult:
        return RemovalResult(Outcome.DELETED if self.wrote else Outcome.GONE, released=self.maybe_released)

    def catch_up(self, current: Metadata, label_keys: frozenset[str]) -> RemovalResult | None:
        """Compares the Workload as it is now with the plan. Returns a result if the removal must end here."""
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
        if unfinished and (self.wrote or self.writing):
            note = f"{result.note or 'stopped'}; a delete may have gone through"
            return replace(result, outcome=Outcome.FAILED, note=note, in_doubt=True)
        return result
