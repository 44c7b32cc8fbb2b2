"""What differs between the two databases."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Table
from sqlalchemy.sql.dml import Insert

from kueue_gc.core.errors import OperationError

LOCK_WAIT = 5  # seconds


class StoreError(OperationError):
    """One line that names the store, without its password, and says what is wrong with it."""

    def __init__(self, store: str, problem: str) -> None:
        super().__init__(f"history store {store}: {problem}")


class NoStoreYet(StoreError):
    """A reader came before any writer."""

    def __init__(self, store: str) -> None:
        super().__init__(store, "nothing has been recorded there; `kueue-gc run` creates the store, also in a dry run")


class Backend(Protocol):
    name: str  # for messages

    def connect(self, writing: bool) -> Connection:
        """Changes nothing in a store that exists."""

    def is_taken(self, tables: Collection[str]) -> bool:
        """Whether a database with these tables, and no format of ours, belongs to something else."""

    def prepare_to_write(self, connection: Connection) -> None:
        """Called once the store is known to be ours, or empty."""

    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> AbstractContextManager[None]:
        """Reads see one moment. It fails if the database has not answered within `limit` seconds."""

    def lock_for_migration(self, connection: Connection) -> None: ...

    def upsert(self, table: Table, key: list[str]) -> Insert: ...

    def describe(self, error: BaseException) -> str:
        """The driver's error, as a cause and a fix."""

    def check_writable(self, connection: Connection | None) -> None:
        """Raises what a writer would meet, as far as that shows without writing. None is for a store yet to be made."""
