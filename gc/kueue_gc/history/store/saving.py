"""Saves records within the caller's transaction: each one's row, its runs, and the stretches that follow from them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, exists, insert, select, update

from kueue_gc.history.records.record import Record
from kueue_gc.history.records.stretches import NO_RUN, Stretch, StretchKey, Wait, stretches_of, waits_of
from kueue_gc.history.store.backend import Backend
from kueue_gc.history.store.rows import changed_columns, changed_fields, key_row, read_records, run_row, workload_row
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import byte_resources, runs, stretch_keys, stretches, waits, workloads

_KEYS_AT_ONCE = 500
# Once a record has ended, no stretch or wait depends on any of these.
_FIELDS_OF_A_DELETE = {
    "resource_version",
    "seen_at",
    "intent",
    "removed_at",
    "removed_by",
    "removed_by_certain",
    "reason",
    "state",
}


def save_records(
    connection: Connection, backend: Backend, cluster: str, records: Sequence[Record], loaded: Mapping[str, Record] = {}
) -> None:
    """Adds or replaces a few hundred records at most. A record may have only its latest runs.

    `loaded` has them as they are stored under this cluster's name. With it, only what changed is written.
    """
    # A delete changes a few columns. Writing only those spares most of the indexes, and a drain much of its time.
    updates, changed = defaultdict(list), []
    for record in records:
        fields = changed_fields(record, loaded[record.uid]) if record.uid in loaded else None
        if fields is not None and record.ended_at is not None and fields <= _FIELDS_OF_A_DELETE:
            updates[fields].append(changed_columns(record, fields) | {"its_uid": record.uid})
        else:
            changed.append(record)
    for rows in updates.values():
        connection.execute(update(workloads).where(workloads.c.uid == bindparam("its_uid")), rows)
    if changed:
        _save_in_full(connection, backend, cluster, changed, loaded)


def _save_in_full(
    connection: Connection, backend: Backend, cluster: str, records: Sequence[Record], loaded: Mapping[str, Record]
) -> None:
    connection.execute(backend.upsert(workloads, ["uid"]), [workload_row(record, cluster) for record in records])
    for resource in sorted({resource for record in records for resource in record.byte_resources}):
        connection.execute(backend.upsert(byte_resources, ["resource"]), {"resource": resource})
    changed = [record for record in records if record.uid not in loaded or _hours_differ(record, loaded[record.uid])]
    if not changed:
        return
    query = select(workloads.c.uid, workloads.c.id).where(workloads.c.uid.in_([record.uid for record in changed]))
    ids = {row.uid: row.id for row in connection.execute(query)}
    _save_runs(connection, {ids[record.uid]: record for record in changed}, loaded)
    _replace_stretches(connection, cluster, {ids[record.uid]: record for record in changed if not record.unloaded_runs})
    for record in changed:
        if record.unloaded_runs:
            _update_long_record(connection, cluster, ids[record.uid], record, loaded.get(record.uid))


def rewrite_stretches(connection: Connection, workload_ids: Collection[int]) -> None:
    """Works out the stretches of a few hundred records again, from the records as they are stored."""
    rows = connection.execute(select(workloads).where(workloads.c.id.in_(workload_ids))).mappings().all()
    by_cluster: dict[str, dict[int, Record]] = defaultdict(dict)
    for row, record in zip(rows, read_records(connection, rows), strict=True):
        by_cluster[row["cluster"]][row["id"]] = record
    for cluster, records in by_cluster.items():
        _replace_stretches(connection, cluster, records)


def drop_unused_keys(connection: Connection, cluster: str) -> None:
    """If a writer takes up one of these keys meanwhile, a foreign key fails one of the two transactions."""
    unused = (~exists().where(table.c.key_id == stretch_keys.c.id) for table in (stretches, waits))
    connection.execute(delete(stretch_keys).where(Unindexed(stretch_keys.c.cluster) == cluster, *unused))


def _hours_differ(record: Record, before: Record) -> bool:
    if (record.runs, record.labels, record.earlier_labels) != (before.runs, before.labels, before.earlier_labels):
        return True
    return stretches_of(record) != stretches_of(before) or waits_of(record) != waits_of(before)


def _save_runs(connection: Connection, records: Mapping[int, Record], loaded: Mapping[str, Record]) -> None:
    """Writes each record's runs again, from the first one that differs from what was loaded."""
    ids_by_kept_runs, rows = defaultdict(list), []
    for workload_id, record in records.items():
        pairs = zip(record.runs, loaded[record.uid].runs if record.uid in loaded else (), strict=False)
        same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        kept = record.unloaded_runs + same
        ids_by_kept_runs[kept].append(workload_id)
        rows += [run_row(run, workload_id, number) for number, run in enumerate(record.runs[same:], start=kept + 1)]
    for kept, ids in ids_by_kept_runs.items():
        connection.execute(delete(runs).where(runs.c.workload_id.in_(ids), runs.c.number > kept))
    if rows:
        connection.execute(insert(runs), rows)


