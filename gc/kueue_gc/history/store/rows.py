"""Turns records into rows, and back. A field goes into the column of its name, or into `internal` if none has it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import Any

import msgspec
from sqlalchemy import Connection, RowMapping, Table, func, select

from kueue_gc.history.records.record import Record, Run
from kueue_gc.history.records.stretches import StretchKey
from kueue_gc.history.store.tables import JSON_TEXT, runs, workloads

# PostgreSQL refuses a NUL in text, and a long value in an index. One such record must not block all the others.
_LONGEST_INDEXED = 512
_decode, _decode_object = msgspec.json.Decoder().decode, msgspec.json.Decoder(dict).decode


class _Layout:
    """A JSON column that may be null is null where its field has the default."""

    def __init__(self, record: type[msgspec.Struct], table: Table) -> None:
        defaults = {field.name: field.default for field in msgspec.structs.fields(record)}
        columns = [column for column in table.columns if column.name in defaults]
        self._columns = [str(column.name) for column in table.columns]
        self._json = {str(column.name) for column in columns if column.type is JSON_TEXT}
        self._plain = [str(column.name) for column in columns if column.type is not JSON_TEXT]
        self._null_for = {name: defaults[name] for name in self._json if table.c[name].nullable}
        self._indexed = {column.name for index in table.indexes for column in index.columns}
        self._rest = {
            field.name: (field.encode_name, field.default)
            for field in msgspec.structs.fields(record)
            if field.name not in table.columns and field.name not in ("runs", "unloaded_runs")
        }

    def row(self, record: msgspec.Struct, fields: Set[str] | None = None) -> dict[str, Any]:
        """Gives every column, or only those that hold these fields."""
        row: dict[str, Any] = {}
        for name in self._json if fields is None else fields & self._json:
            value = getattr(record, name)
            row[name] = None if name in self._null_for and value == self._null_for[name] else _json(value)
        internal = {
            key: value for name, (key, default) in self._rest.items() if (value := getattr(record, name)) != default
        }
        for name in self._plain:
            value = stored = getattr(record, name)
            if isinstance(value, str) and (len(value) > _LONGEST_INDEXED or "\0" in value):
                stored = value.replace("\0", "\ufffd")[: _LONGEST_INDEXED if name in self._indexed else None]
                if stored != value:
                    internal[name] = value
            if fields is None or name in fields:
                row[name] = stored
        row["internal"] = _json(internal) if internal else None
        return row

    def fields(self, row: Iterable[Any]) -> dict[str, Any]:
        """Takes the values of all columns, in the table's order. Those that are no field, such as `id`, are kept."""
        fields = dict(zip(self._columns, row, strict=True))
        for name in self._json:
            if (text := fields[name]) is None:
                del fields[name]
            else:
                fields[name] = _decode(text)
        if internal := fields["internal"]:
            fields.update(_decode_object(internal))
        return fields


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


_RECORD, _RUN = _Layout(Record, workloads), _Layout(Run, runs)
_RECORD_FIELDS = [field.name for field in msgspec.structs.fields(Record)]


def workload_row(record: Record, cluster: str) -> dict[str, Any]:
    return _RECORD.row(record) | {"cluster": cluster}


def changed_fields(record: Record, before: Record) -> frozenset[str]:
    pairs = zip(_RECORD_FIELDS, msgspec.structs.astuple(record), msgspec.structs.astuple(before), strict=True)
    return frozenset([name for name, new, old in pairs if new is not old and new != old])


def changed_columns(record: Record, fields: Set[str]) -> dict[str, Any]:
    return _RECORD.row(record, fields)


def run_row(run: Run, workload_id: int, number: int) -> dict[str, Any]:
    """The two sums are only for those who use SQL, and are never read back."""
    last_change = max((period.until or period.since for period in run.unready or ()), default=run.admitted_at)
    sums = {"stopped_seconds": run.stopped_seconds, "unready_seconds": run.unready_seconds(last_change)}
    return _RUN.row(run) | sums | {"workload_id": workload_id, "number": number}


def key_row(key: StretchKey) -> dict[str, Any]:
    fields = msgspec.structs.asdict(key)
    row = {name: value.replace("\0", "\ufffd") if isinstance(value, str) else value for name, value in fields.items()}
    return row | {"labels": _json(dict(key.labels)), "usage": _json(key.usage), "not_granted": _json(key.not_granted)}


def read_records(connection: Connection, rows: Sequence[RowMapping], latest_runs: int | None = None) -> list[Record]:
    """Gives the records of a few complete rows of `workloads`, with all their runs or only the latest."""
    if not rows:
        return []
    ids = [row["id"] for row in rows]
    query = select(runs).where(runs.c.workload_id.in_(ids))
    if latest_runs is not None:
        record, other = workloads, runs.alias()
        last = select(func.max(other.c.number)).where(other.c.workload_id == record.c.id).scalar_subquery()
        query = select(runs).where(record.c.id.in_(ids), runs.c.workload_id == record.c.id)
        query = query.where(runs.c.number > last - latest_runs)
    found: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for run in map(_RUN.fields, connection.execute(query.order_by(runs.c.workload_id, runs.c.number)).all()):
        found[run["workload_id"]].append(run)
    return [_record(_RECORD.fields(row.values()), found[row["id"]]) for row in rows]


def _record(fields: dict[str, Any], its_runs: list[dict[str, Any]]) -> Record:
    fields["runs"], fields["unloaded_runs"] = its_runs, its_runs[0]["number"] - 1 if its_runs else 0
    return msgspec.convert(fields, Record)
