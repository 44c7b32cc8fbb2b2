"""Gives each waiting Workload one cause. The first of these that applies is the cause:

1. Its owner is being deleted, after which Kueue's message may be stale.
2. It holds quota already, so it waits for a check.
3. Its queue is missing, stopped or inactive, or it is kept out of the queue after an eviction.
4. Kueue's message gives a permanent cause.
5. It is behind the head of a StrictFIFO queue.
6. Kueue's message gives another cause. Kueue tries only one of several twins, so a twin's message counts too.
7. The queue's figures give one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from kueue_gc.audit.rules.capacity import Capacity
from kueue_gc.audit.rules.causes import QUEUE_CAUSES, Obstacle, WaitCause, Waiting
from kueue_gc.audit.rules.kueue_messages import read_refusal
from kueue_gc.audit.rules.obstacles import Attempt
from kueue_gc.audit.rules.queues import QueueSnapshot, condition, scheduling
from kueue_gc.core.evidence import POD_GROUP, resolve_owners
from kueue_gc.core.records import WORKLOAD, State, Workload

# With these reasons of Requeued=False, Kueue keeps an active Workload out of its queue for a while.
_KEPT_OUT = {
    "PodsReadyTimeout": Obstacle(
        WaitCause.BACKOFF, "its pods were not ready in time, so Kueue evicted it and will queue it again after a delay"
    ),
    "AdmissionCheck": Obstacle(
        WaitCause.BACKOFF, "an admission check said Retry, so Kueue evicted it and will queue it again after a delay"
    ),
    "ClusterQueueStopped": Obstacle(WaitCause.QUEUE_STOPPED, "it was evicted when its ClusterQueue was stopped"),
    "LocalQueueStopped": Obstacle(WaitCause.QUEUE_STOPPED, "it was evicted when its LocalQueue was stopped"),
}
_BAD_REQUEST = "Inadmissible"  # Requeued=False has this reason if Kueue cannot count the devices.
# Kueue sets Workloads with these causes aside, so they hold up nobody in a StrictFIFO queue.
_SET_ASIDE = (WaitCause.NAMESPACE_NOT_SELECTED, WaitCause.QUEUE_MISSING, WaitCause.QUEUE_STOPPED)


def diagnose_waits(snapshot: QueueSnapshot) -> list[Waiting]:
    return list(_Diagnosis(snapshot).every_wait())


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


def waiting_since(workload: Workload) -> float | None:
    """A wait counts from the latest eviction. `Requeued` alone would not do, as it keeps the time of the first."""
    requeued, evicted = condition(workload, "Requeued"), condition(workload, "Evicted")
    if requeued and not evicted:  # It has quota again, which cleared Evicted.
        evicted = condition(workload, "Admitted", "False")
    times = [each.since for each in (requeued, evicted) if each and each.since]
    return max(times, default=workload.created_at) or None


def _is_queued(workload: Workload) -> bool:
    kept_out = condition(workload, "Requeued", "False")
    return not kept_out or kept_out.reason == _BAD_REQUEST


class _Diagnosis:
    def __init__(self, snapshot: QueueSnapshot) -> None:
        self._snapshot, self._capacity = snapshot, Capacity(snapshot)
        self._queues = snapshot.cluster_queues or {}
        self._answers: dict[tuple[object, ...], Obstacle | None] = {}

    def every_wait(self) -> Iterator[Waiting]:
        by_queue: defaultdict[str | None, list[Workload]] = defaultdict(list)
        for workload in filter(may_be_waiting, self._snapshot.unfinished or ()):
            name = self._snapshot.queue_name(workload)
            if not condition(workload, "WaitingForReplacementPods"):
                by_queue[name].append(workload)
            elif obstacle := self._owner_terminating(workload):
                # Kueue asks for a replacement as soon as a pod is deleted.
                yield Waiting(workload, name, obstacle, waiting_since(workload), queued=False)
        for name, workloads in by_queue.items():
            obstacles = self._in_queue(name or "", workloads)
            for workload in workloads:
                obstacle = self._owner_terminating(workload) or obstacles[workload.uid]
                yield Waiting(workload, name, obstacle, waiting_since(workload), _is_queued(workload))

    def _in_queue(self, name: str, workloads: list[Workload]) -> Mapping[str, Obstacle]:
        """Returns the obstacle of each Workload that waits for this ClusterQueue, by its UID."""
        found: dict[str, Obstacle] = {}
        from_message: dict[str, Obstacle] = {}
        twins: dict[tuple[str, str | None, int], Obstacle] = {}
        in_line = []
        for workload in workloads:
            if obstacle := self._outside_the_line(workload, name):
                found[workload.uid] = obstacle
                continue
            in_line.append(workload)
            if obstacle := self._answer(workload, name, by_message=True):
                from_message[workload.uid] = obstacle
                if obstacle.cause.permanent or obstacle.cause in (WaitCause.QUOTA, WaitCause.TOPOLOGY):
                    twins[_twin_key(workload)] = obstacle
        head, behind = self._head(name, in_line, from_message)
        for workload in in_line:
            obstacle = from_message.get(workload.uid)
            if behind and workload is not head and not (obstacle and obstacle.cause.permanent):
                obstacle = behind
            elif not obstacle and not _was_tried(workload):
                obstacle = twins.get(_twin_key(workload))
            found[workload.uid] = (
                obstacle or self._answer(workload, name, by_message=False) or self._unknown(workload, name)
            )
        return found

    def _owner_terminating(self, workload: Workload) -> Obstacle | None:
        for owner in resolve_owners(workload, self._snapshot.owners) if self._snapshot.owners else ():
            if going := next((each for each in owner.objects if each.state is State.TERMINATING), None):
                what = f"pod {going.name} of its group" if owner.kind == POD_GROUP else f"{owner.kind} {owner.name}"
                return Obstacle(WaitCause.OWNER_TERMINATING, f"{what} is being deleted")
        return None

    def _outside_the_line(self, workload: Workload, name: str) -> Obstacle | None:
        """Finds a cause that applies before Kueue's scheduler looks at the Workload."""
        if workload.holds_quota and _is_queued(workload):
            return _with_quota(workload)
        if obstacle := self._queue_at_fault(workload, name):
            return obstacle
        if kept_out := condition(workload, "Requeued", "False"):
            invalid = Obstacle(WaitCause.INVALID, f"Kueue says: {scheduling(workload).message}")
            return _KEPT_OUT.get(kept_out.reason, invalid)
        if (queue := self._queues.get(name)) and queue.namespaces_selected == "none":
            words = f"ClusterQueue {name} has no namespaceSelector, so it admits from no namespace"
            return Obstacle(WaitCause.NAMESPACE_NOT_SELECTED, words)
        return None

    def _queue_at_fault(self, workload: Workload, name: str) -> Obstacle | None:
        snapshot, queue = self._snapshot, self._queues.get(name)
        local = snapshot.local_queue(workload)
        if not workload.local_queue:
            return Obstacle(WaitCause.QUEUE_MISSING, "it names no LocalQueue")
        if not local and snapshot.local_queues is not None:
            return Obstacle(WaitCause.QUEUE_MISSING, f"LocalQueue {workload.local_queue} does not exist")
        if local and local.stopped:
            return Obstacle(WaitCause.QUEUE_STOPPED, f"LocalQueue {local.name} is stopped by its stopPolicy")
        if local and not queue and snapshot.cluster_queues is not None:
            words = f"LocalQueue {local.name} leads to ClusterQueue {name}, which does not exist"
            return Obstacle(WaitCause.QUEUE_MISSING, words)
        if queue and queue.terminating_since:
            return Obstacle(WaitCause.QUEUE_INACTIVE, f"ClusterQueue {name} is being deleted")
        if queue and queue.stopped:
            return Obstacle(WaitCause.QUEUE_STOPPED, f"ClusterQueue {name} is stopped by its stopPolicy")
        if queue and queue.active is False:
            words = f"ClusterQueue {name} is not Active. Kueue says: {queue.why_inactive}"
            return Obstacle(WaitCause.QUEUE_INACTIVE, words)
        return None

    def _answer(self, workload: Workload, name: str, by_message: bool) -> Obstacle | None:
        asks, unreserved = scheduling(workload), condition(workload, "QuotaReserved", "False")
        requests, reason = asks.requests or workload.requests, unreserved.reason if unreserved else ""
        key = (name, asks, requests, reason, by_message)
        if key not in self._answers:
            attempt = Attempt(name, self._queues.get(name), asks, dict(requests), self._capacity)
            self._answers[key] = attempt.by_message(reason) if by_message else attempt.by_figures()
        return self._answers[key]

    def _head(
        self, name: str, in_line: list[Workload], from_message: Mapping[str, Obstacle]
    ) -> tuple[Workload | None, Obstacle | None]:
        """Returns the head of a StrictFIFO queue, and the obstacle of the Workloads behind it."""
        queue = self._queues.get(name)
        if not (queue and queue.strict_fifo):
            return None, None
        in_line = [
            each for each in in_line if each.uid not in from_message or from_message[each.uid].cause not in _SET_ASIDE
        ]
        # Kueue tries the head at once, and no other. That settles ties, since times are whole seconds.
        tried = [each for each in in_line if _was_tried(each)]
        if not (tried or self._snapshot.every_workload):
            words = f"ClusterQueue {name} is StrictFIFO, and its head is in a namespace that could not be read"
            return None, Obstacle(WaitCause.BEHIND_HEAD, words)
        if not (head := min(tried or in_line, key=_place_in_line, default=None)):
            return None, None
        words = f"ClusterQueue {name} is StrictFIFO, and {head.key} is at its head"
        words += f" ({from_message[head.uid].cause})" if head.uid in from_message else ""
        return head, Obstacle(WaitCause.BEHIND_HEAD, words, head=head.key)

    def _unknown(self, workload: Workload, name: str) -> Obstacle:
        if message := scheduling(workload).message:
            return Obstacle(WaitCause.UNKNOWN, message)
        queue, words = self._queues.get(name), "Kueue has given no reason"
        if queue and queue.quotas is not None:
            covered = {each.resource for each in queue.quotas}
            if others := [resource for resource, amount in workload.requests if amount and resource not in covered]:
                # The cause is not resource-not-covered, since Kueue's own config can exclude or transform a resource.
                words += f"; it asks for {', '.join(others)}, for which ClusterQueue {name} has no quota"
        return Obstacle(WaitCause.UNKNOWN, words)


