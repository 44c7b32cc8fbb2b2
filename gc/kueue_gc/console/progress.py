"""This shows one line of progress on stderr, with the rate and the time left. Only a terminal gets it."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from kueue_gc.console.text import format_bytes, printable
from kueue_gc.core.durations import format_duration

if TYPE_CHECKING:
    from rich.progress import Task


class ProgressLine(ExitStack):
    """The line shows from the first `show` to the end of the `with` block. Logs appear above it."""

    def __init__(self) -> None:
        super().__init__()
        self._task: Task | None = None
        self._on_terminal = sys.stderr.isatty()
        self._step: tuple[str, int, int | None, bool] = ("", 0, None, False)
        self._started = self._updated = time.monotonic()

    def show(self, doing: str, count: int, total: int | None, in_bytes: bool = False) -> None:
        now = time.monotonic()
        if doing != self._step[0] or count < self._step[1]:
            self._started = self._updated if count else now  # Work on this step began when the last one ended.
        self._step, self._updated = (doing, count, total, in_bytes), now
        if self._on_terminal:
            # Starting any sooner would draw over a credential plugin's prompt.
            self._task = self._task or self._start()
            self._task.completed, self._task.total = count, total

    def _start(self) -> "Task":
        from rich.progress import BarColumn, Progress, TextColumn

        from kueue_gc.console.terminal import open_console

        console = open_console(stderr=True)
        columns = (
            BarColumn(24, finished_style="cyan", complete_style="cyan"),
            TextColumn("{task.fields[line]}", markup=False),
        )
        progress = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=console.is_dumb_terminal
        )
        progress.add_task("", line=self)
        return self.enter_context(progress).tasks[0]

    @property
    def so_far(self) -> str:
        doing, count, total, in_bytes = self._step
        amounts = (_amount(each, in_bytes) for each in (count, total) if each is not None)
        return f"{doing}: {' of '.join(amounts)}" if doing else "Nothing had been read yet"

    def __str__(self) -> str:
        """Words the progress with a rate of our own, since rich has none until the second page of a list."""
        _, count, total, in_bytes = self._step
        rate = count / max(time.monotonic() - self._started, 1e-3)
        left = f", {format_duration(round((total - count) / rate))} left" if total and total >= count > 0 else ""
        speed = _amount(rate, in_bytes) if rate >= 10 else f"{rate:.1f}"
        return printable(f"{self.so_far}, {speed}/s{left}" if count else self.so_far)


def _amount(amount: float, in_bytes: bool) -> str:
    return format_bytes(amount) if in_bytes else f"{amount:,.0f}"
