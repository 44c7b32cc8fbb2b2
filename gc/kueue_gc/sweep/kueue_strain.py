"""Adaptive pacing also watches how long new Workloads wait for Kueue's first answer.

Each delete makes Kueue try its cohort's pending Workloads again, which the latency of our own requests does not show.
So while people submit jobs, deletes start at a gentle rate, and go faster only for as long as Kueue answers as quickly
as it does at its best. While nobody submits anything, nobody can feel a delete, and there is no limit from here.
"""

import math
import threading
from collections.abc import Callable
from statistics import median

from kueue_gc.core.records import Workload

SWEEP_WITHIN = 18 * 60.0  # The gentle rate still clears maxPerSweep in this many seconds.
QUIET_AFTER = 30.0  # After this many seconds without an answer, nobody is taken to be submitting.
SAMPLES = 9  # This many answers come between two adjustments.

_STRAINED = 1.1  # Kueue counts as strained at this many times its calm wait.
_GROWTH = 1.2
_MOST_SPEEDUP = 20.0
_CALM_DRIFT = 1.01  # The calm wait may grow by this factor at each adjustment, to follow a Kueue that stays slower.
_MOST_UNANSWERED = 1000  # Some Workloads never get an answer, such as those behind the head of a StrictFIFO queue.


class KueueStrain:
    """One of these outlives sweeps and reloads. The watch calls `changed`, and the pacer asks for `ceiling`."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._lock = threading.Lock()
        self._unanswered: dict[str, float] = {}  # This says when each UID was first seen, oldest first.
        self._waits: list[float] = []
        self._calm = math.inf
        self._answered_at = self._deleted_at = -math.inf
        self._speedup = 1.0  # The ceiling is this many times the gentle rate.

    def ceiling(self, max_per_sweep: int) -> float:
        """Returns the most deletes a second that Kueue is thought to bear."""
        if self._monotonic() - self._answered_at > QUIET_AFTER:
            return math.inf
        return max(max_per_sweep, 10_000) / SWEEP_WITHIN * self._speedup

    def deleted(self) -> None:
        self._deleted_at = self._monotonic()

    def changed(self, before: object, after: object) -> None:
        """Handles a new version of a watched object of any kind. `before` is None for a new object."""
        if not isinstance(after, Workload) or not after.progress:
            return
        with self._lock:
            now = self._monotonic()
            if after.progress.conditions:
                if (seen_at := self._unanswered.pop(after.uid, None)) is not None and now - seen_at < QUIET_AFTER:
                    self._answered(now - seen_at, now)
            elif before is None:
                self._unanswered[after.uid] = now
                if len(self._unanswered) > _MOST_UNANSWERED:
                    del self._unanswered[next(iter(self._unanswered))]

    def _answered(self, wait: float, now: float) -> None:
        if now - self._answered_at > QUIET_AFTER:
            self._speedup = 1.0
        self._answered_at = now
        self._waits.append(wait)
        if len(self._waits) < SAMPLES:
            return
        typical, self._waits = median(self._waits), []
        if now - self._deleted_at > 1:
            self._speedup = 1.0  # Calm answers while nothing is deleted do not show how much Kueue can bear.
        elif typical > _STRAINED * self._calm:
            self._speedup = max(1.0, self._speedup / 2)
        elif self._calm < math.inf:
            self._speedup = min(_MOST_SPEEDUP, self._speedup * _GROWTH)
        self._calm = min(typical, self._calm * _CALM_DRIFT)
