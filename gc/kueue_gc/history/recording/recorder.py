"""The recorder keeps the store in step with the cluster, for one process while it leads.

A change goes from the cluster to the store in four steps:

1. A list or a watch, which the sweep and the audit share, calls the EventHandler on its own thread (handler.py).
2. The handler decodes the object into an Event, and puts that in the bounded Backlog (events.py, backlog.py).
3. Twice a second, the recorder's thread gives the oldest events to the BatchWriter. That loads the records which they
   touch, applies the pure functions of `history/lives`, and saves the result in one transaction (batch_writer.py).
4. Only then are those events dropped from the backlog. The recorder also saves the period in which the watch was
   healthy and no event was lost, so that readers can tell which time was recorded.

A batch that the store refuses stays in the backlog and is tried again, so a short outage loses nothing. If the backlog
fills up, later events are dropped, and the Resyncer lists again once the store is back (resyncer.py). Kueue's own sums
then stand in for what was missed, and the figures are marked as estimates.

A delete relies on none of that. Before one, the record is read back from the store, and must have the very version.

One lock guards the store and the batch writer. Other threads read `failure`, `failures` and `lag` without it, which
relies on the GIL making each read of an attribute atomic.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import structlog

from kueue_gc.api.client import Client
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.history.lives.store import Store
from kueue_gc.history.recording.backlog import Backlog
from kueue_gc.history.recording.batch_writer import BATCH, BatchWriter
from kueue_gc.history.recording.events import DeleteAccepted
from kueue_gc.history.recording.handler import EventHandler
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.resync_request import Resync, ResyncRequest
from kueue_gc.watched_thread import WatchedThread

log = structlog.get_logger()

# All of these are in seconds.
_TICK = 0.05
_COMMIT_EVERY = 0.5
_RETRY_EVERY = 1.0
_SAVE_PERIOD_EVERY = 2.0
_PRUNE_EVERY = 60.0


@dataclass(frozen=True)
class RecorderHooks:
    is_leader: Callable[[], bool] = lambda: True
    on_written: Callable[[int], None] = lambda records: None
    on_error: Callable[[], None] = lambda: None


class Recorder:
    def __init__(
        self,
        open_store: Callable[[], Store],
        settings: Settings,
        policy: Policy,
        client: Client,
        hooks: RecorderHooks,
        watching: bool,
        backlog: Backlog | None = None,
    ) -> None:
        """`watching` is false for `run --once`, which has only lists, and so records a moment and not a period."""
        self._open_store, self._hooks, self._watching = open_store, hooks, watching
        self._keep, self._scope, self.now = settings.history.keep, policy.scope, client.clock.now
        self._backlog = Backlog() if backlog is None else backlog
        label_keys = frozenset(settings.history.labels)
        self.resync = ResyncRequest()
        self._namespaces = NamespaceLabels(client, policy.scope, label_keys, self.resync)
        self.handler = EventHandler(policy, label_keys, self._backlog, self._namespaces, self.resync, self.now)
        self.failure: str | None = None  # It says why the latest use of the store failed, if it did.
        self.failures = 0  # A store that failed may come back from a backup, so earlier reads no longer count.
        self.store_identity: str | None = None  # It is None until the store has been opened.
        self._store: tuple[Store, BatchWriter] | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.thread = WatchedThread("recorder", self._work)
        self._saved_period: tuple[float, float] | None = None
        self._prune_at = self._in_step_at = time.monotonic()

    def start(self) -> None:
        self.thread.start()

    def close(self, timeout: float) -> None:
        """Stops the recorder, and waits at most `timeout` seconds for its last commit."""
        self._closing.set()
        self._backlog.stall()
        self.thread.join(timeout)

    @property
    def lag(self) -> float:
        """The oldest change that may be missing from the store is this many seconds old."""
        behind = self.handler.healthy_since is None or self.failure
        return time.monotonic() - self._in_step_at if behind else self._backlog.age

    def commit(self, end_deleting: bool = False) -> None:
        """Saves the backlog and the recorded period. It raises nothing, so check `failure` afterwards.

        With `end_deleting`, it also clears the store's list of the Workloads that were about to be deleted.
        """
        with suppress(OperationError), self._using_store() as (store, writer):
            if self.failure and self._saved_period and (store.recorded_until() or 0) < self._saved_period[1]:
                self._saved_period = None  # The store came back empty, or from a backup.
                self.handler.start_over()
            # The period is taken before the backlog is written, so that it covers no event that is still waiting.
            period, started = self._period(), time.monotonic()
            if not self._write_backlog(writer):
                return
            if period and self._is_worth_saving(period):
                store.note_recording(*period)
                self._saved_period = period
            if end_deleting and self.handler.listed_at is not None:  # Otherwise the first list still needs it.
                store.note_deleting({})
            elif self.failure:
                store.prune(-math.inf)  # This write changes nothing, and shows whether the store is back.
            self._in_step_at = started if period else self._in_step_at
            self._recovered()

    def _write_backlog(self, writer: BatchWriter) -> bool:
        """Saves the events that are waiting now. Returns False if the Lease was lost meanwhile."""
        left = len(self._backlog)
        while left > 0 and self._hooks.is_leader():
            batch = self._backlog.oldest(BATCH)
            self._hooks.on_written(writer.write(batch))
            self._backlog.drop_oldest(len(batch))
            left -= len(batch)
        return self._hooks.is_leader()

    def before_deleting(self, reasons: Mapping[str, str]) -> Mapping[str, tuple[str, bool]]:
        """Saves that these Workloads are about to be deleted. Returns their stored versions, or none on a failure."""
        with suppress(OperationError), self._using_store() as (store, _):
            waiting = self._backlog.oldest(len(self._backlog))
            done = {event.uid: event.reason for event in waiting if isinstance(event, DeleteAccepted)}
            store.note_deleting({**done, **reasons})
            return store.versions(reasons)
        return {}

    def prune(self) -> bool:
        """Drops a few records that are older than `history.keep`. Returns True if there may be more."""
        # It waits for a list, which reopens the record of a Workload that only seemed to be gone.
        if self._keep < math.inf and self.handler.listed_at is not None:
            with suppress(OperationError), self._using_store() as (store, writer):
                return self._write_backlog(writer) and store.prune(self.now() - self._keep) > 0
        return False

    def _period(self) -> tuple[float, float] | None:
        """Returns the start and the end of the current period in which nothing was missed, if there is one."""
        if self._watching:
            now, since = self.now(), self.handler.healthy_since
            return None if since is None else (since, max(since, now))
        at = self.handler.listed_at
        return None if at is None or self._scope.only else (at, at)

    def _is_worth_saving(self, period: tuple[float, float]) -> bool:
        if self._saved_period is None or self._saved_period[0] != period[0] or self.failure:
            return True
        grew_by = period[1] - self._saved_period[1]
        return grew_by >= _SAVE_PERIOD_EVERY or (self._closing.is_set() and grew_by != 0)

    @contextmanager
    def _using_store(self) -> Iterator[tuple[Store, BatchWriter]]:
        """Holds the lock and opens the store. A failure is logged, kept in `failure`, and raised as OperationError."""
        with self._lock:
            if not self._hooks.is_leader():
                raise OperationError("only the leader records")
            try:
                if self._store is None:
                    store = self._open_store()
                    self._store = store, BatchWriter(store, self._scope, self._namespaces, self._watching)
                if self.store_identity is None or self.failure:  # A store that failed may come back as another.
                    self.store_identity = self._store[0].identity()
                yield self._store
            except (OperationError, ConfigError) as error:
                raise self._failed(str(error)) from None
            except Exception as error:
                if not self.failure:
                    log.exception("unexpected_error", task="recorder")
                raise self._failed(f"unexpected {type(error).__name__} while recording") from None

    def _failed(self, why: str) -> OperationError:
        if why != self.failure:
            log.error("history_unavailable", error=why, note="nothing is deleted until the store is back")
        self.failure, self.failures = why, self.failures + 1
        self._backlog.stall()
        self._hooks.on_error()
        return OperationError(why)

    def _recovered(self) -> None:
        if self.failure:
            log.info("history_available")
            self.failure = None
            self.resync.ask(Resync.LIST_AGAIN)  # The store may have come back from a backup, or empty.

    def _work(self) -> None:
        committed_at = -math.inf
        while not self._closing.wait(_TICK):
            self.thread.beat()
            if self._commit_is_due(time.monotonic() - committed_at):
                self.commit()
                committed_at = time.monotonic()
            in_step = self._watching and not self.failure and self.handler.healthy_since is not None
            if in_step and time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + (0 if self.prune() else _PRUNE_EVERY)
        if not self.failure or self._backlog:
            self.commit()
        with self._lock:
            if self._store:
                self._store[0].close()

    def _commit_is_due(self, waited: float) -> bool:
        if self.failure:
            return waited >= _RETRY_EVERY
        return waited >= _COMMIT_EVERY or len(self._backlog) >= BATCH
