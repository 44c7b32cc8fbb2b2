"""Works out the numbers behind the page's charts, all in the hours of one resource."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from kueue_gc.history.usage.keys import Calendar
from kueue_gc.history.usage.row import UsageRow
from kueue_gc.history.usage.tally import Key
from kueue_gc.history.usage.usage import Usage

COLORS = 6  # page.css has one more color, for all the other teams together.
_MOST_BARS = 12
_MOST_TICKS = 6


@dataclass(frozen=True)
class HoursBar:
    label: str
    hours: float
    color: int
    row: UsageRow | None  # A bar that stands for several rows has none.


@dataclass(frozen=True)
class TimeColumn:
    label: str
    parts: list[tuple[int, float, float]]  # Each part has a color, the hours below it, and its own hours.
    hours: float
    estimated: float
    has_tick: bool


def main_resource(usage: Usage) -> str | None:
    hours = usage.total.hours
    devices = [name for name in hours if "/" in name]
    return max(devices, key=hours.__getitem__) if devices else next(iter(usage.resources), None)


def ranked(rows: Mapping[Key, UsageRow], resource: str) -> list[Key]:
    hours = {key: row.hours.get(resource, 0) for key, row in rows.items()}
    return sorted(hours, key=lambda key: (-hours[key], -rows[key].workloads, str(key)))


def bars(rows: Mapping[Key, UsageRow], resource: str, nameless: str) -> list[HoursBar]:
    """Makes a bar for each row, the largest first. The rows that do not fit share the last bar."""
    every = [
        HoursBar(key[0] or nameless, rows[key].hours.get(resource, 0), min(place, COLORS), rows[key])
        for place, key in enumerate(ranked(rows, resource))
    ]
    if len(every) <= _MOST_BARS:
        return every
    rest = every[_MOST_BARS - 1 :]
    return [*every[: _MOST_BARS - 1], HoursBar(f"{len(rest):,} more", sum(bar.hours for bar in rest), COLORS, None)]


def columns(usage: Usage, unit: str, group: str, resource: str) -> list[TimeColumn]:
    """Makes a column for each day or month, the empty ones too."""
    colors = {key[0]: min(place, COLORS) for place, key in enumerate(ranked(usage.groupings[group,], resource))}
    hours: dict[str | None, list[float]] = defaultdict(lambda: [0.0] * (COLORS + 1))
    estimated: dict[str | None, float] = defaultdict(float)
    for (period, name), row in usage.groupings[unit, group].items():
        hours[period][colors[name]] += row.hours.get(resource, 0)
        estimated[period] += row.estimated_hours.get(resource, 0)
    days = (day for day, _ in Calendar(usage.zone).split(usage.since, usage.until))
    periods = list(days) if unit == "day" else list(dict.fromkeys(day[:7] for day in days))
    if unit == "month":  # The empty months of "since 1970" would leave the others no room.
        used = [place for place, period in enumerate(periods) if period in hours]
        periods = periods[used[0] : used[-1] + 1]
    step = math.ceil(len(periods) / _MOST_TICKS)
    return [
        TimeColumn(
            label=_label(period),
            parts=[(color, sum(hours[period][:color]), each) for color, each in enumerate(hours[period]) if each],
            hours=sum(hours[period]),
            estimated=estimated[period],
            has_tick=place % step == 0 and len(periods) - place > step / 2,
        )
        for place, period in enumerate(periods)
    ]


def axis_top(tallest: float) -> float:
    """Finds a round number at or above the tallest column, whose half is round too."""
    power: float = 10 ** math.floor(math.log10(tallest or 1))
    return next(power * each for each in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if power * each >= tallest)


def _label(period: str) -> str:
    if len(period) == len("2026-01"):
        return f"{date.fromisoformat(period + '-01'):%b %Y}"
    day = date.fromisoformat(period)
    return f"{day.day} {day:%b}"
