"""Stores of both kinds, and records to put in them."""

import json
import sqlite3
from contextlib import closing
from operator import itemgetter

import psycopg
import pytest

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.durations import parse_time
from kueue_gc.history.records.record import Amount, Record, RecordOutcome, RemovedBy, Run
from kueue_gc.history.records.stretches import Stretch, StretchKey, Wait
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.tables import clusters
from kueue_gc.history.store.writer import StoreWriter

HOUR, DAY, GIB = 3600, 86400, 2**30
GPU = "nvidia.com/gpu"
START = parse_time("2026-03-02T00:00:00Z")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Where a new store may be made."""
    if request.param == "sqlite":
        return str(tmp_path / "history.db")
    return request.getfixturevalue("postgres").database()


def ledger(url, cluster="prod", **options):
    return closing(StoreWriter(Database(lambda: str(url), writer=True, **options), cluster))


def fill(url, records, cluster="prod", recorded=()):
    with ledger(url, cluster) as store:
        store.save(records)
        for since, until in recorded:
            store.note_recording(since, until)


def give_entry(url, cluster, **fields):
    """Replaces what the store knows of a clusterName, such as its `uid` and `keep`."""
    with closing(Database(lambda: str(url), writer=True)) as database, database.transaction(writing=True) as connection:
        connection.execute(clusters.delete().where(clusters.c.cluster == cluster))
        connection.execute(clusters.insert(), {"cluster": cluster, **fields})


def connect(url):
    """As somebody who uses SQL would."""
    if is_postgresql(str(url)):
        return closing(psycopg.connect(url, autocommit=True))
    return closing(sqlite3.connect(url, isolation_level=None))


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def stored_hours(url):
    """Gives every stretch and wait with its key, in a form that does not depend on the database or on any id."""

    def plain(value):
        return json.loads(value) if isinstance(value, str) and value[:1] in ("[", "{") else value

    key = ", ".join(f"k.{name}" for name in ("digest", "cluster", *StretchKey.__struct_fields__))
    found = []
    for table, row in (("stretches", Stretch), ("waits", Wait)):
        columns = ", ".join(f"s.{name}" for name in row._fields if name != "key")
        source = f"{table} s JOIN stretch_keys k ON k.id = s.key_id JOIN workloads w ON w.id = s.workload_id"
        order = f"w.uid, s.started_at, k.digest, {'s.run' if row is Stretch else 's.ended_at'}"
        rows = sql(url, f"SELECT w.uid, {key}, {columns} FROM {source} ORDER BY {order}")
        found += sorted(([*map(plain, each)] for each in rows), key=itemgetter(0))
    return found


def as_much_as(then, now):
    """Gives `now` without the fields that were added since `then`, at any depth."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_much_as(then[key], now[key]) for key in then.keys() & now.keys()}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_much_as, then, now))
    return now


def at(hours):
    return None if hours is None else START + hours * HOUR


def gpus(count, flavor="a100"):
    return (Amount(GPU, flavor, count),)


def ran(start, end, usage=None, **fields):
    """A run, in hours from START."""
    fields = {"ended_by": None if end is None else "Finished", "cluster_queue": "gpu"} | fields
    return Run(admitted_at=at(start), ended_at=at(end), usage=gpus(8) if usage is None else usage, **fields)


def make_record(key, *runs, created=0, **fields):
    """That of the Job NAMESPACE/NAME. If its last run ended, it succeeded, and was collected an hour later."""
    namespace, name = key.split("/")
    defaults = {
        "uid": f"uid-{namespace}-{name}",
        "namespace": namespace,
        "name": f"job-{name}-1f3c2",
        "resource_version": "7",
        "created_at": at(created),
        "seen_at": at(created),
        "owner_kind": "Job",
        "owner_name": name,
        "local_queue": "main",
        "cluster_queue": runs[-1].cluster_queue if runs else None,
        "outcome": RecordOutcome.RUNNING if runs else RecordOutcome.WAITING,
        "runs": runs,
    }
    if runs and (end := runs[-1].ended_at) is not None:
        defaults |= {"outcome": RecordOutcome.SUCCEEDED, "ended_at": end, "seen_at": end}
        defaults |= {"removed_at": end + HOUR, "removed_by": RemovedBy.KUEUE_GC, "reason": "expired"}
    return Record(**defaults | fields)
