"""SIGTERM and Ctrl-C."""

import signal
import sys
from collections.abc import Callable

from kueue_gc.app.status import Status


def status_after(number: int | None) -> Status:
    return Status.INTERRUPTED if number == signal.SIGINT else Status.FINE


def on_signals(handle: Callable[[int], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, frame: handle(received))


def exit_on_signals() -> None:
    """For while nothing is being written, and so there is nothing to finish."""
    on_signals(lambda number: sys.exit(status_after(number)))
