"""How a command ends: its exit status, and what SIGTERM and Ctrl-C do."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from kueue_gc.console.text import complain


class ExitStatus(IntEnum):
    """Every command ends with one of these statuses."""

    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    ALERT = 3
    INTERRUPTED = 130


def status_after(number: int | None) -> ExitStatus:
    return ExitStatus.INTERRUPTED if number == signal.SIGINT else ExitStatus.FINE


def on_signals(handle: Callable[[int], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, frame: handle(received))


def exit_on_signals() -> None:
    """Makes a signal end the process at once. It is for times when nothing is being written."""
    on_signals(lambda number: sys.exit(status_after(number)))


@contextmanager
def telling_how_far(so_far: Callable[[], str]) -> Iterator[None]:
    """Makes Ctrl-C say how far the reading came, and no more, since a plan from part of a list could be wrong."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        complain(f"interrupted before there was a plan; nothing was deleted. {so_far()}")
        raise


@contextmanager
def ending_at_once(clean_up: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Makes a signal end the process as a kill would, after `clean_up`. It is for work that is safe against a kill.

    An exception that is raised at a random place in a database driver leaves it in a state that it cannot unwind.
    """

    def end(number: int) -> None:
        try:
            clean_up()
            complain("interrupted; run the command again to finish")
        finally:
            os._exit(128 + number)

    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    on_signals(end)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
