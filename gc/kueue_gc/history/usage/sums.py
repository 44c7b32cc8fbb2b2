"""The database sums the stretches for `usage`, so that few rows reach Python and no totals need to be stored.

The Workloads are read in batches, in order of creation. A batch is small enough to be grouped in memory, and was
created within one day or month, which is its window. Most stretches lie wholly in that window, and the database sums
those. It lists the others, which are cut at the ends of the days or months here.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Double,
    FromClause,
    Row,
    Select,
    Text,
    and_,
    bindparam,
    case,
    cast,
    false,
    func,
    null,
    or_,
    select,
    true,
    type_coerce,
    union_all,
)

from kueue_gc.core.selectors import Selector
from kueue_gc.history.records.record import Amount
from kueue_gc.history.store import multikueue
from kueue_gc.history.store.filters import narrowed
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import stretch_keys, stretches, waits, workloads
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.request import UsageRequest

BATCH = 6_000  # Each batch but the first has about this many Workloads. Unlike ones take several rows each.


class StretchKind(msgspec.Struct, frozen=True, gc=False):
    """The stretches that are summed together have all this in common. It is their key, less the unwanted labels."""

    cluster: str
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    state: str  # This is the value of a `State`.
    estimated: bool
    evicted: bool
    knows_readiness: bool
    knows_reservation: bool
    knows_retries: bool
    eviction_reason: str | None
    usage: tuple[Amount, ...]
    not_granted: tuple[str, ...]
    labels: dict[str, str]


_JSON_FIELDS = ("usage", "not_granted")
_PLAIN_FIELDS = tuple(name for name in StretchKind.__struct_fields__ if name not in (*_JSON_FIELDS, "labels"))


@dataclass(slots=True)
class Sums:
    """These are the sums of one kind of stretch, within the period and within one day or month."""

    kind: StretchKind
    date: str
    counted_elsewhere: bool = False  # They are a MultiKueue manager's, and its workers have recorded them too.
    seconds: float = 0.0
    evictions: int = 0
    check_retries: int = 0
    workload_ids: list[int] = field(default_factory=list)
    waits: list[int] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)  # This and `ends` may be empty unless they were asked for.
    ends: list[float] = field(default_factory=list)


class NotStarted(NamedTuple):
    """A Workload waited in the period, last on this date, and had never been admitted by its end."""

    kind: StretchKind
    date: str
    seconds: float  # This is its whole wait, also before the period.


class _Batch(NamedTuple):
    statement: Select[Any]
    start: float
    stop: float  # Its Workloads were created from `start` and before this.
    end: float  # Its window ends then.


class _Listed(msgspec.Struct, gc=False, array_like=True):
    workload_id: int | None  # This is None for a stretch that belongs to no run.
    started_at: float
    ended_at: float | None
    seen_at: float | None  # Only a stretch that has not ended has this.
    wait: int | None
    evictions: int | None
    check_retries: int | None
    counted_elsewhere: int


class StretchSums:
    def __init__(
        self, reader: StoreReader, request: UsageRequest, labels: Sequence[str], calendar: Calendar, with_times: bool
    ) -> None:
        query = request.query
        assert query.since is not None
        assert query.until is not None
        self._connection, self._query = reader.connection, query
        self._known_until = {each: reader.coverage.known_until(each) for each in reader.coverage.clusters(())}
        self._since, self._until, self._own_runs = query.since, query.until, request.own_runs
        self._labels, self._calendar, self._with_times = tuple(labels), calendar, with_times

    def batches(self) -> Generator[Iterator[Sums], None, None]:
        """No Workload is in two batches.

        The database works on the next batch while the caller has this one, so the caller must leave the store alone
        until it has read the last batch or closed the generator.
        """
        batches = list(self._plan_batches())
        with ThreadPoolExecutor(1, thread_name_prefix="usage") as database:
            ahead = database.submit(self._fetch, batches[0])
            for batch, following in zip_longest(batches, batches[1:]):
                rows = ahead.result()
                if following:
                    ahead = database.submit(self._fetch, following)
                yield self._decode(rows, self._calendar.window_of(batch.start).date)

    def not_started(self) -> Iterator[NotStarted]:
        other = waits.alias()
        never_admitted = select(other.c.workload_id).where(other.c.first_admitted_at.is_(None))
        candidates = union_all(
            never_admitted.where(other.c.ended_at > self._since),
            never_admitted.where(other.c.ended_at.is_(None)),
            *_there_at(self._until),
        )
        statement = (
            select(workloads.c.id, workloads.c.seen_at, waits.c.started_at, waits.c.ended_at, *self._kind_columns())
            .select_from(workloads.join(waits, waits.c.workload_id == workloads.c.id))
            .join(stretch_keys, stretch_keys.c.id == waits.c.key_id)
            .where(workloads.c.id.in_(candidates), *self._narrowed(), waits.c.started_at < self._until)
            .where(or_(waits.c.first_admitted_at.is_(None), waits.c.first_admitted_at >= self._until))
            .where(true() if self._own_runs else ~multikueue.is_copied_wait(waits))
            .order_by(workloads.c.id, waits.c.number)
        )
        with self._connection.execute(statement, execution_options={"yield_per": 1000}) as result:
            for _, rows in groupby(result, lambda row: row.id):
                seconds, last = 0.0, None
                for _, seen_at, start, ended_at, *columns in rows:
                    kind = self._kind(columns)
                    end = min(self._end(kind, ended_at, seen_at), self._until)
                    seconds += max(0.0, end - start)
                    last = (kind, end) if end > max(start, self._since) else last
                if last:
                    kind, end = last
                    yield NotStarted(kind, self._calendar.window_of(math.nextafter(end, 0)).date, seconds)

    def _plan_batches(self) -> Iterator[_Batch]:
        """The first has the Workloads that were there when the period began."""
        earlier = self._summed(workloads.c.id.in_(union_all(*_there_at(self._since))))
        yield _Batch(earlier, self._since, self._since, self._window_end(self._since))
        created, stop = workloads.c.created_at, self._since
        statement = self._summed(and_(created >= bindparam("start"), created < bindparam("stop")))
        while (start := self._creation(created >= stop, created < self._until, skip=0)) is not None:
            end = self._window_end(start)
            stop = self._creation(created > start, created < end, skip=BATCH) or end
            yield _Batch(statement, start, stop, end)

    def _creation(self, *conditions: ColumnElement[bool], skip: int) -> float | None:
        created = workloads.c.created_at
        moment: float | None = self._connection.scalar(
            select(created).where(*conditions).order_by(created).offset(skip).limit(1)
        )
        return moment

    def _window_end(self, moment: float) -> float:
        return min(self._calendar.window_of(moment).end, self._until)

    def _narrowed(self) -> Iterator[ColumnElement[bool]]:
        """The stored outcome counts here. Queues and labels are those of each stretch, and not of its Workload."""
        query = replace(self._query, queues=(), selector=Selector(), outcomes=())
        yield from narrowed(workloads, query)
        if self._query.outcomes:
            yield workloads.c.outcome.in_([each.value for each in self._query.outcomes])

    def _summed(self, in_batch: ColumnElement[bool]) -> Select[Any]:
        """Groups by the id of the key first, which is far quicker than by its columns, and then joins like keys."""
        each = self._stretches(in_batch).subquery()
        by_key = select(each.c.key_id, each.c.is_whole, *_aggregates(each)).group_by(each.c.key_id, each.c.is_whole)
        sums, kind = by_key.subquery(), self._kind_columns()
        named = select(sums, *kind).join_from(sums, stretch_keys, stretch_keys.c.id == sums.c.key_id).subquery()
        group = (named.c.is_whole, *(named.c[column.name] for column in kind))
        return select(*_aggregates(named), *group).group_by(*group)

    def _stretches(self, in_batch: ColumnElement[bool]) -> Select[Any]:
        row, shared = stretches.c, not self._own_runs
        in_window = and_(row.started_at >= bindparam("start"), row.ended_at < bindparam("end", type_=Double))
        is_whole = and_(in_window, ~row.multikueue) if shared else in_window
        workload_id = case((row.run > 0, row.workload_id))
        listed = {
            "workload_id": workload_id,
            "started_at": row.started_at,
            "ended_at": row.ended_at,
            "seen_at": case((row.ended_at.is_(None), workloads.c.seen_at)),
            "wait": _whole_seconds(multikueue.wait_of(stretches) if shared else row.wait),
            "evictions": row.evictions,
            "check_retries": row.check_retries,
            "counted_elsewhere": case((multikueue.counted_by_its_worker(stretches) if shared else false(), 1), else_=0),
        }
        json_array = func.json_array if self._connection.dialect.name == "sqlite" else func.json_build_array
        as_json = json_array(*(listed[name] for name in _Listed.__struct_fields__))
        columns = {
            "key_id": Unindexed(row.key_id),
            "is_whole": case((is_whole, 1), else_=0),
            "seconds": row.ended_at - row.started_at,
            "evictions": row.evictions,
            "check_retries": row.check_retries,
            "workload_ids": workload_id,
            "waits": _whole_seconds(row.wait),
            "starts": row.started_at if self._with_times else null(),
            "ends": row.ended_at if self._with_times else null(),
            "listed": case((is_whole, null()), else_=as_json),
        }
        return (
            select(*(value.label(name) for name, value in columns.items()))
            .join_from(workloads, stretches, row.workload_id == workloads.c.id)
            .where(in_batch, *self._narrowed(), ~multikueue.is_loser(stretches) if shared else true())
            .offset(0)  # This makes SQLite sort these few values, and not all the columns that they are made from.
        )

    def _kind_columns(self) -> list[ColumnElement[Any]]:
        labels = type_coerce(stretch_keys.c.labels, JSON)
        return [
            *stretch_keys.c[_PLAIN_FIELDS],
            *(cast(stretch_keys.c[name], Text).label(name) for name in _JSON_FIELDS),
            *(labels[key].as_string().label(f"label_{place}") for place, key in enumerate(self._labels)),
        ]

    def _kind(self, columns: Sequence[Any]) -> StretchKind:
        """Decodes the columns of `_kind_columns`. Where no two jobs are alike, this runs for every stretch."""
        usage, not_granted, *labels = columns[len(_PLAIN_FIELDS) :]
        decoded: Sequence[Any] = _decode_usage(usage), _decode_names(not_granted), _label_map(self._labels, *labels)
        return StretchKind(*columns[: len(_PLAIN_FIELDS)], *decoded)

    def _fetch(self, batch: _Batch) -> Sequence[Row[Any]]:
        times = {"start": batch.start, "stop": batch.stop, "end": batch.end}
        return self._connection.execute(batch.statement, times).all()

    def _decode(self, rows: Sequence[Sequence[Any]], date: str) -> Iterator[Sums]:
        for seconds, evictions, retries, ids, waited, starts, ends, listed, is_whole, *columns in rows:
            kind = self._kind(columns)
            if is_whole:
                lists = _numbers(ids), _numbers(waited), _numbers(starts), _numbers(ends)
                yield Sums(kind, date, False, seconds, int(evictions or 0), int(retries or 0), *lists)
            else:
                yield from self._cut(kind, _decode_listed(f"[{listed}]"))

    def _cut(self, kind: StretchKind, listed: Iterable[_Listed]) -> Iterable[Sums]:
        found: dict[tuple[str, int], Sums] = {}

        def sums_at(date: str, stretch: _Listed) -> Sums:
            key = date, stretch.counted_elsewhere
            sums = found.get(key) or found.setdefault(key, Sums(kind, date, bool(stretch.counted_elsewhere)))
            if stretch.workload_id is not None:
                sums.workload_ids.append(stretch.workload_id)
            return sums

        for stretch in listed:
            start, end = stretch.started_at, self._end(kind, stretch.ended_at, stretch.seen_at)
            for part in self._calendar.split(max(start, self._since), min(end, self._until)):
                sums = sums_at(part.date, stretch)
                sums.seconds += part.end - part.start
                sums.starts.append(part.start)
                sums.ends.append(part.end)
            if self._since <= start < self._until:
                sums = sums_at(self._calendar.window_of(start).date, stretch)
                sums.evictions += stretch.evictions or 0
                sums.check_retries += stretch.check_retries or 0
                if stretch.wait is not None:
                    sums.waits.append(stretch.wait)
        return found.values()

    def _end(self, kind: StretchKind, ended_at: float | None, seen_at: float | None) -> float:
        """What has not ended counts as far as its cluster was recorded."""
        return max(self._known_until.get(kind.cluster, 0), seen_at or 0) if ended_at is None else ended_at


_SUMS = ("seconds", "evictions", "check_retries")
_LISTS = ("workload_ids", "waits", "starts", "ends", "listed")

_decode_listed = msgspec.json.Decoder(list[_Listed]).decode
_decode_usage = lru_cache(maxsize=4096)(msgspec.json.Decoder(tuple[Amount, ...]).decode)
_decode_names = lru_cache(maxsize=64)(msgspec.json.Decoder(tuple[str, ...]).decode)


@lru_cache(maxsize=4096)
def _label_map(keys: tuple[str, ...], *values: str | None) -> dict[str, str]:
    return {key: value for key, value in zip(keys, values, strict=True) if value is not None}


def _there_at(moment: float) -> tuple[Select[Any], ...]:
    """These find the Workloads that were created before a moment and had not ended by then, by the index of ends."""
    other = workloads.alias()
    created = select(other.c.id).where(Unindexed(other.c.created_at) < moment)
    return created.where(other.c.ended_at >= moment), created.where(other.c.ended_at.is_(None))


def _whole_seconds(seconds: ColumnElement[Any]) -> ColumnElement[int]:
    return cast(func.round(seconds), BigInteger)


def _aggregates(rows: FromClause) -> Iterator[ColumnElement[Any]]:
    yield from (func.sum(rows.c[name]).label(name) for name in _SUMS)
    yield from (func.aggregate_strings(cast(rows.c[name], Text), ",").label(name) for name in _LISTS)


def _numbers(text: str | None) -> Any:
    return msgspec.json.decode(f"[{text}]") if text else []
