"""The journal records a Workload before it is deleted, and afterwards says who deleted it.

1. `begin` checks that the store has the very version that was judged, and saves an intent to delete it.
2. The caller checks again and deletes. It calls `check` right before each write, so none goes without a fresh intent.
3. `finish` confirms the intent, or withdraws it when nothing was written. If an answer was lost, it stays open.

The intent is part of the record, and `removed_by` follows from it alone. So it does not matter in which order the
answer, the watch's event, a list and a kill arrive.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from kueue_gc.core.errors import OperationError
from kueue_gc.history.recording.deletes import Effect, PlannedDelete, Refusal, is_older
from kueue_gc.history.recording.events import DeleteFinished
from kueue_gc.history.recording.intents import SEND_WITHIN
from kueue_gc.history.recording.recorder import Recorder
from kueue_gc.history.records.record import Record

# A kill leaves the intents that were opened ahead in doubt, so there are only enough for this many seconds.
_SECONDS_AHEAD = 1.0
_MOST_AHEAD = 200


@dataclass
class _Entry:
    """One intent that the journal has tried to open."""

    planned: PlannedDelete
    attempt: str
    recorder: Recorder
    failures: int  # The recorder's store had failed this often. After another failure it may be a different store.
    began_at: float
    saved: bool = False  # The transaction succeeded, and `record` is what it found.
    record: Record | None = None

    @property
    def is_recorded(self) -> bool:
        return self.record is not None and self.planned.is_met_by(self.record.resource_version)


class Journal:
    """Several workers may call it at once. Only `catch_up` and `begin` wait for the store."""

    def __init__(
        self, recorder: Callable[[], Recorder | None], monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        """`recorder` gives None on a standby, and a new recorder after some reloads."""
        self._recorder, self._monotonic = recorder, monotonic
        self._opening = threading.Lock()  # Workers take turns, so that one opens the intents of the others.
        self._lock = threading.Lock()  # It guards the two dicts, and is never held while waiting for the store.
        self._batch_id = ""  # The intents store this as their attempt, so that `finish` withdraws nobody else's.
        self._upcoming: dict[str, PlannedDelete] = {}  # No worker has begun these yet. Both dicts are by UID.
        self._entries: dict[str, _Entry] = {}

    @property
    def failure(self) -> str | None:
        """Says why nothing can be recorded, and so nothing deleted, at this moment."""
        recorder = self._recorder()
        if recorder and not recorder.failure and recorder.handler.has_lost_events:
            return "history has fallen behind, and is catching up"
        return recorder.failure if recorder else None

    def catch_up(self) -> None:
        """Commits what the lists and watches have brought."""
        if recorder := self._recorder():
            recorder.commit()

    @contextmanager
    def batch(self, deletes: Iterable[PlannedDelete]) -> Iterator[None]:
        """Names the deletes that come next. At the end, the intents of those that nobody took up are withdrawn."""
        with self._lock:
            self._batch_id, self._upcoming = secrets.token_hex(6), {each.uid: each for each in deletes}
        try:
            yield
        finally:
            with self._lock:
                unused = list(self._upcoming)
            for uid in unused:
                self.finish(uid, Effect.NONE)

    def begin(self, planned: PlannedDelete, per_second: float) -> Refusal | None:
        """Makes sure that this delete has a fresh intent. It raises OperationError if the store fails.

        To spare the store, one transaction also opens the intents that this pace will need next.
        """
        if failure := self.failure:
            raise OperationError(failure)
        most_ahead = min(_MOST_AHEAD, int(per_second * _SECONDS_AHEAD))
        with self._lock:
            self._upcoming.pop(planned.uid, None)
        # An intent is used again only in the first half of SEND_WITHIN, which leaves the rest for the re-check.
        if entry := self._fresh_entry(planned.uid, SEND_WITHIN / 2):
            self._top_up(most_ahead)
        else:
            with self._opening:
                if failure := self.failure:
                    raise OperationError(failure)
                entry = self._fresh_entry(planned.uid, SEND_WITHIN / 2)
                entry = entry or self._open(planned, most_ahead)[0]
        if entry.record and entry.recorder.handler.namespaces.is_awaited(entry.record.namespace):
            return Refusal.NO_LABELS
        if entry.is_recorded:
            return None
        if entry.record and is_older(planned.resource_version, entry.record.resource_version):
            return Refusal.CHANGED if entry.record.removed_at is None else Refusal.GONE
        if entry.recorder.handler.is_unreadable(planned.uid):
            return Refusal.UNREADABLE
        entry.recorder.handler.needs_list.set()
        return Refusal.NOT_RECORDED

    def check(self, uid: str) -> bool:
        """Says whether the Workload's intent is fresh, and the store has not failed since it was saved."""
        entry = self._fresh_entry(uid, SEND_WITHIN)
        return entry is not None and entry.is_recorded

    def finish(self, uid: str, effect: Effect, gone: bool = False) -> None:
        """Queues what came of the intent for the next commit."""
        with self._lock:
            self._upcoming.pop(uid, None)
            entry = self._entries.pop(uid, None)
        if entry:
            self._report(entry, effect, gone)

    def _top_up(self, most_ahead: int) -> None:
        """Once half of the intents ahead are used, one worker opens more, while the others go on deleting."""
        if self._opening.acquire(blocking=False):
            try:
                with self._lock:
                    halfway = next(islice(self._upcoming, most_ahead // 2, most_ahead), None)
                    is_due = halfway is not None and halfway not in self._entries
                if is_due:
                    self._open(None, most_ahead)
            finally:
                self._opening.release()

    def _open(self, first: PlannedDelete | None, most_ahead: int) -> list[_Entry]:
        """Opens the first one's intent and those that come next in one transaction. With no first, it renews none."""
        recorder = self._recorder()
        if recorder is None:
            raise OperationError("this process is not recording history")
        with self._lock:
            ahead = islice(self._upcoming.values(), most_ahead)
            deletes = [first, *ahead] if first else [each for each in ahead if each.uid not in self._entries]
            entries = [_Entry(each, self._batch_id, recorder, recorder.failures, self._monotonic()) for each in deletes]
            # They are kept even if the store fails, since the commit may have gone through and must then be withdrawn.
            self._entries.update({each.planned.uid: each for each in entries})
        records = recorder.open_intents(deletes, self._batch_id)
        with self._lock:
            for each in entries:
                each.record, each.saved = records.get(each.planned.uid), True
            finished_meanwhile = [each for each in entries if each.planned.uid not in self._entries]
        for each in finished_meanwhile:  # Their withdrawals may have been committed before their intents.
            self._report(each, Effect.NONE)
        return entries

    def _report(self, entry: _Entry, effect: Effect, gone: bool = False) -> None:
        recorder = self._recorder() or entry.recorder  # A stopped recorder's backlog passes to the next one.
        uid, reason = entry.planned.uid, entry.planned.reason
        recorder.handler.put(DeleteFinished(uid, entry.attempt, reason, effect, recorder.now(), gone))

    def _fresh_entry(self, uid: str, max_age: float) -> _Entry | None:
        with self._lock:
            entry = self._entries.get(uid)
            if entry is None or not entry.saved or self._monotonic() - entry.began_at > max_age:
                return None
        is_same_store = entry.recorder is self._recorder() and entry.failures == entry.recorder.failures
        return entry if is_same_store else None
