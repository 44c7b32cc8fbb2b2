"""`store copy` copies one moment of a store into another store, a few rows at a time.

The source is opened only for reading, and an older format is read as its migration would leave it. A store that exists
takes the copy in one transaction. A new file is written under another name, and gets its own once it is whole. It
keeps the records' ids. Any other target numbers them itself, so its sequence stays right. Each has its own identity.
"""

import uuid
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, Table, insert, select

from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.store.backend import NoStoreYet, StoreError
from kueue_gc.history.store.clusters import count_records, in_words
from kueue_gc.history.store.database import backend_for
from kueue_gc.history.store.draft import draft_of
from kueue_gc.history.store.renaming import move_cluster
from kueue_gc.history.store.saving import rewrite_stretches
from kueue_gc.history.store.steps import STEP, Transaction, reading, writing
from kueue_gc.history.store.tables import (
    FORMAT,
    byte_resources,
    forgettings,
    prunings,
    quota_periods,
    recordings,
    runs,
    stretches,
    workloads,
)

Rows = list[dict[str, Any]]


class Copy:
    """Only `apply` writes. The constructor counts, and raises an error if the copy must not be made."""

    def __init__(self, source: str, target: str, cluster_name: str | None) -> None:
        self._source, self._target, self._name = source, target, cluster_name or ""
        with reading(source) as database, database.transaction() as connection:
            self.source = database.backend.name
            self.clusters = count_records(connection)
        self._backend = backend_for(target)
        self.target, self.target_format = self._backend.name, FORMAT
        self._is_new_file = not is_postgresql(target) and not Path(self.target).exists()
        is_a_second_file = not (is_postgresql(source) or is_postgresql(target) or self._is_new_file)
        if source == target or (is_a_second_file and Path(self.target).samefile(self.source)):
            raise ConfigError("TARGET: is the store itself; name another")
        taken: Collection[str] = ()
        with reading(target) as database:
            try:
                with database.transaction() as connection:
                    taken = count_records(connection)
                    self.target_format = database.stored_format
            except NoStoreYet:
                pass
        self._refuse_to_merge(self.clusters, taken)

    def apply(self, on_progress: Callable[[int], None] = lambda records: None) -> int:
        """Returns the number of records that it copied."""
        if self._is_new_file:
            with draft_of(Path(self.target)) as draft, writing(str(draft)) as transaction:
                return self._write(transaction, on_progress)
        with writing(self._target) as transaction, transaction() as connection:
            return self._write(lambda: nullcontext(connection), on_progress)

    def _refuse_to_merge(self, clusters: Collection[str], taken: Collection[str]) -> None:
        names = {cluster or self._name for cluster in clusters}
        if "" in names and is_postgresql(self._target):
            raise ConfigError(f"{NEEDS_CLUSTER_NAME}; name the records that have none with --cluster-name")
        if both := sorted(names.intersection(taken)):
            raise StoreError(self.target, f"already has {in_words(both[0])}, and a copy never merges; name another")

    def _write(self, transaction: Transaction, on_progress: Callable[[int], None]) -> int:
        with transaction() as connection:
            taken = count_records(connection)
        copied, ids = 0, dict[int, int]()
        with closing(_read(self._source)) as source:
            clusters = [row["cluster"] for row in next(source)[1]]
            self._refuse_to_merge(clusters, taken)  # Either store may have changed while the question waited.
            # Where the source has both no name and the new one, the two are joined as `rename-cluster` joins them.
            is_joined = bool(self._name) and {"", self._name} <= set(clusters)
            name = str(uuid.uuid4()) if is_joined else self._name
            for table, rows in source:
                for row in rows if "cluster" in table.c else ():
                    row["cluster"] = row["cluster"] or name
                with transaction() as connection:
                    if table is workloads:
                        ids = self._add_records(connection, rows)
                        copied += len(rows)
                    elif table is runs:
                        renumbered = [row | {"workload_id": ids[row["workload_id"]]} for row in rows]
                        connection.execute(insert(runs), renumbered)
                    elif table is stretches:
                        rewrite_stretches(connection, list(ids.values()))
                    elif table is byte_resources:
                        connection.execute(self._backend.upsert(table, ["resource"]), rows)
                    else:
                        connection.execute(insert(table), rows)
                on_progress(copied)
        if is_joined:
            move_cluster(transaction, name, self._name)
        return copied

    def _add_records(self, connection: Connection, rows: Rows) -> dict[int, int]:
        """Gives the id in the target for each id in the source."""
        source_ids = {row["uid"]: row["id"] if self._is_new_file else row.pop("id") for row in rows}
        in_target = select(*workloads.c["uid", "id", "cluster"]).where(workloads.c.uid.in_(source_ids))
        if twin := connection.execute(in_target.limit(1)).first():
            problem = f"already has some of these records, in {in_words(twin.cluster)}, and a copy never merges"
            raise StoreError(self.target, problem)
        connection.execute(insert(workloads), rows)
        return {source_ids[row.uid]: row.id for row in connection.execute(in_target)}


def _read(url: str) -> Generator[tuple[Table, Rows], None, None]:
    """Yields a row for each cluster's name, and then every row of the store. Runs follow the records that have them.

    This is a generator so that a failure here is put down to the source, and one in the caller to the target.
    """
    with reading(url) as database, database.transaction() as connection:
        yield recordings, [{"cluster": name} for name in count_records(connection)]
        for records in _pages(connection, select(workloads).order_by(workloads.c.id)):
            theirs = select(runs).where(runs.c.workload_id.in_([row["id"] for row in records]))
            yield workloads, records
            yield from ((runs, rows) for rows in _pages(connection, theirs))
            yield stretches, []
        for table, stored in (
            (recordings, recordings),
            (prunings, prunings),
            (forgettings, forgettings),
            (quota_periods, quota_periods),
            (byte_resources, byte_resources),
        ):
            yield from ((table, rows) for rows in _pages(connection, select(stored)))


def _pages(connection: Connection, query: Select[Any]) -> Iterator[Rows]:
    with connection.execute(query, execution_options={"yield_per": STEP}) as result:
        for rows in result.mappings().partitions(STEP):
            yield [dict(row) for row in rows]
