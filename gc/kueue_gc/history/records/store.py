"""The recorder and the store both use these."""

from typing import NamedTuple

from kueue_gc.core.errors import OperationError

NO_NAME = "-"  # People write this for the empty name, which the records of a cluster without a clusterName have.


class OvertakenError(OperationError):
    """Another process changed a record between its load and its save: a new leader, `run --once` or `store`."""

    def __init__(self) -> None:
        super().__init__("another process keeps writing the same records; turn on leaderElection, or stop it")


class Present(NamedTuple):
    """This stands for a record whose Workload is not known to be gone."""

    uid: str
    namespace: str
    name: str
    is_live: bool  # It has not ended, and is not marked as unwatched.
