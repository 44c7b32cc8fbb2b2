"""Removes one Workload: wait, read its owner, decide again, delete, release."""

import threading
import time
from dataclasses import dataclass, replace

from kueue_gc.cluster.client import retry_delay
from kueue_gc.cluster.errors import ApiError, ClusterError, StoppedError
from kueue_gc.cluster.fresh import FreshEvidence
from kueue_gc.cluster.gate import Gate, WriteRefusedError
from kueue_gc.cluster.metadata import Metadata, Object
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import decide_again
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_FINALIZER, Workload
from kueue_gc.sweep.outcome import DEFERRED, Outcome, Result
from kueue_gc.sweep.pacer import Pacer

_SLOW_WEBHOOK = 1.0  # seconds
_CHANGED = Result(Outcome.CHANGED, "it changed after the plan was made")


@dataclass
class _Progress:
    """What earlier attempts at one Workload have done."""

    maybe_deleted: bool = False  # a delete was sent, and its answer lost
    accepted: bool = False  # our delete made it terminating
    maybe_released: bool = False

    @property
    def ours(self) -> bool:
        return self.maybe_deleted or self.accepted or self.maybe_released

    def vanished(self) -> Result:
        return Result(Outcome.DELETED if self.ours else Outcome.GONE, released=self.maybe_released)


@dataclass
class Remover:
    evidence: FreshEvidence
    gate: Gate
    pacer: Pacer
    policy: Policy
    stop: threading.Event
    _webhook_hangs: bool = False

    def remove(self, planned: Verdict) -> Result:
        progress = _Progress()
        result = self._with_retries(planned, progress)
        if result.outcome in (Outcome.CHANGED, Outcome.DEFERRED) and progress.accepted:
            result = replace(result, outcome=Outcome.TERMINATING)
        elif result.outcome is Outcome.DEFERRED and progress.maybe_deleted:
            result = replace(result, outcome=Outcome.FAILED, note="stopped; a delete may have gone through")
        return replace(result, accepted=progress.accepted)

    def _with_retries(self, planned: Verdict, progress: _Progress) -> Result:
        attempt = 0
        while self.pacer.wait_for_turn(self.stop):
            attempt += 1
            try:
                return self._attempt(planned, progress)
            except (WriteRefusedError, StoppedError) as error:
                return Result(Outcome.DEFERRED, str(error), error=error)
            except ApiError as error:
                delay = retry_delay(error, attempt)
                if error.strain:
                    self.pacer.strained((error.retry_after or 0) if delay else 0)
                if delay is None:
                    return Result(Outcome.FAILED, str(error), error=error)
                self.stop.wait(delay)
            except ClusterError as error:
                return Result(Outcome.FAILED, str(error), error=error)
        return DEFERRED

    def _attempt(self, planned: Verdict, progress: _Progress) -> Result:
        workload = planned.workload
        held = None
        # One that is terminating gets no second DELETE, which would override the first one's propagation.
        if workload.terminating_since is not None or progress.ours:
            current = self._look_up(workload)
            if current is None:
                return progress.vanished()
            if not progress.ours and current.resource_version != workload.resource_version:
                return _CHANGED
            if current.deletion_timestamp:
                held, progress.accepted = current, progress.accepted or progress.maybe_deleted

        if refusal := self._check_again(planned):
            return Result(Outcome.CHANGED, refusal)
        if self.stop.is_set():
            return DEFERRED

        if held is None:
            started = time.monotonic()
            try:
                held = self.gate.delete(workload)
            except ApiError as error:
                if error.says_gone(workload.name):
                    return progress.vanished()
                if error.status == 409:
                    return _CHANGED
                progress.maybe_deleted |= error.may_have_applied
                raise
            self.pacer.answered(time.monotonic() - started)
            progress.accepted = True
        return self._release(workload, held, progress) if held else Result(Outcome.DELETED)

    def _check_again(self, planned: Verdict) -> str | None:
        """Why not, if fresh evidence says no. Nothing may wait between this and the write."""
        fresh = self.evidence.read(planned.workload)
        now = time.time()
        decided = decide_again(planned, fresh, self.policy, now)
        if decided is None:
            return "its owner's labels changed after the plan was made"
        case, verdict = decided
        if verdict.action is Action.KEEP or verdict.reason is not planned.reason:
            return f"now {verdict.reason}: {detail(verdict, case, self.policy, now)}"
        return None

    def _release(self, workload: Workload, held: Metadata, progress: _Progress) -> Result:
        waiting = f"held by {', '.join(held.finalizers or ())}"
        if KUEUE_FINALIZER not in (held.finalizers or ()) or not self.policy.release_finalizers:
            return Result(Outcome.TERMINATING, waiting, released=progress.maybe_released)
        if self._webhook_hangs:
            return Result(Outcome.TERMINATING, f"{waiting}; not released, as a webhook is timing out")
        started = time.monotonic()
        try:
            gone = self.gate.release(workload, held)
        except ApiError as error:
            if error.says_gone(workload.name):  # Kueue released it first
                return progress.vanished()
            if error.status == 409:
                return _CHANGED if self._look_up(workload) else progress.vanished()
            # Kueue's webhooks go down with it. Deletes still work then, and must not wait for each timeout.
            if error.from_webhook:
                self._webhook_hangs |= time.monotonic() - started > _SLOW_WEBHOOK
                return Result(Outcome.TERMINATING, f"{waiting}; {error}")
            progress.maybe_released |= error.may_have_applied
            raise
        if gone:
            return Result(Outcome.DELETED, released=True)
        return Result(Outcome.TERMINATING, "held by another party's finalizer", released=True)

    def _look_up(self, workload: Workload) -> Metadata | None:
        target = self.gate.workloads.at(workload.namespace, workload.name)
        try:
            metadata = self.gate.client.without_retries().get(target, Object).metadata
        except ApiError as error:
            if error.says_gone(workload.name):
                return None
            raise
        return metadata if metadata.uid == workload.uid else None
