"""A replica obeys the brakes that it finds on its own Lease, and writes its own state there in return.

The elector shows `OwnLease` every Lease that it reads, before it lets the process lead, and saves the annotations
that it is given back. People own the pause and the approval. The leader owns the breaker's state and its status: a
standby follows the Lease, and a leader's memory overrules it.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import structlog
from msgspec.structs import replace

from kueue_gc import __version__
from kueue_gc.cluster.lease import Annotator, Look
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack, first_of
from kueue_gc.sweep.brakes.breaker import BreakerMemory, BreakerState, policy_hash, take_approval, under_policy
from kueue_gc.sweep.brakes.lease_annotations import (
    BREAKER,
    HISTORY_STORE,
    KEEPS_HISTORY,
    PAUSE,
    RESUME,
    STATUS,
    HistoryStore,
    LeaderStatus,
    Orders,
    Pause,
    Resume,
    pause_or_resume,
    read_orders,
    with_pause_or_resume,
)
from kueue_gc.sweep.clock import Clock

log = structlog.get_logger()

LONGEST_UNREAD = 5.0  # A pause takes at most this many seconds to act, even if the Lease cannot be read.
_POLL = 0.05


class OwnLease(Brake, Annotator):
    """Holds while the Lease is unread or unreadable, and keeps its annotations up to date.

    The elector's thread writes the attributes, and the sweep's workers read them and change `_writing`, all without a
    lock. That relies on the GIL, under which each assignment or set operation is atomic and all are seen in order.
    """

    def __init__(
        self, memory: BreakerMemory, clock: Clock, is_daemon: bool, own_store: Callable[[], HistoryStore | None]
    ) -> None:
        self._own_store = own_store
        self._memory, self._clock, self._is_daemon = memory, clock, is_daemon
        self.orders = Orders()
        self.approvals_taken = 0
        self.last_sweep: dict[str, Any] | None = None
        self.look_soon: Callable[[], None] = lambda: None
        self._settings: Settings
        self._policy = ""
        self._holding: Callable[[], list[HeldBack]] = list
        self._read_at, self._read_error = -float("inf"), "it has not been read yet"
        self._writing: set[str] = set()  # A write is in flight for each of these UIDs.
        self._breaker_is_loaded = False
        self._last_seen: Mapping[str, str] = {}
        # This pairs the last pause or resume that was seen with the UID of the Lease that had it.
        self._last_order: tuple[str, Pause | Resume] | None = None
        self._logged_pause: Pause | None = None

    def configure(self, settings: Settings, holding: Callable[[], list[HeldBack]]) -> None:
        """Takes the settings in force, and a function that asks all the brakes, for the published status."""
        self._settings, self._policy, self._holding = settings, policy_hash(settings), holding
        self.look_soon()

    def holding(self) -> HeldBack | None:
        orders, stale = self.orders, None
        if self._is_stale():
            stale = HeldBack(
                Cause.LEASE_UNREADABLE, f"the Lease, which may hold a pause, is unread: {self._read_error}"
            )
        return first_of([stale, orders.unreadable])

    def paused(self) -> HeldBack | None:
        pause = self.orders.pause
        return pause.held_back(self._clock.now()) if pause else None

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
        if not self._writing and self.paused():
            self.look_soon()

    def _is_stale(self) -> bool:
        return self._clock.monotonic() - self._read_at > LONGEST_UNREAD

    def _wait_until_read(self, stop: threading.Event) -> None:
        """Waits a little for a stale Lease to be read, because one slow answer should not end a sweep."""
        deadline = self._clock.monotonic() + LONGEST_UNREAD
        while self._is_stale() and self._clock.monotonic() < deadline and not self._clock.wait(stop, _POLL):
            pass

    def cannot_read(self, error: str) -> None:
        self._read_error = error

    def annotate(self, look: Look) -> Mapping[str, str]:
        annotations = self._with_what_was_lost(look)
        orders = read_orders(annotations)
        if not (look.was_ours and self._breaker_is_loaded):
            self._memory.change(lambda _: orders.breaker)
            self._breaker_is_loaded = BREAKER.is_readable(annotations)
        self.orders = orders
        self._read_at, self._read_error = self._clock.monotonic() - look.age, f"no answer in {LONGEST_UNREAD:g}s"
        self._log_pause(annotations)
        if look.is_ours:
            return self._as_leader(annotations, look)
        # A standby makes a Lease for the sake of a pause, and for nothing else.
        return annotations if look.uid or self.paused() else look.annotations

    def _with_what_was_lost(self, look: Look) -> Mapping[str, str]:
        """Puts the latest pause or resume back on a deleted Lease, which a stale replica may have made anew."""
        if look.uid is None:
            return self._last_seen
        annotations = look.annotations
        if self._last_order and self._last_order[0] != look.uid and _has_lost(look, self._last_order[1]):
            annotations = with_pause_or_resume(annotations, self._last_order[1])
        else:
            order = pause_or_resume(annotations)
            self._last_order = (look.uid, order) if order else None
        self._last_seen = annotations
        return annotations

    def _as_leader(self, annotations: Mapping[str, str], look: Look) -> Mapping[str, str]:
        if BREAKER.is_readable(annotations):
            self._take_approval()
            state = self._memory.state
            annotations = BREAKER.written(annotations, None if state == BreakerState() else state)
        if self._is_daemon:
            annotations = KEEPS_HISTORY.written(annotations, self._settings.history.enabled or None)
            annotations = HISTORY_STORE.written(annotations, self._own_store())

        previous, pause = STATUS.read_or_none(annotations), self.orders.pause
        if previous and not (look.was_ours and self.last_sweep):
            self.last_sweep = previous.last_sweep
        annotated_causes = {Cause.PAUSED, Cause.TRIPPED} if self._memory.state.trip else {Cause.PAUSED}
        holding = tuple(each for each in self._holding() if each.cause not in annotated_causes)
        status = LeaderStatus(look.identity, __version__, self._settings.dry_run, holding, None, self.last_sweep)
        if pause and not self._writing:
            status = replace(status, confirmed_pause=pause.id)
        return STATUS.written(annotations, status)

    def _take_approval(self) -> None:
        approval = self.orders.approval
        before, after = self._memory.change(lambda state: under_policy(take_approval(state, approval), self._policy))
        if approval and before.trip and not after.trip:
            allowed = after.allowance.left if after.allowance else 0
            log.info("breaker_approved", by=approval.by, at=format_time(approval.at.timestamp()), allowed=allowed)
            self.approvals_taken += 1

    def _log_pause(self, annotations: Mapping[str, str]) -> None:
        pause = self.orders.pause if self.paused() else None
        if pause == self._logged_pause or (self.orders.unreadable and not pause):
            return
        self._logged_pause = pause
        if pause:
            until = format_time(pause.until.timestamp()) if pause.until else None
            log.warning("paused", by=pause.by, at=format_time(pause.at.timestamp()), reason=pause.reason, until=until)
        elif resume := RESUME.read_or_none(annotations):
            log.warning("resumed", by=resume.by, at=format_time(resume.at.timestamp()), reason=resume.reason)
        else:
            log.warning(
                "resumed", by=None, reason="its time ran out" if self.orders.pause else "it was removed by hand"
            )


def _has_lost(look: Look, remembered: Pause | Resume) -> bool:
    """Says whether a new Lease lacks this order. It may carry an earlier one, which its maker remembered."""
    if isinstance(remembered, Resume) and not look.was_ours:
        return False  # Only the leader may end a pause from memory, because a standby may have missed a great deal.
    found = pause_or_resume(look.annotations)
    return PAUSE.is_readable(look.annotations) and (found is None or found.at < remembered.at)


class PauseBrake(Brake):
    """Holds during a pause. It is a brake of its own, because a pause and an unreadable Lease can both apply."""

    def __init__(self, lease: OwnLease) -> None:
        self._lease = lease

    def holding(self) -> HeldBack | None:
        return self._lease.paused()
