"""The recorder keeps the store in step with the cluster, for one process while it leads.

1. A list or a watch, which the sweep and the audit share, hands each object to the EventHandler (handler.py). That
   decodes it into an event, and puts that in the bounded Backlog (events.py).
2. Twice a second, the recorder's thread gives the oldest events to the BatchWriter. That loads the records which they
   touch, applies the pure functions of `history/records`, and saves those that changed in one transaction
   (batch_writer.py). Before any write, the Claim checks that this process may make it (claim.py).
3. Only then do those events leave the backlog. The recorder also saves the period in which the watch was healthy and
   no event was lost, so that readers can tell which time was recorded.

A batch that the store refuses stays in the backlog and is tried again, so a short outage loses nothing. If the backlog
fills up, later events are lost, and everything is listed again once the store is back (subscription.py). Kueue's own
sums then stand in for what was missed, and the figures are marked as estimates.

A delete does not assume that these steps worked. The journal (journal.py) first calls `Recorder.open_intents`, which
commits the backlog, reads the record back and saves the intent (intents.py). So the sweep's threads use the store too,
and one lock makes them take turns.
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

from kueue_gc.api.handler import Handler
from kueue_gc.api.lists import Lists
from kueue_gc.api.watch import Watches
from kueue_gc.cluster.connection import Cluster
from kueue_gc.config.history import format_keep
from kueue_gc.config.settings import Settings
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.history.recording.batch_writer import BATCH, BatchWriter
from kueue_gc.history.recording.claim import Access, Claim
from kueue_gc.history.recording.deletes import PlannedDelete
from kueue_gc.history.recording.events import Backlog, CoverageLost
from kueue_gc.history.recording.handler import EventHandler
from kueue_gc.history.recording.intents import open_intents
from kueue_gc.history.recording.other_names import OtherNames
from kueue_gc.history.recording.quota import QuotaRecorder
from kueue_gc.history.recording.subscription import Subscription, peeking
from kueue_gc.history.records.quota import QueueQuota, QuotaSnapshot
from kueue_gc.history.records.record import Record
from kueue_gc.history.records.store import OvertakenError
from kueue_gc.history.store.writer import StoreWriter

log = structlog.get_logger()

# All of these are in seconds.
_TICK = 0.05
_COMMIT_EVERY = 0.5
_RETRY_EVERY = 1.0
_SAVE_PERIOD_EVERY = 2.0
_TIDY_EVERY = 60.0
_PRUNE_AT_ONCE = 0.5  # A daemon prunes for this long, and then sees to its other work.
_ROUNDING = 0.001  # PostgreSQL can be set to round the times that it returns.
_LONGEST_BLINDNESS = 600.0  # After this long without a list or a watch, running Workloads are marked as unwatched.
_LONGEST_LIST = 3600.0  # A list that is under way gets this long instead, or a huge cluster would be listed for ever.

_RETRIES = 4  # A change is made again this often if another process changed its records meanwhile.

T = TypeVar("T")


@dataclass(frozen=True)
class RecorderHooks:
    read_quota: Callable[[Cluster], Mapping[str, QueueQuota]]
    is_leader: Callable[[], bool]
    on_written: Callable[[int], None]
    on_error: Callable[[], None]


class Recorder:
    def __init__(
        self,
        open_store: Callable[[], StoreWriter],
        settings: Settings,
        policy: Policy,
        cluster: Cluster,
        hooks: RecorderHooks,
        backlog: Backlog,
        takes_over: bool,
    ) -> None:
        """A cluster with only lists is that of `run --once`, which records a moment and not a period."""
        assert isinstance(cluster.source, Watches | Lists)
        self._open_store, self._hooks, self._source = open_store, hooks, cluster.source
        self._settings, self._scope, self._clocks = settings, policy.scope, cluster.client.clock
        self.backlog = backlog
        self.handler = EventHandler(policy, backlog, cluster.client)
        self.now = self.handler.now
        self._watching = isinstance(self._source, Watches)
        self._claim = Claim(cluster, settings, policy, self._watching, takes_over)
        self.subscription = None
        if isinstance(self._source, Watches):
            self.subscription = Subscription(self._source, cluster, policy, self.handler)
            cluster = peeking(cluster, self._source)
        self.quota = QuotaRecorder(partial(hooks.read_quota, cluster), self._save_quota, policy.scope, self.now)
        self.thread = WatchedThread("recorder", self._work)
        self._closing = threading.Event()

        self._lock = threading.Lock()  # Whoever uses the store, or changes anything below, holds this.
        self.failure: str | None = None  # It says why the latest use of the store failed, if it did.
        self.failures = 0  # A store that failed may come back from a backup, so earlier reads no longer count.
        self.store_identity: str | None = None  # It is None until the store has been opened.
        self._store: tuple[StoreWriter, BatchWriter] | None = None
        self._other_names = OtherNames(settings.cluster_name)
        self._saved_period: tuple[float, float] | None = None
        self._unsaved_loss: tuple[float, float] | None = None
        self._in_step_at = time.monotonic()
        self._last_sight: float | None = None  # A list or a healthy watch last showed the whole scope then.
        self._listed_at: float | None = None

    def listen(self) -> None:
        """Has every list from now on handed to this recorder."""
        if not self._watching:
            with suppress(OperationError), self._using_store() as (store, _):
                self._claim.take_daemons_label_keys(store, self.now())
        keys = self._claim.label_keys
        self.handler.use_label_keys(frozenset(keys.labels), keys.every_key)
        self._source.hand_to(self.handler)

    def close(self, timeout: float) -> None:
        """Stops the recorder, and waits at most `timeout` seconds for its last commit."""
        self._closing.set()
        self.backlog.stall()
        self.thread.join(timeout)
        self._source.hand_to(Handler())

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
        with self._lock:
            self._notice_blindness()
        self.handler.namespaces.read_unknown()  # Learning of one late adds an event, which this commit should save.
        # The period is taken before the mark, so that it covers no event that is still waiting afterwards.
        period, started, mark = self._period(), time.monotonic(), self.backlog.mark()
        self.handler.namespaces.read_unknown()
        with suppress(OperationError), self._using_store() as (store, writer):
            if self.failure or self.backlog or (period and self._is_worth_saving(period)):
                period = self._write(store, writer, mark, period)
            if self._other_names.were_renamed(store):
                self.handler.needs_list.set()
            self._in_step_at = started if period else self._in_step_at
            return period[1] if period else None
        return None

    def _write(
        self, store: StoreWriter, writer: BatchWriter, mark: int, period: tuple[float, float] | None
    ) -> tuple[float, float] | None:
        """Saves the events from before the mark, and then the period. Returns the period if it still applies."""
        access = self._check_claim(store)
        if self._notice_loss(store) or access is not Access.EVERYTHING:
            period = None
        if access is not Access.NOTHING:
            self._claim.sign(store, self.now())
            if self._unsaved_loss:
                store.note_loss(*self._unsaved_loss)
                self._unsaved_loss = None
        write = writer.write if access is Access.EVERYTHING else writer.write_own_deletes
        while self._hooks.is_leader() and (batch := self.backlog.next_batch(mark, BATCH)):
            if access is not Access.NOTHING:
                self._other_names.look_for(store, batch)
                self._hooks.on_written(_despite_other_writers(partial(write, batch)))
            self.backlog.remove_committed(len(batch))
        if not self._hooks.is_leader():
            return None
        if period and not writer.has_left_records_out:
            store.note_recording(*period)  # A store that loses these records then also loses the end of this period.
            self._saved_period = period
        if self.failure:
            store.prune(-math.inf)  # This prunes nothing. Its write transaction shows whether the store is back.
            log.info("history_available")
            self.failure = None
            self.handler.owe_lists(True)  # It may be back from a backup that is too recent for `_notice_loss` to tell.
        return period

    def _check_claim(self, store: StoreWriter) -> Access:
        if self.handler.has_new_list.is_set():
            self.handler.has_new_list.clear()
            self._claim.doubt_cluster()
        return self._claim.check(store, self.now())

    def _notice_loss(self, store: StoreWriter) -> bool:
        """Starts over if the store has gone back, as after a restore or a failover, which a pooler may hide."""
        if self._saved_period is None:
            return False
        (since, saved), found = self._saved_period, store.recorded_until()
        if found and found >= saved - _ROUNDING:
            return False
        if saved > self._clocks.now() - self._claim.keep:  # An older period may only have been pruned.
            note = "the store has gone back; live Workloads are recorded again, and those deleted since then are lost"
            log.error("history_lost", since=format_time(found), until=format_time(saved), note=note)
            self._unsaved_loss = found or since, saved
        self._saved_period, self.failures = None, self.failures + 1
        self.handler.start_over()
        return True

    def open_intents(self, deletes: Collection[PlannedDelete], attempt: str) -> Mapping[str, Record]:
        """Commits the backlog and then the intents, and returns the records. It raises OperationError if that fails."""
        self.commit()
        if failure := self.failure:
            raise OperationError(failure)
        with self._using_store() as (store, writer):
            self._check_claim(store)
            self._hooks.on_written(_despite_other_writers(lambda: writer.write_held([each.uid for each in deletes])))
            return _despite_other_writers(lambda: open_intents(store, deletes, attempt, self.now()))

    def _save_quota(self, snapshot: QuotaSnapshot) -> bool:
        """It leaves a failing store alone, so that no sweep waits behind it."""
        if not self.failure:
            with suppress(OperationError), self._using_store() as (store, writer):
                self._check_claim(store)
                if self._claim.may_record_quota(self.now()) and not writer.has_left_records_out:
                    store.note_quota(snapshot)
                return True
        return False

    def prune(self, seconds: float) -> bool:
        """Drops the records that are older than the keep in force, for about this long. Returns True if more may be.

        A list reopens the record of a Workload that only seemed to be gone, so one is committed first. A store that
        fails is pruned without that, because it may be full, and then nothing can be committed until there is room.
        """
        if self._settings.history.keep == math.inf or (self.handler.listed_at is None and not self.failure):
            return False
        if not self.failure:
            self.commit()
        deadline, total = time.monotonic() + seconds, 0
        while (count := self._prune_some()) and time.monotonic() < deadline:
            total += count
        if total + count:
            log.info("history_pruned", records=total + count, keep=format_keep(self._claim.keep))
        return count > 0

    def _prune_some(self) -> int:
        with suppress(OperationError), self._using_store() as (store, _):
            self._check_claim(store)
            return store.prune(self._clocks.now() - self._claim.keep) if self._claim.may_prune else 0
        return 0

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
            self.handler.needs_list.set()  # A watch that merely resumed would not bring those Workloads again.

    def _period(self) -> tuple[float, float] | None:
        """Returns the start and the end of the current period in which nothing was missed, if there is one."""
        if self._watching:
            now, since = self.now(), self.handler.healthy_since
            return None if since is None else (since, max(since, now))
        at = self.handler.listed_at
        return None if at is None or self._scope.only else (at, at)

    def _is_worth_saving(self, period: tuple[float, float]) -> bool:
        if self._saved_period is None or self._saved_period[0] != period[0]:
            return True
        grew_by = period[1] - self._saved_period[1]
        return grew_by >= _SAVE_PERIOD_EVERY or (self._closing.is_set() and grew_by != 0)

    @contextmanager
    def _using_store(self) -> Iterator[tuple[StoreWriter, BatchWriter]]:
        """Holds the lock and opens the store. A failure is logged, kept in `failure`, and raised as OperationError."""
        with self._lock:
            if not self._hooks.is_leader():
                raise OperationError("only the leader records")
            try:
                if self._store is None:
                    store = self._open_store()
                    self._store = store, BatchWriter(store, self._settings, self._scope, self._claim, self._watching)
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
        self.handler.owe_lists(False)  # They would only fill the backlog.
        self._hooks.on_error()
        return OperationError(why)

    def _work(self) -> None:
        committed_at, tidy_at = -math.inf, time.monotonic()
        while not self._closing.wait(_TICK):
            self.thread.beat()
            if self.subscription:
                self.subscription.step(time.monotonic(), store_works=not self.failure)
                self.quota.step(time.monotonic(), self.handler.queues_changed)
            if self._commit_is_due(time.monotonic() - committed_at):
                self.commit()
                committed_at = time.monotonic()
                if self._watching:
                    self.handler.namespaces.read_unwatched()
            can_tidy = self._watching and (self.failure or self.handler.healthy_since is not None)
            if can_tidy and time.monotonic() >= tidy_at and not self.prune(_PRUNE_AT_ONCE):
                tidy_at = time.monotonic() + _TIDY_EVERY
                self.withdraw_stale_intents()
        if not self.failure or self.backlog:
            self.commit()
        with self._lock:
            if self._store:
                self._store[0].close()

    def _commit_is_due(self, waited: float) -> bool:
        if self.failure:
            return waited >= _RETRY_EVERY
        return waited >= _COMMIT_EVERY or self.backlog.holds_up_lists


def _despite_other_writers(change: Callable[[], T]) -> T:
    for _ in range(_RETRIES):
        with suppress(OvertakenError):
            return change()
    return change()
