"""Lives as rows, and back. A field goes into the column of its name, or into `internal` if there is none."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, RowMapping, Table, select

from kueue_gc.history.lives.life import Life, Run
from kueue_gc.history.store.tables import JSON_TEXT, runs, workloads

# PostgreSQL refuses a NUL in text, and a long value in an index. One such record must not block all the others.
_LONGEST_INDEXED = 512


class _Layout:
    def __init__(self, record: type[msgspec.Struct], table: Table) -> None:
        columns = [column for column in table.columns if column.name in record.__struct_fields__]
        self._json = [str(column.name) for column in columns if column.type is JSON_TEXT]
        self._plain = [str(column.name) for column in columns if column.type is not JSON_TEXT]
        self._indexed = {column.name for index in table.indexes for column in index.columns}
        self._rest = {
            field.name: field.default
            for field in msgspec.structs.fields(record)
            if field.name not in table.columns and field.name != "runs"
        }

    def row(self, record: msgspec.Struct) -> dict[str, Any]:
        row = {name: _json(getattr(record, name)) for name in self._json}
        internal = {name: value for name, default in self._rest.items() if (value := getattr(record, name)) != default}
        for name in self._plain:
            value = row[name] = getattr(record, name)
            if isinstance(value, str):
                row[name] = value.replace("\0", "\ufffd")[: _LONGEST_INDEXED if name in self._indexed else None]
                if row[name] != value:
                    internal[name] = value
        return row | {"internal": _json(internal) if internal else None}

    def fields(self, row: RowMapping) -> dict[str, Any]:
        fields = {name: row[name] for name in self._plain}
        fields.update((name, msgspec.json.decode(row[name])) for name in self._json)
        if row["internal"]:
            fields.update(msgspec.json.decode(row["internal"], type=dict))
        return fields


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


_LIFE, _RUN = _Layout(Life, workloads), _Layout(Run, runs)


def workload_row(life: Life, cluster: str) -> dict[str, Any]:
    return _LIFE.row(life) | {"cluster": cluster}


def run_rows(life: Life, workload_id: int) -> Iterator[dict[str, Any]]:
    for number, run in enumerate(life.runs, start=1):
        yield _RUN.row(run) | {"workload_id": workload_id, "number": number}


def read_lives(connection: Connection, rows: Sequence[RowMapping]) -> list[Life]:
    """The lives of a few rows of `workloads`, with their runs."""
    found: Mapping[int, list[dict[str, Any]]] = defaultdict(list)
    if rows:
        query = select(runs).where(runs.c.workload_id.in_([row["id"] for row in rows])).order_by(*runs.primary_key)
        for run in connection.execute(query).mappings():
            found[run["workload_id"]].append(_RUN.fields(run))
    return [msgspec.convert(_LIFE.fields(row) | {"runs": found[row["id"]]}, Life) for row in rows]
