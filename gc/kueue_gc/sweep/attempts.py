"""What the attempts at one Workload have done so far. An answer can be lost, so some of it is only a maybe."""

from dataclasses import dataclass, replace

from kueue_gc.cluster.metadata import Metadata
from kueue_gc.core.decision import Verdict
from kueue_gc.core.records import KUEUE_FINALIZER
from kueue_gc.sweep.outcome import CHANGED, Outcome, RemovalResult

RELEASED_BUT_HELD = RemovalResult(Outcome.TERMINATING, "held by another party's finalizer", released=True)


@dataclass(eq=False)
class Attempts:
    planned: Verdict
    writing: bool = False  # a delete or a patch is on its way
    maybe_deleted: bool = False  # a delete was sent, and its answer lost
    accepted: bool = False  # the API server took our delete
    held_version: str | None = None  # the version that our delete left behind
    maybe_released: bool = False

    @property
    def wrote(self) -> bool:
        return self.maybe_deleted or self.accepted or self.maybe_released

    def vanished(self) -> RemovalResult:
        return RemovalResult(Outcome.DELETED if self.wrote else Outcome.GONE, released=self.maybe_released)

    def catch_up(self, current: Metadata, label_keys: frozenset[str]) -> RemovalResult | None:
        """Takes in the Workload as it is now. Gives a result if there is nothing more to do, or to dare."""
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
        """The last attempt's result, in the light of the earlier ones."""
        unfinished = result.outcome in (Outcome.DEFERRED, Outcome.FAILED)
        if self.accepted:
            held = result.outcome in (Outcome.CHANGED, Outcome.DEFERRED)
            return replace(result, outcome=Outcome.TERMINATING if held else result.outcome, accepted=True)
        if unfinished and (self.wrote or self.writing):
            note = f"{result.note or 'stopped'}; a delete may have gone through"
            return replace(result, outcome=Outcome.FAILED, note=note, in_doubt=True)
        return result
