"""Works out the numbers behind the page's charts, all in the hours of one resource."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.result import Usage, UsageRow

COLORS = 6  # page.css has one more color, for all the other teams together.
_MOST_BARS = 12
_MOST_TICKS = 6


@dataclass(frozen=True)
class HoursBar:
    label: str
    hours: float
    held: float  # The hours are all of these, or a part of them.
    color: int
    row: UsageRow | None  # A bar that stands for several rows has none.


@dataclass(frozen=True)
class TimeColumn:
    label: str
    parts: list[tuple[int, float, float]]  # Each part has a color, the hours below it, and its own hours.
    hours: float
    estimated: float
    has_tick: bool

    def hours_of(self, color: int) -> float:
        return sum(hours for each, _, hours in self.parts if each == color)


def ranked(rows: Sequence[UsageRow], resource: str) -> list[UsageRow]:
    return sorted(rows, key=lambda row: (-row.hours.get(resource, 0), -row.figures["workloads"], str(row.key)))


def bars(rows: Sequence[UsageRow], resource: str, nameless: str) -> list[HoursBar]:
    """Makes a bar of each row's held hours, the largest first."""
    return _folded(list(_each_bar(rows, resource, nameless, "hours")))


def part_bars(rows: Sequence[UsageRow], resource: str, nameless: str, column: str) -> list[HoursBar]:
    """Makes a bar for each row that has hours in this column, the largest first."""
    some = (bar for bar in _each_bar(rows, resource, nameless, column) if bar.hours)
    return _folded(sorted(some, key=lambda bar: -bar.hours))


def _each_bar(rows: Sequence[UsageRow], resource: str, nameless: str, column: str) -> Iterator[HoursBar]:
    for place, row in enumerate(ranked(rows, resource)):
        hours, held = row.of(column, resource) or 0, row.hours.get(resource, 0)
        yield HoursBar(row.key[0] or nameless, hours, held, min(place, COLORS), row)


def _folded(every: list[HoursBar]) -> list[HoursBar]:
    """Lets the rows that do not fit share the last bar."""
    if len(every) <= _MOST_BARS:
        return every
    rest = every[_MOST_BARS - 1 :]
    hours, held = sum(bar.hours for bar in rest), sum(bar.held for bar in rest)
    return [*every[: _MOST_BARS - 1], HoursBar(f"{len(rest):,} more", hours, held, COLORS, None)]


def columns(usage: Usage, unit: str, group: str, resource: str) -> list[TimeColumn]:
    """Makes a column for each day or month, the empty ones too."""
    colors = {row.key[0]: min(place, COLORS) for place, row in enumerate(ranked(usage.grouped(group), resource))}
    hours: dict[str | None, list[float]] = defaultdict(lambda: [0.0] * (COLORS + 1))
    estimated: dict[str | None, float] = defaultdict(float)
    for row in usage.grouped(unit, group):
        period, name = row.key
        hours[period][colors[name]] += row.hours.get(resource, 0)
        estimated[period] += row.of("estimated_hours", resource) or 0
    days = (window.date for window in Calendar(usage.zone, "day").split(usage.since, usage.until))
    periods = list(days) if unit == "day" else list(dict.fromkeys(day[:7] for day in days))
    if unit == "month":  # The empty months of "since 1970" would leave the others no room.
        used = [place for place, period in enumerate(periods) if period in hours]
        periods = periods[used[0] : used[-1] + 1]
    return [
        TimeColumn(
            label=period_label(period),
            parts=[(color, sum(hours[period][:color]), each) for color, each in enumerate(hours[period]) if each],
            hours=sum(hours[period]),
            estimated=estimated[period],
            has_tick=has_tick(place, len(periods)),
        )
        for place, period in enumerate(periods)
    ]


def axis_top(tallest: float) -> float:
    """Finds a round number at or above the tallest column, whose half is round too."""
    power: float = 10 ** math.floor(math.log10(tallest or 1))
    return next(power * each for each in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if power * each >= tallest)


def has_tick(place: int, count: int) -> bool:
    """Says whether a column is named on the axis. The last few are not, as their names would stick out."""
    step = math.ceil(count / _MOST_TICKS)
    return place % step == 0 and count - place > step / 2


def period_label(period: str) -> str:
    if len(period) == len("2026-01"):
        return f"{date.fromisoformat(period + '-01'):%b %Y}"
    day = date.fromisoformat(period)
    return f"{day.day} {day:%b}"
