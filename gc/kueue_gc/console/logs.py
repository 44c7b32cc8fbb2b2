"""Structured logs go to stderr, as JSON or as lines for a terminal."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from kueue_gc.config.settings import LogSettings
from kueue_gc.console.text import printable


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


_IN_THE_REPORT = ("sweep_finished", "evidence_missing")


def configure_logs(settings: LogSettings, brief: bool = False) -> None:
    """`brief` is for a sweep that a person may be watching, and that ends with a report.

    A line logged with `at_every_level=True` is written whatever the level is.
    """
    levels = logging.getLevelNamesMapping()
    terminal = sys.stderr.isatty()

    def drop_below_level(_: Any, method: str, event: EventDict) -> EventDict:
        if not event.pop("at_every_level", False) and levels[event["level"].upper()] < levels[settings.level.upper()]:
            raise structlog.DropEvent
        return event

    render: list[Processor] = [structlog.processors.JSONRenderer()]
    if brief and settings.format == "auto" and terminal:
        render = [_make_printable, _one_short_line]
    elif settings.format == "console" or (settings.format == "auto" and terminal):
        colours = terminal and not os.environ.get("NO_COLOR")
        render = [_make_printable, structlog.dev.ConsoleRenderer(colors=colours, sort_keys=False)]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            drop_below_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,  # A richer traceback would show variables, and so tokens.
            *render,
        ],
        logger_factory=lambda *_: LOG_STREAM,
    )
    # At lower levels the libraries log URLs, and Slack's is a secret.
    logging.basicConfig(level=logging.ERROR, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().debug("library_error", library=record.name, error=record.getMessage())


def _make_printable(_: Any, __: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
        if value is not None
    }


def _one_short_line(_: Any, __: str, event: EventDict) -> str:
    if event["event"] in _IN_THE_REPORT:
        raise structlog.DropEvent
    if "outcome" in event:
        note = f": {event['note']}" if "note" in event else ""
        return f"{event['outcome']} {event['namespace']}/{event['name']} ({event['reason']}){note}"
    fields = (f"{key}={value}" for key, value in event.items() if key not in ("event", "level", "timestamp"))
    return " ".join((f"{event['level']}:", event["event"], *fields))
