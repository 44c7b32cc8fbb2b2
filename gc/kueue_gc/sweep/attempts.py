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
