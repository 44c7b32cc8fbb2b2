"""Where log lines go. One that cannot be written raises nothing, so that a full disk ends no thread but is noticed."""

import sys
import threading
from collections.abc import Callable


class LogStream:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lost = 0  # lines
        self._latest_was_lost = False
        self._why = ""

    def write_line(self, line: str) -> None:
        with self._lock:
            try:
                # Looked up for each line, because a progress display puts its own stream in place.
                sys.stderr.write(line + "\n")
                sys.stderr.flush()
                self._latest_was_lost = False
            except OSError as error:
                self._why, self._latest_was_lost = error.strerror or str(error), True
                self._lost += 1

    debug = info = warning = error = critical = write_line  # as structlog calls it

    def watch(self) -> Callable[[], str | None]:
        """Gives a function that says why, if the latest line before now or any line since was lost."""
        with self._lock:
            forgiven = self._lost - self._latest_was_lost
        return lambda: self._why if self._lost > forgiven else None


LOG_STREAM = LogStream()
