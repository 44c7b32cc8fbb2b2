"""The database adds up runs for `usage`, so that few rows reach Python and no totals need to be stored.

The Workloads are read in slices, in order of creation. A slice is small enough to be grouped in memory, and all of its
Workloads were created in one day or month, which is the slice's window. Runs that are alike form a group. Most runs
begin and end within the window and never change their amounts, and the database sums those. The others are listed one
by one, for `usage/portions.py` to cut up.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, reduce
from operator import add
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    JSON,
    ColumnElement,
    Double,
    FromClause,
    Integer,
    RowMapping,
    Select,
    Text,
    and_,
    bindparam,
    case,
    cast,
    exists,
    false,
    func,
    null,
    select,
    type_coerce,
    union_all,
)

from kueue_gc.history.lives.life import NOT_EVICTIONS, Amount, Period, Reservation, Shrink
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store import tables
from kueue_gc.history.store.reader import StoreReader, narrowed
from kueue_gc.history.store.sqlite import Unindexed

SLICE = 20_000  # A slice has about this many Workloads at most.

_Expression = ColumnElement[Any]
_HANDOVER, _FAR_FUTURE = 60, 1e18


class RunRow(NamedTuple):
    """A query names a run, and the Workload that it belongs to, by these two tables."""

    life: FromClause
    run: FromClause


def is_recorded_by_its_worker(manager: RunRow) -> ColumnElement[bool]:
    worker = _another()
    found = exists().where(_same_job(manager, worker), worker.life.c.worker_copy, _stands_for(worker, manager))
    return case((manager.run.c.delegated_to.is_(None), False), else_=found.correlate(*manager))


def is_losing_run(worker: RunRow) -> ColumnElement[bool]:
    manager, run = _another(), worker.run
    was_brief = and_(worker.life.c.worker_copy, ~_finished(run), _end(run) - run.c.admitted_at < _HANDOVER)
    manager_went_on = exists().where(
        _same_job(worker, manager),
        manager.run.c.delegated_to.is_not(None),
        func.abs(run.c.ended_at - manager.run.c.admitted_at) < _HANDOVER,
        _end(manager.run) > run.c.ended_at,
    )
    return case((was_brief, manager_went_on.correlate(*worker)), else_=False)


def wait_before(row: RunRow) -> ColumnElement[Any]:
    """Gives the seconds that a run waited. A copy is made only once the manager has quota, so it has the manager's."""
    manager = _another()
    managers_wait = (
        select(own_wait(manager))
        .where(_same_job(row, manager), manager.run.c.delegated_to.is_not(None), _stands_for(row, manager))
        .order_by(manager.run.c.admitted_at.desc())
        .limit(1)
        .correlate(*row)
        .scalar_subquery()
    )
    is_new_copy = and_(row.life.c.worker_copy, row.run.c.number == 1)
    return func.coalesce(case((is_new_copy, managers_wait)), own_wait(row))


def own_wait(row: RunRow) -> ColumnElement[Any]:
    """The wait is null if it is a guess: it began with an estimated run's end, or ended with an unseen one's start."""
    life, run, before = *row, tables.runs.alias()
    previous_end = select(before.c.ended_at).where(
        before.c.workload_id == run.c.workload_id, before.c.number == run.c.number - 1, ~before.c.estimated
    )
    since = case((run.c.number == 1, life.c.created_at), else_=previous_end.correlate(run).scalar_subquery())
    return case((~run.c.unseen, run.c.admitted_at - since - func.coalesce(run.c.stopped_seconds, 0)))


def _another() -> RunRow:
    return RunRow(tables.workloads.alias(), tables.runs.alias())


def _same_job(known: RunRow, sought: RunRow) -> ColumnElement[bool]:
    one, other = known.life, sought.life
    return and_(
        other.c.name == one.c.name,
        Unindexed(other.c.namespace) == one.c.namespace,
        other.c.cluster != one.c.cluster,
        Unindexed(other.c.created_at) <= _end(one),
        _end(other) >= one.c.created_at,
        sought.run.c.workload_id == other.c.id,
    )


def _stands_for(worker: RunRow, manager: RunRow) -> ColumnElement[bool]:
    """Says whether the worker's run is the one that the manager's run mirrors. An unseen run's time is no guide."""
    theirs, ours = worker.run, manager.run
    outlasted_handover = (_end(theirs) >= _end(ours)) | (_end(theirs) >= ours.c.admitted_at + _HANDOVER)
    return ours.c.unseen | and_(theirs.c.admitted_at <= _end(ours), _finished(theirs) | outlasted_handover)


