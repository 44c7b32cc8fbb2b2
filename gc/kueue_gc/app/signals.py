"""SIGTERM and Ctrl-C."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kueue_gc.app.exit_status import ExitStatus
from kueue_gc.console.text import complain


def status_after(number: int | None) -> ExitStatus:
    return ExitStatus.INTERRUPTED if number == signal.SIGINT else ExitStatus.FINE


def on_signals(handle: Callable[[int], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, frame: handle(received))


def exit_on_signals() -> None:
    """For while nothing is being written, and so there is nothing to finish."""
    on_signals(lambda number: sys.exit(status_after(number)))


@contextmanager
def telling_how_far(so_far: Callable[[], str]) -> Iterator[None]:
    """For while it is reading. A plan from part of a list could be wrong, so Ctrl-C shows only how far it came."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        complain(f"interrupted before there was a plan; nothing was deleted. {so_far()}")
        raise
