"""Windows say when deleting is allowed. One opens at a time on the wall clock, and stays open for an elapsed time."""

from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from kueue_gc.config.brakes import parse_opening
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import NEVER, format_time
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack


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
            if (opening := cron.next_after(now - duration, self._zone)) <= now:
                return WindowState(True, opening + duration)
        return WindowState(False, min(cron.next_after(now, self._zone) for cron, _ in self._each))


class WindowBrake(Brake):
    def __init__(self, settings: Settings, now: Callable[[], float]) -> None:
        self._windows, self._now = Windows(settings), now
        # The latest state, and the time from which it applies, spare each delete a search of the calendar.
        self._known = (0.0, WindowState(False, 0.0))

    def holding(self) -> HeldBack | None:
        now, (since, state) = self._now(), self._known
        if not since <= now < state.until:
            state = self._windows.at(now)
            self._known = now, state
        return state.held_back
