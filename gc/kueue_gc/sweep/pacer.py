"""The pacer spaces the deletes of all workers evenly, at the ceiling or at the adaptive rate below it.

The adaptive rate starts low and climbs while the API server answers quickly. It halves when answers slow down or fail.
"""

import threading
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from kueue_gc.config.settings import PacingSettings
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.kueue_strain import KueueStrain

START = 20.0  # A sweep starts at this many deletes a second.
FLOOR = 2.0  # The rate stays above this, so that a sweep ends and there are fresh latencies to recover by.
WINDOW = 0.25  # At least this many seconds pass between two adjustments.
SAMPLES = 5  # An adjustment needs at least this many answers.
IDLE = 60.0  # After this many seconds without a delete, what was learnt of the server is out of date.

_OPENING_GROWTH = 1.5  # The rate grows by this factor in each window, until the first cut.
_GROWTH = 1.1
_STRAINED = 3.0  # The server counts as strained at this many times its calm latency.
_NOISE = 0.01  # A rise of fewer seconds than this is no sign of anything.
_CALM_DRIFT = 0.01  # The calm latency may rise by this share each second, to follow a server that stays slower.


class Rate(Struct, frozen=True):
    ceiling: float
    per_second: float
    window_start: float
    latencies: tuple[float, ...] = ()
    calm: float | None = None  # This is the latency when the server is at ease.
    cut_at: float | None = None


def starting_rate(ceiling: float, now: float) -> Rate:
    return Rate(ceiling, min(START, ceiling), now)


def after_answer(rate: Rate, latency: float, now: float) -> Rate:
    latencies, elapsed = (*rate.latencies, latency), now - rate.window_start
    if elapsed < WINDOW or len(latencies) < SAMPLES:
        return replace(rate, latencies=latencies)
    typical = median(latencies)
    calm = typical if rate.calm is None else min(typical, rate.calm * (1 + _CALM_DRIFT * min(elapsed, 5)))
    rate = replace(rate, calm=calm, latencies=(), window_start=now)
    if typical > max(_STRAINED * calm, calm + _NOISE):
        return after_strain(rate, now)
    if len(latencies) / elapsed < rate.per_second / 2:
        return rate  # Something else limits the deletes, and a rate far above the real one would take long to cut.
    growth = _OPENING_GROWTH if rate.cut_at is None else _GROWTH
    return replace(rate, per_second=min(rate.ceiling, max(rate.per_second * growth, rate.per_second + 2)))


def after_strain(rate: Rate, now: float) -> Rate:
    """Halves the rate, because the server was slow, said 429 or 5xx, or did not answer."""
    if rate.cut_at is not None and now - rate.cut_at < WINDOW:
        return rate  # Requests that were in flight together report the same trouble, which earns only one cut.
    per_second = min(rate.ceiling, max(FLOOR, rate.per_second / 2))
    return replace(rate, per_second=per_second, latencies=(), window_start=now, cut_at=now)


class Pacer:
    """A pacer outlives a sweep, so that frequent small sweeps do not each start from a crawl."""

    def __init__(self, settings: PacingSettings, clock: Clock, kueue: KueueStrain | None = None) -> None:
        self._kueue = kueue or KueueStrain(clock.monotonic)
        self.settings, self._clock = settings, clock
        self._lock = threading.Lock()
        # A worker holds this while it waits, so that a change of rate applies to the very next turn.
        self._queue = threading.Lock()
        self._rate = starting_rate(settings.max_per_second, self._clock.monotonic())
        self._last_turn = self._held_until = -float("inf")

    @property
    def per_second(self) -> float:
        if not self.settings.adaptive:
            return self.settings.max_per_second
        return min(self._rate.per_second, self._kueue.ceiling(self.settings.max_per_sweep))

    @property
    def is_held(self) -> bool:
        return self._clock.monotonic() < self._held_until

    def wait_for_turn(self, stop: threading.Event) -> bool:
        """Returns False if it was stopped first. Unused turns are not saved up, so there is never a burst."""
        with self._queue:
            if self._clock.monotonic() - self._last_turn > IDLE:
                with self._lock:
                    self._rate = starting_rate(self.settings.max_per_second, self._clock.monotonic())
            while not stop.is_set():
                delay = max(self._last_turn + 1 / self.per_second, self._held_until) - self._clock.monotonic()
                if delay <= 0:
                    self._last_turn = self._clock.monotonic()
                    return True
                self._clock.wait(stop, delay)
        return False

    def answered(self, latency: float) -> None:
        self._kueue.deleted()
        with self._lock:
            self._rate = after_answer(self._rate, latency, self._clock.monotonic())

    def strained(self, hold_for: float) -> None:
        """Slows down. `Retry-After` is addressed to the whole client, so `hold_for` holds every worker."""
        with self._lock:
            now = self._clock.monotonic()
            self._rate = after_strain(self._rate, now)
            self._held_until = max(self._held_until, now + hold_for)
