"""This keeps a store in one file, whose write-ahead log lets commands read while the daemon writes."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, FunctionElement, NullPool, Table, create_engine, inspect
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import Insert

from kueue_gc.history.store.backend import LOCK_WAIT, NoStoreYet, Risk, StoreError
from kueue_gc.history.store.sqlite_files import WriterFiles, close_removed_indexes
from kueue_gc.history.store.sqlite_room import Pages, Room

_NOT_WRITABLE = "cannot be written; check the permissions of the file and its folder, and that the volume is writable"
_STEPS_BETWEEN_LOOKS = 200_000
_ROOM_TO_RECORD = 2**20  # `doctor` calls a store full that cannot take this many more bytes.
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


def _file_of(connection: Connection) -> sqlite3.Connection:
    file = connection.connection.driver_connection
    assert isinstance(file, sqlite3.Connection)
    return file


@contextmanager
def _interrupting_after(limit: float | None, file: sqlite3.Connection) -> Iterator[None]:
    """A timer would miss the moments between statements, so SQLite itself looks at the clock as it works."""
    deadline = time.monotonic() + (limit or 0)
    file.set_progress_handler((lambda: time.monotonic() > deadline) if limit else None, _STEPS_BETWEEN_LOOKS)
    try:
        yield
    finally:
        file.set_progress_handler(None, 0)


class SqliteBackend:
    def __init__(self, path: str) -> None:
        self._path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's own raises for an unknown user.)
        self.name = str(self._path)
        self._opened: os.stat_result
        self._files: WriterFiles | None = None  # Only a writer has this, and the room.
        self._room: Room | None = None
        self._unlocked: list[tuple[int, int]] | None = None  # A reader without locks found the files in this state.

    def connect(self, writing: bool) -> Connection:
        if not self._path.parent.is_dir():
            raise StoreError(self.name, f"the folder {self._path.parent} does not exist; create it, or mount a volume")
        if self._path.is_dir():
            raise StoreError(self.name, f"is a folder; name a file, such as {self._path / 'history.db'}")
        if not writing and not self._path.exists():
            raise NoStoreYet(self.name)
        options = "mode=rwc" if writing else self._options_for_reading()
        uri = f"{self._path.as_uri()}?{options}"

        def open_file() -> sqlite3.Connection:
            file = sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False)
            if self._unlocked:
                file.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then kept in memory.
            file.execute("PRAGMA temp_store = MEMORY")  # The pod may have no folder for temporary files.
            return file

        connection = create_engine("sqlite://", creator=open_file, poolclass=NullPool).connect()
        self._opened = self._path.stat()
        return connection

    def _options_for_reading(self) -> str:
        """SQLite's locks need the log and its index. A backup on a read-only mount may lack them, and has no writer."""
        real, self._unlocked = self._path.resolve(), None
        has_log, has_index = (Path(f"{real}{suffix}").exists() for suffix in ("-wal", "-shm"))
        if (has_log and has_index) or os.access(real.parent, os.W_OK):
            return "mode=ro"
        self._unlocked = self._state_of_files()
        return "mode=ro&vfs=unix-none" if has_log else "mode=ro&immutable=1"

    def _state_of_files(self) -> list[tuple[int, int]]:
        files = (self._path, Path(f"{self._path.resolve()}-wal"))
        return [(status.st_size, status.st_mtime_ns) for status in (each.stat() for each in files if each.exists())]

    def is_taken(self, connection: Connection) -> bool:
        return bool(inspect(connection).get_table_names())

    def prepare_to_write(self, connection: Connection) -> None:
        self._room = Room(self._path)
        page_size = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "journal_size_limit = 16777216",
            f"wal_autocheckpoint = {self._room.pages_between_checkpoints(page_size)}",
            "schema_version",  # SQLite opens the log for the first read.
        ):
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()
        connection.commit()
        self._files = WriterFiles(self._path, self._opened, _file_of(connection))

    @contextmanager
    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> Iterator[None]:
        file = _file_of(connection)
        self._check_files()  # SQLite must not touch an index that was cut short.
        with connection.begin(), _interrupting_after(None if writing else limit, file):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            before = Pages.of(file) if writing and self._room and self._room.prepare() else None
            yield
            if writing:
                self._check_files()  # A commit would hide the hole in a log that was cut short.
            if before:
                self._check_growth(before, Pages.of(file))
        if writing or self._unlocked:
            self._check_files()  # Only this shows that a new process would find the commit.

    def _check_files(self) -> None:
        if self._files and (problem := self._files.problem()):
            raise StoreError(self.name, problem)
        if self._unlocked and self._unlocked != self._state_of_files():
            raise StoreError(self.name, "changed while it was being read from a read-only folder; try again")

    def _check_growth(self, before: Pages, after: Pages) -> None:
        """A write that frees pages always passes, even if it first needed a new one."""
        grew = after.total > before.total and after.used > before.used
        if grew and self._room and not self._room.holds(after.total * after.size):
            raise StoreError(self.name, _PROBLEMS[sqlite3.SQLITE_FULL])

    def rescue(self) -> bool:
        if self._room:
            self._room.release()
        with suppress(OSError, sqlite3.Error):
            return self._files is None or self._files.rescue()
        return True

    def close(self, connection: Connection) -> None:
        files, self._files = self._files, None
        if files:
            with suppress(OSError, sqlite3.Error):
                files.close()
        connection.invalidate()  # This tries no rollback, which would fail if the file is already closed.
        connection.close()
        close_removed_indexes()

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
        real = self._path.resolve()
        needed = (real.parent, real, Path(f"{real}-wal"), Path(f"{real}-shm"))
        if not all(os.access(each, os.W_OK) for each in needed if each.exists()):
            raise StoreError(self.name, _NOT_WRITABLE)
        pages = Pages.of(_file_of(connection)) if connection else Pages(0, 0, 0)
        size = pages.used * pages.size + _ROOM_TO_RECORD
        disk = os.statvfs(real.parent)
        has_room = size <= pages.total * pages.size or Room(real).holds(size)
        if not has_room or (disk.f_blocks and not disk.f_bavail):
            raise StoreError(self.name, _PROBLEMS[sqlite3.SQLITE_FULL])

    def risks(self, connection: Connection) -> list[Risk]:
        return []
