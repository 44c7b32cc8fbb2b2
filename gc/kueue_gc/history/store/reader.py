"""The commands read a store through this. It never writes, and holds only a few records at a time."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, FromClause, RowMapping, func, select

from kueue_gc.core.selectors import is_glob
from kueue_gc.history.lives.fold import unwatched
from kueue_gc.history.lives.life import Life, LifeOutcome
from kueue_gc.history.query import RecordQuery, StoredLife
from kueue_gc.history.store.coverage import Coverage
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.rows import read_lives
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import byte_resources, runs, workloads

_FAR_FUTURE = 1e18
_FEW, _LONGEST_PAGE = 128, 2048
_MOST_RUNS_AT_ONCE = 2000
_ABANDONED_AFTER = 7 * 86400  # After so many seconds without recording, an open record's outcome is unknown.


class Position(NamedTuple):
    """This is a record's place in the order of creation."""

    created_at: float
    row: int  # The rows of all namespaces and clusters are numbered together, so no tenant may be told this.
    uid: str


@contextmanager
def read_store(read_url: Callable[[], str], now: float, limit: float | None = None) -> Iterator["StoreReader"]:
    """Everything that is read within it is as of one moment. It fails once it has taken `limit` seconds."""
    with closing(Database(read_url, writer=False, limit=limit)) as database, database.transaction() as connection:
        yield StoreReader(connection, now)


def read_newest(read_url: Callable[[], str], query: RecordQuery, now: float) -> Iterator[StoredLife]:
    """Yields whole records, the latest created first.

    No transaction is open while the caller has control, because a pager that waits would make SQLite's log grow.
    """
    after, size = None, _FEW
    with closing(Database(read_url, writer=False, limit=None)) as database:
        while True:
            with database.transaction() as connection:
                reader = StoreReader(connection, now)
                with closing(reader.scan(query, after)) as scan:
                    page = list(islice(scan, size))
            yield from (record for _, record in page if record)
            if len(page) < size:
                return
            after, size = page[-1][0], min(2 * size, _LONGEST_PAGE)


class StoreReader:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.coverage = Coverage(connection, now)
        self.byte_resources = frozenset(connection.scalars(select(byte_resources)))

    def scan(
        self, query: RecordQuery, after: Position | None = None
    ) -> Generator[tuple[Position, StoredLife | None], None, None]:
        """Goes from the latest created to the earliest. It gives None for a record that only Python could rule out."""
        created = Unindexed(workloads.c.created_at) if query.name or query.uid else workloads.c.created_at
        row_id = workloads.c.id
        statement = select(workloads).where(*narrowed(workloads, query)).order_by(created.desc(), row_id.desc())
        if query.since is not None:
            statement = statement.where(func.coalesce(workloads.c.ended_at, _FAR_FUTURE) >= query.since)
        if query.until is not None:
            statement = statement.where(created < query.until)
        if after:
            statement = statement.where(
                created <= after.created_at, (created < after.created_at) | (row_id < after.row)
            )
        with self.connection.execute(statement, execution_options={"yield_per": _FEW}) as result:
            for rows in result.mappings().partitions(_FEW):
                for row, life in self._lives(rows):
                    life = self._unknown_if_abandoned(row["cluster"], life)
                    is_selected = query.selects(life) and (not query.outcomes or life.outcome in query.outcomes)
                    record = self._stored(row["cluster"], self._with_preemptors(life)) if is_selected else None
                    yield Position(row["created_at"], row["id"], row["uid"]), record

    def count(self, query: RecordQuery, most: int) -> int:
        """Counts the records that the database cannot rule out, without reading them, and stops at `most`."""
        found = select(workloads.c.id).where(*narrowed(workloads, query)).limit(most).subquery()
        return self.connection.scalar(select(func.count()).select_from(found)) or 0

    def newest_named(self, query: RecordQuery, names: Collection[str]) -> dict[tuple[str, str], str]:
        """Gives, by namespace and name, the UID of the record that a scan for that name would find first."""
        is_named = workloads.c.name.in_(names) | workloads.c.owner_name.in_(names)
        conditions = narrowed(workloads, query, by_name=True)
        statement = select(*workloads.c["namespace", "name", "owner_name", "uid"]).where(is_named, *conditions)
        oldest_first = statement.order_by(Unindexed(workloads.c.created_at), workloads.c.id)
        with self.connection.execute(oldest_first, execution_options={"yield_per": _LONGEST_PAGE}) as rows:
            return {
                (row.namespace, name): row.uid for row in rows for name in (row.name, row.owner_name) if name in names
            }

    def _lives(self, rows: Sequence[RowMapping]) -> Iterator[tuple[RowMapping, Life]]:
        """Reads records that have very many runs a few at a time, so that memory stays bounded."""
        count = select(func.count()).where(runs.c.workload_id.in_([row["id"] for row in rows]))
        if len(rows) > 1 and (self.connection.scalar(count) or 0) > _MOST_RUNS_AT_ONCE:
            yield from self._lives(rows[: len(rows) // 2])
            yield from self._lives(rows[len(rows) // 2 :])
        else:
            yield from zip(rows, read_lives(self.connection, rows), strict=True)

    def _stored(self, cluster: str, life: Life) -> StoredLife:
        return StoredLife(cluster, life, max(self.coverage.known_until(cluster), life.seen_at))

    def _unknown_if_abandoned(self, cluster: str, life: Life) -> Life:
        """A recorder that is gone for good could not mark its open records, so they are marked as they are read.

        A record that format 1 wrote last stays as that release showed it.
        """
        if life.ended_at is not None or life.fold.format == 1:
            return life
        recorded_until = self.coverage.known_until(cluster)
        is_abandoned = max(recorded_until, life.seen_at) < self.coverage.now - _ABANDONED_AFTER
        return unwatched(life, recorded_until) if is_abandoned else life

    def _with_preemptors(self, life: Life) -> Life:
        """A preemptor may have been recorded later than its victim."""
        unnamed = [run.preemptor_uid for run in life.runs if run.preemptor_uid and not run.preempted_by]
        if not unnamed:
            return life
        found = self.connection.execute(
            select(*workloads.c["uid", "namespace", "name"]).where(workloads.c.uid.in_(unnamed))
        )
        names = {row.uid: f"{row.namespace}/{row.name}" for row in found}
        named = (replace(run, preempted_by=run.preempted_by or names.get(run.preemptor_uid)) for run in life.runs)
        return replace(life, runs=tuple(named))


def narrowed(workloads: FromClause, query: RecordQuery, by_name: bool = False) -> Iterator[ColumnElement[bool]]:
    if query.uid:
        yield workloads.c.uid == query.uid
    if query.name:
        yield (workloads.c.name == query.name) | (workloads.c.owner_name == query.name)
    if query.clusters:
        yield Unindexed(workloads.c.cluster).in_(query.clusters)
    if query.namespaces and not any(map(is_glob, query.namespaces)):
        # The index of namespaces gives records in order of creation only within one, and a name finds far fewer.
        by_namespace = len(query.namespaces) == 1 and not (by_name or query.name or query.uid)
        yield (workloads.c.namespace if by_namespace else Unindexed(workloads.c.namespace)).in_(query.namespaces)
    if query.created_since is not None:
        yield Unindexed(workloads.c.created_at) >= query.created_since
    if query.outcomes:
        is_wanted = workloads.c.outcome.in_([each.value for each in query.outcomes])
        # An open record may turn out to be abandoned as it is read.
        yield is_wanted | workloads.c.ended_at.is_(None) if LifeOutcome.UNKNOWN in query.outcomes else is_wanted
