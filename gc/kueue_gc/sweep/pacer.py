"""The pacer spaces the deletes of all workers evenly, at the ceiling or at the adaptive rate below it."""

import threading

from kueue_gc.config.settings import PacingSettings
from kueue_gc.sweep import rate
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.kueue_strain import KueueStrain


class Pacer:
    """A pacer outlives a sweep, so that frequent small sweeps do not each start from a crawl.

    Its properties read without the lock. Each value is replaced in one assignment, which the GIL makes atomic.
    """

    def __init__(self, settings: PacingSettings, clock: Clock, kueue: KueueStrain | None = None) -> None:
        self._kueue = kueue or KueueStrain(clock.monotonic)
        self.settings, self._clock = settings, clock
        self._lock = threading.Lock()
        # A worker holds this while it waits, so that a change of rate applies to the very next turn.
        self._queue = threading.Lock()
        self._rate = rate.start(settings.max_per_second, self._clock.monotonic())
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
            if self._clock.monotonic() - self._last_turn > rate.IDLE:
                with self._lock:
                    self._rate = rate.start(self.settings.max_per_second, self._clock.monotonic())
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
            self._rate = rate.answered(self._rate, latency, self._clock.monotonic())

    def strained(self, hold_for: float) -> None:
        """Slows down. `Retry-After` is addressed to the whole client, so `hold_for` holds every worker."""
        with self._lock:
            now = self._clock.monotonic()
            self._rate = rate.strained(self._rate, now)
            self._held_until = max(self._held_until, now + hold_for)
