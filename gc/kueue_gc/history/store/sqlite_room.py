"""This keeps enough of the disk free that a full store can still be pruned.

Dropping records is a write too, and needs room for the log. So the database stops growing a little before the disk is
full, and then only uses the pages that pruning frees. In case something else fills the disk, a writer also holds that
much room in a file without a name, and gives it up when it is needed.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

_HEADROOM = 32 * 2**20  # A disk of under four times this many bytes keeps a quarter free.
_USUAL_CHECKPOINT = 1000  # By default SQLite empties its log when it has this many pages.


class Pages(NamedTuple):
    total: int
    used: int
    size: int

    @classmethod
    def of(cls, file: sqlite3.Connection) -> "Pages":
        query = "SELECT page_count, page_count - freelist_count, page_size"
        return cls(*file.execute(f"{query} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone())


class Room:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        disk = os.statvfs(self._path.parent)
        self._headroom = min(_HEADROOM, disk.f_blocks * disk.f_frsize // 4)  # It is 0 where the size is unknown.
        self._reserve: IO[bytes] | None = None

    def pages_between_checkpoints(self, page_size: int) -> int:
        return min(_USUAL_CHECKPOINT, self._headroom // 4 // page_size) or _USUAL_CHECKPOINT

    def prepare(self) -> bool:
        """Takes or gives up the reserve before a write. Returns True if the write must be watched for growth."""
        free = self._free()
        if free < self._headroom:
            self.release()
        elif self._reserve is None and free > 2.25 * self._headroom > 0 and sys.platform == "linux":
            with suppress(OSError):
                self._reserve = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
                os.posix_fallocate(self._reserve.fileno(), 0, self._headroom)
        return free < 4 * self._headroom

    def holds(self, size: int) -> bool:
        """Says whether a database of this many bytes leaves the headroom. The log may be using half of that."""
        growth = size - _size_of(self._path)
        log = min(_size_of(Path(f"{self._path}-wal")), self._headroom // 2)
        reserve = self._headroom if self._reserve else 0
        return not self._headroom or self._free() + log + reserve - growth >= self._headroom

    def release(self) -> None:
        reserve, self._reserve = self._reserve, None
        if reserve:
            reserve.close()

    def _free(self) -> int:
        disk = os.statvfs(self._path.parent)
        return disk.f_bavail * disk.f_frsize


def _size_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
