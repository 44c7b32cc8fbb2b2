"""Gives each waiting Workload one cause. The first of these that applies is the cause:

1. Its owner is being deleted, after which Kueue's message may be stale.
2. It holds quota already, so it waits for a check or for its nodes.
3. Its queue is missing, stopped or inactive, or it is kept out of the queue after an eviction.
4. Kueue's message gives a permanent cause.
5. It is behind the head of a StrictFIFO queue.
6. Kueue's message gives another cause. Kueue tries only one of several twins, so a twin's message counts too.
7. The queue's figures give one.
8. Kueue has told another Workload that it admits nothing until an admitted one is ready.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from kueue_gc.core.durations import format_time
from kueue_gc.core.evidence import POD_GROUP
from kueue_gc.core.records import WORKLOAD, State, Workload
from kueue_gc.diagnosis.rules.snapshot import Snapshot, condition, scheduling
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.attempt import Attempt
from kueue_gc.diagnosis.rules.waits.capacity import Capacity
from kueue_gc.diagnosis.rules.waits.causes import Cause, CauseKind, Waiting
from kueue_gc.diagnosis.rules.waits.kueue_messages import read_refusal
from kueue_gc.diagnosis.rules.waits.order import behind_head, blocked_by_unready, place_in_line, was_tried
from kueue_gc.diagnosis.rules.waits.priority import advice_about_priority

# With these reasons of Requeued=False, Kueue keeps an active Workload out of its queue for a while.
_KEPT_OUT = {
    "PodsReadyTimeout": (causes.BACKOFF_AFTER_UNREADY, "its pods were not ready in time"),
    "AdmissionCheck": (causes.BACKOFF_AFTER_CHECK, "an admission check said Retry"),
    "ClusterQueueStopped": (causes.CLUSTER_QUEUE_STOPPED, "it was evicted when its ClusterQueue was stopped"),
    "LocalQueueStopped": (causes.LOCAL_QUEUE_STOPPED, "it was evicted when its LocalQueue was stopped"),
}
_BAD_REQUEST = "Inadmissible"  # Requeued=False has this reason if Kueue cannot count the devices.
# These causes lie in a Workload's namespace, so only a twin in the same namespace shares them.
_OF_A_NAMESPACE = (CauseKind.NAMESPACE_NOT_SELECTED, CauseKind.INVALID)


def diagnose_waits(snapshot: Snapshot) -> list[Waiting]:
    """One Workload's cause can depend on any other's, so they are all diagnosed together."""
    return list(_Waits(snapshot).every_wait())


def may_be_waiting(workload: Workload) -> bool:
    """Says whether the Workload waits for admission, as far as its own status shows."""
    unreserved, kept_out = condition(workload, "QuotaReserved", "False"), condition(workload, "Requeued", "False")
    return not (
        not (workload.progress and workload.active)
        or workload.progress.gated
        or condition(workload, "Admitted")
        or (kept_out and kept_out.reason not in (*_KEPT_OUT, _BAD_REQUEST))
        or (unreserved and unreserved.reason == "OnHold")
        or any(ref.kind == WORKLOAD for ref in workload.owners)  # It is a variant, and its parent is what waits.
    )


def may_be_blocked(workloads: Sequence[Workload], snapshot: Snapshot) -> bool:
    """Says whether `blockAdmission` could hold these up, in which case a Workload of any queue may be to blame."""
    if any(read_refusal(scheduling(each).message).advice is causes.BLOCKED for each in workloads):
        return True
    own = (each.cause for each in diagnose_waits(snapshot) if each.workload in workloads)
    return any(each.kind is CauseKind.BLOCKED_BY_UNREADY or each.advice is causes.NOT_TRIED for each in own)


def waiting_since(workload: Workload) -> float | None:
    """A wait counts from the latest eviction. `Requeued` alone would not do, as it keeps the time of the first."""
    requeued, evicted = condition(workload, "Requeued"), condition(workload, "Evicted")
    # Evicted is cleared when it has quota again, and is never set for a StatefulSet that was scaled to zero.
    if (requeued or workload.past_run_seconds) and not evicted:
        evicted = condition(workload, "Admitted", "False")
    times = [each.since for each in (requeued, evicted) if each and each.since]
    return max(times, default=workload.created_at) or None


def _is_queued(workload: Workload) -> bool:
    kept_out = condition(workload, "Requeued", "False")
    return not kept_out or kept_out.reason == _BAD_REQUEST


class _Waits:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._capacity = snapshot, Capacity(snapshot)
        self._queues = snapshot.cluster_queues or {}
        self._answers: dict[tuple[object, ...], Cause | None] = {}

    def every_wait(self) -> Iterator[Waiting]:
        by_queue: defaultdict[str | None, list[Workload]] = defaultdict(list)
        for workload in filter(may_be_waiting, self._snapshot.unfinished or ()):
            name = self._snapshot.queue_name(workload)
            if not condition(workload, "WaitingForReplacementPods"):
                by_queue[name].append(workload)
            elif cause := self._owner_terminating(workload):
                # Kueue asks for a replacement as soon as a pod is deleted.
                yield Waiting(workload, name, cause, waiting_since(workload), queued=False)
        found: dict[str, Cause] = {}
        for name, workloads in by_queue.items():
            found |= self._in_queue(name or "", workloads)
        # Kueue's one scheduler stands still while it is blocked, so it tries nothing in any other queue either.
        block = next((each for each in found.values() if each.kind is CauseKind.BLOCKED_BY_UNREADY), None)
        for name, workloads in by_queue.items():
            for workload in workloads:
                cause = self._owner_terminating(workload) or found.get(workload.uid) or block
                cause = self._with_preemption(cause or self._unknown(workload, name or ""), workload)
                yield Waiting(workload, name, cause, waiting_since(workload), _is_queued(workload))

    def _in_queue(self, name: str, workloads: list[Workload]) -> Mapping[str, Cause]:
        """Returns the causes of the Workloads that wait for this ClusterQueue, by UID, as far as they are known."""
        found: dict[str, Cause] = {}
        from_message: dict[str, Cause] = {}
        twins: dict[tuple[object, ...], Cause] = {}
        in_line = []
        for workload in workloads:
            if cause := self._outside_the_line(workload, name):
                found[workload.uid] = cause
                continue
            in_line.append(workload)
            if cause := self._by_message(workload, name):
                from_message[workload.uid] = cause
                if cause.kind.permanent or cause.kind in (CauseKind.QUOTA, CauseKind.TOPOLOGY):
                    twins[_twin_key(workload, in_its_namespace=True)] = cause
                    twins[_twin_key(workload, in_its_namespace=cause.kind in _OF_A_NAMESPACE)] = cause
        behind = self._behind_head(name, in_line, from_message)
        for workload in in_line:
            cause = from_message.get(workload.uid)
            if workload.uid in behind and not (cause and cause.kind.permanent):
                cause = behind[workload.uid]
            elif not cause and not was_tried(workload):
                cause = twins.get(_twin_key(workload, in_its_namespace=True))
                cause = cause or twins.get(_twin_key(workload, in_its_namespace=False))
            if cause := cause or self._answer(workload, name, by_message=False):
                found[workload.uid] = cause
        return found | self._with_priority(name, in_line, found)

    def _with_priority(self, name: str, in_line: Sequence[Workload], found: Mapping[str, Cause]) -> dict[str, Cause]:
        """Gives the Workloads that wait for quota the advice that fits their priority, and their place in line."""
        for_quota = [each for each in in_line if each.uid in found and found[each.uid].advice is causes.QUOTA]
        if not (for_quota and (queue := self._queues.get(name))):
            return {}
        first, advised = min(for_quota, key=place_in_line), {}
        for workload in for_quota:
            cause, priority = found[workload.uid], scheduling(workload).priority
            advice = advice_about_priority(cause, priority, workload is first, queue, self._capacity)
            advised[workload.uid] = replace(cause, advice=advice)
        return advised

    def _with_preemption(self, cause: Cause, workload: Workload) -> Cause:
        evicted = condition(workload, "Evicted")
        if not (evicted and evicted.reason == "Preempted"):
            return cause
        when = f" at {format_time(evicted.since)}" if evicted.since else ""
        words = f"It was preempted{when}{self._snapshot.for_its_preemptor(workload)}"
        return replace(cause, evidence=f"{cause.evidence.rstrip('.')}. {words}")

    def _behind_head(
        self, name: str, in_line: Sequence[Workload], from_message: Mapping[str, Cause]
    ) -> Mapping[str, Cause]:
        queue = self._queues.get(name)
        if not (queue and queue.strict_fifo):
            return {}

        def has_room(workload: Workload) -> bool:
            is_known = not queue.cohort or self._capacity.knows_pool(queue)
            return is_known and not self._answer(workload, name, by_message=False)

        return behind_head(queue, in_line, from_message, has_room, self._snapshot.every_workload)

    def _owner_terminating(self, workload: Workload) -> Cause | None:
        for owner in self._snapshot.owners_of(workload):
            if going := next((each for each in owner.objects if each.state is State.TERMINATING), None):
                what = f"pod {going.name} of its group" if owner.kind == POD_GROUP else f"{owner.kind} {owner.name}"
                return Cause(causes.OWNER_TERMINATING, f"{what} is being deleted")
        return None

    def _outside_the_line(self, workload: Workload, name: str) -> Cause | None:
        """Finds a cause that applies before Kueue's scheduler looks at the Workload."""
        if workload.holds_quota and _is_queued(workload):
            return _with_quota(workload)
        if cause := self._queue_at_fault(workload, name):
            return cause
        if kept_out := condition(workload, "Requeued", "False"):
            return _kept_out(workload, kept_out.reason)
        if (queue := self._queues.get(name)) and queue.namespaces_selected == "none":
            words = f"ClusterQueue {name} has no namespaceSelector, so it admits from no namespace"
            return Cause(causes.NAMESPACE_NOT_SELECTED, words)
        return None

    def _queue_at_fault(self, workload: Workload, name: str) -> Cause | None:
        snapshot, queue = self._snapshot, self._queues.get(name)
        local = snapshot.local_queue(workload)
        if not workload.local_queue:
            return Cause(causes.LOCAL_QUEUE_MISSING, "it names no LocalQueue")
        if not local and snapshot.local_queues is not None:
            return Cause(causes.LOCAL_QUEUE_MISSING, f"LocalQueue {workload.local_queue} does not exist")
        if local and local.stopped:
            return Cause(causes.LOCAL_QUEUE_STOPPED, f"LocalQueue {local.name} is stopped by its stopPolicy")
        if local and not queue and snapshot.cluster_queues is not None:
            words = f"LocalQueue {local.name} leads to ClusterQueue {name}, which does not exist"
            return Cause(causes.CLUSTER_QUEUE_MISSING, words)
        if queue and queue.terminating_since:
            return Cause(causes.QUEUE_INACTIVE, f"ClusterQueue {name} is being deleted")
        if queue and queue.stopped:
            return Cause(causes.CLUSTER_QUEUE_STOPPED, f"ClusterQueue {name} is stopped by its stopPolicy")
        if queue and queue.active is False:
            words = f"ClusterQueue {name} is not Active. Kueue says: {queue.why_inactive}"
            return Cause(causes.QUEUE_INACTIVE, words)
        if queue and self._capacity.tree.ancestry(queue.cohort) is None:
            words = f"the parents of Cohort {queue.cohort} form a cycle, so ClusterQueue {name} admits nothing"
            return Cause(causes.QUEUE_INACTIVE, words)
        return None

    def _by_message(self, workload: Workload, name: str) -> Cause | None:
        cause = self._answer(workload, name, by_message=True)
        if cause and cause.advice is causes.BLOCKED:
            return self._blocked
        if cause and cause.advice is causes.CHECK_FAILED and (checks := _open_checks(workload)):
            return Cause(cause.advice, f"it has no quota, and admission check {checks}")
        return cause

    def _answer(self, workload: Workload, name: str, by_message: bool) -> Cause | None:
        asks, unreserved = scheduling(workload), condition(workload, "QuotaReserved", "False")
        requests, reason = asks.requests or workload.requests, unreserved.reason if unreserved else ""
        key = (name, asks, requests, reason, by_message)
        if key not in self._answers:
            earlier_slice = self._holders.get(asks.replaces) if asks.replaces else None
            held = scheduling(earlier_slice).granted if earlier_slice else ()
            attempt = Attempt(name, self._queues.get(name), asks, dict(requests), self._capacity, held)
            self._answers[key] = attempt.by_message(reason) if by_message else attempt.by_figures()
        return self._answers[key]

    @cached_property
    def _blocked(self) -> Cause | None:
        return blocked_by_unready(self._snapshot)

    @cached_property
    def _holders(self) -> Mapping[str, Workload]:
        return {each.key: each for each in self._snapshot.unfinished or () if each.holds_quota}

    def _unknown(self, workload: Workload, name: str) -> Cause:
        message = scheduling(workload).message
        if message and read_refusal(message).advice is not causes.NOT_TRIED:
            return Cause(causes.UNEXPLAINED, message)
        queue, words = self._queues.get(name), message or "Kueue has given no reason"
        if queue and queue.quotas is not None:
            covered = {each.resource for each in queue.quotas}
            if others := [resource for resource, amount in workload.requests if amount and resource not in covered]:
                # The cause is not resource-not-covered, since Kueue's own config can exclude or transform a resource.
                words += f"; it asks for {', '.join(others)}, for which ClusterQueue {name} has no quota"
        if queue and queue.cohort and not self._capacity.knows_pool(queue):
            words += f"; what cohort {queue.cohort} can lend is not known, as its Cohorts or queues were not seen"
        return Cause(causes.NOT_TRIED, words)