def _finished(run: FromClause) -> ColumnElement[bool]:
    return func.coalesce(run.c.ended_by, "") == "Finished"


def _end(table: FromClause) -> ColumnElement[float]:
    return func.coalesce(table.c.ended_at, _FAR_FUTURE)


class RunKind(msgspec.Struct, frozen=True, gc=False):
    """The runs of a group have all of this in common."""

    cluster: str
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    labels: dict[str, str]  # It has only the labels that were asked for.
    ended_by: str | None
    estimated: bool
    unseen: bool
    knows_readiness: bool
    knows_reservation: bool
    knows_retries: bool
    counted_elsewhere: bool  # These are a MultiKueue manager's runs, and their workers have recorded them too.
    is_summed: bool
    usage: tuple[Amount, ...]
    requests: dict[str, float]


class SummedRuns(NamedTuple):
    """Each of these runs lies within the window, from its reservation to its end."""

    workload_ids: list[int]  # There is one for each run.
    held_seconds: float
    unready_seconds: float
    reserved_seconds: float
    waits: list[float]
    unplaced_evictions: int
    check_retries: int
    starts: list[float]  # This and `ends` are empty unless they were asked for.
    ends: list[float]


class SingleRun(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A Workload that never ran has one of these too, without `admitted_at`, if it has anything else to count."""

    workload_id: int
    admitted_at: float | None
    ended_at: float | None
    reserved_at: float | None
    evicted_at: float | None
    wait: float | None
    shrinks: tuple[Shrink, ...] | None
    unready: tuple[Period, ...] | None
    # A run that has ended needs these two only for the reservations, and they are None otherwise.
    seen_at: float | None
    last_known_at: float | None  # The Workload ended or left the scope then.
    # The rest belongs to the Workload, and comes with only one of its runs.
    unplaced_evictions: int | None  # Kueue counted these, and no recorded run ended in them.
    check_retries: int | None
    reservations: tuple[Reservation, ...] | None


class RunGroup(NamedTuple):
    kind: RunKind
    runs: SummedRuns | list[SingleRun]


class Slice(NamedTuple):
    """No Workload is in two slices."""

    window_start: float
    groups: Iterator[RunGroup]


class RunGroups:
    def __init__(
        self, reader: StoreReader, query: RecordQuery, label_keys: Sequence[str], with_times: bool, own_runs: bool
    ) -> None:
        """With `own_runs`, every cluster's runs count as they were recorded, whatever MultiKueue did with them."""
        self._connection, self._query = reader.connection, query
        self._label_keys, self._with_times, self._own_runs = label_keys, with_times, own_runs
        self._is_sqlite = reader.connection.dialect.name == "sqlite"
        self._life, self._run = self._row = RunRow(tables.workloads.alias("w"), tables.runs.alias("r"))
        self._texts, self._flags = self._kind_texts(), self._kind_flags()
        self._decode_kind = lru_cache(maxsize=4096)(self._kind_of)

    def slices(self, since: float, until: float, window_end: Callable[[float], float]) -> Generator[Slice, None, None]:
        """`window_end` gives the end of the day or month that a moment is in.

        The database works on the next slice while the caller has this one, so the caller must leave the store alone
        until it has read the last slice or closed the iterator.
        """
        queries = list(self._queries(since, until, window_end))
        with ThreadPoolExecutor(1, thread_name_prefix="usage") as worker:
            ahead = worker.submit(self._fetch, *queries[0])
            for place, (_, times) in enumerate(queries, start=1):
                rows = ahead.result()
                if place < len(queries):
                    ahead = worker.submit(self._fetch, *queries[place])
                yield Slice(times["start"], map(self._group, rows))

    def _queries(
        self, since: float, until: float, window_end: Callable[[float], float]
    ) -> Iterator[tuple[Select[Any], dict[str, float]]]:
        """The first slice has the Workloads that were created before the period, and were still there in it."""
        older = tables.workloads.alias()
        began = select(older.c.id).where(Unindexed(older.c.created_at) < since)
        went_on = union_all(began.where(older.c.ended_at >= since), began.where(older.c.ended_at.is_(None)))
        yield self._grouped(self._life.c.id.in_(went_on)), {"start": since, "end": min(window_end(since), until)}

        created = self._life.c.created_at
        statement = self._grouped(and_(created >= bindparam("start"), created < bindparam("stop")))
        stop = since
        while (start := self._first_creation(stop, until)) is not None:
            end = min(window_end(start), until)
            later = select(created).where(created > start, created < end).order_by(created)
            stop = self._connection.scalar(later.offset(SLICE).limit(1)) or end
            yield statement, {"start": start, "stop": stop, "end": end}

    def _first_creation(self, since: float, until: float) -> float | None:
        created = self._life.c.created_at
        first = select(created).where(created >= since, created < until).order_by(created).limit(1)
        moment: float | None = self._connection.scalar(first)
        return moment

    def _fetch(self, statement: Select[Any], times: dict[str, float]) -> Sequence[RowMapping]:
        return self._connection.execute(statement, times).mappings().all()

    def _group(self, row: RowMapping) -> RunGroup:
        kind = self._decode_kind(row["kind"])
        return RunGroup(kind, _summed(row) if kind.is_summed else _decode_singles(f"[{row['singles']}]"))

    def _grouped(self, in_slice: ColumnElement[bool]) -> Select[Any]:
        life, run = self._row
        has_more = (life.c.check_retries > 0) | life.c.reservations.is_not(None)
        each = (
            select(self._kind().label("kind"), *(value.label(name) for name, value in self._figures().items()))
            .select_from(life.outerjoin(run, run.c.workload_id == life.c.id))
            .where(in_slice, ~life.c.variant, *self._narrowed(), run.c.number.is_not(None) | has_more)
            .where(*([] if self._own_runs else [~is_losing_run(self._row)]))
            .offset(0)  # This makes SQLite sort these few values, and not all the columns that they are made from.
            .subquery()
        )
        sums = (func.sum(each.c[name]).label(name) for name in _SUMS)
        lists = (func.aggregate_strings(cast(each.c[name], Text), ",").label(name) for name in (*_LISTS, "singles"))
        kind = each.c.kind if self._is_sqlite else each.c.kind.collate("C")
        return select(kind.label("kind"), *sums, *lists).group_by(kind)

    def _narrowed(self) -> Iterator[ColumnElement[bool]]:
        """The stored outcome counts here. SQLite must search by the slice's times of creation, not by the query's."""
        yield from narrowed(self._life, replace(self._query, outcomes=(), created_since=None))
        if self._query.outcomes:
            yield self._life.c.outcome.in_([each.value for each in self._query.outcomes])
        if self._query.created_since is not None:
            yield Unindexed(self._life.c.created_at) >= self._query.created_since

    def _kind_texts(self) -> dict[str, _Expression]:
        life, run = self._row
        return {
            "cluster": life.c.cluster,
            "namespace": life.c.namespace,
            "local_queue": func.coalesce(run.c.local_queue, life.c.local_queue),
            "cluster_queue": case((run.c.number.is_(None), life.c.cluster_queue), else_=run.c.cluster_queue),
            "ended_by": run.c.ended_by,
        }

    def _kind_flags(self) -> dict[str, _Expression]:
        life, run = self._row
        return {
            "estimated": run.c.estimated,
            "unseen": run.c.unseen,
            "knows_readiness": run.c.unready_seconds.is_not(None),
            "knows_reservation": run.c.reserved_at.is_not(None),
            "knows_retries": life.c.check_retries.is_not(None),
            "counted_elsewhere": false() if self._own_runs else is_recorded_by_its_worker(self._row),
            "is_summed": self._can_be_summed(),
        }

    def _kind(self) -> _Expression:
        """Packs a `RunKind` into three lines of JSON, since SQLite groups by one text far faster than by many."""
        life, run = self._row
        bits = reduce(add, (case((flag, 1 << place), else_=0) for place, flag in enumerate(self._flags.values())))
        labels = (type_coerce(life.c.labels, JSON)[key].as_string() for key in self._label_keys)
        head = cast(self._json_array(bits, *self._texts.values(), *labels), Text)
        return head + "\n" + (func.coalesce(cast(run.c.usage, Text), "[]") + "\n" + cast(life.c.requests, Text))

    def _kind_of(self, packed: str) -> RunKind:
        head, usage, requests = packed.split("\n", 2)
        bits, *values = msgspec.json.decode(head)
        labels = zip(self._label_keys, values[len(self._texts) :], strict=True)
        fields: dict[str, Any] = dict(zip(self._texts, values, strict=False))
        fields |= {name: bool(bits >> place & 1) for place, name in enumerate(self._flags)}
        return RunKind(
            labels={key: value for key, value in labels if value is not None},
            usage=_decode_usage(usage),
            requests=_decode_requests(requests),
            **fields,
        )

    def _can_be_summed(self) -> ColumnElement[bool]:
        life, run = self._row
        return and_(
            run.c.ended_at < bindparam("end", type_=Double),
            func.coalesce(run.c.reserved_at, run.c.admitted_at).between(bindparam("start"), run.c.admitted_at),
            func.coalesce(run.c.evicted_at, run.c.ended_at).between(run.c.admitted_at, run.c.ended_at),
            cast(run.c.shrinks, Text) == "[]",
            life.c.reservations.is_(None),
        )

    def _figures(self) -> dict[str, _Expression]:
        """Gives each run's figures for `SummedRuns`, and a `SingleRun` as JSON if it cannot be summed."""
        life, run = self._row
        wait = (own_wait if self._own_runs else wait_before)(self._row)
        unplaced = case((self._was_evicted(), self._once_for_the_workload(self._unplaced_evictions())))
        retries = case((life.c.check_retries > 0, self._once_for_the_workload(life.c.check_retries)))
        reservations = self._once_for_the_workload(life.c.reservations)
        needs_the_end = run.c.ended_at.is_(None) | life.c.reservations.is_not(None)
        single = {
            "workload_id": life.c.id,
            "admitted_at": run.c.admitted_at,
            "ended_at": run.c.ended_at,
            "reserved_at": run.c.reserved_at,
            "evicted_at": run.c.evicted_at,
            "wait": wait,
            "shrinks": self._json(run.c.shrinks),
            "unready": self._json(run.c.unready),
            "seen_at": case((needs_the_end, life.c.seen_at)),
            "last_known_at": case((needs_the_end, func.coalesce(life.c.ended_at, life.c.unwatched_since))),
            "unplaced_evictions": unplaced,
            "check_retries": retries,
            "reservations": self._json(case((life.c.reservations.is_not(None), reservations))),
        }
        listed = self._json_array(*(single[name] for name in SingleRun.__struct_fields__))
        return {
            "workload_ids": life.c.id,
            "held_seconds": run.c.ended_at - run.c.admitted_at,
            "unready_seconds": run.c.unready_seconds,
            "reserved_seconds": run.c.admitted_at - run.c.reserved_at,
            "waits": wait,
            "unplaced_evictions": unplaced,
            "check_retries": retries,
            "starts": run.c.admitted_at if self._with_times else null(),
            "ends": run.c.ended_at if self._with_times else null(),
            "singles": case((self._can_be_summed(), null()), else_=listed),
        }

    def _once_for_the_workload(self, value: _Expression) -> _Expression:
        """Gives the value with one run of a Workload: its first unseen one if it was evicted, or else its first."""
        life, other = self._life, tables.runs.alias()
        unseen = select(func.min(other.c.number)).where(other.c.workload_id == life.c.id, other.c.unseen)
        chosen = func.coalesce(case((self._was_evicted(), unseen.correlate(life).scalar_subquery())), 1)
        return case((func.coalesce(self._run.c.number, 1) == chosen, value))

    def _unplaced_evictions(self) -> _Expression:
        life, other = self._life, tables.runs.alias()
        counts = (func.json_each if self._is_sqlite else func.json_each_text)(life.c.evictions).table_valued("value")
        by_kueue = select(func.sum(cast(counts.c.value, Integer))).correlate(life).scalar_subquery()
        placed = select(func.count()).where(
            other.c.workload_id == life.c.id, other.c.ended_at.is_not(None), other.c.ended_by.not_in(NOT_EVICTIONS)
        )
        rest = by_kueue - placed.correlate(life).scalar_subquery() - func.coalesce(life.c.check_retries, 0)
        return (func.max if self._is_sqlite else func.greatest)(rest, 0)

    def _was_evicted(self) -> ColumnElement[bool]:
        return cast(self._life.c.evictions, Text) != "{}"

    def _json(self, column: _Expression) -> _Expression:
        """Marks a JSON column as such, since SQLite would nest it as a string."""
        return func.json(column) if self._is_sqlite else column

    def _json_array(self, *values: _Expression) -> _Expression:
        return (func.json_array if self._is_sqlite else func.json_build_array)(*values)


_SUMS = ("held_seconds", "unready_seconds", "reserved_seconds", "unplaced_evictions", "check_retries")
_LISTS = ("workload_ids", "waits", "starts", "ends")

_decode_usage = lru_cache(maxsize=4096)(msgspec.json.Decoder(tuple[Amount, ...]).decode)
_decode_requests = lru_cache(maxsize=4096)(msgspec.json.Decoder(dict[str, float]).decode)
_decode_singles = msgspec.json.Decoder(list[SingleRun]).decode


def _summed(row: RowMapping) -> SummedRuns:
    lists = {name: msgspec.json.decode(f"[{row[name] or ''}]") for name in _LISTS}
    sums: dict[str, Any] = {name: (float if name.endswith("_seconds") else int)(row[name] or 0) for name in _SUMS}
    return SummedRuns(**lists, **sums)
