"""Reads the usage of a period from a store, and words what it covers and what it may lack."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from kueue_gc.core.selectors import Term, admits
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.records.stretches import State
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.quota import QueueFigures
from kueue_gc.history.usage.request import UsageRequest, keeps_queues_whole, label_keys
from kueue_gc.history.usage.result import Usage, is_accelerator
from kueue_gc.history.usage.sums import StretchKind, StretchSums, Sums
from kueue_gc.history.usage.tally import Tally
from kueue_gc.history.wording import GIB, is_in_bytes, length_text, moment_text

_NEARLY_ALL = 0.95
_DAY = 86400
_CLOCKS_DIFFER = 300  # A caller's "now" may be this many seconds ahead of the history API's.


def read_usage(reader: StoreReader, request: UsageRequest) -> Usage:
    return _Reading(reader, request).result()


class _Reading:
    def __init__(self, reader: StoreReader, request: UsageRequest) -> None:
        query = request.query
        assert query.since is not None
        assert query.until is not None
        self._reader, self._coverage, self._request, self._query = reader, reader.coverage, request, query
        self._since, self._until = query.since, query.until
        self._clusters = reader.coverage.clusters(query.clusters)
        groupings = list(dict.fromkeys((request.by, *request.also, ())))
        self._tally = Tally(groupings, request.with_holders, request.most_rows)
        keys = {key for each in groupings for key in each}
        self._calendar = Calendar(request.zone, "day" if "day" in keys else "month" if "month" in keys else None)
        self._labels = list(dict.fromkeys((*label_keys(sorted(keys)), *(term.key for term in query.selector.terms))))
        wants_quota = request.with_quota and (request.series_unit or any(map(keeps_queues_whole, groupings)))
        self._queues = None
        if wants_quota and query.selects_whole_queues:
            self._queues = QueueFigures(reader, query, self._since, self._until)
        self._unknown_labels: list[str] | None = None  # It stays None if the period has no stretch at all.
        self._not_granted: set[str] = set()
        # These are the ClusterQueues that each LocalQueue led to in the period. The key has its cluster and namespace.
        self._led_to: dict[tuple[str, str, str | None], set[str]] = defaultdict(set)

    def result(self) -> Usage:
        request, coverage, since, until = self._request, self._coverage, self._since, self._until
        self._add_up()
        to_hours = partial(_in_hours, self._reader.byte_resources)
        groupings = self._tally.finish(to_hours)
        queue_warnings = list(self._queues.warnings()) if self._queues else []
        gap_warnings = [each for cluster in self._clusters for each in coverage.gap_warnings(cluster, since, until)]
        recorded = {cluster: coverage.recorded(cluster, since, until).seconds() for cluster in self._clusters}
        worst, total = min(recorded, key=recorded.__getitem__), groupings[""][0].figures
        usage = Usage(
            since=since,
            until=until,
            time_zone=request.zone.key,
            by=request.by,
            groupings=groupings,
            period=_period_text(since, until, request.zone),
            filters=_filters(self._query),
            unrecorded_seconds=max(0.0, until - since - recorded[worst]),
            shortfall=self._shortfall(worst, recorded[worst]),
            why_empty=self._why_empty(any(recorded.values())),
            warnings=list(self._warnings(queue_warnings, gap_warnings)),
            queue_warnings=queue_warnings,
            gap_warnings=gap_warnings,
            byte_resources=self._reader.byte_resources,
            partly_recorded=sorted(name for name in self._tally.sometimes_unknown if total[name] is not None),
            holders=dict(self._tally.holders),
        )
        if not (self._queues and request.series_unit and (resource := usage.pick_resource(request.resource))):
            return usage
        series = self._queues.series(request, request.series_unit, resource, to_hours)
        return replace(usage, series_unit=request.series_unit, series=list(series))

    def _add_up(self) -> None:
        source = StretchSums(self._reader, self._request, self._labels, self._calendar, with_times=bool(self._queues))
        with closing(source.batches()) as batches:
            for batch in batches:
                for sums in batch:
                    kind = sums.kind
                    if kind.local_queue and kind.cluster_queue:
                        self._led_to[kind.cluster, kind.namespace, kind.local_queue].add(kind.cluster_queue)
                    if self._selects(kind):
                        self._add(sums)
                self._tally.end_batch()
        for waited in source.not_started():
            if self._selects(kind := self._with_cluster_queue(waited.kind)):
                self._tally.add_not_started(waited._replace(kind=kind))
        for balance in self._queues.balances(self._calendar) if self._queues else ():
            self._tally.add_balance(balance)

    def _with_cluster_queue(self, kind: StretchKind) -> StretchKind:
        """A Workload that never reserved quota names no ClusterQueue, but the runs of its LocalQueue do."""
        names = self._led_to[kind.cluster, kind.namespace, kind.local_queue]
        return replace(kind, cluster_queue=min(names)) if not kind.cluster_queue and len(names) == 1 else kind

    def _add(self, sums: Sums) -> None:
        if self._queues:
            self._queues.add(sums)
        if not sums.counted_elsewhere:
            self._tally.add(sums)
            if sums.seconds and sums.kind.state == State.HELD:
                self._not_granted.update(sums.kind.not_granted)

    def _selects(self, kind: StretchKind) -> bool:
        query, unknown = self._query, self._labels if self._unknown_labels is None else self._unknown_labels
        self._unknown_labels = unknown and [key for key in unknown if key not in kind.labels]
        if not (query.queues or query.namespaces or query.selector.terms):
            return True
        is_in_a_queue = admits(query.queues, kind.local_queue) or admits(query.queues, kind.cluster_queue)
        return is_in_a_queue and admits(query.namespaces, kind.namespace) and query.selector.matches(kind.labels)

    def _warnings(self, of_queues: list[str], of_gaps: list[str]) -> Iterator[str]:
        if self._since < self._coverage.now < self._until - _CLOCKS_DIFFER:
            yield "This period is not over, so its figures are not final."
        for resource in sorted(filter(is_accelerator, self._not_granted)):
            yield (
                f"Some runs asked for {resource} and were granted none, so those hours are missing. "
                "Kueue's resource transformations or excludeResourcePrefixes replaced it or left it out."
            )
        for cluster in self._clusters:
            yield from self._coverage.missing_records(cluster, self._since, self._until)
        yield from of_queues
        yield from of_gaps
        for label in self._unknown_labels or ():
            yield f"No record has the label {label}. Only labels in history.labels and namespaceLabels are recorded."

    def _shortfall(self, cluster: str, recorded: float) -> str | None:
        length, where = self._until - self._since, f" for cluster {cluster}" if len(self._clusters) > 1 else ""
        if recorded >= _NEARLY_ALL * length:
            return None
        if self._is_pruned(cluster):
            return f"This period is past history.keep{where}, so only the Workloads that outlasted it are counted."
        if not recorded:
            return (
                f"No daemon was recording{where} in this period, so only the Workloads that still existed "
                "when kueue-gc next looked are counted."
            )
        if recorded >= 2 * _DAY:
            part = f"{round(recorded / _DAY, 1):g} of these {round(length / _DAY, 1):g} days were"
        else:
            part = f"{length_text(recorded)} of this period of {length_text(length)} was"
        return f"Only {part} recorded{where}{', and the period is not over' * (self._until > self._coverage.now)}."

    def _why_empty(self, was_recorded: bool) -> str:
        unknown = self._unknown_labels or ()
        if self._since >= self._coverage.now:
            return "This period has not begun yet."
        if needed := [term.key for term in self._query.selector.terms if term.positive and term.key in unknown]:
            return f"No record in this period has the label {', '.join(needed)}."
        if all(map(self._is_pruned, self._clusters)):
            return "The records of this period are gone."
        if not was_recorded:
            return "Nothing was recorded in this period."
        return f"Nothing {'that matches ' if _filters(self._query) else ''}held quota in this period."

    def _is_pruned(self, cluster: str) -> bool:
        return self._coverage.pruned_until.get(cluster, self._since) >= self._until


def _in_hours(byte_resources: frozenset[str], resource: str, amount_seconds: float) -> float:
    """A resource that is counted in bytes comes out in GiB-hours."""
    return float(f"{amount_seconds / 3600 / (GIB if is_in_bytes(resource, byte_resources) else 1):.10g}")


def _period_text(since: float, until: float, zone: ZoneInfo) -> str:
    day, month = Calendar(zone, "day").window_of(since), Calendar(zone, "month").window_of(since)
    if (day.start, day.end) == (since, until):
        return day.date
    if (month.start, month.end) == (since, until):
        return f"{datetime.fromtimestamp(since, zone):%B %Y}"
    return " to ".join(moment_text(each, zone)[: -len(":00")] for each in (since, until))


def _filters(query: RecordQuery) -> list[str]:
    named = {
        "cluster": () if query.cluster_is_implied else query.clusters,
        "namespace": query.namespaces,
        "queue": query.queues,
        "outcome": query.outcomes,
    }
    phrases = [f"{what} {' or '.join(values)}" for what, values in named.items() if any(values)]
    return [*phrases, *map(_term_text, query.selector.terms)]


def _term_text(term: Term) -> str:
    values = " or ".join(sorted(term.values))
    return {
        "exists": f"any {term.key}",
        "absent": f"no {term.key}",
        "in": f"{term.key} {values}",
        "notin": f"{term.key} other than {values}",
    }.get(term.operator, f"{term.key} {term.operator} {values}")
