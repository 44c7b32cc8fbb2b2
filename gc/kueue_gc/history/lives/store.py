"""The recorder needs these things from a store. `history/store` provides them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from kueue_gc.core.errors import OperationError
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.quota import QuotaSnapshot

NO_NAME = "-"  # People write this for the empty name, which the records of a cluster without a clusterName have.


class OvertakenError(OperationError):
    """Another process changed a record between its load and its save: a new leader, `run --once` or `store`."""

    def __init__(self) -> None:
        super().__init__("another process keeps writing the same records; turn on leaderElection, or stop it")


class Present(NamedTuple):
    """This stands for a record whose Workload is not known to be gone."""

    uid: str
    namespace: str
    resource_version: str


class Store(Protocol):
    """A store has one cluster's records. One thread at a time uses it, though not always the same one.

    Each method raises an OperationError, with one clear line, if the store fails, and none waits without a limit.
    A call after a failure tries afresh.
    """

    def identity(self) -> str:
        """Gives the text that tells this store from every other, and from its copies."""

    def load(self, uids: Collection[str], every_run: bool = True) -> Mapping[str, Life]:
        """Gives the records by UID, each equal to what was saved. A UID without a record is left out.

        Without `every_run` a record has only its latest runs, so that loading it costs the same however old it is.
        """

    def load_with_intents(self) -> Mapping[str, Life]:
        """Gives the records that have an open intent and are not known to be gone, with their latest runs."""

    def load_named(self, namespace: str, name: str) -> Sequence[Life]:
        """Gives the records of the Workloads that had this name."""

    def save(self, lives: Collection[Life], loaded: Mapping[str, Life] | None = None) -> None:
        """Adds or replaces all of them or none. When it returns, they are on disk.

        `loaded` has the records that they were made from. With it, only the runs that changed are written, and
        OvertakenError is raised if anything in those records has changed in the store.
        """

    def present(self) -> Iterable[Present]:
        """Yields the records without `removed_at`. The caller must read to the end before using the store again."""

    def note_recording(self, since: float, until: float) -> None:
        """Stores a period, or a mere moment, in which everything was recorded. The same `since` again extends it."""

    def note_quota(self, snapshot: QuotaSnapshot) -> None:
        """Stores how the ClusterQueues' nominal quota differs from that which was last in force."""

    def recorded_until(self) -> float | None:
        """Gives the end of the latest period in which everything was recorded."""

    def other_names(self, live_uids: Sequence[str]) -> set[str]:
        """Gives the other names under which this cluster, which has these Workloads, seems to have open records."""

    def has_cluster(self, name: str) -> bool:
        """Says whether any record or recorded period is under this name."""

    def prune(self, removed_before: float) -> int:
        """Drops a few of the records whose Workloads were removed before then, and says how many."""

    def close(self) -> None: ...
