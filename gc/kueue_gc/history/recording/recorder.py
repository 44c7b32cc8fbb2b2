"""The recorder keeps the store in step with the cluster, for one process while it leads.

A change goes from the cluster to the store in four steps:

1. A list or a watch, which the sweep and the audit share, calls its listener on the thread that reads it. The call goes
   through a Relay and the QuotaRecorder to the EventHandler (handler.py). sweep/recording.py connects the three.
2. The handler decodes the object into an Event, and puts that in the bounded Backlog (events.py, backlog.py).
3. Twice a second, the recorder's thread gives the oldest events to the BatchWriter. That loads the records which they
   touch, applies the pure functions of `history/lives`, and saves those that changed in one transaction
   (batch_writer.py). The end of a list, or a loss of coverage, takes further transactions.
4. Only then do those events leave the backlog. The recorder also saves the period in which the watch was
   healthy and no event was lost, so that readers can tell which time was recorded.

A batch that the store refuses stays in the backlog and is tried again, so a short outage loses nothing. If the backlog
fills up, later events are lost, and the Resyncer lists again once the store is back (resyncer.py). Kueue's own sums
then stand in for what was missed, and the figures are marked as estimates.

A delete does not assume that these steps worked. The journal (sweep/history_journal.py) calls `open_intents` first,
which commits the backlog and reads the record back. The record must have the very version that was judged.

One lock guards the store and the batch writer. Other threads read `failure`, `failures` and `lag` without it, which
relies on the GIL making each read of an attribute atomic.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import structlog

from kueue_gc.api.client import Client
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.quota import QuotaSnapshot
from kueue_gc.history.lives.store import OvertakenError, Store
from kueue_gc.history.recording.backlog import Backlog
from kueue_gc.history.recording.batch_writer import BATCH, BatchWriter
from kueue_gc.history.recording.events import CoverageLost, WorkloadSeen
from kueue_gc.history.recording.handler import EventHandler
from kueue_gc.history.recording.intents import PlannedDelete, open_intents
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.other_names import OtherNames
from kueue_gc.history.recording.resync_request import Resync, ResyncRequest

log = structlog.get_logger()

# All of these are in seconds.
_TICK = 0.05
_COMMIT_EVERY = 0.5
_RETRY_EVERY = 1.0
_SAVE_PERIOD_EVERY = 2.0
_TIDY_EVERY = 60.0
_ROUNDING = 0.001  # PostgreSQL can be set to round the times that it returns.
_LONGEST_BLINDNESS = 600.0  # After this long without a list or a watch, running Workloads are marked as unwatched.
_LONGEST_LIST = 3600.0  # A list that is under way gets this long instead, or a huge cluster would be listed for ever.

_RETRIES = 4  # A change is made again this often if another process changed its records meanwhile.

T = TypeVar("T")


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
        self._settings, self._scope, self._clocks = settings, policy.scope, client.clock
        self.backlog = Backlog() if backlog is None else backlog
        label_keys = frozenset(settings.history.labels)
        self.resync = ResyncRequest()
        self.namespaces = NamespaceLabels(
            client, policy.scope, label_keys.union(settings.history.namespace_labels), self.resync
        )
        self.handler = EventHandler(policy, label_keys, self.backlog, self.namespaces, self.resync, client.clock)
        self.now = self.handler.clock.now
        self.failure: str | None = None  # It says why the latest use of the store failed, if it did.
        self.failures = 0  # A store that failed may come back from a backup, so earlier reads no longer count.
        self.store_identity: str | None = None  # It is None until the store has been opened.
        self._store: tuple[Store, BatchWriter] | None = None
        self._other_names = OtherNames(settings.cluster_name)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.thread = WatchedThread("recorder", self._work)
        self._saved_period: tuple[float, float] | None = None
        self._tidy_at = self._in_step_at = time.monotonic()
        self._last_sight: float | None = None  # A list or a healthy watch last showed the whole scope then.
        self._listed_at: float | None = None

    def start(self) -> None:
        self.thread.start()

    def close(self, timeout: float) -> None:
        """Stops the recorder, and waits at most `timeout` seconds for its last commit."""
        self._closing.set()
        self.backlog.stall()
        self.thread.join(timeout)

    def lose_coverage(self) -> None:
        """Marks every unfinished Workload as unwatched, because nobody will record into this store any more."""
        self.handler.put(CoverageLost())

    @property
    def lag(self) -> float:
        """The oldest change that may be missing from the store is this many seconds old."""
        behind = self.handler.healthy_since is None or self.failure
        return time.monotonic() - self._in_step_at if behind else self.backlog.age

    def commit(self) -> float | None:
        """Saves the backlog and the recorded period. It raises nothing, so check `failure` afterwards.

        It returns the time at which the store was in step with the cluster, or None if it is not known to be.
        """
        self._notice_blindness()
        # The period is taken before the mark, so that it covers no event that is still waiting afterwards.
        period, started, mark = self._period(), time.monotonic(), self.backlog.mark()
        waiting = self.backlog.oldest(mark)
        self.namespaces.refresh({each.version.namespace for each in waiting if isinstance(each, WorkloadSeen)})
        del waiting
        with suppress(OperationError), self._using_store() as (store, writer):
            will_write = bool(self.failure or self.backlog or (period and self._is_worth_saving(period)))
            if will_write and self._notice_loss(store):
                period = None
            if not self._write_backlog(store, writer, mark):
                return None
            if self._other_names.were_renamed(store):
                self.resync.ask(Resync.LIST_AGAIN)
            if period and will_write:  # A store that loses these records then also loses the end of this period.
                store.note_recording(*period)
                self._saved_period = period
            if self.failure:
                store.prune(-math.inf)  # This prunes nothing. Its write transaction shows whether the store is back.
            self._in_step_at = started if period else self._in_step_at
            self._recovered()
            return period[1] if period else None
        return None

    def _notice_loss(self, store: Store) -> bool:
        """Starts over if the store has gone back, as after a restore or a failover, which a pooler may hide."""
        saved = self._saved_period[1] if self._saved_period else None
        if saved is None or (found := store.recorded_until() or 0) >= saved - _ROUNDING:
            return False
        if saved > self._clocks.now() - self._settings.history.keep:  # An older period may only have been pruned.
            note = "the store has gone back; live Workloads are recorded again, and those deleted since then are lost"
            log.error("history_lost", since=format_time(found or None), until=format_time(saved), note=note)
        self._saved_period, self.failures = None, self.failures + 1
        self.handler.start_over()
        return True

    def _write_backlog(self, store: Store, writer: BatchWriter, mark: int) -> bool:
        """Saves the events from before the mark. Returns False if the Lease was lost meanwhile."""
        while self._hooks.is_leader() and (batch := self.backlog.oldest(mark, BATCH)):
            self._other_names.look_for(store, batch)
            self._hooks.on_written(_despite_other_writers(partial(writer.write, batch)))
            self.backlog.remove_committed(len(batch))
        return self._hooks.is_leader()

    def open_intents(self, deletes: Collection[PlannedDelete], attempt: str) -> Mapping[str, Life]:
        """Commits the backlog and then the intents, and returns the records. It raises OperationError if that fails."""
        self.commit()
        if failure := self.failure:
            raise OperationError(failure)
        with self._using_store() as (store, _):
            return _despite_other_writers(lambda: open_intents(store, deletes, attempt, self.now()))

    def save_quota(self, snapshot: QuotaSnapshot) -> bool:
        """Returns False if the store failed. It leaves a failing store alone, so that no sweep waits behind it."""
        if not (self.failure or self._closing.is_set()):
            with suppress(OperationError), self._using_store() as (store, _):
                store.note_quota(snapshot)
                return True
        return False

    def prune(self) -> bool:
        """Drops a few records that are older than `history.keep`. Returns True if there may be more.

        A list reopens the record of a Workload that only seemed to be gone, so one is committed first. A store that
        fails is pruned without that, because it may be full, and then nothing can be committed until there is room.
        """
        keep = self._settings.history.keep
        if keep == math.inf or (self.handler.listed_at is None and not self.failure):
            return False
        if not self.failure:
            self.commit()
        with suppress(OperationError), self._using_store() as (store, _):
            return store.prune(self._clocks.now() - keep) > 0
        return False

    def withdraw_stale_intents(self) -> None:
        """Withdraws the intents whose Workloads are still there, too long afterwards for their deletes to land."""
        if in_step_at := self.commit():
            with suppress(OperationError), self._using_store() as (_, writer):
                _despite_other_writers(lambda: writer.withdraw_stale_intents(in_step_at))

    def _notice_blindness(self) -> None:
        """Has records marked as unwatched once their watch has been broken for long, whatever broke it."""
        now = self._clocks.readings().monotonic
        previous, self._listed_at = self._listed_at, self.handler.listed_at
        has_new_list = self._listed_at is not None and self._listed_at != previous
        can_see = self.handler.healthy_since is not None or has_new_list
        patience = _LONGEST_LIST if self.handler.is_in_mid_list else _LONGEST_BLINDNESS
        if can_see or self.failure or self._last_sight is None:
            self._last_sight = now
        elif self._watching and now - self._last_sight > patience:
            self._last_sight = now
            self.handler.put(CoverageLost(self.handler.watched_namespaces))
            self.resync.ask(Resync.LIST_AGAIN)  # A watch that merely resumed would not bring those Workloads again.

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
                    self._store = (
                        store,
                        BatchWriter(store, self._settings, self._scope, self.namespaces, self._watching),
                    )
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
        self.backlog.stall()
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
            can_tidy = self._watching and (self.failure or self.handler.healthy_since is not None)
            if can_tidy and time.monotonic() >= self._tidy_at and not self.prune():
                self._tidy_at = time.monotonic() + _TIDY_EVERY
                self.withdraw_stale_intents()
        if not self.failure or self.backlog:
            self.commit()
        with self._lock:
            if self._store:
                self._store[0].close()

    def _commit_is_due(self, waited: float) -> bool:
        if self.failure:
            return waited >= _RETRY_EVERY
        return waited >= _COMMIT_EVERY or len(self.backlog) >= BATCH


def _despite_other_writers(change: Callable[[], T]) -> T:
    for _ in range(_RETRIES):
        with suppress(OvertakenError):
            return change()
    return change()