def _kept_out(workload: Workload, reason: str) -> Cause:
    asks = scheduling(workload)
    if reason == _BAD_REQUEST:
        return Cause(read_refusal(asks.message).advice or causes.INVALID, f"Kueue says: {asks.message}")
    advice, words = _KEPT_OUT[reason]
    if advice.kind is CauseKind.BACKOFF:
        when = f"at {format_time(asks.requeue_at)}" if asks.requeue_at else "after a delay"
        words += f", so Kueue evicted it and will queue it again {when}"
    return Cause(advice, words)


def _open_checks(workload: Workload) -> str:
    messages = dict(scheduling(workload).check_messages)
    return "; ".join(
        f"{each.name} is {each.state}" + (f" ({messages[each.name]})" if each.name in messages else "")
        for each in (workload.progress.checks if workload.progress else ())
        if each.state != "Ready"
    )


def _with_quota(workload: Workload) -> Cause:
    if checks := _open_checks(workload):
        return Cause(causes.CHECK_OPEN, f"it has quota, and admission check {checks}")
    unadmitted = condition(workload, "Admitted", "False")
    if scheduling(workload).topology_is_delayed or (
        unadmitted and unadmitted.reason == "PendingDelayedTopologyRequests"
    ):
        words = "it has quota and its checks are Ready, but Kueue has not yet placed its pods on the new nodes"
        return Cause(causes.TOPOLOGY_DELAYED, words)
    return Cause(causes.UNEXPLAINED, "it has quota and no check is open, but Kueue has not admitted it")


def _twin_key(workload: Workload, in_its_namespace: bool) -> tuple[object, ...]:
    """A claim's template is looked up in the Workload's namespace, so equal names elsewhere prove nothing."""
    asks = scheduling(workload)
    return workload.namespace if in_its_namespace or asks.has_claims else None, asks.shape, asks.replaces