def _replace_stretches(connection: Connection, cluster: str, records: Mapping[int, Record]) -> None:
    if records:
        for table in (stretches, waits):
            connection.execute(delete(table).where(table.c.workload_id.in_(records)))
        _insert(
            connection, cluster, {each: [*stretches_of(record), *waits_of(record)] for each, record in records.items()}
        )


def _update_long_record(
    connection: Connection, cluster: str, workload_id: int, record: Record, before: Record | None
) -> None:
    """A job may be preempted thousands of times, so its earlier runs are read only if the change can reach them."""
    oldest = record.unloaded_runs + 1

    def past(of: Record) -> object:
        return of.labels, of.earlier_labels, [each for each in stretches_of(of) if each.run == oldest]

    # An unseen run may carry counts that depend on every run.
    if before is None or past(record) != past(before) or any(run.unseen for run in (*record.runs, *before.runs)):
        rewrite_stretches(connection, [workload_id])
        return
    for outdated in (stretches.c.run == NO_RUN, stretches.c.run > oldest):
        connection.execute(delete(stretches).where(stretches.c.workload_id == workload_id, outdated))
    _insert(connection, cluster, {workload_id: [each for each in stretches_of(record) if each.run != oldest]})


def _insert(connection: Connection, cluster: str, found: Mapping[int, Sequence[Stretch | Wait]]) -> None:
    key_ids = _key_ids(connection, cluster, {each.key for of_record in found.values() for each in of_record})
    rows: dict[type, list[dict[str, Any]]] = {Stretch: [], Wait: []}
    for workload_id, of_record in found.items():
        for number, each in enumerate(of_record):
            row: dict[str, Any] = each._asdict() | {"workload_id": workload_id, "number": number}
            row["key_id"] = key_ids[each.key]
            del row["key"]
            rows[type(each)].append(row)
    for table, kind in ((stretches, Stretch), (waits, Wait)):
        if rows[kind]:
            connection.execute(insert(table), rows[kind])


def _key_ids(connection: Connection, cluster: str, keys: Iterable[StretchKey]) -> dict[StretchKey, int]:
    """Adds the keys that the cluster lacks. Two writers may add the same one, which does no harm."""
    by_digest = {_digest(key): key for key in keys}

    def stored(digests: list[int]) -> dict[int, int]:
        query = select(stretch_keys.c.digest, stretch_keys.c.id).where(stretch_keys.c.cluster == cluster)
        steps = (digests[start : start + _KEYS_AT_ONCE] for start in range(0, len(digests), _KEYS_AT_ONCE))
        found = (connection.execute(query.where(stretch_keys.c.digest.in_(some))) for some in steps)
        return {row.digest: row.id for rows in found for row in rows}

    ids = stored(list(by_digest))
    if new := sorted(by_digest.keys() - ids.keys()):
        rows = [key_row(by_digest[digest]) | {"cluster": cluster, "digest": digest} for digest in new]
        connection.execute(insert(stretch_keys), rows)
        ids |= stored(new)
    return {key: ids[digest] for digest, key in by_digest.items()}


def _digest(key: StretchKey) -> int:
    """It leaves the cluster out, so that renaming a cluster changes only that column."""
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(key), digest_size=8).digest(), signed=True)
