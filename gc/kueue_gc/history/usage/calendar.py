"""Cuts time into the hours, days or months of a time zone, where some days have 23 or 25 hours."""

import math
from collections import deque
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

Unit = Literal["hour", "day", "month"]


class Window(NamedTuple):
    date: str  # The window starts on this day.
    start: float
    end: float


_ALL_TIME = Window("", -math.inf, math.inf)


class Calendar:
    def __init__(self, zone: ZoneInfo, unit: Unit | None) -> None:
        """Without a unit, all of time is one window."""
        self._zone, self._unit = zone, unit
        # The latest windows are kept, since moments come roughly in order.
        self._latest = deque([] if unit else [_ALL_TIME], maxlen=8)

    def window_of(self, moment: float) -> Window:
        for window in self._latest:
            if window.start <= moment < window.end:
                return window
        self._latest.appendleft(self._find(moment))
        return self._latest[0]

    def split(self, start: float, end: float) -> Iterator[Window]:
        """Yields the part of the stretch that falls in each window."""
        while start < end:
            window = self.window_of(start)
            yield Window(window.date, start, min(end, window.end))
            start = window.end

    def _find(self, moment: float) -> Window:
        local = datetime.fromtimestamp(math.floor(moment), self._zone)
        first = local.date()
        if self._unit == "hour":
            start = math.floor(moment) - 60 * local.minute - local.second
            return Window(first.isoformat(), start, start + 3600)
        following = first + timedelta(1)
        if self._unit == "month":
            first = first.replace(day=1)
            following = (first + timedelta(31)).replace(day=1)
        since, until = (datetime.combine(day, time(), self._zone).timestamp() for day in (first, following))
        # Where the clocks go back across midnight, the day's end can seem to have passed.
        return Window(first.isoformat(), since, until if until > moment else moment + 1)
