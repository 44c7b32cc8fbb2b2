"""This module decides what /healthz and /readyz answer. An API server that is down is no reason for a restart."""

import time
from collections.abc import Callable, Sequence

from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.daemon.schedule import Task

WEDGED_AFTER = 900.0


class Probes:
    """A thread is stuck when it has been at work for long, and neither it nor what it waits for has made progress."""

    def __init__(self, tasks: Sequence[Task], clock: Callable[[], float] = time.monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._ticked_at = self._all_progressed_at = clock()
        self._progressed_at: dict[str, float] = {}  # The key is a thread's name, which a task's workers share.
        self.threads: Callable[[], Sequence[WatchedThread]] = list  # These come and go with the lead.
        self.answered = False
        self.longest_wait = 0.0  # The settings may ask a task to wait this many seconds.

    def tick(self) -> None:
        """Records that the main loop is still turning."""
        self._ticked_at = self._clock()

    def progress(self, thread_name: str) -> None:
        """Records that a request of this thread has ended, well or badly."""
        self._progressed_at[thread_name] = self._clock()

    def progress_for_all(self) -> None:
        """Records progress in what any thread may be waiting for: a shared list, or a migration."""
        self._all_progressed_at = self._clock()

    def not_ready(self) -> str | None:
        return None if self.answered else "the API server has not answered yet"

    def wedged(self) -> str | None:
        now = self._clock()
        if now - self._ticked_at > WEDGED_AFTER:
            return "the main loop has stopped"
        for thread in self.threads():
            if thread.crashed:
                return f"the {thread.name} thread has died"
            if self._is_stuck(thread, now):
                return f"the {thread.name} thread is stuck"
        for task in self._tasks:
            if not task.alive or self._is_stuck(task, now):
                return f"the {task.name} is stuck"
        return None

    def _is_stuck(self, worker: Task | WatchedThread, now: float) -> bool:
        if (running_since := worker.running_since) is None:
            return False
        last_sign = max(running_since, self._progressed_at.get(worker.name, running_since), self._all_progressed_at)
        return now - last_sign > WEDGED_AFTER + self.longest_wait
