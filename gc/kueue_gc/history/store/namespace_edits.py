"""`store relabel` and `store forget` change the records of one namespace in one cluster.

Each step locks the records that it changes. A daemon's save locks them too, and starts afresh if one differs from what
it loaded, so it cannot undo a step.
"""

from collections.abc import Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, tuple_, update

from kueue_gc.history.lives.labels import relabelled
from kueue_gc.history.store.database import backend_for
from kueue_gc.history.store.rows import read_lives, workload_row
from kueue_gc.history.store.saving import rewrite_stretches
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.steps import STEP, in_steps, reading, writing
from kueue_gc.history.store.tables import forgettings, runs, workloads

_GONE = workloads.c.removed_at.is_not(None)


class _NamespaceEdit:
    """Only `apply` writes. The constructor counts what it would change."""

    def __init__(self, url: str, cluster: str, namespace: str) -> None:
        self._url, self._cluster, self._namespace = url, cluster, namespace
        self._in_cluster = Unindexed(workloads.c.cluster) == cluster
        self._own = (workloads.c.namespace == namespace) & self._in_cluster
        with reading(url) as database, database.transaction() as connection:
            self.store, self.format = database.backend.name, database.stored_format
            self.in_other_clusters = _count(connection, workloads.c.namespace == namespace, ~self._in_cluster)
            self._survey(connection)

    def _survey(self, connection: Connection) -> None:
        """Counts what the edit would change. The store may have any format."""
        raise NotImplementedError


class Relabelling(_NamespaceEdit):
    def __init__(self, url: str, cluster: str, namespace: str, label: tuple[str, str], overwrite: bool) -> None:
        (self._key, self._value), self._overwrite = label, overwrite
        self.records = 0
        self.with_another_value = 0
        self._done_until: Sequence[float] | None = None
        self._changed = 0
        super().__init__(url, cluster, namespace)

    def _survey(self, connection: Connection) -> None:
        query = select(workloads.c.labels).where(self._own).execution_options(yield_per=STEP)
        for labels in map(msgspec.json.decode, connection.scalars(query)):
            self.records += self._needs_it(labels)
            self.with_another_value += labels.get(self._key, self._value) != self._value

    def _needs_it(self, labels: dict[str, str]) -> bool:
        return self._key not in labels or (self._overwrite and labels[self._key] != self._value)

    def apply(self) -> int:
        """Returns the number of records that it changed."""
        with writing(self._url) as transaction:
            in_steps(transaction, self._step)
        return self._changed

    def _step(self, connection: Connection) -> int:
        order = workloads.c["created_at", "id"]
        query = select(workloads).where(self._own).order_by(*order).limit(STEP).with_for_update()
        if self._done_until:
            query = query.where(tuple_(*order) > tuple(self._done_until))
        rows = connection.execute(query).mappings().all()
        changes = []
        for row, life in zip(rows, read_lives(connection, rows, latest_runs=1), strict=True):
            self._done_until = (row["created_at"], row["id"])
            if self._needs_it(life.labels):
                new = workload_row(relabelled(life, self._key, self._value, None, None, self._overwrite), self._cluster)
                changes.append({"row": row["id"], "labels": new["labels"], "internal": new["internal"]})
        if changes:
            connection.execute(update(workloads).where(workloads.c.id == bindparam("row")), changes)
            rewrite_stretches(connection, [each["row"] for each in changes])
        self._changed += len(changes)
        return len(rows)


class Forgetting(_NamespaceEdit):
    def _survey(self, connection: Connection) -> None:
        self.records = _count(connection, self._own, _GONE)
        self.live = _count(connection, self._own, ~_GONE)
        naming = workloads.c.id.in_(select(runs.c.workload_id).where(*self._names_a_gone_workload()))
        self.naming_them = _count(connection, self._in_cluster, naming, ~(self._own & _GONE))

    def _names_a_gone_workload(self) -> tuple[ColumnElement[bool], ...]:
        """This includes a preemptor that has no record, as it was pruned, or erased before a kill."""
        preemptor = workloads.alias()
        is_live = select(preemptor.c.id).where(
            preemptor.c.uid == runs.c.preemptor_uid, preemptor.c.removed_at.is_(None)
        )
        return runs.c.preempted_by.startswith(f"{self._namespace}/"), ~is_live.correlate(runs).exists()

    def apply(self) -> int:
        """Returns how many records it erased. They go first, or a daemon would find their names in them again."""
        with writing(self._url) as transaction:
            erased = in_steps(transaction, self._erase_records)
            in_steps(transaction, self._erase_names)
            with transaction() as connection:
                self.live = _count(connection, self._own, ~_GONE)
        return erased

    def _erase_records(self, connection: Connection) -> int:
        _overwrite_what_is_erased(connection)
        query = select(workloads.c.id, func.coalesce(workloads.c.ended_at, workloads.c.removed_at).label("end"))
        rows = connection.execute(query.where(self._own, _GONE).limit(STEP).with_for_update()).all()
        if rows:
            connection.execute(delete(workloads).where(workloads.c.id.in_([row.id for row in rows])))
            before = select(forgettings.c.forgotten_until).where(forgettings.c.cluster == self._cluster)
            until = max([*connection.scalars(before.with_for_update()), *(row.end for row in rows)])
            upsert = backend_for(self._url).upsert(forgettings, ["cluster"])
            connection.execute(upsert, {"cluster": self._cluster, "forgotten_until": until})
        return len(rows)

    def _erase_names(self, connection: Connection) -> int:
        _overwrite_what_is_erased(connection)
        names_one = self._names_a_gone_workload()
        victims = select(workloads.c.id).where(self._in_cluster, runs.c.workload_id == workloads.c.id, *names_one)
        ids = connection.scalars(victims.limit(STEP).with_for_update(of=workloads)).all()
        connection.execute(update(runs).where(runs.c.workload_id.in_(ids), *names_one).values(preempted_by=None))
        return len(ids)


def _count(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(workloads).where(*conditions)) or 0


def _overwrite_what_is_erased(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON").close()
