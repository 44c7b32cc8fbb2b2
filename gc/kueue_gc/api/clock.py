"""Deletes are judged by the earlier of this machine's clock and the API server's.

Every answer has a `Date`, which is cut to a whole second. The server is given the end of that second, so that two
clocks which agree delay nothing, and one that runs ahead gains less than a second. Between answers the server's time
is carried forward on the monotonic clock, which a jump of this machine's clock does not move.
"""

import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from typing import NamedTuple

import structlog

from kueue_gc.core.durations import format_age

log = structlog.get_logger()

LARGE_DIFFERENCE = 30.0  # Clocks that differ by more seconds than this cause a warning.


class Readings(NamedTuple):
    wall: float
    server: float | None  # It is None until the API server has answered.
    monotonic: float


class ServerClock:
    """Threads share this without a lock. No field depends on another."""

    def __init__(self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._wall, self._monotonic = wall, monotonic
        self._server_minus_monotonic = float("inf")
        self.ahead_by: float | None = None  # This is how far this machine's clock led at the last answer, if any.
        self._logged = False

    def observe(self, date: str | None) -> None:
        """Takes the `Date` of an answer that has just arrived. One that cannot be read changes nothing."""
        if date and (second := _parse(date)) is not None:
            self._server_minus_monotonic = second + 1 - self._monotonic()
            self.ahead_by = self._wall() - (second + 0.5)

    def now(self) -> float:
        return min(self._wall(), self._monotonic() + self._server_minus_monotonic)

    def readings(self) -> Readings:
        monotonic = self._monotonic()
        server = None if self.ahead_by is None else monotonic + self._server_minus_monotonic
        return Readings(self._wall(), server, monotonic)

    @property
    def warning(self) -> str | None:
        """Describes the difference between the clocks, if it is large."""
        if self.ahead_by is None or abs(self.ahead_by) <= LARGE_DIFFERENCE:
            return None
        side = "ahead of" if self.ahead_by > 0 else "behind"
        difference = format_age(abs(self.ahead_by) + 1)  # The added second keeps an hour from rounding down to 59m.
        return f"this machine's clock is {difference} {side} the API server's; deletes go by the earlier of the two"

    def log_if_newly_apart(self) -> None:
        warning = self.warning
        if warning and not self._logged:
            log.warning("clock_skew", ahead_seconds=round(self.ahead_by or 0), note=warning)
        self._logged = bool(warning)


@lru_cache(maxsize=4)
def _parse(date: str) -> int | None:
    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None
