"""History takes its times from this clock, which one wrong clock cannot move.

Deletes go by the earlier of this machine's clock and the API server's, because early is safe for them. For history
neither is safe: a clock that is behind for a moment would shorten runs, and claim hours that nobody recorded. So when
the two disagree, this clock follows the one that has not jumped, and at the start it follows the API server's.

It never goes back, not even by the second to which the API server's time is rounded. Records are compared with lists by
these times, and a list that seemed older than a record would not close it.

Several threads read it without a lock. Each assigns nearly the same numbers, and the GIL makes each assignment atomic.
"""

import math
from collections.abc import Callable

from kueue_gc.api.clock import LARGE_DIFFERENCE, ServerClock

_AGREEMENT = 5.0  # Two clocks that are this many seconds apart, or less, agree.


class HistoryClock:
    def __init__(self, clocks: ServerClock, on_jump: Callable[[], None]) -> None:
        """`on_jump` is called when both clocks jump together, as they do when a machine wakes from sleep."""
        self._clocks, self._on_jump = clocks, on_jump
        self._ahead_of_monotonic: float | None = None
        self._latest = -math.inf
        self.stands_still = False  # Both clocks went back, and have not yet caught up with the latest time it gave.

    def now(self) -> float:
        wall, server, monotonic = self._clocks.readings()
        if server is None:
            return wall
        expected = None if self._ahead_of_monotonic is None else monotonic + self._ahead_of_monotonic
        if abs(wall - server) <= _AGREEMENT:
            now = min(wall, server)
        else:
            now = wall if expected is not None and abs(wall - expected) < abs(server - expected) else server
        self._ahead_of_monotonic = now - monotonic
        self._latest = max(self._latest, now)
        self.stands_still = now < self._latest - LARGE_DIFFERENCE
        if expected is not None and abs(now - expected) > LARGE_DIFFERENCE:
            self._on_jump()
        return self._latest
