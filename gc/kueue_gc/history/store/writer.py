"""The recorder's side of a store."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
from sqlalchemy import Connection, delete, func, insert, select

from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.lives.ledger import OvertakenError, Present
from kueue_gc.history.lives.life import Life
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.rows import read_lives, run_rows, workload_row
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import deleting, prunings, recordings, runs, workloads

T = TypeVar("T")

_STEP = 500  # rows to a statement, and records to one call of `prune`


def open_ledger(settings: Settings) -> "StoreLedger":
    """Raises ConfigError for settings that cannot work. The store itself is opened, or made, on first use."""
    check_cluster_name(settings)

    def read_url() -> str:
        try:
            return settings.history.read_url()
        except ConfigError as error:  # it could be read at the start, so it may come back
            raise OperationError(str(error)) from None

    return StoreLedger(Database(read_url, writer=True), settings.cluster_name)


def check_cluster_name(settings: Settings) -> None:
    if is_postgresql(settings.history.read_url()) and not settings.cluster_name:
        raise ConfigError(NEEDS_CLUSTER_NAME)


class StoreLedger:
    """A `Ledger`. It loads by UID whatever the cluster, so that a record follows a change of clusterName."""

    def __init__(self, database: Database, cluster: str | None) -> None:
        self._database, self._cluster = database, cluster or ""
        self._own = workloads.c.cluster == self._cluster

    def load(self, uids: Collection[str]) -> dict[str, Life]:
        found: dict[str, Life] = {}
        with self._database.transaction() as connection:
            for some in _in_steps(list(uids)):
                rows = connection.execute(select(workloads).where(workloads.c.uid.in_(some))).mappings().all()
                found.update((life.uid, life) for life in read_lives(connection, rows))
        return found

    def versions(self, uids: Collection[str]) -> dict[str, tuple[str, bool]]:
        with self._database.transaction() as connection:
            return _versions(connection, list(uids))

    def load_named(self, namespace: str, name: str) -> list[Life]:
        query = select(workloads).where(workloads.c.name == name, workloads.c.namespace == namespace)
        query = query.where(Unindexed(workloads.c.cluster) == self._cluster)
        with self._database.transaction() as connection:
            return read_lives(connection, connection.execute(query).mappings().all())

    def save(self, lives: Collection[Life], loaded: Mapping[str, Life] | None = None) -> None:
        with self._database.transaction(writing=True) as connection:
            if loaded is not None:
                before = (loaded[life.uid] for life in lives if life.uid in loaded)
                expected = {life.uid: (life.resource_version, life.removed_at is not None) for life in before}
                if _versions(connection, [life.uid for life in lives], lock=True) != expected:
                    raise OvertakenError
            upsert = self._database.backend.upsert(workloads, ["uid"])
            for some in _in_steps(list({life.uid: life for life in lives}.values())):
                connection.execute(upsert, [workload_row(life, self._cluster) for life in some])
                query = select(workloads.c.uid, workloads.c.id).where(workloads.c.uid.in_([life.uid for life in some]))
                ids = {row.uid: row.id for row in connection.execute(query)}
                connection.execute(delete(runs).where(runs.c.workload_id.in_(ids.values())))
                if rows := [row for life in some for row in run_rows(life, ids[life.uid])]:
                    connection.execute(insert(runs), rows)

    def present(self) -> Iterator[Present]:
        query = select(*workloads.c["uid", "namespace", "resource_version"])
        query = query.where(self._own, workloads.c.removed_at.is_(None))
        with self._database.transaction() as connection:
            yield from (Present(*row) for row in connection.execute(query.execution_options(yield_per=_STEP)))

    def note_deleting(self, reasons: Mapping[str, str]) -> None:
        row = {"cluster": self._cluster, "reasons": msgspec.json.encode(dict(reasons)).decode()}
        with self._database.transaction(writing=True) as connection:
            connection.execute(self._database.backend.upsert(deleting, ["cluster"]), row)

    def deleting(self) -> dict[str, str]:
        with self._database.transaction() as connection:
            reasons = connection.scalar(select(deleting.c.reasons).where(deleting.c.cluster == self._cluster))
            return msgspec.json.decode(reasons or "{}", type=dict[str, str])

    def note_recording(self, since: float, until: float) -> None:
        with self._database.transaction(writing=True) as connection:
            upsert = self._database.backend.upsert(recordings, ["cluster", "started_at"])
            connection.execute(upsert, {"cluster": self._cluster, "started_at": since, "ended_at": until})

    def recorded_until(self) -> float | None:
        query = select(func.max(recordings.c.ended_at)).where(recordings.c.cluster == self._cluster)
        with self._database.transaction() as connection:
            until: float | None = connection.scalar(query)
        return until

    def prune(self, removed_before: float) -> int:
        due = (self._own, workloads.c.removed_at < removed_before)
        oldest = select(*workloads.c["id", "removed_at"]).where(*due).order_by(workloads.c.removed_at).limit(_STEP)
        with self._database.transaction(writing=True) as connection:
            rows = connection.execute(oldest.with_for_update()).all()
            if not rows:
                return 0
            connection.execute(delete(workloads).where(workloads.c.id.in_([row.id for row in rows])))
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


def _versions(connection: Connection, uids: Sequence[str], lock: bool = False) -> dict[str, tuple[str, bool]]:
    query = select(*workloads.c["uid", "resource_version", "removed_at"])
    query = query.with_for_update() if lock else query
    return {
        uid: (version, removed_at is not None)
        for some in _in_steps(uids)
        for uid, version, removed_at in connection.execute(query.where(workloads.c.uid.in_(some)))
    }


def _in_steps(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _STEP] for start in range(0, len(items), _STEP))
