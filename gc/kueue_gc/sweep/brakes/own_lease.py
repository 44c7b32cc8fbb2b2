"""A replica obeys the brakes that it finds on its own Lease, and writes its own state there in return.

The elector shows `OwnLease` every Lease that it reads, before it lets the process lead, and saves the Lease that it is
given back. People own the pause and the approval. The leader owns the breaker's state and its status: a standby
follows the Lease, and a leader's memory overrules it.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import structlog

from kueue_gc import __version__
from kueue_gc.cluster.elector import Candidate, LeaseHandler
from kueue_gc.cluster.lease import DAEMON_LABEL, Lease, annotations_of, labels_of, with_metadata
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack
from kueue_gc.sweep.brakes.breaker import BreakerMemory, BreakerState, policy_hash, take_approval, under_policy
from kueue_gc.sweep.brakes.lease_state import (
    BREAKER,
    HISTORY_STORE,
    LONGEST_UNREAD,
    PAUSE,
    POLICY,
    RESUME,
    STATUS,
    HistoryStore,
    LeaderStatus,
    LeaseState,
    Pause,
)
from kueue_gc.sweep.clock import Clock

log = structlog.get_logger()

_POLL = 0.05


class OwnLease(Brake, LeaseHandler):
    """Holds during a pause and while the Lease is unread or unreadable, and keeps the Lease up to date.

    The elector's thread replaces `state`, which the sweep's workers read. They change `_writing`, which it reads.
    """

    def __init__(
        self, memory: BreakerMemory, clock: Clock, is_daemon: bool, own_store: Callable[[], HistoryStore | None]
    ) -> None:
        self._own_store = own_store
        self._memory, self._clock, self._is_daemon = memory, clock, is_daemon
        self.state = LeaseState()
        self.approvals_taken = 0
        self.last_sweep: dict[str, Any] | None = None
        self.read_soon: Callable[[], None] = lambda: None
        self._settings: Settings
        self._policy = ""
        self._holding: Callable[[], list[HeldBack]] = list
        self._read_at, self._read_error = -float("inf"), "it has not been read yet"
        self._writing: set[str] = set()  # A write is in flight for each of these UIDs.
        self._breaker_is_loaded = False
        self._last_seen: Lease = {"metadata": {}}
        self._led_last_seen = False
        self._logged_pause: Pause | None = None

    def configure(self, settings: Settings, holding: Callable[[], list[HeldBack]]) -> None:
        """Takes the settings in force, and a function that asks all the brakes, for the published status."""
        self._settings, self._policy, self._holding = settings, policy_hash(settings), holding
        self.read_soon()

    def reasons(self) -> list[HeldBack]:
        state, unread = self.state, f"the Lease, which may hold a pause, is unread: {self._read_error}"
        stale = HeldBack(Cause.LEASE_UNREADABLE, unread) if self._is_stale() else None
        return [each for each in (stale, state.unreadable, state.paused(self._clock.now())) if each]

    def before_sweep(self, plan: Plan, stop: threading.Event) -> None:
        self._wait_until_read(stop)

    def before_recheck(self, workload: Workload, stop: threading.Event) -> None:
        self._wait_until_read(stop)

    def before_write(self, workload: Workload) -> None:
        # The write is registered before the pause is looked at. So either this write sees the pause, or the pause's
        # confirmation sees this write.
        self._writing.add(workload.uid)

    def after_write(self, workload: Workload) -> None:
        self._writing.discard(workload.uid)
        if not self._writing and self.state.pause_at(self._clock.now()):
            self.read_soon()

    def _is_stale(self) -> bool:
        return self._clock.monotonic() - self._read_at > LONGEST_UNREAD

    def _wait_until_read(self, stop: threading.Event) -> None:
        """Waits a little for a stale Lease to be read, because one slow answer should not end a sweep."""
        deadline = self._clock.monotonic() + LONGEST_UNREAD
        while self._is_stale() and self._clock.monotonic() < deadline and not self._clock.wait(stop, _POLL):
            pass

    def on_error(self, error: str) -> None:
        self._read_error = error

    def on_read(self, lease: Lease, candidate: Candidate) -> Lease:
        restored = self._with_what_was_lost(lease, candidate)
        state = self.state = LeaseState.of(restored)
        if not (candidate.was_leader and self._breaker_is_loaded):
            self._memory.change(lambda _: state.breaker)
            self._breaker_is_loaded = state.can_read(BREAKER)
        self._read_at = self._clock.monotonic() - candidate.read_seconds_ago
        self._read_error = f"no answer in {LONGEST_UNREAD:g}s"
        self._log_pause()
        if not candidate.may_lead:
            return restored if state.uid else lease  # Only a leader makes a Lease.
        if self._is_daemon:
            return self._as_daemon(with_metadata(restored, annotations=self._as_leader(restored, candidate)))
        if state.has_other_policy(self._policy):
            return restored  # This run deletes nothing, and must not undo the daemon's trip or approval either.
        return with_metadata(restored, annotations=self._as_leader(restored, candidate))

    def _with_what_was_lost(self, lease: Lease, candidate: Candidate) -> Lease:
        """Fills in a deleted Lease as it was last seen. If another made it anew, its last leader puts a pause back."""
        last, uid, annotations = self._last_seen, lease["metadata"].get("uid"), annotations_of(lease)
        if uid is None:
            return with_metadata(lease, labels=labels_of(last), annotations=annotations_of(last))
        is_new = self._led_last_seen and uid != last["metadata"].get("uid")
        if is_new and PAUSE.key in annotations_of(last) and {PAUSE.key, RESUME.key}.isdisjoint(annotations):
            return with_metadata(lease, annotations={**annotations, PAUSE.key: annotations_of(last)[PAUSE.key]})
        self._last_seen, self._led_last_seen = lease, candidate.may_lead
        return lease

    def _as_leader(self, lease: Lease, candidate: Candidate) -> Mapping[str, str]:
        """Returns the annotations with the breaker's state and the status."""
        state, annotations = self.state, annotations_of(lease)
        if state.can_read(BREAKER):
            self._take_approval()
            breaker = self._memory.state
            annotations = BREAKER.written(annotations, None if breaker == BreakerState() else breaker)
        if state.status and not (candidate.was_leader and self.last_sweep):
            self.last_sweep = state.status.last_sweep
        annotated_causes = {Cause.PAUSED, Cause.TRIPPED} if self._memory.state.trip else {Cause.PAUSED}
        holding = tuple(each for each in self._holding() if each.cause not in annotated_causes and not each.by_label)
        confirmed = state.pause.id if state.pause and not self._writing else None
        dry_run = self._settings.dry_run
        status = LeaderStatus(candidate.identity, __version__, dry_run, holding, confirmed, self.last_sweep)
        return STATUS.written(annotations, status)

    def _as_daemon(self, lease: Lease) -> Lease:
        """Lets other sweeps find this Lease, and tells them which policy and store they must share."""
        annotations = HISTORY_STORE.written(annotations_of(lease), self._own_store()) | {POLICY: self._policy}
        return with_metadata(lease, labels={**labels_of(lease), DAEMON_LABEL: "true"}, annotations=annotations)

    def _take_approval(self) -> None:
        approval = self.state.approval
        before, after = self._memory.change(lambda state: under_policy(take_approval(state, approval), self._policy))
        if approval and before.trip and not after.trip:
            allowed = after.allowance.left if after.allowance else 0
            log.info("breaker_approved", by=approval.by, at=format_time(approval.at.timestamp()), allowed=allowed)
            self.approvals_taken += 1

    def _log_pause(self) -> None:
        state = self.state
        pause = state.pause_at(self._clock.now())
        if pause == self._logged_pause or (state.unreadable and not pause):
            return
        self._logged_pause = pause
        if pause:
            until = format_time(pause.until.timestamp()) if pause.until else None
            log.warning("paused", by=pause.by, at=format_time(pause.at.timestamp()), reason=pause.reason, until=until)
        elif resume := state.resume:
            log.warning("resumed", by=resume.by, at=format_time(resume.at.timestamp()), reason=resume.reason)
        else:
            log.warning("resumed", by=None, reason="its time ran out" if state.pause else "it was removed by hand")
