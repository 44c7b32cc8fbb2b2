"""Windows say when deleting is allowed.

A window opens at a time on the wall clock and stays open for an elapsed time. An opening that the change to summer
time skips comes late by the length of the skip. One that the change back repeats comes the first time only, unless
its hour is `*`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from kueue_gc.config.brakes import parse_opening
from kueue_gc.config.schedule import Cron
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import NEVER, format_time
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack

_DAY = 86400
_LONGEST_GAP = (8 * 366 + 1) * _DAY  # This is the longest time from one 29 February to the next.
_LAST_MOMENT = 253402300799 - 2 * _DAY  # This is near the end of the year 9999, where `date` ends.


@dataclass(frozen=True)
class WindowState:
    """Says whether deleting is allowed, and until when that is certain. A shut one lasts until the next opening."""

    is_open: bool
    until: float

    @property
    def held_back(self) -> HeldBack | None:
        if self.is_open:
            return None
        opens = None if self.until == NEVER else self.until
        detail = f"outside brakes.windows; the next opens at {format_time(opens) or 'no time'}"
        return HeldBack(Cause.OUTSIDE_WINDOW, detail, opens)


class Windows:
    def __init__(self, settings: Settings) -> None:
        self._zone = ZoneInfo(settings.time_zone)
        self._each = [(parse_opening(each.schedule), each.duration) for each in settings.brakes.windows]

    def at(self, now: float) -> WindowState:
        if not self._each:
            return WindowState(True, NEVER)
        for cron, duration in self._each:
            for opening in self._openings(cron, now - duration, now):
                return WindowState(True, opening + duration)
        next_openings = (next(self._openings(cron, now, now + _LONGEST_GAP), NEVER) for cron, _ in self._each)
        return WindowState(False, min(next_openings))

    def _openings(self, cron: Cron, after: float, until: float) -> Iterator[float]:
        # The search starts a day early, because summer time may have pushed that day's last opening into the next.
        first, last = (
            datetime.fromtimestamp(min(max(moment, 0), _LAST_MOMENT), self._zone).date()
            for moment in (after - _DAY, until + _DAY)
        )
        for offset in range((last - first).days + 1):
            if _falls_on(cron, day := first + timedelta(offset)):
                yield from (each for each in _openings_on(cron, day, self._zone) if after < each <= until)


def _falls_on(cron: Cron, day: date) -> bool:
    if cron.months and day.month not in cron.months:
        return False
    asked = [(cron.days, day.day), (cron.weekdays, day.isoweekday() % 7)]
    answers = [value in wanted for wanted, value in asked if wanted]
    return any(answers) or not answers


@lru_cache(maxsize=64)
def _openings_on(cron: Cron, day: date, zone: ZoneInfo) -> list[float]:
    return sorted(
        datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone, fold=fold).timestamp()
        for hour in cron.hours or range(24)
        for minute in cron.minutes or range(60)
        for fold in ((0,) if cron.hours else (0, 1))
    )


class WindowBrake(Brake):
    def __init__(self, settings: Settings, now: Callable[[], float]) -> None:
        self._windows, self._now = Windows(settings), now
        # This caches a state and the time from which it holds. Threads share it without a lock, because the GIL makes
        # replacing the pair atomic.
        self._known = (0.0, WindowState(False, 0.0))

    def holding(self) -> HeldBack | None:
        now, (since, state) = self._now(), self._known
        if not since <= now < state.until:
            state = self._windows.at(now)
            self._known = now, state
        return state.held_back
