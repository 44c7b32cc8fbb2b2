"""The resyncer keeps the recorder's watches alive, however seldom the daemon sweeps.

The recorder has no watch of its own, and a broken watch is mended only by the next reader of its cache. So the resyncer
reads the inventory whenever the recorder needs that, and throws the result away: the read itself starts each watch that
is missing, mends each that is broken, and lists again where that was asked for.
"""

import math
import threading
import time
from collections.abc import Callable

import structlog

from kueue_gc.api.errors import ClusterError
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.inventory import Inventory
from kueue_gc.history.recording.recorder import Recorder
from kueue_gc.history.recording.resync_request import Resync

log = structlog.get_logger()

# All of these are in seconds.
_TICK = 0.1
_READ_EVERY = 600.0  # A watch whose cache nobody reads is closed after an hour.
_LONGEST_PAUSE = 60.0  # Watches keep breaking where only lists are allowed, and the pause then grows to this.
_LONGEST_PAUSE_UNANSWERED = 5.0  # An API server that is away is tried more often, to keep the gap in history short.


class Resyncer:
    def __init__(
        self, recorder: Recorder, read_inventory: Callable[[], Inventory], list_again: Callable[[], None]
    ) -> None:
        """`list_again` reads nothing itself. It makes the next read of the inventory a list."""
        self._recorder, self._read_inventory, self._list_again = recorder, read_inventory, list_again
        self._request = recorder.resync
        self._closed = threading.Event()
        self.thread = WatchedThread("resyncer", self._work)
        self._read_at, self._pause = -math.inf, 0.0

    def start(self) -> None:
        self._list_again()  # A new recorder has seen nothing of what the caches already hold.
        self.thread.start()

    def close(self) -> None:
        self._closed.set()

    def _work(self) -> None:
        while not self._closed.is_set():
            self.thread.beat()
            self.step(time.monotonic)
            self._closed.wait(_TICK)

    def step(self, clock: Callable[[], float]) -> None:
        """Reads the inventory if a read is due."""
        wanted, rested = self._wanted(), clock() - self._read_at
        needs_repair = bool(wanted & (Resync.MEND_WATCHES | Resync.LIST_AGAIN))
        repair_is_due = needs_repair and rested >= self._pause
        if not (repair_is_due or Resync.WATCH_OWNERS in wanted or rested >= _READ_EVERY):
            return
        self._request.clear(wanted)
        if Resync.LIST_AGAIN in wanted:
            self._list_again()
        if needs_repair:
            last_repair_did_not_hold = rested < 2 * self._pause + 1
            self._pause = min(max(1.0, 2 * self._pause), _LONGEST_PAUSE) if last_repair_did_not_hold else 1.0
        self._read()
        self._read_at = clock()

    def _wanted(self) -> Resync:
        wanted, handler = self._request.wanted, self._recorder.handler
        if handler.healthy_since is None and not handler.has_lost_events:
            wanted |= Resync.MEND_WATCHES
        if self._recorder.failure:  # A list is of no use while the store is away, so that request stays for later.
            wanted &= ~Resync.LIST_AGAIN
        return wanted

    def _read(self) -> None:
        try:
            if self._read_inventory().degraded:
                self._request.ask(Resync.MEND_WATCHES)
        except ClusterError as error:  # The next sweep meets the same error, and reports it.
            log.debug("watch_interrupted", error=str(error))
            self._request.ask(Resync.MEND_WATCHES)
            self._pause = min(self._pause, _LONGEST_PAUSE if error.is_refusal else _LONGEST_PAUSE_UNANSWERED)
        except Exception:
            log.exception("unexpected_error", task="keeper")  # Log queries know the resyncer by this name.
