"""`store copy` copies one moment of a store into another store, a few rows at a time.

The source is opened only for reading. A store that exists takes the copy in one transaction. A new file is written as
a draft under another name, and gets its own once it is complete. It keeps the records' ids. Any other target numbers
them itself, so its sequence stays right. Each has its own identity.
"""

import glob
import os
import secrets
import sqlite3
import uuid
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, Table, insert, select
from sqlalchemy.exc import DBAPIError

from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.store.backend import DiskFull, NoStoreYet, StoreError
from kueue_gc.history.store.clusters import count_records, in_words
from kueue_gc.history.store.database import backend_for
from kueue_gc.history.store.renaming import move_cluster, refuse_to_join_two_clusters
from kueue_gc.history.store.sqlite import SqliteBackend
from kueue_gc.history.store.steps import STEP, Transaction, reading, writing
from kueue_gc.history.store.tables import (
    FORMAT,
    byte_resources,
    clusters,
    metadata,
    runs,
    store_identity,
    stretch_keys,
    stretches,
    waits,
    workloads,
)

Rows = list[dict[str, Any]]

_DRAFT = ".kueue-gc-draft-"
_PARTS_OF_A_RECORD = (runs, stretches, waits)


class Copy:
    """Only `apply` writes. The constructor counts, and raises an error if the copy must not be made."""

    def __init__(self, source: str, target: str, cluster_name: str | None) -> None:
        self._source, self._target, self._name = source, target, cluster_name or ""
        self._backend = backend_for(target)
        self.target, self.target_format = self._backend.name, FORMAT
        with reading(source) as database, database.transaction() as connection:
            self.source, self.source_format = database.backend.name, database.stored_format
            self.clusters = count_records(connection)
            if self._name:
                refuse_to_join_two_clusters(connection, self.source, "", self._name)
        self._is_new_file = not is_postgresql(target) and not Path(self.target).exists()
        is_a_second_file = not (is_postgresql(source) or is_postgresql(target) or self._is_new_file)
        if source == target or (is_a_second_file and Path(self.target).samefile(self.source)):
            raise ConfigError("TARGET: is the store itself; name another")
        # A backup that is made before an upgrade must be a way back, whichever release makes it.
        self.keeps_older_format = self.source_format != FORMAT and self._is_new_file and not self._name
        taken: Collection[str] = ()
        with suppress(NoStoreYet), reading(target) as database, database.transaction() as connection:
            taken, self.target_format = count_records(connection), database.stored_format
        self._refuse_to_merge(self.clusters, taken)
        self._record_ids: dict[int, int] = {}  # These two map the source's ids to the target's, for one step.
        self._key_ids: dict[int, int] = {}

    def apply(self, on_progress: Callable[[int], None] = lambda records: None) -> int:
        """Returns the number of records that it copied."""
        if not self._is_new_file:
            with writing(self._target) as database, database.transaction(writing=True) as connection:
                return self._write(lambda: nullcontext(connection), on_progress)
        self.remove_drafts()  # A copy that was killed has left its own.
        draft = Path(f"{self.target}{_DRAFT}{secrets.token_hex(4)}")
        try:
            if self.keeps_older_format:
                copied = self._back_up(draft)
            else:
                with writing(str(draft)) as database:
                    copied = self._write(partial(database.transaction, writing=True), on_progress)
            _publish(draft, Path(self.target))
        except DiskFull:  # Its own advice is to prune, which would erase records and free none of the disk.
            raise StoreError(self.target, "its disk has no room for the copy; free some, or name another") from None
        except (OSError, sqlite3.Error, DBAPIError) as error:
            raise StoreError(self.target, f"cannot be written: {getattr(error, 'orig', error)}") from None
        finally:
            self.remove_drafts()
        return copied

    def remove_drafts(self) -> None:
        target = Path(self.target)
        for file in target.parent.glob(f"{glob.escape(target.name)}{_DRAFT}*") if self._is_new_file else ():
            with suppress(OSError):
                file.unlink()

    def _refuse_to_merge(self, names: Collection[str], taken: Collection[str]) -> None:
        new_names = {name or self._name for name in names}
        if "" in new_names and is_postgresql(self._target):
            raise ConfigError(f"{NEEDS_CLUSTER_NAME}; name the records that have none with --cluster-name")
        if both := sorted(new_names.intersection(taken)):
            raise StoreError(self.target, f"already has {in_words(both[0])}, and a copy never merges; name another")

    def _back_up(self, draft: Path) -> int:
        source = SqliteBackend(self._source)
        with closing(sqlite3.connect(draft, isolation_level=None)) as file:
            source.back_up(source.connect(writing=False), file)
            if file.execute("SELECT 1 FROM sqlite_master WHERE name = 'store_identity'").fetchall():
                file.execute("UPDATE store_identity SET id = ?", (str(uuid.uuid4()),))
            return int(file.execute("SELECT count(*) FROM workloads").fetchone()[0])

    def _write(self, transaction: Transaction, on_progress: Callable[[int], None]) -> int:
        with transaction() as connection:
            taken = count_records(connection)
        copied = 0
        with closing(_read(self._source)) as source:
            names = [row["cluster"] for row in next(source)[1]]
            self._refuse_to_merge(names, taken)  # Either store may have changed while the question waited.
            # Where the source has both no name and the new one, the two are joined as `rename-cluster` joins them.
            is_joined = bool(self._name) and {"", self._name} <= set(names)
            name = str(uuid.uuid4()) if is_joined else self._name
            for table, rows in source:
                for row in rows if "cluster" in table.c else ():
                    row["cluster"] = row["cluster"] or name
                with transaction() as connection:
                    self._add(connection, table, rows)
                copied += len(rows) if table is workloads else 0
                on_progress(copied)
        if is_joined:
            move_cluster(transaction, self._backend, name, self._name)
        return copied

    def _add(self, connection: Connection, table: Table, rows: Rows) -> None:
        if table is workloads:
            self._record_ids, self._key_ids = self._add_records(connection, rows), {}
        elif table is stretch_keys:
            self._key_ids |= _add_keys(connection, rows)
        elif table is byte_resources:
            connection.execute(self._backend.upsert(table, ["resource"]), rows)
        else:
            for row in rows:
                if table in _PARTS_OF_A_RECORD:
                    row["workload_id"] = self._record_ids[row["workload_id"]]
                if "key_id" in row:
                    row["key_id"] = self._key_ids[row["key_id"]]
                if table is clusters:
                    row["daemon_seen_at"] = None  # No daemon is recording into the copy.
            connection.execute(insert(table), rows)

    def _add_records(self, connection: Connection, rows: Rows) -> dict[int, int]:
        """Gives the id in the target for each id in the source."""
        source_ids = {row["uid"]: row["id"] if self._is_new_file else row.pop("id") for row in rows}
        in_target = select(*workloads.c["uid", "id", "cluster"]).where(workloads.c.uid.in_(source_ids))
        if twin := connection.execute(in_target.limit(1)).first():
            problem = f"already has some of these records, in {in_words(twin.cluster)}, and a copy never merges"
            raise StoreError(self.target, problem)
        connection.execute(insert(workloads), rows)
        return {source_ids[row.uid]: row.id for row in connection.execute(in_target)}


