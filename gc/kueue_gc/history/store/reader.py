"""The commands read a store through this. It never writes, and holds only a few records at a time."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Table, Text, bindparam, cast, func, literal, select

from kueue_gc.history.query import RecordQuery, StoredRecord
from kueue_gc.history.records.apply import unwatched
from kueue_gc.history.records.record import Record
from kueue_gc.history.store.coverage import Coverage
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.filters import matching, narrowed
from kueue_gc.history.store.rows import read_records
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import JSON_TEXT, byte_resources, runs, workloads

_FEW = 256
_BATCH_BYTES = 1_000_000
_BATCHES_AT_ONCE = 12
_PLAIN_BYTES = 500  # The columns of a row that are not JSON take about this much.
_ABANDONED_AFTER = 7 * 86400  # After so many seconds without recording, an open record's outcome is unknown.


class Position(NamedTuple):
    """This is a record's place in the order of creation."""

    created_at: float
    row: int  # The rows of all namespaces and clusters are numbered together, so no tenant may be told this.
    uid: str


# The record is None if the database could not rule it out, and Python did.
Found = tuple[Position, StoredRecord | None]


def _bytes_of_row(table: Table) -> ColumnElement[int]:
    lengths = (func.coalesce(func.length(cast(each, Text)), 0) for each in table.columns if each.type is JSON_TEXT)
    return sum(lengths, literal(_PLAIN_BYTES))


_ROWS = select(workloads).where(workloads.c.id.in_(bindparam("ids")))
_NAMES = select(*workloads.c["uid", "namespace", "name"]).where(workloads.c.uid.in_(bindparam("uids")))
_BYTES_OF_RUNS = select(func.sum(_bytes_of_row(runs))).where(runs.c.workload_id == workloads.c.id).scalar_subquery()
_SIZES = _ROWS.with_only_columns(workloads.c.id, _bytes_of_row(workloads) + func.coalesce(_BYTES_OF_RUNS, 0))


@contextmanager
def read_store(read_url: Callable[[], str], now: float, limit: float | None = None) -> Iterator["StoreReader"]:
    """Everything that is read within it is as of one moment. It fails once it has taken `limit` seconds."""
    with closing(Database(read_url, writer=False, limit=limit)) as database, database.transaction() as connection:
        yield StoreReader(connection, now)


def read_newest(read_url: Callable[[], str], query: RecordQuery, now: float) -> Iterator[StoredRecord]:
    """Yields whole records, the latest created first.

    No transaction is open while the caller has control, because a pager that waits would make SQLite's log grow.
    """
    after, most = None, 4
    with closing(Database(read_url, writer=False, limit=None)) as database:
        while True:
            with database.transaction() as connection:
                reader = StoreReader(connection, now)
                with closing(reader.batches(query, after)) as batches:
                    page = list(islice(batches, most))
            yield from (record for batch in page for _, record in batch if record)
            if len(page) < most:
                return
            after, most = page[-1][-1][0], _BATCHES_AT_ONCE


