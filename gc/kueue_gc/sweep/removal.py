"""The remover takes one Workload: it waits its turn, reads the owner, decides again, deletes and releases."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kueue_gc.api.client import ATTEMPTS, LONGEST_RETRY_AFTER, retry_delay
from kueue_gc.api.errors import ApiError, ClusterError, StoppedError, WriteRefusedError
from kueue_gc.cluster.decode.metadata import Metadata, Object
from kueue_gc.cluster.fresh import FreshEvidence, GroupPods
from kueue_gc.cluster.gate import Gate, StaleEvidenceError
from kueue_gc.core.decision import Action, Reason, Verdict
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import decide_again
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_FINALIZER, Workload
from kueue_gc.sweep.brakes.brake import Brakes
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.outcome import CHANGED, DEFERRED, RELEASED_BUT_HELD, Attempts, Outcome, RemovalResult
from kueue_gc.sweep.pacer import Pacer

_SLOW_WEBHOOK = 1.0  # A webhook that takes more seconds than this to fail is taken to be timing out.
_LONGEST_GATHERING = 1.0  # Pod groups collect their turns for at most this many seconds.
_BY_RETENTION = {Reason.EXPIRED, Reason.OVER_LIMIT}


class _SharedTurn(NamedTuple):
    pods: GroupPods
    # This gate counts logins from before the pods are listed, so a slow one makes that list stale for all who share it.
    gate: Gate


@dataclass
class Remover:
    evidence: FreshEvidence
    gate: Gate
    pacer: Pacer
    policy: Policy
    stop: threading.Event
    clock: Clock
    brakes: Brakes = field(default_factory=Brakes)
    journal: Journal = field(default_factory=Journal)
    _webhook_hangs: bool = False
    _had_turn: dict[str, _SharedTurn] = field(default_factory=dict)  # The keys are UIDs.

    def take_turns_together(self, workloads: Sequence[Workload]) -> int:
        """Waits for the turns of the first few Workloads, so that their groups can share lists. Returns how many."""
        if workloads[0].uid in self._had_turn:
            return 0
        until, taken = self.clock.monotonic() + _LONGEST_GATHERING, list[Workload]()
        for workload in workloads:
            if (taken and self.clock.monotonic() + 1 / self.pacer.per_second > until) or workload.uid in self._had_turn:
                break
            if not self.pacer.wait_for_turn(self.stop):
                return 0
            taken.append(workload)
        pods = self.evidence.group_pods(each for each in taken if each.pod_group)
        shared = _SharedTurn(pods, self.gate.for_evidence_read_from_now())
        self._had_turn |= {workload.uid: shared for workload in taken}
        return len(taken)

    def remove(self, attempts: Attempts) -> RemovalResult:
        """Tries until it has an answer, and returns the last attempt's result, which `Attempts.conclude` corrects."""
        count, overtaken, previous = 0, 0, None
        taken_ahead = self._had_turn.pop(attempts.planned.workload.uid, None)
        if self.pacer.is_held:
            taken_ahead = None
        while taken_ahead or self.pacer.wait_for_turn(self.stop):
            # A turn that was taken ahead serves only the first try. A retry waits for the pacer and lists pods again.
            turn, taken_ahead = taken_ahead, None
            try:
                return self._attempt(attempts, turn)
            except StaleEvidenceError as error:
                if (overtaken := overtaken + 1) == ATTEMPTS:
                    return RemovalResult(Outcome.FAILED, f"{error}, {overtaken} times in a row", error=error)
            except (WriteRefusedError, StoppedError) as error:
                return RemovalResult(Outcome.DEFERRED, str(error), error=error)
            except ApiError as error:
                count += 1
                if error.is_transient:
                    self.pacer.strained(min(error.retry_after or 0, LONGEST_RETRY_AFTER))
                delay, previous = retry_delay(error, count, previous), error
                if delay is None:
                    return RemovalResult(Outcome.FAILED, str(error), error=error)
                self.clock.wait(self.stop, delay)
            except ClusterError as error:
                return RemovalResult(Outcome.FAILED, str(error), error=error)
        return DEFERRED

    def _attempt(self, attempts: Attempts, shared: _SharedTurn | None = None) -> RemovalResult:
        """The journal and the brakes may wait, so they come before the re-check, which the write follows at once."""
        workload = attempts.planned.workload
        current = None
        if workload.terminating_since is not None or attempts.sent_a_write:
            if (current := self._look_up(workload)) is None:
                return attempts.vanished()
            if result := attempts.reconcile_with(current, self.policy.label_keys):
                return result

        if result := self.journal.begin(attempts, self.pacer.per_second):
            return result
        self.brakes.before_recheck(workload, self.stop)
        group_pods, gate = shared or (None, self.gate.for_evidence_read_from_now())
        if refusal := self._check_again(attempts.planned, group_pods):
            return RemovalResult(Outcome.CHANGED, refusal)
        if self.stop.is_set():
            return DEFERRED
        # A terminating Workload gets no second DELETE, which would override the first one's propagation policy.
        if current and current.deletion_timestamp:
            return self._release(gate, current, attempts)
        return self._delete(gate, attempts)

    def _delete(self, gate: Gate, attempts: Attempts) -> RemovalResult:
        workload = attempts.planned.workload
        started, attempts.writing = self.clock.monotonic(), True
        try:
            held = gate.delete(workload)
            attempts.accepted = attempts.confirmed = True
        except ApiError as error:
            if error.says_gone(workload.name):
                return attempts.vanished()
            if error.is_conflict:
                return self._after_conflict(workload, attempts) if attempts.maybe_deleted else CHANGED
            attempts.maybe_deleted |= error.may_have_applied
            raise
        finally:
            attempts.writing = False
        self.pacer.answered(self.clock.monotonic() - started)
        if held is None:
            return RemovalResult(Outcome.DELETED)
        attempts.held_version = held.resource_version
        return self._release(gate, held, attempts)

    def _after_conflict(self, workload: Workload, attempts: Attempts) -> RemovalResult:
        """Looks into a conflict, which may come from our own earlier delete landing late. If so, it tries again."""
        if (current := self._look_up(workload)) is None:
            return attempts.vanished()
        return attempts.reconcile_with(current, self.policy.label_keys) or (
            self._attempt(attempts) if attempts.accepted else CHANGED
        )

    def _check_again(self, planned: Verdict, group_pods: GroupPods | None) -> str | None:
        """Says why the Workload must stay after all, on fresh evidence. Nothing may wait between this and the write."""
        fresh = self.evidence.read(planned.workload, group_pods)
        now = self.clock.now()
        decided = decide_again(planned, fresh, self.policy, now)
        if decided is None:
            return "the labels or annotations of its owner or Namespace changed after the plan was made"
        facts, verdict = decided
        same_grounds = verdict.reason is planned.reason or {verdict.reason, planned.reason} == _BY_RETENTION
        if verdict.action is Action.KEEP or not same_grounds:
            return f"now {verdict.reason}: {detail(verdict, facts, self.policy, now)}"
        return None

    def _release(self, gate: Gate, held: Metadata, attempts: Attempts) -> RemovalResult:
        """Takes Kueue's finalizer off a terminating Workload, if the policy allows that."""
        workload = attempts.planned.workload
        waiting = f"held by {', '.join(held.finalizers or ())}"
        if KUEUE_FINALIZER not in (held.finalizers or ()) or not self.policy.release_finalizers:
            return RemovalResult(Outcome.TERMINATING, waiting)
        if self._webhook_hangs:
            return RemovalResult(Outcome.TERMINATING, f"{waiting}; not released, as a webhook is timing out")
        started, attempts.writing = self.clock.monotonic(), True
        try:
            gone = gate.release(workload, held)
            attempts.confirmed = True
        except ApiError as error:
            if error.says_gone(workload.name):  # Kueue released it first.
                return attempts.vanished()
            if error.is_conflict:
                attempts.writing = False
                # The change may be our own earlier patch, landing late.
                current = self._look_up(workload)
                return (
                    (attempts.reconcile_with(current, self.policy.label_keys) or CHANGED)
                    if current
                    else attempts.vanished()
                )
            # Kueue's webhooks go down with it. Deletes still work then, and must not wait for each timeout.
            if error.from_webhook:
                self._webhook_hangs |= self.clock.monotonic() - started > _SLOW_WEBHOOK
                return RemovalResult(Outcome.TERMINATING, f"{waiting}; {error}")
            attempts.maybe_released |= error.may_have_applied
            raise
        finally:
            attempts.writing = False
        return RemovalResult(Outcome.DELETED, released=True) if gone else RELEASED_BUT_HELD

    def _look_up(self, workload: Workload) -> Metadata | None:
        target = self.gate.workloads.at(workload.namespace, workload.name)
        try:
            metadata = self.gate.client.without_retries().get(target, Object).metadata
        except ApiError as error:
            if error.says_gone(workload.name):
                return None
            raise
        return metadata if metadata.uid == workload.uid else None
