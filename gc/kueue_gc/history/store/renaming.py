"""`store rename-cluster` moves a cluster's records and periods to another name, which may have some already."""

import math
import shlex
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, Table, delete, insert, select, update

from kueue_gc.config.history import NEEDS_CLUSTER_NAME, is_postgresql
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.records.apply import unwatched
from kueue_gc.history.records.store import NO_NAME
from kueue_gc.history.store.backend import Backend, StoreError
from kueue_gc.history.store.clusters import change_entry, count_records, in_words, read_entry, recorded_until
from kueue_gc.history.store.quota import QuotaPeriod, read_quota_periods
from kueue_gc.history.store.rows import read_records
from kueue_gc.history.store.saving import save_records
from kueue_gc.history.store.steps import STEP, Transaction, in_steps, reading, writing
from kueue_gc.history.store.tables import (
    clusters,
    forgettings,
    losses,
    prunings,
    quota_periods,
    recordings,
    stretch_keys,
    workloads,
)

# All of these are in seconds.
_RECENT = 300  # A cluster that was recorded so recently may still have a daemon, whose clock may differ from ours.
_WATCH_FOR = 6.0  # A daemon saves its progress every two seconds.
_LOOK_EVERY = 0.25


class Renaming:
    """Only `apply` writes. The constructor counts, and raises an error if the change must not be made."""

    def __init__(self, url: str, old: str, new: str, rebuilt: bool = False) -> None:
        if old == new:
            raise ConfigError("OLD and NEW are the same name")
        if not new and is_postgresql(url):
            raise ConfigError(NEEDS_CLUSTER_NAME)
        self._url, self._old, self._new = url, old, new
        with reading(url) as database:
            with database.transaction() as connection:
                self.store, self.stored_format = database.backend.name, database.stored_format
                if not rebuilt:
                    refuse_to_join_two_clusters(connection, self.store, old, new)
                self.clusters = count_records(connection)
                self._recorded_until = recorded_until(connection, old)
            is_recent = (self._recorded_until or 0) > time.time() - _RECENT
            deadline = time.monotonic() + (_WATCH_FOR if is_recent else 0)
            while time.monotonic() < deadline:
                time.sleep(_LOOK_EVERY)
                with database.transaction() as connection:
                    self._refuse_if_recorded_since(connection)

    def apply(self) -> int:
        with writing(self._url) as database:
            transaction = partial(database.transaction, writing=True)
            with transaction() as connection:
                self._refuse_if_recorded_since(connection)
            return move_cluster(transaction, database.backend, self._old, self._new)

    def _refuse_if_recorded_since(self, connection: Connection) -> None:
        if recorded_until(connection, self._old) not in (self._recorded_until, None):
            problem = f"{in_words(self._old)} is being recorded; stop its daemon, or give it the new clusterName first"
            raise StoreError(self.store, problem)


def refuse_to_join_two_clusters(connection: Connection, store: str, old: str, new: str) -> None:
    """The daemon of one would close the other's records, and its tenants could read them."""
    if len({read_entry(connection, name).uid for name in (old, new)} - {None}) > 1:
        command = shlex.join(("kueue-gc", "store", "rename-cluster", old or NO_NAME, new or NO_NAME, "--rebuilt"))
        problem = f"{in_words(old)} and {in_words(new)} are two clusters, as the UIDs of their kube-system differ"
        raise StoreError(store, f"{problem}; if the second is the first rebuilt, run `{command}`")


