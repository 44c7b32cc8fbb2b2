"""Adaptive pacing: how fast to delete, given how the API server has been answering.

The rate starts low and climbs while answers are quick. It halves when they slow down or fail.
"""

from dataclasses import dataclass, replace
from statistics import median

START = 20.0  # deletes a second
FLOOR = 2.0  # so that a sweep always ends, and there are always fresh latencies to recover by
WINDOW = 0.25  # seconds between adjustments, at least
SAMPLES = 5  # answers in a window, at least
IDLE = 60.0  # after this long without a delete, what was learnt of the server is out of date

_OPENING_GROWTH = 1.5  # for each window, until the first cut
_GROWTH = 1.1
_STRAINED = 3.0  # times the calm latency
_NOISE = 0.01  # seconds; a rise smaller than this is no sign of anything
_CALM_DRIFT = 0.01  # for each second, so that a server that has become slower for good is accepted


@dataclass(frozen=True, slots=True)
class Rate:
    ceiling: float
    per_second: float
    window_start: float
    latencies: tuple[float, ...] = ()
    calm: float | None = None  # the latency when the server is at ease
    cut_at: float | None = None


def start(ceiling: float, now: float) -> Rate:
    return Rate(ceiling, min(START, ceiling), now)


def answered(rate: Rate, latency: float, now: float) -> Rate:
    latencies, elapsed = (*rate.latencies, latency), now - rate.window_start
    if elapsed < WINDOW or len(latencies) < SAMPLES:
        return replace(rate, latencies=latencies)
    typical = median(latencies)
    calm = typical if rate.calm is None else min(typical, rate.calm * (1 + _CALM_DRIFT * min(elapsed, 5)))
    rate = replace(rate, calm=calm, latencies=(), window_start=now)
    if typical > max(_STRAINED * calm, calm + _NOISE):
        return strained(rate, now)
    if len(latencies) / elapsed < rate.per_second / 2:
        return rate  # something else is the limit; a rate far above the real one would take long to cut
    growth = _OPENING_GROWTH if rate.cut_at is None else _GROWTH
    return replace(rate, per_second=min(rate.ceiling, max(rate.per_second * growth, rate.per_second + 2)))


def strained(rate: Rate, now: float) -> Rate:
    """The server was slow, said 429 or 5xx, or did not answer."""
    if rate.cut_at is not None and now - rate.cut_at < WINDOW:
        return rate  # requests that were in flight together tell of one event
    per_second = min(rate.ceiling, max(FLOOR, rate.per_second / 2))
    return replace(rate, per_second=per_second, latencies=(), window_start=now, cut_at=now)
