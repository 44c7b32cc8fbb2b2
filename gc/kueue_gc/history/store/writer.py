"""The recorder reads and writes a store through this."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import TypeVar

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, delete, select

from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.records.quota import QuotaSnapshot
from kueue_gc.history.records.record import Record
from kueue_gc.history.records.store import OvertakenError, Present
from kueue_gc.history.store import clusters
from kueue_gc.history.store.database import AroundMigration, Database, check_can_record
from kueue_gc.history.store.quota import save_quota
from kueue_gc.history.store.rows import read_records
from kueue_gc.history.store.saving import drop_unused_keys, save_records
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import (
    losses,
    prunings,
    recordings,
    store_identity,
    workloads,
)

T = TypeVar("T")

_STEP = 500  # A statement has this many rows at most, and one call of `prune` drops this many records.
_LATEST_RUNS = 8
# A daemon prunes every minute, but finding unused keys reads them all. A label that is new for each job makes millions.
_DROP_KEYS_EVERY = 3600


def open_store(
    settings: Settings, spare_daemon: bool = False, migrating: AroundMigration = nullcontext
) -> "StoreWriter":
    """Raises ConfigError for settings that cannot work. The store itself is opened, or made, on first use.

    With `spare_daemon` it does not migrate a store that a daemon is recording into.
    """
    check_can_record(settings)

    def read_url() -> str:
        try:
            return settings.history.read_url()
        except ConfigError as error:  # The URL could be read at the start, so it may come back.
            raise OperationError(str(error)) from None

    return StoreWriter(
        Database(read_url, writer=True, spare_daemon=spare_daemon, migrating=migrating), settings.cluster_name
    )


class StoreWriter:
    """One thread at a time uses it, though not always the same one.

    Each method raises an OperationError, with one clear line, if the store fails, and none waits without a limit. A
    call after a failure tries afresh. It loads by UID whatever the cluster, so that a record follows a change of
    clusterName.
    """

    def __init__(self, database: Database, cluster: str | None) -> None:
        self._database, self._cluster = database, cluster or ""
        self._own = workloads.c.cluster == self._cluster
        self._present: tuple[ColumnElement[bool], ...] = (self._own, workloads.c.removed_at.is_(None))
        self._keys_dropped_until = -math.inf

    def identity(self) -> str:
        with self._database.transaction() as connection:
            return str(connection.scalar(select(store_identity.c.id)))

    def load(self, uids: Collection[str], every_run: bool = True) -> dict[str, Record]:
        """Without `every_run` a record has only its latest runs, so that its age adds nothing to the cost."""
        with self._database.transaction() as connection:
            return _load(connection, list(uids), None if every_run else _LATEST_RUNS)

    def load_with_intents(self) -> dict[str, Record]:
        query = select(workloads.c.uid).where(*self._present, workloads.c.intent.is_not(None))
        with self._database.transaction() as connection:
            return _load(connection, connection.scalars(query).all(), _LATEST_RUNS)

    def load_named(self, namespace: str, name: str) -> list[Record]:
        query = select(workloads).where(workloads.c.name == name, workloads.c.namespace == namespace)
        query = query.where(Unindexed(workloads.c.cluster) == self._cluster)
        with self._database.transaction() as connection:
            return read_records(connection, connection.execute(query).mappings().all())

    def save(self, records: Collection[Record], loaded: Mapping[str, Record] | None = None) -> None:
        """Adds or replaces all of them or none. When it returns, they are on disk.

        `loaded` has the records that they were made from. OvertakenError is raised if any has changed in the store.
        """
        with self._database.transaction(writing=True) as connection:
            for some in _in_steps(list({record.uid: record for record in records}.values())):
                known = {} if loaded is None else self._lock_unchanged(connection, some, loaded)
                save_records(connection, self._database.backend, self._cluster, some, known)

    def _lock_unchanged(
        self, connection: Connection, records: Sequence[Record], loaded: Mapping[str, Record]
    ) -> dict[str, Record]:
        """Gives those of the loaded records that are under this cluster's name. It raises if any has changed."""
        query = select(workloads).where(workloads.c.uid.in_([record.uid for record in records])).with_for_update()
        rows = connection.execute(query).mappings().all()
        stored = {record.uid: record for record in read_records(connection, rows, latest_runs=_LATEST_RUNS)}
        if stored != {record.uid: _with_latest_runs(loaded[record.uid]) for record in records if record.uid in loaded}:
            raise OvertakenError
        return {uid: loaded[uid] for uid, row in zip(stored, rows, strict=True) if row["cluster"] == self._cluster}

    def present(self, namespace: str | None = None) -> Iterator[Present]:
        """Yields the records without `removed_at`. The caller must read to the end before using the store again."""
        is_live = workloads.c.ended_at.is_(None) & workloads.c.unwatched_since.is_(None)
        query = select(*workloads.c["uid", "namespace", "name"], is_live).where(*self._present)
        if namespace:
            query = query.where(workloads.c.namespace == namespace)
        with self._database.transaction() as connection:
            yield from (Present._make(row) for row in connection.execute(query.execution_options(yield_per=_STEP)))

    def entry(self) -> clusters.ClusterEntry:
        with self._database.transaction() as connection:
            return clusters.read_entry(connection, self._cluster)

    def change_entry(self, before: clusters.ClusterEntry, after: clusters.ClusterEntry) -> None:
        with self._database.transaction(writing=True) as connection:
            clusters.change_entry(connection, self._cluster, before, after)

    def note_loss(self, since: float, until: float) -> None:
        with self._database.transaction(writing=True) as connection:
            upsert = self._database.backend.upsert(losses, ["cluster", "started_at"])
            connection.execute(upsert, {"cluster": self._cluster, "started_at": since, "ended_at": until})

    def note_recording(self, since: float, until: float) -> None:
        """Stores a period, or a mere moment, in which everything was recorded. The same `since` again extends it."""
        with self._database.transaction(writing=True) as connection:
            upsert = self._database.backend.upsert(recordings, ["cluster", "started_at"])
            connection.execute(upsert, {"cluster": self._cluster, "started_at": since, "ended_at": until})

    def note_quota(self, snapshot: QuotaSnapshot) -> None:
        save_quota(self._database, self._cluster, snapshot)

    def recorded_until(self) -> float | None:
        with self._database.transaction() as connection:
            return clusters.recorded_until(connection, self._cluster)

    def other_names(self, live_uids: Sequence[str]) -> set[str]:
        with self._database.transaction() as connection:
            return clusters.other_names(connection, self._cluster, live_uids)

    def has_cluster(self, name: str) -> bool:
        with self._database.transaction() as connection:
            return clusters.has_cluster(connection, name)

    def prune(self, removed_before: float) -> int:
        due = (self._own, workloads.c.removed_at < removed_before)
        oldest = select(*workloads.c["id", "removed_at"]).where(*due).order_by(workloads.c.removed_at).limit(_STEP)
        with self._database.transaction(writing=True) as connection:
            rows = connection.execute(oldest.with_for_update()).all()
            if not rows:
                return 0
            connection.execute(delete(workloads).where(workloads.c.id.in_([row.id for row in rows])))
            if len(rows) < _STEP and removed_before >= self._keys_dropped_until + _DROP_KEYS_EVERY:
                self._keys_dropped_until = removed_before  # If it takes too long, the next try prunes without it.
                drop_unused_keys(connection, self._cluster)
            before = connection.scalar(select(prunings.c.pruned_until).where(prunings.c.cluster == self._cluster))
            until = max(before or 0.0, rows[-1].removed_at)
            upsert = self._database.backend.upsert(prunings, ["cluster"])
            connection.execute(upsert, {"cluster": self._cluster, "pruned_until": until})
            connection.execute(
                delete(recordings).where(recordings.c.cluster == self._cluster, recordings.c.ended_at < until)
            )
            return len(rows)

    def close(self) -> None:
        self._database.close()


def _load(connection: Connection, uids: Sequence[str], latest_runs: int | None) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for some in _in_steps(uids):
        rows = connection.execute(select(workloads).where(workloads.c.uid.in_(some))).mappings().all()
        found.update((record.uid, record) for record in read_records(connection, rows, latest_runs=latest_runs))
    return found


def _with_latest_runs(record: Record) -> Record:
    surplus = max(0, len(record.runs) - _LATEST_RUNS)
    return replace(record, runs=record.runs[surplus:], unloaded_runs=record.unloaded_runs + surplus)


def _in_steps(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _STEP] for start in range(0, len(items), _STEP))
