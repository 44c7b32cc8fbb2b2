"""A sweep takes the time from this clock. It is passed in, so that tests can move it by hand."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.time  # This gives seconds since the epoch, and decides what is due.
    monotonic: Callable[[], float] = time.monotonic  # Pacing and latencies use this one.
    # This returns True if the event cut the wait short.
    wait: Callable[[threading.Event, float], bool] = threading.Event.wait
