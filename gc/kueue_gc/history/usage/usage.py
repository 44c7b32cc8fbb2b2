"""Reads the usage of a period from a store, in one pass."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial

from msgspec.structs import replace

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import admits
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.store.run_groups import RunGroups, RunKind
from kueue_gc.history.usage.balance import Balance
from kueue_gc.history.usage.calendar import Calendar, Unit
from kueue_gc.history.usage.extent import extent_of
from kueue_gc.history.usage.keys import TIME_KEYS, keeps_queues_whole, label_keys
from kueue_gc.history.usage.portions import Cutter, Portion
from kueue_gc.history.usage.queues import QueueFigures
from kueue_gc.history.usage.request import UsageRequest
from kueue_gc.history.usage.resources import is_accelerator
from kueue_gc.history.usage.result import Usage
from kueue_gc.history.usage.tally import SharedWaits, Tally
from kueue_gc.history.wording import GIB, is_in_bytes


def read_usage(reader: StoreReader, request: UsageRequest) -> Usage:
    return _Reading(reader, request).result()


class _Reading:
    def __init__(self, reader: StoreReader, request: UsageRequest) -> None:
        query = request.query
        assert query.since is not None
        assert query.until is not None
        self._reader, self._request, self._query = reader, request, query
        self._since, self._until = query.since, query.until
        groupings = list(dict.fromkeys((request.by, *request.also, ())))
        self._tallies = [Tally(keys) for keys in groupings]
        keys = {key for each in groupings for key in each}
        self._unit: Unit | None = "day" if "day" in keys else "month" if not keys.isdisjoint(TIME_KEYS) else None
        self._selected_labels = [term.key for term in query.selector.terms]
        self._labels = list(dict.fromkeys((*label_keys(sorted(keys)), *self._selected_labels)))
        wants_quota = request.with_quota and (request.series_unit or any(map(keeps_queues_whole, groupings)))
        self._queues = None
        if wants_quota and query.selects_whole_queues:
            self._queues = QueueFigures(reader, query, self._since, self._until)
        self._labels_seen: set[str] | None = None  # It stays None if no run was read.
        self._never_granted: set[str] = set()

    def result(self) -> Usage:
        request, reader = self._request, self._reader
        self._add_runs()
        balances = self._add_balances()
        unknown = [] if self._labels_seen is None else [key for key in self._labels if key not in self._labels_seen]
        needed = [term.key for term in self._query.selector.terms if term.positive and term.key in unknown]
        to_hours = partial(_in_hours, reader.byte_resources)
        groupings = {",".join(tally.by): tally.finish(to_hours) for tally in self._tallies}
        total = groupings[""][0].figures
        queue_warnings = list(self._queues.warnings()) if self._queues else []
        usage = Usage(
            since=self._since,
            until=self._until,
            time_zone=request.zone.key,
            by=request.by,
            groupings=groupings,
            extent=extent_of(self._query, self._since, self._until, request.zone, reader.coverage, needed),
            warnings=list(self._warnings(queue_warnings, unknown)),
            queue_warnings=queue_warnings,
            byte_resources=reader.byte_resources,
            partly_recorded=sorted(name for name in self._tallies[0].sometimes_unrecorded if total[name] is not None),
        )
        if not (self._queues and request.series_unit and (resource := usage.pick_resource(request.resource))):
            return usage
        chosen = (each for each in balances if each.pool.resource == resource)
        series = self._queues.series(chosen, Calendar(request.zone, request.series_unit), to_hours)
        return replace(usage, series_unit=request.series_unit, series=series)

    def _add_runs(self) -> None:
        calendar = Calendar(self._request.zone, self._unit)
        cutter = Cutter(self._since, self._until, calendar, cache(self._reader.coverage.known_until))
        source = RunGroups(self._reader, self._query, self._labels, bool(self._queues), self._request.own_runs)
        waits = SharedWaits()
        with closing(source.slices(self._since, self._until, lambda at: calendar.window_of(at).end)) as slices:
            for window_start, groups in slices:
                for group in groups:
                    for portion in cutter.cut(group, window_start) if self._selects(group.kind) else ():
                        self._add(portion, waits)
                for tally in self._tallies:
                    tally.end_slice()

    def _selects(self, kind: RunKind) -> bool:
        self._labels_seen = (self._labels_seen or set()).union(kind.labels)
        return admits(self._query.namespaces, kind.namespace) and self._query.selector.matches(kind.labels)

    def _add(self, portion: Portion, waits: SharedWaits) -> None:
        queues, kind = self._query.queues, portion.kind
        if not (admits(queues, portion.place.local_queue) or admits(queues, portion.place.cluster_queue)):
            return
        if self._queues:
            self._queues.add(portion)
        if not kind.counted_elsewhere:
            rows = [sums for tally in self._tallies for sums in tally.add(portion)]
            if portion.waits:
                waits.add(portion.waits, tuple(rows))
            self._check_size()
            if portion.held_seconds and not kind.unseen:
                requested = {name for name, amount in kind.requests.items() if amount}
                self._never_granted |= requested.difference(each.resource for each in kind.usage)

    def _add_balances(self) -> list[Balance]:
        """Adds the balances to the total and to the rows that keep queues whole. It returns those for the series."""
        if not self._queues:
            return []
        series_unit, kept = self._request.series_unit, []
        finest = next((unit for unit in _FINEST_FIRST if unit in (self._unit, series_unit)), None)
        tallies = [tally for tally in self._tallies if not tally.by or keeps_queues_whole(tally.by)]
        for balance in self._queues.balances(Calendar(self._request.zone, finest)):
            for tally in tallies:
                tally.add_balance(balance)
            self._check_size()
            kept += [balance] if series_unit else []
        return kept

    def _check_size(self) -> None:
        most = self._request.most_rows
        if most is not None and sum(map(len, self._tallies)) > most:
            raise ConfigError(f"that is over {most:,} rows; group by fewer keys, or ask for a shorter period")

    def _warnings(self, queue_warnings: list[str], unknown_labels: list[str]) -> Iterator[str]:
        for resource in sorted(filter(is_accelerator, self._never_granted)):
            yield (
                f"Some runs asked for {resource} and were granted none, so those hours are missing. "
                "Kueue's resource transformations or excludeResourcePrefixes replaced it or left it out."
            )
        yield from queue_warnings
        yield from self._reader.coverage.warnings(self._query.clusters, self._since, self._until)
        for label in unknown_labels:
            yield f"No record has the label {label}. Only labels in history.labels and namespaceLabels are recorded."


_FINEST_FIRST: tuple[Unit, ...] = ("hour", "day", "month")


def _in_hours(byte_resources: frozenset[str], resource: str, amount_seconds: float) -> float:
    return float(f"{amount_seconds / 3600 / (GIB if is_in_bytes(resource, byte_resources) else 1):.10g}")
