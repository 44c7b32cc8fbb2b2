"""Keeps the store in step with the cluster, for one process while it leads.

The recorder has no watch of its own. It overhears the sweep's lists and watches, on their threads, and puts what they
bring in a bounded backlog. A thread of its own takes that in batches, folds each into the records that it touches, and
commits them. A batch that the store refuses stays in the backlog and is tried again, so a short outage loses nothing.
If the backlog fills up, the rest is dropped, and a new list makes up for it once the store is back. Then Kueue's own
sums stand in for what was missed, and the figures say that they are estimates. Only time in which the watch was
healthy and nothing was dropped is noted as recorded.

A delete relies on none of that. Before one, the record is read back from the store, and must have the very version.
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
from kueue_gc.history.lives.ledger import Ledger
from kueue_gc.history.recording.intake import Intake
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.news import Backlog, DeleteAccepted
from kueue_gc.history.recording.scribe import BATCH, Scribe

log = structlog.get_logger()

_TICK = 0.05
_COMMIT_EVERY = 0.5  # seconds
_RETRY_EVERY = 1.0
_NOTE_EVERY = 2.0
_PRUNE_EVERY = 60.0


@dataclass(frozen=True)
class RecorderHooks:
    is_leader: Callable[[], bool] = lambda: True
    on_written: Callable[[int], None] = lambda records: None
    on_error: Callable[[], None] = lambda: None


class Recorder:
    def __init__(
        self,
        open_ledger: Callable[[], Ledger],
        settings: Settings,
        policy: Policy,
        client: Client,
        hooks: RecorderHooks,
        watching: bool,
        backlog: Backlog | None = None,
    ) -> None:
        """Without `watching`, it hears only lists, each of which shows a single moment."""
        self._open_ledger, self._hooks, self._watching = open_ledger, hooks, watching
        self._keep, self._scope, self.now = settings.history.keep, policy.scope, client.clock.now
        self._backlog = Backlog() if backlog is None else backlog
        label_keys = frozenset(settings.history.labels)
        self.namespaces = NamespaceLabels(client, policy.scope, label_keys)
        self.intake = Intake(policy, label_keys, self._backlog, self.namespaces, self.now)
        self.failure: str | None = None  # of the latest use of the store
        self.failures = 0  # after one, the store may be another, so what was read from it before no longer counts
        self.wants_list = threading.Event()
        self._store: tuple[Ledger, Scribe] | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._noted: tuple[float, float] | None = None
        self._prune_at = self._in_step_at = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout: float) -> None:
        """Commits what it can in that time."""
        self._closing.set()
        self._backlog.stall()
        self._thread.join(timeout)

    @property
    def lag(self) -> float:
        """The age of the oldest change that may be missing from the store, in seconds."""
        behind = self.intake.healthy_since is None or self.failure
        return time.monotonic() - self._in_step_at if behind else self._backlog.age

    def commit(self, end_deleting: bool = False) -> None:
        """Writes the backlog, and then perhaps clears the note of what was to be deleted. See `failure` afterwards."""
        with suppress(OperationError), self._using_store() as (ledger, scribe):
            if self.failure and self._noted and (ledger.recorded_until() or 0) < self._noted[1]:
                self._noted = None  # it came back empty, or from a backup
                self.intake.lose_track()
            # Asked first, so that it claims no more than what is then written.
            period, started = self._period(), time.monotonic()
            if not self._write_backlog(scribe):
                return
            if period and self._is_worth_noting(period):
                ledger.note_recording(*period)
                self._noted = period
            if end_deleting and self.intake.listed_at is not None:  # a list may still need the last note
                ledger.note_deleting({})
            elif self.failure:
                ledger.prune(-math.inf)  # a write that changes nothing, to see whether it is back
            self._in_step_at = started if period else self._in_step_at
            self._recovered()

    def _write_backlog(self, scribe: Scribe) -> bool:
        """False if the Lease was lost meanwhile."""
        left = len(self._backlog)
        while left > 0 and self._hooks.is_leader():
            batch = self._backlog.oldest(BATCH)
            self._hooks.on_written(scribe.write(batch))
            self._backlog.drop_oldest(len(batch))
            left -= len(batch)
        return self._hooks.is_leader()

    def before_deleting(self, reasons: Mapping[str, str]) -> Mapping[str, tuple[str, bool]]:
        """Notes that these are about to go, and why. Gives what `Ledger.versions` does, or nothing if that fails."""
        with suppress(OperationError), self._using_store() as (ledger, _):
            waiting = self._backlog.oldest(len(self._backlog))
            done = {news.uid: news.reason for news in waiting if isinstance(news, DeleteAccepted)}
            ledger.note_deleting({**done, **reasons})
            return ledger.versions(reasons)
        return {}

    def prune(self) -> bool:
        """One step. True if there may be more."""
        if self._keep < math.inf and self.intake.listed_at is not None:  # a list reopens what only seemed gone
            with suppress(OperationError), self._using_store() as (ledger, scribe):
                return self._write_backlog(scribe) and ledger.prune(self.now() - self._keep) > 0
        return False

    def _period(self) -> tuple[float, float] | None:
        if self._watching:
            now, since = self.now(), self.intake.healthy_since
            return None if since is None else (since, max(since, now))
        at = self.intake.listed_at
        return None if at is None or self._scope.only else (at, at)

    def _is_worth_noting(self, period: tuple[float, float]) -> bool:
        if self._noted is None or self._noted[0] != period[0] or self.failure:
            return True
        return period[1] - self._noted[1] >= _NOTE_EVERY or (self._closing.is_set() and period != self._noted)

    @contextmanager
    def _using_store(self) -> Iterator[tuple[Ledger, Scribe]]:
        """Raises only OperationError, which it has dealt with."""
        with self._lock:
            if not self._hooks.is_leader():
                raise OperationError("only the leader records")
            try:
                if self._store is None:
                    ledger = self._open_ledger()
                    self._store = ledger, Scribe(ledger, self._scope, self.namespaces, self._watching)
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
            self.wants_list.set()  # it may have come back from a backup, or empty

    def _work(self) -> None:
        committed_at = -math.inf
        while not self._closing.wait(_TICK):
            waited = time.monotonic() - committed_at
            if waited >= _RETRY_EVERY if self.failure else waited >= _COMMIT_EVERY or len(self._backlog) >= BATCH:
                self.commit()
                committed_at = time.monotonic()
            if self._watching and not self.failure and self.intake.healthy_since and time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + (0 if self.prune() else _PRUNE_EVERY)
        if not self.failure or self._backlog:
            self.commit()
        with self._lock:
            if self._store:
                self._store[0].close()
