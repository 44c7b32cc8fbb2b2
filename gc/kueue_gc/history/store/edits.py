"""`store relabel`, `forget`, `prune` and `adopt` change what a store has of one cluster.

Each step locks the records that it changes. A daemon's save locks them too, and starts afresh if one differs from what
it loaded, so it cannot undo a step.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, tuple_, update

from kueue_gc.config.history import HistorySettings, format_keep
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.records.labels import relabelled
from kueue_gc.history.records.record import Record
from kueue_gc.history.store.backend import StoreError
from kueue_gc.history.store.clusters import count_records, in_words, read_entry, set_keep, set_uid
from kueue_gc.history.store.coverage import Coverage
from kueue_gc.history.store.database import backend_for
from kueue_gc.history.store.rows import read_records
from kueue_gc.history.store.saving import drop_unused_keys, save_records
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.steps import STEP, Transaction, in_steps, reading, repeat, writing
from kueue_gc.history.store.tables import clusters, forgettings, runs, workloads
from kueue_gc.history.store.writer import StoreWriter

_GONE = workloads.c.removed_at.is_not(None)


class Edit(ABC):
    """Only `apply` writes. The constructor counts what it would change, and raises an error if it must not."""

    def __init__(self, url: str, cluster: str) -> None:
        self._url, self._cluster, self._backend = url, cluster, backend_for(url)
        self.store = self._backend.name
        with reading(url) as database, database.transaction() as connection:
            self.stored_format = database.stored_format
            self.clusters = count_records(connection)
            # Otherwise a config without the daemon's clusterName would change nothing, and report success.
            if cluster not in self.clusters:
                others = " and ".join(map(in_words, sorted(self.clusters))) or "no other"
                raise StoreError(self.store, f"has nothing of {in_words(cluster)}; check clusterName. It has {others}")
            self._count(connection)

    def apply(self) -> int:
        """Returns the number of records that it changed."""
        with writing(self._url) as self._database:
            return self._apply(partial(self._database.transaction, writing=True))

    @abstractmethod
    def _count(self, connection: Connection) -> None: ...

    @abstractmethod
    def _apply(self, transaction: Transaction) -> int: ...


class _NamespaceEdit(Edit):
    def __init__(self, url: str, cluster: str, namespace: str) -> None:
        self._namespace = namespace
        self._in_cluster = Unindexed(workloads.c.cluster) == cluster
        self._own = (workloads.c.namespace == namespace) & self._in_cluster
        super().__init__(url, cluster)

    def _count(self, connection: Connection) -> None:
        self.in_other_clusters = _records(connection, workloads.c.namespace == self._namespace, ~self._in_cluster)


class NewLabel(NamedTuple):
    key: str
    value: str
    since: float | None
    until: float | None


class Relabelling(_NamespaceEdit):
    def __init__(self, url: str, cluster: str, namespace: str, label: NewLabel, overwrite: bool) -> None:
        self._label, self._overwrite = label, overwrite
        self.records = self.with_another_value = self._changed = 0
        self._read_until: Sequence[float] | None = None
        super().__init__(url, cluster, namespace)

    def _count(self, connection: Connection) -> None:
        super()._count(connection)
        recorded_until = Coverage(connection, time.time()).known_until(self._cluster)
        while records := self._next_records(connection, lock=False):
            for record in records:
                filled, overwritten = (relabelled(record, *self._label, overwrite) for overwrite in (False, True))
                self.with_another_value += overwritten != filled
                if (overwritten if self._overwrite else filled) != record:
                    self.records += 1
                    self._refuse_an_unrecorded_time(record, recorded_until)

    def _refuse_an_unrecorded_time(self, record: Record, recorded_until: float) -> None:
        """A change of labels ends a stretch, so a job that is still running would be billed until then."""
        known_until = max(record.seen_at, recorded_until)
        is_open = record.ended_at is None and record.unwatched_since is None
        for flag, moment in (("--since", self._label.since), ("--until", self._label.until)):
            if is_open and moment is not None and moment > known_until:
                raise ConfigError(
                    f"{flag}: {record.key} has not ended, and is recorded only up to {format_time(known_until)}; "
                    f"give no later time than that, or leave {flag} out"
                )

    def _apply(self, transaction: Transaction) -> int:
        self._read_until = None
        in_steps(transaction, self._step)
        with transaction() as connection:
            drop_unused_keys(connection, self._cluster)
        return self._changed

    def _step(self, connection: Connection) -> int:
        loaded = {record.uid: record for record in self._next_records(connection, lock=True)}
        records = (relabelled(record, *self._label, self._overwrite) for record in loaded.values())
        changed = [record for record in records if record != loaded[record.uid]]
        save_records(connection, self._backend, self._cluster, changed, loaded)
        self._changed += len(changed)
        return len(loaded)

    def _next_records(self, connection: Connection, lock: bool) -> list[Record]:
        order = workloads.c["created_at", "id"]
        query = select(workloads).where(self._own).order_by(*order).limit(STEP)
        if self._read_until:
            query = query.where(tuple_(*order) > tuple(self._read_until))
        rows = connection.execute(query.with_for_update() if lock else query).mappings().all()
        if rows:
            self._read_until = (rows[-1]["created_at"], rows[-1]["id"])
        return read_records(connection, rows, latest_runs=1)


class Forgetting(_NamespaceEdit):
    def _count(self, connection: Connection) -> None:
        super()._count(connection)
        self.records = _records(connection, self._own, _GONE)
        self.live = _records(connection, self._own, ~_GONE)
        naming = workloads.c.id.in_(select(runs.c.workload_id).where(*self._names_a_gone_workload()))
        self.naming_them = _records(connection, self._in_cluster, naming, ~(self._own & _GONE))

    def _names_a_gone_workload(self) -> tuple[ColumnElement[bool], ...]:
        """This includes a preemptor that has no record, as it was pruned, or erased before a kill."""
        preemptor = workloads.alias()
        is_live = select(preemptor.c.id).where(
            preemptor.c.uid == runs.c.preemptor_uid, preemptor.c.removed_at.is_(None)
        )
        return runs.c.preempted_by.startswith(f"{self._namespace}/"), ~is_live.correlate(runs).exists()

    def _apply(self, transaction: Transaction) -> int:
        """The records go first, or a daemon would find their names in them again."""
        with transaction() as connection:
            if connection.dialect.name == "sqlite":  # For the rest of this connection, it overwrites what it erases.
                connection.exec_driver_sql("PRAGMA secure_delete = ON").close()
        erased = in_steps(transaction, self._erase_records)
        in_steps(transaction, self._erase_names)
        with transaction() as connection:
            self.live = _records(connection, self._own, ~_GONE)
        return erased

    def _erase_records(self, connection: Connection) -> int:
        query = select(workloads.c.id, func.coalesce(workloads.c.ended_at, workloads.c.removed_at).label("end"))
        gone = query.where(self._own, _GONE)
        rows = connection.execute(gone.limit(STEP).with_for_update()).all()
        if rows:
            connection.execute(delete(workloads).where(workloads.c.id.in_([row.id for row in rows])))
            before = select(forgettings.c.forgotten_until).where(forgettings.c.cluster == self._cluster)
            until = max([*connection.scalars(before.with_for_update()), *(row.end for row in rows)])
            upsert = self._backend.upsert(forgettings, ["cluster"])
            connection.execute(upsert, {"cluster": self._cluster, "forgotten_until": until})
        # Keys hold the namespace's name and its labels. Finding the unused ones reads them all, so they go only with
        # the last records, and a command that is killed before that still has records to come back for.
        if connection.scalar(gone.limit(1)) is None:
            drop_unused_keys(connection, self._cluster)
        return len(rows)

    def _erase_names(self, connection: Connection) -> int:
        names_one = self._names_a_gone_workload()
        victims = select(workloads.c.id).where(self._in_cluster, runs.c.workload_id == workloads.c.id, *names_one)
        ids = connection.scalars(victims.limit(STEP).with_for_update(of=workloads)).all()
        connection.execute(update(runs).where(runs.c.workload_id.in_(ids), *names_one).values(preempted_by=None))
        return len(ids)


class Pruning(Edit):
    """Stores the configured `keep` if it is the shorter one, and drops the records that are past it."""

    def __init__(self, url: str, cluster: str, history: HistorySettings) -> None:
        self._keep, self._is_default = history.keep, "keep" not in history.model_fields_set
        self.removed_before = time.time() - history.keep  # It drops no more than it counted, however long that took.
        super().__init__(url, cluster)

    def _count(self, connection: Connection) -> None:
        self.stored_keep = read_entry(connection, self._cluster).keep
        self.stores_keep = self.stored_keep is None or self._keep < self.stored_keep
        if self.stores_keep and self._is_default:
            keep = format_keep(self._keep)
            raise ConfigError(
                f"history.keep is not set, and its default must not shorten history by accident. "
                f"Use the daemon's --config, or set KUEUE_GC_HISTORY__KEEP={keep} if you mean that"
            )
        is_past = workloads.c.removed_at < self.removed_before
        self.records = _records(connection, workloads.c.cluster == self._cluster, is_past)

    def _apply(self, transaction: Transaction) -> int:
        # The records go first, since on a full disk nothing else can be written.
        dropped = repeat(partial(StoreWriter(self._database, self._cluster).prune, self.removed_before))
        if self.stores_keep:
            with transaction() as connection:
                set_keep(connection, self._cluster, self._keep)
        return dropped


class Adoption(Edit):
    """Binds the name to the cluster whose kube-system has this UID."""

    def __init__(self, url: str, cluster: str, uid: str) -> None:
        self._uid = uid
        super().__init__(url, cluster)

    def _count(self, connection: Connection) -> None:
        self.stored_uid = read_entry(connection, self._cluster).uid
        self.open_records = _records(connection, workloads.c.cluster == self._cluster, ~_GONE)
        if self.stored_uid != self._uid:
            self._refuse_if_recorded(connection)

    def _apply(self, transaction: Transaction) -> int:
        with transaction() as connection:
            self._refuse_if_recorded(connection)
            set_uid(connection, self._cluster, self._uid)
        return 0

    def _refuse_if_recorded(self, connection: Connection) -> None:
        """Nobody records a cluster that is gone, nor one that is refused. So either means the wrong context."""
        either = select(clusters.c.cluster).where((clusters.c.cluster == self._cluster) | (clusters.c.uid == self._uid))
        for name in connection.scalars(either).all():
            if read_entry(connection, name).daemon_is_recording(time.time()):
                what = f"{in_words(name)} elsewhere" if name == self._cluster else f"this cluster as {in_words(name)}"
                advice = "check the context. If that daemon has just stopped, try again in a minute"
                raise StoreError(self.store, f"a daemon is recording {what}; {advice}")


def _records(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(workloads).where(*conditions)) or 0
