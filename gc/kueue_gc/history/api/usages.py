"""Answers `get` and `list` of workloadusages. Each object is named for its period."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace as replace_fields

from kueue_gc.core.durations import parse_duration
from kueue_gc.core.errors import ConfigError
from kueue_gc.history.api import protocol
from kueue_gc.history.api.access import View
from kueue_gc.history.api.objects import Column, Item, Shape, StatusError
from kueue_gc.history.api.protocol import GIVEN_PERIOD, GROUP, USAGES, WHOLE
from kueue_gc.history.query import LAST_MOMENT, RecordQuery
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.usage.calendar import Calendar, Unit
from kueue_gc.history.usage.page.render import page_request
from kueue_gc.history.usage.read import read_usage
from kueue_gc.history.usage.result import Usage, UsageRow
from kueue_gc.history.wording import hours_text, length_text, resource_order

MOST_ROWS = 5_000


def get_usage(reader: StoreReader, view: View, name: str, shape: Shape, time_zone: str) -> bytes:
    usage = _read(reader, view, name, shape, protocol.parse_zone(shape.parameters, time_zone))
    resources = usage.resources
    return shape.one(_item(name, view.namespace, usage, usage.total, resources, shape), _columns(resources, [usage]))


def list_usages(reader: StoreReader, view: View, shape: Shape, time_zone: str) -> bytes:
    """Gives this month and the last. A cluster-wide list has them for each namespace that used anything."""
    if {"by", "forPage", WHOLE, "fieldSelector"} & {name for name, value in shape.parameters.items() if value}:
        raise ConfigError(
            "a list of workloadusages takes no grouping or field selector; get one by its name, such as 7d"
        )
    zone = protocol.parse_zone(shape.parameters, time_zone)
    months = Calendar(zone, "month")
    this_month = months.window_of(reader.coverage.now)
    names = [this_month.date[:7], months.window_of(this_month.start - 1).date[:7]]
    usages = {name: _read(reader, view, name, shape, zone) for name in names}
    resources = sorted({each for usage in usages.values() for each in usage.resources}, key=resource_order)
    items = [
        _item(name, namespace, part, row, resources, shape)
        for name, usage in usages.items()
        for namespace, part, row in _by_namespace(usage, view)
    ]
    return shape.many(items, _columns(resources, list(usages.values())))


def no_such_usage(name: str) -> StatusError:
    message = f'there is no usage "{name}" here; name a month (2026-03), a day (2026-03-10) or an age (7d)'
    return StatusError(HTTPStatus.NOT_FOUND, message, {"name": name, "group": GROUP, "kind": USAGES.plural})


def _read(reader: StoreReader, view: View, name: str, shape: Shape, zone: ZoneInfo) -> Usage:
    query = protocol.parse_query(shape.parameters)
    since, until = _period(name, query, reader.coverage.now, zone)
    query = view.limit(replace(query, since=since, until=until))
    request = protocol.parse_usage_request(shape.parameters, query, zone)
    # A queue's figures tell of other tenants' runs. `read_usage` gives them to no query that names a namespace.
    request = replace(request, own_runs=True, most_rows=MOST_ROWS)
    usage = read_usage(reader, page_request(request) if "forPage" in shape.parameters else request)
    # The store knows the resources of every tenant and cluster.
    used = {name for figure in usage.total.figures.values() if isinstance(figure, dict) for name in figure}
    return replace_fields(usage, byte_resources=usage.byte_resources & used)


def _period(name: str, query: RecordQuery, now: float, zone: ZoneInfo) -> tuple[float, float]:
    if name == GIVEN_PERIOD and query.since is not None and query.until is not None and query.since < query.until:
        return query.since, query.until
    try:
        if not re.fullmatch(r"\d{4}-\d\d(-\d\d)?", name):
            return max(0, now - parse_duration(name)), now
        unit: Unit = "month" if len(name) == len("2026-03") else "day"
        start = datetime.fromisoformat(f"{name}-01" if unit == "month" else name).replace(tzinfo=zone).timestamp()
        if not 0 <= start <= LAST_MOMENT:
            raise ValueError
    except (ValueError, OverflowError):
        raise no_such_usage(name) from None
    end = Calendar(zone, unit).window_of(start).end
    return start, min(end, now) if start < now else end


def _by_namespace(usage: Usage, view: View) -> Iterator[tuple[str, Usage, UsageRow]]:
    if view.namespace:
        yield view.namespace, usage, usage.total
    else:
        for row in usage.rows:
            yield row.key[0] or "", replace_fields(usage, groupings={"namespace": [row], "": [row]}), row


def _columns(resources: Sequence[str], usages: Sequence[Usage]) -> list[Column]:
    def title(resource: str) -> str:
        return f"{resource} ({'GiB-h' if any(usage.is_in_bytes(resource) for usage in usages) else 'h'})"

    return [
        Column("Name", "The period"),
        *(Column(title(each), "The quota that was held, times hours; ~ is partly estimated") for each in resources),
        Column("Workloads", "How many ran"),
        Column("Evictions", "How often runs were evicted"),
        Column("Wait p50", "The median wait before an admission"),
        Column("Wait p95", "The wait that 95% of admissions stayed within"),
        Column("Unrecorded", "How much of the period nobody recorded"),
        Column("Not started", "How many waited, and were never admitted"),
        Column("Longest wait", "The longest wait, also of those"),
    ]


def _item(name: str, namespace: str, usage: Usage, row: UsageRow, resources: Sequence[str], shape: Shape) -> Item:
    def body() -> dict[str, Any]:
        whole = WHOLE in shape.parameters
        return msgspec.structs.asdict(protocol.WholeUsage(usage)) if whole else {"usage": usage.document()}

    def cells() -> list[str]:
        hours = ("~" * bool(row.of("estimated_hours", each)) + hours_text(row.hours.get(each, 0)) for each in resources)
        figures = row.figures
        return [
            name,
            *hours,
            *(str(figures[each]) for each in ("workloads", "evictions")),
            *(_length(figures[each]) for each in ("wait_p50_seconds", "wait_p95_seconds")),
            _length(usage.unrecorded_seconds),
            str(figures["not_started"]),
            _length(figures["longest_wait_seconds"]),
        ]

    return shape.item({"name": name} | ({"namespace": namespace} if namespace else {}), body, cells)


def _length(seconds: float | None) -> str:
    return "-" if seconds is None else length_text(seconds)
