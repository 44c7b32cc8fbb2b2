"""Writes the page."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kueue_gc.history.usage.keys import LABEL, TIME_KEYS
from kueue_gc.history.usage.page import figures
from kueue_gc.history.usage.request import UsageRequest
from kueue_gc.history.usage.result import UNSEEN, Usage
from kueue_gc.history.usage.tables import figure_cells, share_text
from kueue_gc.history.wording import hours_text, length_text

_LONGEST_BY_DAY = 93 * 86400
_MOST_ROWS = 2000
_TITLES = {"localQueue": "LocalQueue", "clusterQueue": "ClusterQueue"}


def page_request(request: UsageRequest) -> UsageRequest:
    """Adds the groupings that the charts need to the rows that were asked for."""
    group, unit = _group(request.by), _unit(request.query.since or 0, request.query.until or 0)
    return replace(request, also=((group,), ("flavor",), (unit, group)))


def _group(by: Sequence[str]) -> str:
    """Picks the key that stands for a team."""
    return next((key for key in by if key not in (*TIME_KEYS, "flavor")), "namespace")


def _unit(since: float, until: float) -> str:
    return "day" if until - since <= _LONGEST_BY_DAY else "month"


def _title(key: str) -> str:
    return _TITLES.get(key, key.removeprefix(LABEL))


def write_usage_page(usage: Usage, resource: str | None) -> None:
    from kueue_gc.console.page.shell import write_html

    resource = usage.pick_resource(resource)
    resource = resource if resource in usage.resources else None
    values: dict[str, Any] = {
        "usage": usage,
        "resource": resource,
        "hours_text": hours_text,
        "share_text": share_text,
        "wait_text": lambda seconds: "-" if seconds is None else length_text(seconds),
    }
    if resource:
        values |= _charts(usage, resource)
    write_html("kueue_gc.history.usage.page", "usage.html", values, sys.stdout.buffer)


def _charts(usage: Usage, resource: str) -> dict[str, Any]:
    group, unit, cells, rows = _group(usage.by), _unit(usage.since, usage.until), figure_cells(usage), usage.rows
    columns = figures.columns(usage, unit, group, resource)
    flavors = [row for row in usage.grouped("flavor") if resource in row.hours]
    return {
        "total": usage.total,
        "hours_name": _hours_name(usage, resource),
        "group": _title(group),
        "unit": unit,
        "colors": figures.COLORS,
        "columns": columns,
        "top": figures.axis_top(max(column.hours for column in columns)),
        "groups": figures.bars(usage.grouped(group), resource, f"no {_title(group)}"),
        "flavors": figures.bars(flavors, resource, "not known"),
        "evictions": sorted(
            usage.total.eviction_reasons.items(), key=lambda each: (each[0] == UNSEEN, -each[1], each[0])
        ),
        "key_titles": [_title(key) for key in usage.by],
        "figure_titles": list(cells),
        "rows": [(row.key, [cell(row) for cell in cells.values()]) for row in rows[:_MOST_ROWS]],
        "rows_left_out": max(0, len(rows) - _MOST_ROWS),
    }


def _hours_name(usage: Usage, resource: str) -> str:
    if resource == "cpu" or resource.endswith("/gpu"):
        return f"{resource[-3:].upper()}-hours"
    return f"GiB-hours of {resource}" if usage.is_in_bytes(resource) else f"hours of {resource}"
