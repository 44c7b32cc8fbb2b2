"""Holds deletes back outside the windows."""

from collections.abc import Callable

from kueue_gc.config.settings import Settings
from kueue_gc.sweep.brakes.brake import Brake
from kueue_gc.sweep.brakes.causes import HeldBack
from kueue_gc.sweep.brakes.windows import Spell, Windows


class WindowBrake(Brake):
    def __init__(self, settings: Settings, now: Callable[[], float]) -> None:
        self._windows, self._now = Windows(settings), now
        self._known = (0.0, Spell(False, 0.0))  # a spell, and from when it is known to last

    def holding(self) -> HeldBack | None:
        now, (since, spell) = self._now(), self._known
        if not since <= now < spell.until:
            spell = self._windows.at(now)
            self._known = now, spell
        return spell.held_back
