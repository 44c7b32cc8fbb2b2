"""Adaptive pacing chooses how fast to delete from how the API server has been answering.

The rate starts low and climbs while answers are quick. It halves when they slow down or fail.
"""

from dataclasses import dataclass, replace
from statistics import median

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


@dataclass(frozen=True, slots=True)
class Rate:
    ceiling: float
    per_second: float
    window_start: float
    latencies: tuple[float, ...] = ()
    calm: float | None = None  # This is the latency when the server is at ease.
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
        return rate  # Something else limits the deletes, and a rate far above the real one would take long to cut.
    growth = _OPENING_GROWTH if rate.cut_at is None else _GROWTH
    return replace(rate, per_second=min(rate.ceiling, max(rate.per_second * growth, rate.per_second + 2)))


def strained(rate: Rate, now: float) -> Rate:
    """Halves the rate, because the server was slow, said 429 or 5xx, or did not answer."""
    if rate.cut_at is not None and now - rate.cut_at < WINDOW:
        return rate  # Requests that were in flight together report the same trouble, which earns only one cut.
    per_second = min(rate.ceiling, max(FLOOR, rate.per_second / 2))
    return replace(rate, per_second=per_second, latencies=(), window_start=now, cut_at=now)
