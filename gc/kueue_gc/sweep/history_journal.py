"""This is the journal of a sweep with history on. journal.py explains the steps.

`begin` holds a lock while it waits for the store. `check` and `finish` must not wait, so they read and pop single
entries without it, which the GIL makes atomic.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from kueue_gc.cluster.gate import StaleEvidenceError
from kueue_gc.core.decision import Verdict
from kueue_gc.core.errors import OperationError
from kueue_gc.core.records import Workload
from kueue_gc.history.lives.life import Life
from kueue_gc.history.recording.events import DeleteFinished, Effect
from kueue_gc.history.recording.intents import SEND_WITHIN, PlannedDelete, is_older
from kueue_gc.history.recording.recorder import Recorder
from kueue_gc.history.recording.resync_request import Resync
from kueue_gc.sweep.attempts import Attempts
from kueue_gc.sweep.brakes.brake import Cause, HeldBack, HeldBackError
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.outcome import CHANGED, Outcome, RemovalResult

# A kill leaves the intents that were opened ahead in doubt, so there are only enough for this many seconds.
_SECONDS_AHEAD = 1.0
_MOST_AHEAD = 200


@dataclass
class _Entry:
    """This is what the journal knows of one intent that it has tried to open."""

    planned: PlannedDelete
    attempt: str
    recorder: Recorder
    failures: int  # The recorder's store had failed this often. After another failure it may be a different store.
    began_at: float
    saved: bool = False  # The transaction succeeded, and `record` is what it found.
    record: Life | None = None

    @property
    def is_recorded(self) -> bool:
        return self.record is not None and self.planned.is_recorded_in(self.record)


class HistoryJournal(Journal):
    def __init__(
        self, recorder: Callable[[], Recorder | None], monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        """`recorder` gives None on a standby, and a new recorder after some reloads."""
        self._recorder, self._monotonic = recorder, monotonic
        self._lock = threading.Lock()
        self._batch_id = ""  # The intents store this as their attempt, so that `finish` withdraws nobody else's.
        self._upcoming: dict[str, Verdict] = {}  # No worker has begun these yet. Both dicts are by UID.
        self._entries: dict[str, _Entry] = {}

    def holding(self) -> HeldBack | None:
        recorder = self._recorder()
        if recorder and recorder.failure:
            return HeldBack(Cause.HISTORY_UNAVAILABLE, recorder.failure)
        if recorder and recorder.handler.has_lost_events:
            return HeldBack(Cause.HISTORY_UNAVAILABLE, "history has fallen behind, and is catching up")
        return None

    def catch_up(self) -> None:
        if recorder := self._recorder():
            recorder.commit()

    @contextmanager
    def batch(self, verdicts: Iterable[Verdict]) -> Iterator[None]:
        self._batch_id, self._upcoming = secrets.token_hex(6), {each.workload.uid: each for each in verdicts}
        try:
            yield
        finally:
            for uid in self._upcoming.copy():
                self._close(uid, Effect.NONE)

    def begin(self, attempts: Attempts, per_second: float) -> RemovalResult | None:
        workload = attempts.planned.workload
        with self._lock:
            self._refuse_while_holding()
            self._upcoming.pop(workload.uid, None)
            # An intent is used again only in the first half of SEND_WITHIN, which leaves the rest for the re-check.
            entry = self._fresh_entry(workload.uid, SEND_WITHIN / 2)
            if entry is None:
                ahead = islice(self._upcoming.copy().values(), min(_MOST_AHEAD, int(per_second * _SECONDS_AHEAD)))
                entry = self._open([_planned(attempts.planned, attempts.sent_a_write), *map(_planned, ahead)])
        if entry.recorder.namespaces.is_awaited(workload.namespace):
            return _unrecorded("history has not yet been able to read the labels of its Namespace")
        if entry.is_recorded:
            return None
        if entry.record and is_older(workload.resource_version, entry.record.resource_version):
            return CHANGED if entry.record.removed_at is None else attempts.vanished()
        if entry.recorder.handler.is_unreadable(workload.uid):
            return _unrecorded("history cannot decode it; see workload_not_recorded")
        entry.recorder.resync.ask(Resync.LIST_AGAIN)
        return _unrecorded("history does not have this version yet")

    def check(self, workload: Workload) -> None:
        self._refuse_while_holding()
        entry = self._fresh_entry(workload.uid, SEND_WITHIN)
        if not (entry and entry.is_recorded):
            raise StaleEvidenceError("its record was read back too long ago, or history's store has failed since")

    def finish(self, attempts: Attempts, result: RemovalResult) -> None:
        effect = (
            Effect.CONFIRMED if attempts.confirmed else Effect.UNKNOWN if attempts.may_have_written else Effect.NONE
        )
        self._close(attempts.planned.workload.uid, effect, gone=result.outcome is Outcome.DELETED)

    def _open(self, deletes: list[PlannedDelete]) -> _Entry:
        """Opens these intents in one transaction, and returns the entry of the first."""
        recorder = self._recorder()
        if recorder is None:
            raise HeldBackError(HeldBack(Cause.HISTORY_UNAVAILABLE, "this process is not recording history"))
        entries = [_Entry(each, self._batch_id, recorder, recorder.failures, self._monotonic()) for each in deletes]
        # They are kept even if the store fails, since the commit may have gone through and must then be withdrawn.
        self._entries.update({each.planned.uid: each for each in entries})
        try:
            records = recorder.open_intents(deletes, self._batch_id)
        except OperationError as error:
            raise HeldBackError(HeldBack(Cause.HISTORY_UNAVAILABLE, str(error))) from None
        for each in entries:
            each.record, each.saved = records.get(each.planned.uid), True
        return entries[0]

    def _close(self, uid: str, effect: Effect, gone: bool = False) -> None:
        self._upcoming.pop(uid, None)
        if entry := self._entries.pop(uid, None):
            recorder = self._recorder() or entry.recorder  # A stopped recorder's backlog passes to the next one.
            recorder.handler.put(DeleteFinished(uid, entry.attempt, entry.planned.reason, effect, recorder.now(), gone))

    def _fresh_entry(self, uid: str, max_age: float) -> _Entry | None:
        entry = self._entries.get(uid)
        if entry is None or not entry.saved or self._monotonic() - entry.began_at > max_age:
            return None
        is_same_store = entry.recorder is self._recorder() and entry.failures == entry.recorder.failures
        return entry if is_same_store else None

    def _refuse_while_holding(self) -> None:
        if held_back := self.holding():
            raise HeldBackError(held_back)


def _unrecorded(why: str) -> RemovalResult:
    return RemovalResult(Outcome.DEFERRED, why, unrecorded=True)


def _planned(verdict: Verdict, or_newer: bool = False) -> PlannedDelete:
    return PlannedDelete(verdict.workload.uid, verdict.workload.resource_version, verdict.reason.value, or_newer)
