"""A thread that loops for as long as the process runs can be watched by /healthz."""

import threading
import time
from collections.abc import Callable

import structlog

log = structlog.get_logger()


class WatchedThread(threading.Thread):
    """Its work calls `beat` at each turn of its loop."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        super().__init__(name=name, daemon=True)
        self.crashed = False
        self.running_since: float | None = None  # The current turn began at this time. It is None while idle.
        self._work = work

    def beat(self) -> None:
        self.running_since = time.monotonic()

    def rest(self) -> None:
        """Says that the thread now waits for work, which may take any length of time."""
        self.running_since = None

    def run(self) -> None:
        try:
            self._work()
        except BaseException:
            self.crashed = True
            log.exception("unexpected_error", task=self.name)
        finally:
            self.rest()
