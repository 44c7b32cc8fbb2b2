"""A store in one SQLite file, whose write-ahead log lets commands read while the daemon writes.

SQLite is trusted with its own files. A writer adds two checks that SQLite does not make:

- Its files must still be the ones that it opened. SQLite goes on writing to a file that was removed, and reports
  success, although no other process would find those commits.
- The database stops growing while little of the disk is free, because pruning needs room for the log too.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, FunctionElement, NullPool, Table, create_engine, inspect
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import Insert

from kueue_gc.history.store.backend import LOCK_WAIT, NAME_IS_TAKEN, DiskFull, NoStoreYet, Risk, StoreError

_NOT_WRITABLE = "cannot be written; check the permissions of the file and its folder, and that the volume is writable"
_STEPS_BETWEEN_LOOKS = 200_000
_KEPT_FREE = 32 * 2**20  # A small disk keeps only a quarter free.
_ENOUGH_TO_RECORD = 2**20  # On a full disk, `doctor` wants this many bytes of free pages inside the file.
_MOUNTS = Path("/proc/self/mountinfo")
_NETWORK_FILESYSTEMS = {"nfs": "NFS", "nfs4": "NFS", "cifs": "SMB", "smb3": "SMB"}
_PROBLEMS = {
    sqlite3.SQLITE_INTERRUPT: "did not answer in time",
    sqlite3.SQLITE_BUSY: f"is locked by another program, and stayed so for {LOCK_WAIT}s",
    sqlite3.SQLITE_FULL: "the disk is full; make room, or shorten history.keep and run `kueue-gc store prune`",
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


def path_of(url: str) -> Path:
    return Path(os.path.expanduser(url)).absolute()  # noqa: PTH111 (Path's own raises for an unknown user.)


def network_filesystem(path: Path) -> str | None:
    """Gives "NFS" or "SMB" if the file is, or would be made, on one. Only Linux tells."""
    with suppress(OSError):
        device = (path if path.exists() else path.resolve().parent).stat().st_dev
        for mount in _MOUNTS.read_text(errors="replace").splitlines():
            if mount.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return _NETWORK_FILESYSTEMS.get(mount.partition(" - ")[2].split()[0])
    return None


def _connect(open_file: Callable[[], sqlite3.Connection]) -> Connection:
    return create_engine("sqlite://", creator=open_file, poolclass=NullPool).connect()


def _file_of(connection: Connection) -> sqlite3.Connection:
    file = connection.connection.driver_connection
    assert isinstance(file, sqlite3.Connection)
    return file


class _Pages(NamedTuple):
    total: int
    used: int
    size: int


def _pages(file: sqlite3.Connection) -> _Pages:
    query = "SELECT page_count, page_count - freelist_count, page_size"
    return _Pages(*file.execute(f"{query} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone())


class SqliteBackend:
    def __init__(self, url: str) -> None:
        self._path = path_of(url)
        self.name = str(self._path)
        self._opened: os.stat_result
        self._files: dict[Path, os.stat_result] = {}  # A writer has these open: the database, its log and its index.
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

        connection = _connect(open_file)
        self._opened = self._path.stat()
        return connection

    def _options_for_reading(self) -> str:
        """SQLite's locks need the log and its index. A backup on a read-only mount may lack them, and has no writer."""
        self._unlocked = None
        has_log, has_index = (each.exists() for each in self._log_and_index())
        if (has_log and has_index) or os.access(self._path.resolve().parent, os.W_OK):
            return "mode=ro"
        self._unlocked = self._state_of_files()
        return "mode=ro&vfs=unix-none" if has_log else "mode=ro&immutable=1"

    def _state_of_files(self) -> list[tuple[int, int]]:
        files = (self._path, self._log_and_index()[0])
        return [(status.st_size, status.st_mtime_ns) for status in (each.stat() for each in files if each.exists())]

    def back_up(self, connection: Connection, target: sqlite3.Connection) -> None:
        """Copies the file as it is, in whatever format, and closes the connection."""
        try:
            with self.transaction(connection, False, None):
                connection.exec_driver_sql("PRAGMA schema_version").close()  # This waits for a lock, within a limit.
                _file_of(connection).backup(target)
        finally:
            self._unlocked = None
            self.close(connection)

    def temporary_copy(self, connection: Connection) -> Connection:
        """Closes the connection, and gives one to a copy. SQLite removes the copy, even if the process is killed."""
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        copy.execute("PRAGMA foreign_keys = ON")
        self.back_up(connection, copy)
        return _connect(lambda: copy)

    def is_taken(self, connection: Connection) -> bool:
        return bool(inspect(connection).get_table_names())

    def prepare_to_write(self, connection: Connection) -> None:
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "journal_size_limit = 16777216",
            "schema_version",  # SQLite opens the log for the first read.
        ):
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()
        connection.commit()
        self._files = {self._path: self._opened} | {each: each.stat() for each in self._log_and_index()}

    def _log_and_index(self) -> tuple[Path, Path]:
        real = self._path.resolve()  # SQLite keeps both beside the target of a link.
        return Path(f"{real}-wal"), Path(f"{real}-shm")

    @contextmanager
    def transaction(self, connection: Connection, writing: bool, limit: float | None) -> Iterator[None]:
        self._check_files()
        file, deadline = _file_of(connection), time.monotonic() + (limit or 0)
        # A timer would miss the moments between statements, so SQLite itself looks at the clock as it works.
        is_late = (lambda: time.monotonic() > deadline) if limit and not writing else None
        file.set_progress_handler(is_late, _STEPS_BETWEEN_LOOKS)
        with connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            before = _pages(file) if writing and self._files else None
            yield
            if before:
                self._check_room(before, _pages(file))
        if writing or self._unlocked:
            self._check_files()  # Only this shows that a new process would find the commit.

    def _check_room(self, before: _Pages, after: _Pages) -> None:
        """The file grows only after the commit. If it then cannot, the log stays full, and not even pruning works."""
        growth = (after.total - before.total) * after.size
        # A write that frees pages always passes, even if it first needed a new one.
        if growth > 0 and after.used > before.used and self._is_disk_full(growth):
            raise DiskFull(self.name, _PROBLEMS[sqlite3.SQLITE_FULL])

    def _is_disk_full(self, growth: int = 0) -> bool:
        disk = shutil.disk_usage(self._path.resolve().parent)
        return disk.free - growth < min(_KEPT_FREE, disk.total // 4)

    def _lost_file(self) -> Path | None:
        for path, opened in self._files.items():
            try:
                now = path.stat()
            except OSError:
                return path
            if not os.path.samestat(now, opened) or (path == self._path and not now.st_size):
                return path
        return None

    def _check_files(self) -> None:
        if lost := self._lost_file():
            raise StoreError(self.name, f"{lost.name} was removed or replaced while it was in use")
        if self._unlocked and self._unlocked != self._state_of_files():
            raise StoreError(self.name, "changed while it was being read from a read-only folder; try again")

    def prepare_to_close(self, connection: Connection) -> bool:
        """Only this connection can reach the commits in a removed log, so it first moves them into the database."""
        if not self._lost_file() or connection.invalidated:
            return True
        try:
            is_blocked, _, _ = _file_of(connection).execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.Error as error:
            return error.sqlite_errorcode != sqlite3.SQLITE_FULL
        return not is_blocked

    def close(self, connection: Connection) -> None:
        connection.close()

    def lock_for_migration(self, connection: Connection) -> None:
        """Every writing transaction has the file to itself."""

    def upsert(self, table: Table, key: list[str]) -> Insert:
        statement = insert(table)
        changed = {each.name: each for each in statement.excluded if each.name not in (*key, "id")}
        if not changed:
            return statement.on_conflict_do_nothing(index_elements=key)
        return statement.on_conflict_do_update(index_elements=key, set_=changed)

    def describe(self, error: BaseException) -> str:
        if str(error).endswith(" already exists"):  # SQLite has no code for this.
            return f"{error}, and {NAME_IS_TAKEN}"
        return _PROBLEMS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))

    def check_writable(self, connection: Connection | None) -> None:
        folder = self._path.resolve().parent
        if not all(os.access(each, os.W_OK) for each in (folder, self._path, *self._log_and_index()) if each.exists()):
            raise StoreError(self.name, _NOT_WRITABLE)
        pages = _pages(_file_of(connection)) if connection else _Pages(0, 0, 0)
        has_free_pages = (pages.total - pages.used) * pages.size >= _ENOUGH_TO_RECORD
        if self._is_disk_full() and not (has_free_pages and shutil.disk_usage(folder).free):
            raise StoreError(self.name, _PROBLEMS[sqlite3.SQLITE_FULL])

    def risks(self, connection: Connection) -> list[Risk]:
        return []
