"""Keeps the watches that the recorder overhears alive, however seldom the daemon sweeps."""

import math
import threading
import time
from collections.abc import Callable

import structlog

from kueue_gc.api.errors import ClusterError
from kueue_gc.core.inventory import Inventory
from kueue_gc.history.recording.recorder import Recorder

log = structlog.get_logger()

_TICK = 0.1
_READ_EVERY = 600.0  # seconds; a watch that nobody reads is closed after a while
_LONGEST_PAUSE = 60.0  # where watches keep breaking, as they do when only lists are allowed
_LONGEST_PAUSE_UNANSWERED = 5.0


class WatchKeeper:
    """A read of the inventory starts each watch that is missing, and mends each that is broken."""

    def __init__(
        self, recorder: Recorder, read_inventory: Callable[[], Inventory], list_again: Callable[[], None]
    ) -> None:
        self._recorder, self._read_inventory, self._list_again = recorder, read_inventory, list_again
        self._closed = threading.Event()
        self._read_at, self._pause = -math.inf, 0.0

    def start(self) -> None:
        self._list_again()  # the recorder has heard nothing of what the watches hold
        threading.Thread(target=self._work, name="keeper", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _work(self) -> None:
        while not self._closed.is_set():
            self.step(time.monotonic)
            self._closed.wait(_TICK)

    def step(self, clock: Callable[[], float]) -> None:
        recorder, intake = self._recorder, self._recorder.intake
        # A list is no use while the store is away.
        calls = () if recorder.failure else (recorder.wants_list, recorder.namespaces.changed, intake.overflowed)
        wants_list = any(each.is_set() for each in calls)
        unhealthy = intake.healthy_since is None and not intake.overflowed.is_set()
        troubled = wants_list or unhealthy or intake.broke.is_set()
        rested = clock() - self._read_at
        if not ((troubled and rested >= self._pause) or intake.needs_owners.is_set() or rested >= _READ_EVERY):
            return
        for each in (*calls, intake.needs_owners, intake.broke):
            each.clear()
        if wants_list:
            self._list_again()
        if troubled:
            again_soon = rested < 2 * self._pause + 1
            self._pause = min(max(1.0, 2 * self._pause), _LONGEST_PAUSE) if again_soon else 1.0
        try:
            if self._read_inventory().degraded:
                intake.broke.set()
        except ClusterError as error:  # the next sweep reports it
            log.debug("watch_interrupted", error=str(error))
            intake.broke.set()
            self._pause = min(self._pause, _LONGEST_PAUSE if error.is_refusal else _LONGEST_PAUSE_UNANSWERED)
        except Exception:
            log.exception("unexpected_error", task="keeper")
        self._read_at = clock()
