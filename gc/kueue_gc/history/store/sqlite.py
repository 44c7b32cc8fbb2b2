"""This keeps a store in one file, whose write-ahead log lets commands read while the daemon writes."""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, FunctionElement, NullPool, Table, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import Insert

from kueue_gc.history.store.backend import LOCK_WAIT, NoStoreYet, StoreError

_NOT_WRITABLE = "cannot be written; check the permissions of the file and its folder, and that the volume is writable"
_STEPS_BETWEEN_LOOKS = 200_000
_PROBLEMS = {
    sqlite3.SQLITE_INTERRUPT: "did not answer in time",
    sqlite3.SQLITE_BUSY: f"is locked by another program, and stayed so for {LOCK_WAIT}s",
    sqlite3.SQLITE_FULL: "the disk is full; make room, or shorten history.keep",
    sqlite3.SQLITE_IOERR: "the disk failed to read or write; it may be full",
    sqlite3.SQLITE_CORRUPT: "the file is damaged; restore a backup, or move it away to start afresh",
    sqlite3.SQLITE_NOTADB: "is not a kueue-gc store, or is damaged; it was left untouched",
    sqlite3.SQLITE_READONLY: _NOT_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the permissions of the file and its folder",
}


class Unindexed(FunctionElement[Any]):
    """This marks a column that SQLite must not search by. It has no statistics, and may pick a useless index."""

    inherit_cache = True


@compiles(Unindexed)
def _compile_unindexed(element: Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return ("+" if compiler.dialect.name == "sqlite" else "") + compiler.process(element.clauses, **options)


@contextmanager
def _interrupting_after(limit: float | None, connection: Connection) -> Iterator[None]:
    """A timer would miss the moments between statements, so SQLite itself looks at the clock as it works."""
    file: Any = connection.connection.driver_connection
    deadline = time.monotonic() + (limit or 0)
    file.set_progress_handler(limit and (lambda: time.monotonic() > deadline), _STEPS_BETWEEN_LOOKS)
    try:
        yield
    finally:
        file.set_progress_handler(None, 0)


class SqliteBackend:
    def __init__(self, path: str) -> None:
        self._path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's own raises for an unknown user.)
        self.name = str(self._path)
        self._inode: int | None = None

    def connect(self, writing: bool) -> Connection:
        if not self._path.parent.is_dir():
            raise StoreError(self.name, f"the folder {self._path.parent} does not exist; create it, or mount a volume")
        if self._path.is_dir():
            raise StoreError(self.name, f"is a folder; name a file, such as {self._path / 'history.db'}")
        if not writing and not self._path.exists():
            raise NoStoreYet(self.name)
        uri = f"{self._path.as_uri()}?mode={'rwc' if writing else 'ro'}"

        def open_file() -> sqlite3.Connection:
            file = sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False)
            file.execute("PRAGMA temp_store = MEMORY")  # The pod may have no folder for temporary files.
            return file

        connection = create_engine("sqlite://", creator=open_file, poolclass=NullPool).connect()
        self._inode = self._path.stat().st_ino
        return connection

    def is_taken(self, tables: Collection[str]) -> bool:
        return bool(tables)

    def prepare_to_write(self, connection: Connection) -> None:
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "journal_size_limit = 16777216",
        ):
            connection.exec_driver_sql(f"PRAGMA {pragma}")
        connection.commit()

    @contextmanager
    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> Iterator[None]:
        with connection.begin(), _interrupting_after(None if writing else limit, connection):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield
        # SQLite goes on writing to a file that has been deleted, and reports success.
        if writing and not (self._path.exists() and self._path.stat().st_ino == self._inode):
            raise StoreError(self.name, "the file was removed or replaced while it was in use")

    def lock_for_migration(self, connection: Connection) -> None:
        """Every writing transaction has the file to itself."""

    def upsert(self, table: Table, key: list[str]) -> Insert:
        statement = insert(table)
        changed = {each.name: each for each in statement.excluded if each.name not in (*key, "id")}
        if not changed:
            return statement.on_conflict_do_nothing(index_elements=key)
        return statement.on_conflict_do_update(index_elements=key, set_=changed)

    def describe(self, error: BaseException) -> str:
        return _PROBLEMS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))

    def check_writable(self, connection: Connection | None) -> None:
        if not all(os.access(each, os.W_OK) for each in (self._path.parent, self._path) if each.exists()):
            raise StoreError(self.name, _NOT_WRITABLE)
        disk = os.statvfs(self._path.parent)
        if disk.f_blocks and not disk.f_bavail:
            raise StoreError(self.name, _PROBLEMS[sqlite3.SQLITE_FULL])