def _with_quota(workload: Workload) -> Obstacle:
    messages = dict(scheduling(workload).check_messages)
    checks = [
        f"{each.name} is {each.state}" + (f" ({messages[each.name]})" if each.name in messages else "")
        for each in (workload.progress.checks if workload.progress else ())
        if each.state != "Ready"
    ]
    if checks:
        return Obstacle(WaitCause.ADMISSION_CHECK, f"it has quota, and admission check {'; '.join(checks)}")
    unadmitted = condition(workload, "Admitted", "False")
    if unadmitted and unadmitted.reason == "PendingDelayedTopologyRequests":
        return Obstacle(WaitCause.TOPOLOGY, "it has quota, and waits for Kueue to place its pods on the new nodes")
    return Obstacle(WaitCause.UNKNOWN, "it has quota and no check is open, but Kueue has not admitted it")


def _was_tried(workload: Workload) -> bool:
    """Says whether the scheduler wrote the Workload's message, and not an eviction or the stopping of a queue."""
    refusal = read_refusal(scheduling(workload).message)
    return bool(refusal.clauses) or refusal.cause not in (None, *QUEUE_CAUSES)


def _twin_key(workload: Workload) -> tuple[str, str | None, int]:
    return workload.namespace, workload.local_queue, scheduling(workload).shape


def _place_in_line(workload: Workload) -> tuple[int, float, str]:
    evicted = condition(workload, "Evicted")
    sent_back = evicted.since if evicted and evicted.reason in ("PodsReadyTimeout", "AdmissionCheck") else None
    return -scheduling(workload).priority, sent_back or workload.created_at, workload.uid
