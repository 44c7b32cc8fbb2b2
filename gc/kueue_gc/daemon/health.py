"""This module decides what /healthz and /readyz answer. An API server that is down is no reason for a restart."""

import time
from collections.abc import Callable, Sequence

from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.daemon.schedule import Task

WEDGED_AFTER = 900.0


class Probes:
    """Many threads use this without a lock. Each field is set in one assignment, which the GIL makes atomic."""

    def __init__(self, tasks: Sequence[Task], clock: Callable[[], float] = time.monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._ticked_at = self._progressed_at = clock()
        self.threads: Callable[[], Sequence[WatchedThread]] = list  # These come and go with the lead.
        self.answered = False
        self.longest_wait = 0.0  # The settings may ask a task to wait this many seconds.

    def tick(self) -> None:
        """Records that the main loop is still turning."""
        self._ticked_at = self._clock()

    def progress(self) -> None:
        """Records that a task's request has ended, well or badly, or that a migration is still under way."""
        self._progressed_at = self._clock()

    def not_ready(self) -> str | None:
        return None if self.answered else "the API server has not answered yet"

    def wedged(self) -> str | None:
        now = self._clock()
        if now - self._ticked_at > WEDGED_AFTER:
            return "the main loop has stopped"
        for thread in self.threads():
            if thread.crashed:
                return f"the {thread.name} thread has died"
            if self._is_stuck(thread.running_since, now):
                return f"the {thread.name} thread is stuck"
        for task in self._tasks:
            if not task.alive or self._is_stuck(task.running_since, now):
                return f"the {task.name} is stuck"
        return None

    def _is_stuck(self, running_since: float | None, now: float) -> bool:
        silent_for = 0 if running_since is None else now - max(running_since, self._progressed_at)
        return silent_for > WEDGED_AFTER + self.longest_wait
