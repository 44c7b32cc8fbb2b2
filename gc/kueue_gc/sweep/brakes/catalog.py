"""This module lists the brakes that the config sets, for the daemon, `run --once` and `report` alike.

To add a brake, give it a row in `Cause` and a line in `configured_brakes`. The brakes on the Lease are not listed
here, because they depend on who holds it. `sweep/assembly.py` puts them in front.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from kueue_gc.config.settings import Settings, parse_opening
from kueue_gc.core.durations import NEVER, format_time
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack
from kueue_gc.sweep.brakes.breaker import BreakerBrake, BreakerMemory

if TYPE_CHECKING:
    from kueue_gc.sweep.brakes.lease_state import LeaseState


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


def configured_brakes(
    settings: Settings, now: Callable[[], float], breaker: BreakerMemory | None, is_daemon: bool = False
) -> list[Brake]:
    """Makes the brakes for one set of settings. `breaker` is None when --approve lets the sweep past the breaker."""
    return [
        *([BreakerBrake(breaker, settings, is_daemon)] if breaker else []),
        WindowBrake(settings, now),
    ]


def would_hold_back(plan: Plan, settings: Settings, daemons: Sequence["LeaseState"]) -> list[HeldBack]:
    """Says what would hold a plan back at its own moment, on the daemon's Lease or in the config."""
    on_leases = [
        replace(each, detail=f"on the Lease {state}, {each.detail}")
        for state in daemons
        for each in state.holding(plan.at)
    ]
    memory = BreakerMemory(daemons[0].approved_breaker if len(daemons) == 1 else None)
    brakes = configured_brakes(settings, lambda: plan.at, memory)
    return [*on_leases, *filter(None, (brake.preview(plan) for brake in brakes))]
