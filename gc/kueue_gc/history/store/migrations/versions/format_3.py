"""The third format stores each record's hours as stretches, and what binds a clusterName to its cluster.

Once it is released, a change to the tables is a new revision, never an edit here. That is why this has its own copy of
the rules in `records/stretches.py`. The earlier formats kept only a record's latest labels, so all its hours get those.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Connection, Double, ForeignKey, Identity, Integer, Text, text
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.exc import DBAPIError

from kueue_gc.history.store.views import create_views_3

revision = "3"
down_revision = "2"

_JSON = Text().with_variant(JSON(), "postgresql")
_ID = BigInteger().with_variant(Integer(), "sqlite")
_NEW_TABLES = ("clusters", "losses", "stretch_keys", "stretches", "waits")
_GRANTS = """
SELECT granted.privilege_type,
       CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END
FROM pg_class, aclexplode(relacl) AS granted WHERE pg_class.oid = to_regclass(:name)
"""
_OWNER_OF_WORKLOADS = "SELECT relowner::regrole::text FROM pg_class WHERE oid = to_regclass('workloads')"
_ROWS_READ, _ROWS_WRITTEN, _KEYS_REMEMBERED = 100, 5000, 100_000
_NOT_EVICTIONS = (None, "Finished", "Replaced", "Deleted", "OnHold")


def upgrade() -> None:
    connection = op.get_bind()
    is_postgresql = connection.dialect.name == "postgresql"
    # PostgreSQL checks a foreign key far faster once the rows are there. SQLite cannot add one later.
    _create_tables(with_foreign_keys=not is_postgresql)
    _write_stretches(connection)
    for statement in create_views_3(connection.dialect.name):
        connection.exec_driver_sql(statement)
    if is_postgresql:
        for table in ("stretches", "waits"):
            op.create_foreign_key(None, table, "workloads", ["workload_id"], ["id"], ondelete="CASCADE")
            op.create_foreign_key(None, table, "stretch_keys", ["key_id"], ["id"])
        op.execute("SELECT setval(pg_get_serial_sequence('stretch_keys', 'id'), max(id)) FROM stretch_keys")
        op.execute("ANALYZE stretch_keys, stretches, waits")
        _share_as_workloads_is_shared(connection)


def _create_tables(with_foreign_keys: bool) -> None:
    def refers_to(column: str, **options: Any) -> list[ForeignKey]:
        return [ForeignKey(column, **options)] if with_foreign_keys else []

    op.create_table(
        "clusters",
        Column("cluster", Text, primary_key=True),
        Column("uid", Text),
        Column("keep", Double),
        Column("daemon_seen_at", Double),
        Column("label_keys", Text),
    )
    op.create_table(
        "losses",
        Column("cluster", Text, primary_key=True),
        Column("started_at", Double, primary_key=True),
        Column("ended_at", Double, nullable=False),
    )
    op.create_table(
        "stretch_keys",
        Column("id", Integer, Identity(), primary_key=True),
        Column("digest", BigInteger, nullable=False),
        Column("cluster", Text, nullable=False),
        Column("namespace", Text, nullable=False),
        Column("local_queue", Text),
        Column("cluster_queue", Text),
        Column("labels", _JSON, nullable=False),
        Column("usage", _JSON, nullable=False),
        Column("state", Text, nullable=False),
        Column("estimated", Boolean, nullable=False),
        Column("evicted", Boolean, nullable=False),
        Column("knows_readiness", Boolean, nullable=False),
        Column("knows_reservation", Boolean, nullable=False),
        Column("knows_retries", Boolean, nullable=False),
        Column("eviction_reason", Text),
        Column("not_granted", _JSON, nullable=False),
    )
    op.create_table(
        "stretches",
        Column("workload_id", _ID, *refers_to("workloads.id", ondelete="CASCADE"), primary_key=True),
        Column("started_at", Double, nullable=False),
        Column("ended_at", Double),
        Column("wait", Double),
        Column("run", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("key_id", Integer, *refers_to("stretch_keys.id"), nullable=False),
        Column("evictions", Integer),
        Column("check_retries", Integer),
        Column("multikueue", Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "waits",
        Column("workload_id", _ID, *refers_to("workloads.id", ondelete="CASCADE"), primary_key=True),
        Column("started_at", Double, nullable=False),
        Column("ended_at", Double),
        Column("first_admitted_at", Double),
        Column("number", Integer, primary_key=True),
        Column("key_id", Integer, *refers_to("stretch_keys.id"), nullable=False),
        Column("multikueue", Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("stretch_keys_by_digest", "stretch_keys", ["cluster", "digest"])
    op.create_index("stretches_by_key", "stretches", ["key_id"])
    op.create_index("waits_by_key", "waits", ["key_id"])
    never = text("first_admitted_at IS NULL")
    op.create_index("waits_never_admitted", "waits", ["ended_at"], sqlite_where=never, postgresql_where=never)


def _share_as_workloads_is_shared(connection: Connection) -> None:
    """Readers, and other clusters' writers, get the same rights to what is new. PostgreSQL quotes the roles' names."""
    owner = connection.scalar(text(_OWNER_OF_WORKLOADS))
    statements = [f"ALTER TABLE {name} OWNER TO {owner}" for name in _NEW_TABLES]
    for old, new in (("workloads", ", ".join(_NEW_TABLES)), ("workloads_id_seq", "stretch_keys_id_seq")):
        grants = connection.execute(text(_GRANTS), {"name": old})
        statements += [f"GRANT {privilege} ON {new} TO {role}" for privilege, role in grants]
    for statement in statements:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


class _Record(NamedTuple):
    """The fields are columns of `workloads`, with JSON as text."""

    id: int
    cluster: str
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    created_at: float
    seen_at: float
    ended_at: float | None
    unwatched_since: float | None
    variant: bool
    worker_copy: bool
    check_retries: int | None
    labels: str
    evictions: str
    requests: str
    reservations: str | None
    internal: str | None


class _Run(NamedTuple):
    """The fields are columns of `runs`."""

    workload_id: int
    number: int
    reserved_at: float | None
    admitted_at: float
    evicted_at: float | None
    ended_at: float | None
    ended_by: str | None
    estimated: bool
    unseen: bool
    local_queue: str | None
    cluster_queue: str | None
    delegated_to: str | None
    stopped_seconds: float | None
    usage: str
    shrinks: str
    unready: str | None
    internal: str | None


class _FoldState(msgspec.Struct, frozen=True):
    eviction: str | None = None


class _Internal(msgspec.Struct):
    """This much is needed of the column `internal`, of a record or of a run."""

    stops: list[tuple[float, float | None, Any]] | None = None
    fold: _FoldState = _FoldState()


class _Key(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    labels: tuple[tuple[str, str], ...]
    usage: tuple[tuple[str, str | None, float], ...]
    state: str
    estimated: bool = False
    evicted: bool = False
    knows_readiness: bool = False
    knows_reservation: bool = False
    knows_retries: bool = False
    eviction_reason: str | None = None
    not_granted: tuple[str, ...] = ()


_Usage = tuple[tuple[str, str | None, float], ...]
_decode_internal = msgspec.json.Decoder(_Internal).decode
_decode_usage = msgspec.json.Decoder(_Usage).decode
_decode_shrinks = msgspec.json.Decoder(list[tuple[float, _Usage]]).decode
_decode_reservations = msgspec.json.Decoder(list[tuple[float, float | None, str | None, str | None, _Usage]]).decode
_decode = msgspec.json.decode
_changed = msgspec.structs.replace


def _write_stretches(connection: Connection) -> None:
    output = _Output(connection)
    with (
        _read(connection, _Record, "workloads ORDER BY id") as records,
        _read(connection, _Run, "runs ORDER BY workload_id, number") as all_runs,
    ):
        by_record = groupby(all_runs, itemgetter(0))
        next_id, next_runs = next(by_record, (math.inf, ()))
        for record in map(_Record._make, records):
            runs = []
            while next_id <= record.id:
                runs = list(map(_Run._make, next_runs)) if next_id == record.id else []
                next_id, next_runs = next(by_record, (math.inf, ()))
            if not record.variant:
                _Conversion(record, runs, output).write()
                output.flush(_ROWS_WRITTEN)
    output.flush(0)


def _read(connection: Connection, row: Any, source: str) -> Any:
    query = text(f"SELECT {', '.join(row._fields)} FROM {source}")
    return connection.execute(query, execution_options={"yield_per": _ROWS_READ})


class _Output:
    """Collects the new rows, each with its values in the order of its table's columns."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._keys: list[Sequence[Any]] = []
        self.stretches: list[Sequence[Any]] = []
        self.waits: list[Sequence[Any]] = []
        self._key_ids: dict[tuple[str, bytes], int] = {}
        self._last_id = 0

    def key_id(self, cluster: str, key: _Key) -> int:
        digest = hashlib.blake2b(msgspec.json.encode(key), digest_size=8).digest()
        if (cluster, digest) not in self._key_ids:
            if len(self._key_ids) >= _KEYS_REMEMBERED:
                self._key_ids.clear()  # A key that is stored twice does no harm.
            self._last_id = self._key_ids[cluster, digest] = self._last_id + 1
            as_json = {"labels": dict(key.labels), "usage": key.usage, "not_granted": key.not_granted}
            values = msgspec.structs.asdict(key) | {
                name: msgspec.json.encode(value).decode() for name, value in as_json.items()
            }
            self._keys.append((self._last_id, int.from_bytes(digest, signed=True), cluster, *values.values()))
        return self._key_ids[cluster, digest]

    def flush(self, at_least: int) -> None:
        if len(self.stretches) + len(self.waits) < at_least and len(self._keys) < _ROWS_READ:
            return
        for table, rows in (("stretch_keys", self._keys), ("stretches", self.stretches), ("waits", self.waits)):
            if rows and self._connection.dialect.name == "postgresql":
                self._copy(table, rows)
            elif rows:
                self._connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
            rows.clear()

    def _copy(self, table: str, rows: list[Sequence[Any]]) -> None:
        import psycopg

        driver: Any = self._connection.connection.driver_connection
        try:
            with driver.cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:  # The caller explains only the errors that come through SQLAlchemy.
            raise DBAPIError(None, None, error) from error


