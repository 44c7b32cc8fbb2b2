"""This checks that a writer's open files are still those that a new process would find, and mends what it can.

A store is three files: the database, its log (-wal) with the latest commits, and the log's index (-shm). SQLite goes on
using one that was removed or cut short, and reports success. So each must still be the same file, and the log must have
the last commit that the index names. The index is also what tells damage from another process's checkpoint, which may
rightly empty the log. https://sqlite.org/walformat.html describes both.

Closing any descriptor of a file drops all of this process's locks on it. SQLite locks the database and the index, so
the database is never opened here, and an index is not closed until it has been removed.
"""

import os
import sqlite3
import struct
import threading
import weakref
from contextlib import closing, suppress
from pathlib import Path

_INDEX_HEADER = struct.Struct("=14xHI12x8s")  # It has the page size, the number of frames in the log, and their salt.
_BOTH_INDEX_HEADERS = 96
_LOG_HEADER, _FRAME_HEADER = 32, 24
_SALT_IN_LOG, _SALT_IN_FRAME = 16, 8


class _OpenFile:
    """Its descriptor is closed once nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path, self.descriptor = path, os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.opened = os.fstat(self.descriptor)

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self.descriptor, size, offset)


_indexes: list[_OpenFile] = []  # This keeps them open, as another connection of this process may have locks on one.
_indexes_lock = threading.Lock()


def close_removed_indexes() -> None:
    with _indexes_lock:
        _indexes[:] = [each for each in _indexes if os.fstat(each.descriptor).st_nlink]


def _open_index(path: Path) -> _OpenFile:
    with _indexes_lock:
        now = path.stat()
        index = next((each for each in _indexes if os.path.samestat(each.opened, now)), None)
        if index is None:
            _indexes.append(index := _OpenFile(path))
        return index


def _status(path: Path, of_file: os.stat_result) -> os.stat_result | None:
    """Gives None unless the path still leads to that file."""
    with suppress(FileNotFoundError):
        if os.path.samestat(now := path.stat(), of_file):
            return now
    return None


class WriterFiles:
    def __init__(self, path: Path, opened: os.stat_result, file: sqlite3.Connection) -> None:
        """The connection has already read in WAL mode. `opened` is the database's status when it connected."""
        self._path, self._opened, self._file = path, opened, file
        real = path.resolve()  # SQLite keeps the other two beside the target of a link.
        self._log, self._index = _OpenFile(Path(f"{real}-wal")), _open_index(Path(f"{real}-shm"))
        self._index_size, self._modified = 0, opened.st_mtime_ns

    def problem(self) -> str | None:
        """Says why a new process would not find what this one has committed. It costs a few system calls."""
        if not (database := _status(self._path, self._opened)):
            return "the file was removed or replaced while it was in use"
        if not database.st_size:
            return "the file was emptied while it was in use"
        if not _status(self._log.path, self._log.opened):
            return f"{self._log.path.name} was removed or replaced while it was in use"
        if not (index := _status(self._index.path, self._index.opened)):
            return f"{self._index.path.name} was removed or replaced while it was in use"
        if index.st_size < self._index_size:
            return f"{self._index.path.name} was cut short while it was in use"
        self._index_size = index.st_size
        if not self._log_is_whole():
            return f"{self._log.path.name} was cut short or overwritten while it was in use"
        if database.st_mtime_ns != self._modified:  # If that was no checkpoint, SQLite's cache would hide the change.
            self._modified = database.st_mtime_ns
            self._file.execute("PRAGMA shrink_memory")
        return None

    def _log_is_whole(self) -> bool:
        earlier = None
        # Another process may start the log afresh between two reads, and it changes the index first.
        while (header := self._index.read(_INDEX_HEADER.size, 0).ljust(_INDEX_HEADER.size, b"\0")) != earlier:
            page_size, frames, salt = _INDEX_HEADER.unpack(header)
            frame_size = _FRAME_HEADER + (65536 if page_size == 1 else page_size)
            end = _LOG_HEADER + frames * frame_size
            if not frames or (
                self._log.read(len(salt), _SALT_IN_LOG) == salt
                and self._log.read(len(salt), end - frame_size + _SALT_IN_FRAME) == salt
                and self._log.read(1, end - 1)
            ):
                return True
            earlier = header
        return False

    def rescue(self) -> bool:
        """Makes it safe to close the connection. Returns False while that would lose commits that can be saved."""
        if not self.problem():
            return True
        database = _status(self._path, self._opened)
        if database and not database.st_size:  # The log alone would make a database with holes.
            os.ftruncate(self._log.descriptor, 0)
        self._rebuild_index()
        if not database:
            for each in (self._log, self._index):  # SQLite would apply them to whatever file comes next.
                if _status(each.path, each.opened):
                    each.path.unlink()
            return self._checkpoint()  # A database that was only moved is then whole.
        if not _status(self._log.path, self._log.opened) and not self._has_another_log():
            try:
                return self._checkpoint()
            except sqlite3.Error as error:
                return error.sqlite_errorcode != sqlite3.SQLITE_FULL
        return True

    def close(self) -> None:
        """Closes the connection without harm to another writer's log, if there is one in the place of ours."""
        if self._has_another_log():
            # The last connection to close would copy our log into the database, and remove theirs. A reader does
            # neither, so one is made the last.
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as reader:
                reader.execute("PRAGMA schema_version")
                self._file.close()

    def _rebuild_index(self) -> None:
        """Has SQLite read the log again, as after a crash. A checkpoint would otherwise copy frames that are gone."""
        index = self._index.descriptor
        if os.fstat(index).st_size < self._index_size:  # SQLite has it mapped, so a read past its end would be fatal.
            os.ftruncate(index, self._index_size)
        os.pwrite(index, bytes(_BOTH_INDEX_HEADERS), 0)

    def _checkpoint(self) -> bool:
        is_blocked, _, _ = self._file.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_blocked

    def _has_another_log(self) -> bool:
        """Says whether another writer has begun a log in the place of ours. Only one of the two fits the database."""
        with suppress(FileNotFoundError):
            now = self._log.path.stat()
            return now.st_size > 0 and not os.path.samestat(now, self._log.opened)
        return False
