"""A new SQLite file is written as a draft, so that a file under the real name is always whole."""

import glob
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kueue_gc.history.store.backend import StoreError

_DRAFT = ".kueue-gc-draft-"


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Gives the draft's path. If the block ends well, with the draft closed, the draft becomes `path`."""
    draft = path.with_name(f"{path.name}{_DRAFT}{secrets.token_hex(4)}")
    _remove_all(path.with_name(path.name + _DRAFT))  # A copy that was killed has left its draft.
    try:
        yield draft
        _publish(draft, path)
    finally:
        _remove_all(draft)


def _publish(draft: Path, path: Path) -> None:
    try:
        # Without a write-ahead log the backup is one file, and reading it needs no right to write beside it.
        with closing(sqlite3.connect(f"{draft.as_uri()}?mode=rw", uri=True)) as file:
            file.execute("PRAGMA journal_mode = DELETE")
        if path.exists():
            raise StoreError(str(path), "was made by something else during the copy; it was left untouched")
        # SQLite would apply the log of an earlier file of this name to the new one.
        for suffix in ("-wal", "-shm", "-journal"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        draft.rename(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(str(path), f"cannot be written: {error}") from None


def _remove_all(prefix: Path) -> None:
    for file in prefix.parent.glob(f"{glob.escape(prefix.name)}*"):
        with suppress(OSError):
            file.unlink()