def move_cluster(transaction: Transaction, backend: Backend, old: str, new: str) -> int:
    """Returns the number of records that it moved. The periods move last, since the other steps go by them."""
    with transaction() as connection:
        old_until, new_until = (recorded_until(connection, name) or -math.inf for name in (old, new))
        _join_entries(connection, old, new)
    earlier, earlier_until = (old, old_until) if old_until < new_until else (new, new_until)
    if earlier_until > -math.inf:
        in_steps(transaction, lambda connection: _mark_unwatched(connection, backend, earlier, earlier_until))
    with transaction() as connection:
        connection.execute(update(stretch_keys).where(stretch_keys.c.cluster == old).values(cluster=new))
    some = select(workloads.c.id).where(workloads.c.cluster == old).limit(10 * STEP)
    move = update(workloads).where(workloads.c.id.in_(some)).values(cluster=new)
    moved = in_steps(transaction, lambda connection: connection.execute(move).rowcount)
    with transaction() as connection:
        _move_quota(connection, old, new, earlier, earlier_until)
        for periods in (recordings, losses):
            _move_periods(connection, periods, old, new)
        connection.execute(delete(clusters).where(clusters.c.cluster == old))
        for table, until in ((prunings, prunings.c.pruned_until), (forgettings, forgettings.c.forgotten_until)):
            either = table.c.cluster.in_((old, new))
            if times := connection.scalars(select(until).where(either).with_for_update()).all():
                connection.execute(delete(table).where(either))
                connection.execute(insert(table), {"cluster": new, until.name: max(times)})
    return moved


def _join_entries(connection: Connection, old: str, new: str) -> None:
    """The longer keep applies before any record moves, or the new name's daemon could prune it."""
    theirs, ours = read_entry(connection, old), read_entry(connection, new)
    keep = max((each.keep for each in (theirs, ours) if each.keep is not None), default=None)
    joined = replace(ours, uid=ours.uid or theirs.uid, keep=keep, label_keys=ours.label_keys or theirs.label_keys)
    if joined != ours:
        change_entry(connection, new, ours, joined)


def _mark_unwatched(connection: Connection, backend: Backend, cluster: str, until: float) -> int:
    """A Workload may have gone before the other name was recorded, and its run must not count for all that time."""
    unfinished = select(workloads).where(
        workloads.c.cluster == cluster,
        *(column.is_(None) for column in workloads.c["removed_at", "ended_at", "unwatched_since"]),
    )
    rows = connection.execute(unfinished.limit(STEP).with_for_update()).mappings().all()
    loaded = {record.uid: record for record in read_records(connection, rows, latest_runs=1)}
    save_records(connection, backend, cluster, [unwatched(record, until) for record in loaded.values()], loaded)
    return len(rows)


def _move_periods(connection: Connection, periods: Table, old: str, new: str) -> None:
    """Where both names have a period with the same start, the longer one stays."""
    other = periods.alias()
    same_start = select(other).where(other.c.started_at == periods.c.started_at)
    for name, longer in (
        (old, same_start.where(other.c.cluster == new, other.c.ended_at >= periods.c.ended_at)),
        (new, same_start.where(other.c.cluster == old)),
    ):
        connection.execute(delete(periods).where(periods.c.cluster == name, longer.exists()))
    connection.execute(update(periods).where(periods.c.cluster == old).values(cluster=new))


def _move_quota(connection: Connection, old: str, new: str, earlier: str, earlier_until: float) -> None:
    """Nobody ended the periods of the `earlier` name when its recording stopped, so they would count a second time."""
    periods = read_quota_periods(connection, (old, new))
    later_starts = (each.started_at for each in periods if each.cluster != earlier)
    taken_over_at = min((start for start in later_starts if start >= earlier_until), default=math.inf)
    by_pool: dict[tuple[str, str, str], list[QuotaPeriod]] = defaultdict(list)
    for period in sorted(periods, key=lambda each: (each.started_at, each.cluster != earlier)):
        by_pool[period.pool].append(period)
    # Rows are changed in place, since a daemon under the new name may be waiting to lock those that are in force.
    for of_pool in by_pool.values():
        next_starts = [*(each.started_at for each in of_pool[1:]), math.inf]
        for period, next_start in zip(of_pool, next_starts, strict=True):
            was_left_open = period.cluster == earlier and period.ended_at is None and period.started_at < taken_over_at
            end = min(next_start, taken_over_at if was_left_open else period.ended_at or math.inf)
            this = [column == getattr(period, column.name) for column in quota_periods.primary_key]
            if end <= period.started_at:
                connection.execute(delete(quota_periods).where(*this))
            elif end < (period.ended_at or math.inf):
                connection.execute(update(quota_periods).where(*this).values(ended_at=end))
    connection.execute(update(quota_periods).where(quota_periods.c.cluster == old).values(cluster=new))
