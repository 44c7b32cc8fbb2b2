"""The time, as a sweep sees it. It is passed in, so that tests can move it by hand."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.time  # seconds since the epoch; decides what is due
    monotonic: Callable[[], float] = time.monotonic  # for pacing and latencies
    wait: Callable[[threading.Event, float], bool] = threading.Event.wait  # true if the event cut it short
