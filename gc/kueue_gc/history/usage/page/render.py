"""Writes the page."""

import sys
from collections.abc import Sequence
from typing import Any

from kueue_gc.core.errors import ConfigError
from kueue_gc.history.usage.columns import NUMBER_COLUMNS
from kueue_gc.history.usage.keys import LABEL, TIME_KEYS
from kueue_gc.history.usage.output import figure_cells, share_text
from kueue_gc.history.usage.page import figures
from kueue_gc.history.usage.tally import UNSEEN
from kueue_gc.history.usage.usage import Usage
from kueue_gc.history.wording import hours_text, is_in_bytes, length_text, moment_text

_LONGEST_BY_DAY = 93 * 86400
_MOST_ROWS = 2000
_TITLES = {"localQueue": "LocalQueue", "clusterQueue": "ClusterQueue"}


def page_groupings(by: Sequence[str], since: float, until: float) -> list[tuple[str, ...]]:
    """Lists the groupings that the charts need, beside the rows that were asked for."""
    return [(_group(by),), ("flavor",), (_unit(since, until), _group(by))]


def _group(by: Sequence[str]) -> str:
    """Picks the key that stands for a team."""
    return next((key for key in by if key not in (*TIME_KEYS, "flavor")), "namespace")


def _unit(since: float, until: float) -> str:
    return "day" if until - since <= _LONGEST_BY_DAY else "month"


def _title(key: str) -> str:
    return _TITLES.get(key, key.removeprefix(LABEL))


def write_usage_page(usage: Usage, resource: str | None, filters: Sequence[str]) -> None:
    from kueue_gc.console.page.shell import write_html

    if resource is not None and usage.resources and resource not in usage.resources:
        raise ConfigError(f"--resource: nothing used {resource!r} in this period; try {', '.join(usage.resources)}")
    resource = (resource or figures.main_resource(usage)) if usage.resources else None
    values: dict[str, Any] = {
        "usage": usage,
        "period": [moment_text(each, usage.zone)[:-3].removesuffix(" 00:00") for each in (usage.since, usage.until)],
        "filters": filters,
        "resource": resource,
        "hours_text": hours_text,
        "share_text": share_text,
        "wait_text": lambda seconds: "-" if seconds is None else length_text(seconds),
    }
    if resource:
        values |= _charts(usage, resource)
    write_html("kueue_gc.history.usage.page", "usage.html", values, sys.stdout.buffer)


def _charts(usage: Usage, resource: str) -> dict[str, Any]:
    group, unit, resources, rows = _group(usage.by), _unit(usage.since, usage.until), usage.resources, usage.rows
    columns = figures.columns(usage, unit, group, resource)
    flavors = {key: row for key, row in usage.groupings["flavor",].items() if resource in row.hours}
    return {
        "total": usage.total,
        "hours_name": _hours_name(resource),
        "group": _title(group),
        "unit": unit,
        "colors": figures.COLORS,
        "columns": columns,
        "top": figures.axis_top(max(column.hours for column in columns)),
        "groups": figures.bars(usage.groupings[group,], resource, f"no {_title(group)}"),
        "flavors": figures.bars(flavors, resource, "not known"),
        "evictions": sorted(usage.total.evictions.items(), key=lambda each: (each[0] == UNSEEN, -each[1], each[0])),
        "key_titles": [_title(key) for key in usage.by],
        "figure_titles": [
            *(f"{name}{' (GiB)' * is_in_bytes(name)}" for name in resources),
            *(column.title for column in NUMBER_COLUMNS),
        ],
        "rows": [(key, list(figure_cells(row, resources))) for key, row in rows[:_MOST_ROWS]],
        "rows_left_out": max(0, len(rows) - _MOST_ROWS),
    }


def _hours_name(resource: str) -> str:
    if resource == "cpu" or resource.endswith("/gpu"):
        return f"{resource[-3:].upper()}-hours"
    return f"GiB-hours of {resource}" if is_in_bytes(resource) else f"hours of {resource}"
