"""Log lines go to this stream. A failed write raises nothing, so a full disk ends no thread, but it is noticed."""

import sys
import threading
from collections.abc import Callable


class LogStream:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lost = 0  # This many lines could not be written.
        self._latest_was_lost = False
        self._why = ""

    def write_line(self, line: str) -> None:
        with self._lock:
            try:
                # The stream is looked up for each line, because a progress display puts its own in place.
                sys.stderr.write(line + "\n")
                sys.stderr.flush()
                self._latest_was_lost = False
            except OSError as error:
                self._why, self._latest_was_lost = error.strerror or str(error), True
                self._lost += 1

    debug = info = warning = error = critical = write_line  # structlog calls the method that is named for the level.

    def watch(self) -> Callable[[], str | None]:
        """Gives a function that says why a line was lost, if the latest one before now or any since then was."""
        with self._lock:
            forgiven = self._lost - self._latest_was_lost
        return lambda: self._why if self._lost > forgiven else None


LOG_STREAM = LogStream()