class _Conversion:
    """Writes the stretches and waits of one record. An end that is infinite is written as null."""

    def __init__(self, record: _Record, runs: list[_Run], output: _Output) -> None:
        self._record, self._runs, self._output = record, runs, output
        self._internal = _decode_internal(record.internal or "{}")
        self._end = _or_open(record.unwatched_since if record.ended_at is None else record.ended_at)
        labels = tuple(sorted(_decode(record.labels).items()))
        self._key = _Key(record.namespace, record.local_queue, record.cluster_queue, labels, (), "waiting")
        self._requested = {resource for resource, amount in _decode(record.requests).items() if amount}
        self._number = 0

    def write(self) -> None:
        self._reservations_without_a_run()
        waiting_since: float | None = self._record.created_at
        for run in self._runs:
            is_guess = waiting_since is None or run.unseen
            self._run(run, None if is_guess else run.admitted_at - (waiting_since or 0) - (run.stopped_seconds or 0))
            waiting_since = None if run.estimated else run.ended_at
        self._counts()
        self._waits()

    def _reservations_without_a_run(self) -> None:
        for since, until, cluster_queue, local_queue, usage in _decode_reservations(self._record.reservations or "[]"):
            key = _changed(self._key, local_queue=local_queue, cluster_queue=cluster_queue, usage=usage)
            knows_retries = self._record.check_retries is not None
            key = _changed(key, state="reserved", knows_reservation=True, knows_retries=knows_retries)
            if since < (end := min(_or_open(until), self._end)):
                self._add(None, key, since, end)

    def _run(self, run: _Run, wait: float | None) -> None:
        key = self._key_of(run)
        if run.reserved_at is not None and run.reserved_at < run.admitted_at:
            self._add(run, _changed(key, state="reserved"), run.reserved_at, run.admitted_at)
        held = list(self._held(run, key))
        for of_part, since, until in held if run.unready else ():
            for unready_since, unready_until in _decode(run.unready or "[]"):
                if (start := max(since, unready_since)) < (end := min(until, _or_open(unready_until))):
                    self._add(run, _changed(of_part, state="unready"), start, end)
        for place, part in enumerate(held or [(key, run.admitted_at, run.admitted_at)]):
            self._add(run, *part, wait=None if place else wait)
        if reason := self._eviction_of(run):
            at = run.evicted_at or run.ended_at or run.admitted_at
            self._add(run, _changed(key, state="event", eviction_reason=reason), at, at, evictions=1)

    def _held(self, run: _Run, key: _Key) -> Iterator[tuple[_Key, float, float]]:
        since, end = run.admitted_at, self._end if run.ended_at is None else run.ended_at
        for at, usage in _decode_shrinks(run.shrinks):
            if since < min(at, end):
                yield key, since, min(at, end)
            since, key = max(since, at), _changed(key, usage=usage)
        if since < end:
            yield key, since, end

    def _counts(self) -> None:
        record, retries = self._record, self._record.check_retries or None
        if not self._runs:
            if retries:
                at = record.seen_at if math.isinf(self._end) else self._end
                self._add(None, _changed(self._key, state="event", knows_retries=True), at, at, retries=retries)
            return
        placed = sum(self._eviction_of(run) is not None for run in self._runs)
        unplaced = max(0, sum(_decode(record.evictions).values()) - placed - (retries or 0)) or None
        if unplaced or retries:
            run = next((run for run in self._runs if run.unseen), self._runs[0])
            key = _changed(self._key_of(run), state="event")
            self._add(run, key, run.admitted_at, run.admitted_at, evictions=unplaced, retries=retries)

    def _waits(self) -> None:
        record, key, stops, end, admitted_at = self._record, self._key, self._internal.stops, self._end, None
        if self._runs:
            first = self._runs[0]
            key = _changed(key, local_queue=first.local_queue or record.local_queue, cluster_queue=first.cluster_queue)
            stops, end = _decode_internal(first.internal or "{}").stops, first.admitted_at
            admitted_at = first.admitted_at
        since = record.created_at
        for stopped_at, resumed_at, _ in (*(stops or ()), (end, None, None)):
            if since < (until := min(stopped_at, end)):
                key_id = self._output.key_id(record.cluster, key)
                row = (record.id, since, _or_null(until), admitted_at, self._number, key_id, bool(record.worker_copy))
                self._output.waits.append(row)
                self._number += 1
            since = max(since, _or_open(resumed_at))

    def _key_of(self, run: _Run) -> _Key:
        usage = _decode_usage(run.usage)
        return _Key(
            namespace=self._key.namespace,
            local_queue=run.local_queue or self._key.local_queue,
            cluster_queue=run.cluster_queue,
            labels=self._key.labels,
            usage=usage,
            state="held",
            estimated=bool(run.estimated),
            evicted=run.ended_by not in _NOT_EVICTIONS or bool(run.unseen and not run.ended_by),
            knows_readiness=run.unready is not None,
            knows_reservation=run.reserved_at is not None,
            knows_retries=self._record.check_retries is not None,
            not_granted=() if run.unseen else tuple(sorted(self._requested.difference(each[0] for each in usage))),
        )

    def _eviction_of(self, run: _Run) -> str | None:
        reason = self._internal.fold.eviction if run.ended_at is None else run.ended_by
        return None if reason in _NOT_EVICTIONS else reason

    def _add(
        self,
        run: _Run | None,
        key: _Key,
        since: float,
        until: float,
        wait: float | None = None,
        evictions: int | None = None,
        retries: int | None = None,
    ) -> None:
        record = self._record
        multikueue = run is not None and bool(record.worker_copy or run.delegated_to is not None)
        place = (run.number if run else 0, self._number, self._output.key_id(record.cluster, key))
        self._output.stretches.append((record.id, since, _or_null(until), wait, *place, evictions, retries, multikueue))
        self._number += 1


def _or_open(end: float | None) -> float:
    return math.inf if end is None else end


def _or_null(end: float) -> float | None:
    return None if math.isinf(end) else end
