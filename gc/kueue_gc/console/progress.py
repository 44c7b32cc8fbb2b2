"""One line of progress on stderr, with the rate and the time left. Only a terminal gets it."""

import sys
import time
from types import TracebackType
from typing import TYPE_CHECKING, Self

from kueue_gc.console.text import format_bytes, printable
from kueue_gc.core.durations import format_duration

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_BAR = 24
_ROOM_FOR_A_BAR = 90


class ProgressLine:
    """From the first `show` to the end of its `with` block. Logs appear above it, and it leaves no trace."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._to_start = sys.stderr.isatty()
        self._step: tuple[str, int, int | None, bool] = ("", 0, None, False)
        self._started = self._updated = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._live:
            self._live.stop()

    def show(self, doing: str, count: int, total: int | None, in_bytes: bool = False) -> None:
        now = time.monotonic()
        if doing != self._step[0] or count < self._step[1]:
            self._started = self._updated if count else now  # work on it began when the last step ended
        self._step, self._updated = (doing, count, total, in_bytes), now
        if self._to_start:  # no sooner, or it would draw over a credential plugin's prompt
            self._to_start = False
            self._start()

    def _start(self) -> None:
        from rich.live import Live

        from kueue_gc.console.terminal import open_console

        console = open_console(stderr=True)
        if not console.is_dumb_terminal:
            self._live = Live(console=console, transient=True, redirect_stdout=False, get_renderable=self._draw)
            self._live.start()

    @property
    def so_far(self) -> str:
        doing, count, total, in_bytes = self._step
        amounts = (_amount(each, in_bytes) for each in (count, total) if each is not None)
        return f"{doing}: {' of '.join(amounts)}" if doing else "Nothing had been read yet"

    def _pace(self) -> str:
        _, count, total, in_bytes = self._step
        if not count:
            return ""
        rate = count / max(time.monotonic() - self._started, 1e-3)
        left = f", {format_duration(round((total - count) / rate))} left" if total and total >= count else ""
        speed = _amount(rate, in_bytes) if rate >= 10 else f"{rate:.1f}"
        return f", {speed}/s{left}"

    def _draw(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        _, count, total, _ = self._step
        words = Text(printable(self.so_far + self._pace()))
        if not (total and self._live and self._live.console.width >= _ROOM_FOR_A_BAR):
            return words
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total, count, _BAR, complete_style="cyan", finished_style="cyan"), words)
        return line


def _amount(amount: float, in_bytes: bool) -> str:
    return format_bytes(amount) if in_bytes else f"{amount:,.0f}"
