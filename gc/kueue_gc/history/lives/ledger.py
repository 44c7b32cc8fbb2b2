"""What the recorder needs from a store."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from kueue_gc.core.errors import OperationError
from kueue_gc.history.lives.life import Life


class OvertakenError(OperationError):
    """Another writer came between a load and its save: the next leader, or a `run --once`."""

    def __init__(self) -> None:
        super().__init__("another process keeps writing the same records; turn on leaderElection, or stop it")


class Present(NamedTuple):
    """A record whose Workload is not known to be gone."""

    uid: str
    namespace: str
    resource_version: str


class Ledger(Protocol):
    """One cluster's records. It is used by one thread at a time, though not always the same one.

    Each method raises an OperationError, with one clear line, if the store fails, and none waits without a limit.
    A call after a failure tries afresh.
    """

    def load(self, uids: Collection[str]) -> Mapping[str, Life]:
        """By UID, each equal to what was saved. Those without a record are left out."""

    def versions(self, uids: Collection[str]) -> Mapping[str, tuple[str, bool]]:
        """Of the same records, only the resource version and whether the Workload is gone. It is far cheaper."""

    def load_named(self, namespace: str, name: str) -> Sequence[Life]:
        """The records of Workloads that had this name."""

    def save(self, lives: Collection[Life], loaded: Mapping[str, Life] | None = None) -> None:
        """Adds or replaces all of them or none. When it returns, they are on disk.

        Given the records that they were made from, it raises OvertakenError if the store has moved on from those.
        """

    def present(self) -> Iterable[Present]:
        """The records without `removed_at`, a few at a time. Read to the end before using the store again."""

    def note_recording(self, since: float, until: float) -> None:
        """Everything was recorded in this period. Noting the same `since` again extends it. It may be a mere moment."""

    def recorded_until(self) -> float | None:
        """The end of the latest such period."""

    def note_deleting(self, reasons: Mapping[str, str]) -> None:
        """Replaces the note of what a sweep is about to delete, and why, by UID. After a kill it tells who did."""

    def deleting(self) -> Mapping[str, str]:
        """That note; empty if there is none."""

    def prune(self, removed_before: float) -> int:
        """Drops a few of the records whose Workloads were removed before then, and says how many."""

    def close(self) -> None: ...
