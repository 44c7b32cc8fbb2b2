"""A backend holds what differs between the two databases."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from sqlalchemy import Connection, Table
from sqlalchemy.sql.dml import Insert

from kueue_gc.core.errors import OperationError

LOCK_WAIT = 5  # A transaction waits this many seconds for a lock.
NAME_IS_TAKEN = "this release needs that name for a table of its own; rename yours"


class StoreError(OperationError):
    """Its message is one line that names the store, without its password, and says what is wrong with it."""

    def __init__(self, store: str, problem: str) -> None:
        super().__init__(f"history store {store}: {problem}")


class NoStoreYet(StoreError):
    """A reader came before any writer."""

    def __init__(self, store: str) -> None:
        super().__init__(store, "nothing has been recorded there; `kueue-gc run` creates the store, also in a dry run")


class OlderFormat(StoreError):
    """A reader came before any writer of this release, and cannot work on a migrated copy."""

    def __init__(self, store: str, found: int) -> None:
        super().__init__(
            store,
            f"has the older format {found}; upgrade the daemon first, which migrates it. "
            "Until then, read it or back it up with the daemon's own release",
        )
        self.found = found


class DiskFull(StoreError):
    """A SQLite store has no room for a write."""


class Risk(NamedTuple):
    """This is a way in which a store could lose a commit that it has confirmed."""

    cause: str
    fix: str


class Backend(Protocol):
    name: str  # Messages use this name, which has no password.

    def connect(self, writing: bool) -> Connection:
        """Connects, and changes nothing in a store that exists."""

    def is_taken(self, connection: Connection) -> bool:
        """Says whether this database, which has no format of ours, belongs to something else."""

    def prepare_to_write(self, connection: Connection) -> None:
        """This is called once the store is known to be ours, or empty."""

    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> AbstractContextManager[None]:
        """All reads in it see one moment. It fails if the database has not answered within `limit` seconds."""

    def prepare_to_close(self, connection: Connection) -> bool:
        """Returns False while closing the connection would lose commits that can still be saved."""

    def close(self, connection: Connection) -> None: ...

    def lock_for_migration(self, connection: Connection) -> None:
        """Waits for the writes under way, and keeps out every other writer until the transaction ends."""

    def upsert(self, table: Table, key: list[str]) -> Insert:
        """Gives a statement that adds a row, or replaces the one with the same key."""

    def describe(self, error: BaseException) -> str:
        """Words the driver's error as a cause and a fix."""

    def check_writable(self, connection: Connection | None) -> None:
        """Raises what a writer would meet, as far as that shows without writing. None is for a future store."""

    def risks(self, connection: Connection) -> list[Risk]:
        """Gives those that the database's settings show."""
