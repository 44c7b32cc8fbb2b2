"""No record, no delete: a Workload goes only once the very version that was judged has been read back from history."""

import threading
from collections.abc import Callable
from itertools import islice

from kueue_gc.core.decision import Verdict
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.history.recording.batch_writer import is_older
from kueue_gc.history.recording.events import DeleteAccepted
from kueue_gc.history.recording.recorder import Recorder
from kueue_gc.history.recording.resync_request import Resync
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack, SupersededError
from kueue_gc.sweep.outcome import Outcome, RemovalResult

_AHEAD = 200  # Workloads that are read back together, so that the store costs a delete next to nothing


class HistoryBrake(Brake):
    def __init__(self, recorder: Callable[[], Recorder | None]) -> None:
        """There is no recorder on a standby."""
        self._recorder = recorder
        self._lock = threading.Lock()
        self._upcoming: dict[str, Verdict] = {}  # by UID, in the sweep's order
        self._read_back: dict[str, Verdict] = {}  # by UID, until each is dealt with
        self._recorded: dict[str, tuple[str, bool]] = {}  # their versions in the store, and whether they are gone
        self._source: tuple[Recorder, int] | None = None  # who read those, and after how many failures

    def holding(self) -> HeldBack | None:
        recorder = self._recorder()
        if recorder and recorder.failure:
            return HeldBack(Cause.HISTORY_UNAVAILABLE, recorder.failure)
        if recorder and recorder.handler.has_lost_events:
            return HeldBack(Cause.HISTORY_UNAVAILABLE, "history has fallen behind, and is catching up")
        return None

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        with self._lock:
            self._upcoming = {verdict.workload.uid: verdict for verdict in plan.due()}
            self._read_back, self._recorded = {}, {}
            if recorder := self._recorder():
                recorder.commit(end_deleting=True)

    def before_recheck(self, workload: Workload, stop: threading.Event) -> HeldBack | None:
        with self._lock:
            if (recorder := self._recorder()) and not stop.is_set():
                if self._source != (recorder, recorder.failures):
                    self._source, self._recorded = (recorder, recorder.failures), {}
                    self._upcoming, self._read_back = self._read_back | self._upcoming, {}
                if workload.uid in self._upcoming and not recorder.failure:
                    self._read_ahead(recorder, workload.uid)
            version, gone = self._recorded.get(workload.uid, ("", False))
        if is_older(workload.resource_version, version):
            raise SupersededError(gone)
        return None

    def _read_ahead(self, recorder: Recorder, first: str) -> None:
        uids = list(dict.fromkeys((first, *islice(self._upcoming, _AHEAD))))
        self._read_back |= {uid: self._upcoming.pop(uid) for uid in uids}
        reasons = {uid: verdict.reason.value for uid, verdict in self._read_back.copy().items()}
        # Those under way keep what was read for them, as their own deletes may have moved their versions on.
        found = recorder.before_deleting(reasons)
        self._recorded |= {uid: found[uid] for uid in uids if uid in found}

    def before_write(self, workload: Workload) -> HeldBack | None:
        recorder = self._recorder()
        version, _ = self._recorded.get(workload.uid, (None, False))
        if recorder and self._source == (recorder, recorder.failures) and version == workload.resource_version:
            return None
        if recorder:
            recorder.resync.ask(Resync.LIST_AGAIN)
        return HeldBack(Cause.HISTORY_UNAVAILABLE, f"history does not have this version of {workload.key} yet")

    def after_removal(self, verdict: Verdict, result: RemovalResult) -> None:
        uid, gone = verdict.workload.uid, result.outcome is Outcome.DELETED
        if (recorder := self._recorder()) and (gone or result.accepted or result.released or result.in_doubt):
            recorder.handler.put(DeleteAccepted(uid, verdict.reason.value, recorder.now(), gone))
        self._read_back.pop(uid, None)
        self._recorded.pop(uid, None)

    def after_sweep(self) -> None:
        with self._lock:
            left_in_note = self._source is not None
            self._upcoming, self._read_back, self._recorded, self._source = {}, {}, {}, None
            if left_in_note and (recorder := self._recorder()) and not recorder.failure:
                recorder.commit(end_deleting=True)
