"""Writes the page."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kueue_gc.history.usage.calendar import Unit
from kueue_gc.history.usage.output import (
    Cells,
    breakdown_cells,
    breakdown_notes,
    breakdown_rows,
    figure_cells,
    share_text,
)
from kueue_gc.history.usage.page import figures
from kueue_gc.history.usage.page.quota import POOL_KEYS, amount_text, quota_charts
from kueue_gc.history.usage.request import LABEL, TIME_KEYS, UsageRequest
from kueue_gc.history.usage.result import UNSEEN, Usage, UsageRow
from kueue_gc.history.wording import hours_text, length_text

_LONGEST_BY_HOUR = 3 * 86400
_LONGEST_BY_DAY = 93 * 86400
_MOST_ROWS = 2000
_MOST_COLUMNS = 10  # This many columns of figures fit on A4, so a wider table is cut into several.
_KEY_WIDTH = 1.5  # A key's column is as wide as this many of those.
_FEWEST_FIGURES = 3  # Each of those tables has room for this many figures, however many keys it has.
_TITLES = {"localQueue": "LocalQueue", "clusterQueue": "ClusterQueue"}


class Table(NamedTuple):
    titles: list[str]
    rows: list[tuple[Sequence[str | None], list[str]]]  # Each row has its key and its figures.


def page_request(request: UsageRequest) -> UsageRequest:
    """Adds the groupings and the series that the charts need to the rows that were asked for."""
    length = (request.query.until or 0) - (request.query.since or 0)
    group, unit = _group(request.by), _unit(length)
    also = ((group,), (_team(request.by),), ("flavor",), (unit, group))
    request = replace(request, also=also, with_holders=True)
    if not request.query.selects_whole_queues:
        return request
    return replace(request, also=(*also, POOL_KEYS), series_unit="hour" if length <= _LONGEST_BY_HOUR else unit)


def _group(by: Sequence[str]) -> str:
    """Picks the key by which the held hours and the waits are charted."""
    return next((key for key in by if key not in (*TIME_KEYS, "flavor")), "namespace")


def _team(by: Sequence[str]) -> str:
    """Picks the key that stands for a team. ClusterQueues have charts of their own."""
    return _group([key for key in by if key not in POOL_KEYS])


def _unit(length: float) -> Unit:
    return "day" if length <= _LONGEST_BY_DAY else "month"


def _title(key: str) -> str:
    return _TITLES.get(key, key.removeprefix(LABEL))


def write_usage_page(usage: Usage, wanted: str | None, breakdown: bool) -> None:
    from kueue_gc.console.page.shell import write_html

    resource = usage.pick_resource(wanted)
    # The headline of a blank page says that nothing was recorded, and the rest need not repeat it.
    is_blank = not usage.rows and usage.unrecorded_seconds >= usage.until - usage.since
    said_elsewhere = [*usage.queue_warnings, *usage.gap_warnings] if is_blank else []
    said_elsewhere += usage.queue_warnings if usage.series_unit else []
    has_rows = usage.resources or usage.total.figures["not_started"]
    values: dict[str, Any] = {
        "usage": usage,
        "total": usage.total,
        "resource": resource,
        "was_held": resource in usage.resources,
        "quota": quota_charts(usage),
        "is_blank": is_blank,
        "warnings": [each for each in usage.warnings if each not in said_elsewhere],
        "key_titles": [_title(key) for key in usage.by],
        "every_resource": _tables(usage, usage.rows, figure_cells(usage, usage.resources)) if has_rows else [],
        "rows_left_out": max(0, len(usage.rows) - _MOST_ROWS),
        "amount_text": amount_text,
        "hours_text": hours_text,
        "share_text": share_text,
        "wait_text": lambda seconds: "-" if seconds is None else length_text(seconds),
    }
    if resource:
        values |= _unit_names(usage, resource) | {
            "breakdown": _tables(usage, breakdown_rows(usage), breakdown_cells(usage, resource)) if breakdown else [],
            "breakdown_notes": breakdown_notes(usage),
        }
        if values["was_held"]:
            values |= _charts(usage, resource)
    write_html("kueue_gc.history.usage.page", "usage.html", values, sys.stdout.buffer)


def _charts(usage: Usage, resource: str) -> dict[str, Any]:
    group, team, unit = _group(usage.by), _team(usage.by), _unit(usage.until - usage.since)
    columns = figures.columns(usage, unit, group, resource)
    flavors = [row for row in usage.grouped("flavor") if resource in row.hours]
    return {
        "group": _title(group),
        "team": _title(team),
        "unit": unit,
        "colors": figures.COLORS,
        "columns": columns,
        "top": figures.axis_top(max(column.hours for column in columns)),
        "groups": figures.bars(usage.grouped(group), resource, f"no {_title(group)}"),
        "flavors": figures.bars(flavors, resource, "not known"),
        "evicted": figures.part_bars(usage.grouped(team), resource, f"no {_title(team)}", "evicted_hours"),
        "unready": figures.part_bars(usage.grouped(team), resource, f"no {_title(team)}", "unready_hours"),
        "evictions": sorted(
            usage.total.eviction_reasons.items(), key=lambda each: (each[0] == UNSEEN, -each[1], each[0])
        ),
    }


def _tables(usage: Usage, rows: Sequence[UsageRow], cells: Cells) -> list[Table]:
    """Spreads the columns evenly over as few tables as will fit on paper."""
    room = max(_FEWEST_FIGURES, math.floor(_MOST_COLUMNS - _KEY_WIDTH * len(usage.by)))
    count = math.ceil(len(cells) / room)
    titles, size = list(cells), math.ceil(len(cells) / count)
    return [
        Table(part, [(row.key, [cells[title](row) for title in part]) for row in rows[:_MOST_ROWS]])
        for part in (titles[start : start + size] for start in range(0, len(titles), size))
    ]


def _unit_names(usage: Usage, resource: str) -> dict[str, str]:
    if resource == "cpu" or resource.endswith(("/gpu", "/tpu")):
        name = resource[-3:].upper()
        return {"hours_name": f"{name}-hours", "amount_name": f"{name}s", "one_name": name}
    if usage.is_in_bytes(resource):
        name = f"GiB of {resource}"
        return {"hours_name": f"GiB-hours of {resource}", "amount_name": name, "one_name": name}
    return {"hours_name": f"hours of {resource}", "amount_name": resource, "one_name": resource}