class StoreReader:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.coverage = Coverage(connection, now)
        self.byte_resources = frozenset(connection.scalars(select(byte_resources)))

    def scan(self, query: RecordQuery, after: Position | None = None) -> Generator[Found, None, None]:
        """Goes from the latest created to the earliest."""
        with closing(self.batches(query, after)) as batches:
            for batch in batches:
                yield from batch

    def batches(self, query: RecordQuery, after: Position | None) -> Generator[list[Found], None, None]:
        """Each batch takes about a megabyte in the store at most, unless it is one record."""
        created = Unindexed(workloads.c.created_at) if query.name or query.uid else workloads.c.created_at
        row_id = workloads.c.id
        statement = select(row_id).where(*matching(query)).order_by(created.desc(), row_id.desc())
        if after:
            statement = statement.where(
                created <= after.created_at, (created < after.created_at) | (row_id < after.row)
            )
        with self.connection.execute(statement, execution_options={"yield_per": _FEW}) as result:
            count = 4  # Measuring a wide record is work too, and the caller may want only the first.
            while ids := result.scalars().fetchmany(count):
                for some in self._split_by_size(ids):
                    yield self._load(some, query)
                count = min(2 * count, _FEW)

    def count(self, query: RecordQuery, most: int) -> int:
        """Counts the records that the database cannot rule out, without reading them, and stops at `most`."""
        found = select(workloads.c.id).where(*matching(query)).limit(most).subquery()
        return self.connection.scalar(select(func.count()).select_from(found)) or 0

    def newest_named(self, query: RecordQuery, names: Collection[str]) -> dict[tuple[str, str], str]:
        """Gives, by namespace and name, the UID of the record that a scan for that name would find first."""
        is_named = workloads.c.name.in_(names) | workloads.c.owner_name.in_(names)
        conditions = narrowed(workloads, query, by_name=True)
        statement = select(*workloads.c["namespace", "name", "owner_name", "uid"]).where(is_named, *conditions)
        oldest_first = statement.order_by(Unindexed(workloads.c.created_at), workloads.c.id)
        with self.connection.execute(oldest_first, execution_options={"yield_per": _FEW}) as rows:
            return {
                (row.namespace, name): row.uid for row in rows for name in (row.name, row.owner_name) if name in names
            }

    def _split_by_size(self, ids: Sequence[int]) -> Iterator[list[int]]:
        """A tenant decides how large a record is, by its images, its resources and its runs."""
        sizes = dict(self.connection.execute(_SIZES, {"ids": ids}).all())
        some, total = list[int](), 0
        for row_id in ids:
            if some and total + sizes[row_id] > _BATCH_BYTES:
                yield some
                some, total = [], 0
            some.append(row_id)
            total += sizes[row_id]
        yield some

    def _load(self, ids: list[int], query: RecordQuery) -> list[Found]:
        rows = self.connection.execute(_ROWS, {"ids": ids}).mappings().all()
        records = read_records(self.connection, rows)
        preemptors, found = self._names_of_preemptors(records), {}
        for row, stored in zip(rows, records, strict=True):
            record = self._unknown_if_abandoned(row["cluster"], stored)
            is_selected = query.selects(record) and (not query.outcomes or record.outcome in query.outcomes)
            selected = self._stored(row["cluster"], _with_preemptors(record, preemptors)) if is_selected else None
            found[row["id"]] = Position(row["created_at"], row["id"], row["uid"]), selected
        return [found[row_id] for row_id in ids]

    def _stored(self, cluster: str, record: Record) -> StoredRecord:
        return StoredRecord(cluster, record, max(self.coverage.known_until(cluster), record.seen_at))

    def _unknown_if_abandoned(self, cluster: str, record: Record) -> Record:
        """A recorder that is gone for good could not mark its open records, so they are marked as they are read.

        A record that format 1 wrote last stays as that release showed it.
        """
        if record.ended_at is not None or record.state.format == 1:
            return record
        recorded_until = self.coverage.known_until(cluster)
        is_abandoned = max(recorded_until, record.seen_at) < self.coverage.now - _ABANDONED_AFTER
        return unwatched(record, recorded_until) if is_abandoned else record

    def _names_of_preemptors(self, records: Sequence[Record]) -> dict[str | None, str]:
        """A preemptor may have been recorded later than its victim, whose run then has only its UID."""
        uids = [
            run.preemptor_uid for each in records for run in each.runs if run.preemptor_uid and not run.preempted_by
        ]
        found = self.connection.execute(_NAMES, {"uids": uids}).all() if uids else ()
        return {uid: f"{namespace}/{name}" for uid, namespace, name in found}


def _with_preemptors(record: Record, names: Mapping[str | None, str]) -> Record:
    if not any(run.preemptor_uid in names for run in record.runs):
        return record
    named = (replace(run, preempted_by=run.preempted_by or names.get(run.preemptor_uid)) for run in record.runs)
    return replace(record, runs=tuple(named))
