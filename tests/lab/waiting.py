"""Waiting for something to become true, instead of sleeping and hoping."""

import time


def wait_for(predicate, what, timeout=60):
    """The first true value of predicate(). `what` completes the sentence "waited 60s for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g}s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