def _add_keys(connection: Connection, rows: Rows) -> dict[int, int]:
    """Adds those that an earlier step has not, and gives the id in the target for each id in the source."""
    by_source_id = {row.pop("id"): (row["cluster"], row["digest"]) for row in rows}
    query = select(*stretch_keys.c["cluster", "digest", "id"]).where(
        stretch_keys.c.cluster.in_({row["cluster"] for row in rows}),
        stretch_keys.c.digest.in_({row["digest"] for row in rows}),
    )

    def stored() -> dict[tuple[str, int], int]:
        return {(cluster, digest): key_id for cluster, digest, key_id in connection.execute(query).all()}

    ids = stored()
    if new := [row for row in rows if (row["cluster"], row["digest"]) not in ids]:
        connection.execute(insert(stretch_keys), new)
        ids = stored()
    return {source_id: ids[key] for source_id, key in by_source_id.items()}


def _read(url: str) -> Generator[tuple[Table, Rows], None, None]:
    """Yields a row for each cluster's name, and then every row of the store. Records are followed by their parts.

    This is a generator so that a failure here is put down to the source, and one in the caller to the target.
    """
    with reading(url) as database, database.transaction() as connection:

        def pages(table: Table, query: Select[Any]) -> Iterator[tuple[Table, Rows]]:
            with connection.execute(query, execution_options={"yield_per": STEP}) as result:
                names = list(map(str, result.keys()))
                for rows in result.partitions(STEP):
                    yield table, [dict(zip(names, row, strict=True)) for row in rows]

        yield clusters, [{"cluster": name} for name in count_records(connection)]
        for _, records in pages(workloads, select(workloads).order_by(workloads.c.id)):
            ids = [row["id"] for row in records]
            yield workloads, records
            for table in _PARTS_OF_A_RECORD:
                theirs = table.c.workload_id.in_(ids)
                if "key_id" in table.c:
                    is_used = stretch_keys.c.id.in_(select(table.c.key_id).where(theirs))
                    yield from pages(stretch_keys, select(stretch_keys).where(is_used))
                yield from pages(table, select(table).where(theirs))
        for table in metadata.sorted_tables:
            if table not in (workloads, *_PARTS_OF_A_RECORD, stretch_keys, store_identity):
                yield from pages(table, select(table))


def _publish(draft: Path, path: Path) -> None:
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
