"""Finds the Workloads that wait only because another is in their way.

That other is the head of a StrictFIFO queue, or an admitted Workload that is not ready while `blockAdmission` is on.
"""

from collections.abc import Callable, Mapping, Sequence

from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.snapshot import ClusterQueue, Snapshot, condition, scheduling
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.causes import QUEUE_CAUSES, Cause, CauseKind
from kueue_gc.diagnosis.rules.waits.kueue_messages import read_refusal

# Kueue sets Workloads with these causes aside, so they hold up nobody in a StrictFIFO queue.
_SET_ASIDE = (CauseKind.NAMESPACE_NOT_SELECTED, CauseKind.QUEUE_MISSING, CauseKind.QUEUE_STOPPED)


def was_tried(workload: Workload) -> bool:
    """Says whether the scheduler wrote the Workload's message, and not an eviction or the stopping of a queue."""
    refusal = read_refusal(scheduling(workload).message)
    if refusal.advice is None:
        return bool(refusal.clauses)
    return refusal.advice is not causes.NOT_TRIED and refusal.advice.kind not in QUEUE_CAUSES


def behind_head(
    queue: ClusterQueue,
    in_line: Sequence[Workload],
    from_message: Mapping[str, Cause],
    has_room: Callable[[Workload], bool],
    every_workload: bool,
) -> Mapping[str, Cause]:
    """Returns, by UID, the cause of each Workload in a StrictFIFO queue that is not at its head."""
    kinds = {uid: cause.kind for uid, cause in from_message.items()}
    candidates = [each for each in in_line if kinds.get(each.uid) not in _SET_ASIDE]
    # Kueue tries the head at once, and no other. That settles ties, since times are whole seconds.
    tried = [each for each in candidates if was_tried(each)]
    strict = f"ClusterQueue {queue.name} is StrictFIFO"
    if not (tried or every_workload):
        words = f"{strict}, and its head is in a namespace that could not be read"
        return dict.fromkeys((each.uid for each in in_line), Cause(causes.BEHIND_UNSEEN_HEAD, words))
    if not candidates:
        return {}
    if queue.orders_by_usage:
        # Only Kueue knows which LocalQueue has used least, so the first of each may be the head. One that was refused
        # quota and would fit by now is not, or it would have been admitted.
        firsts = _first_of_each_local_queue(tried or candidates)
        heads = [each for each in firsts if not (kinds.get(each.uid) is CauseKind.QUOTA and has_room(each))] or firsts
    else:
        heads = [min(tried or candidates, key=place_in_line)]
    if len(heads) > 1:
        words = f"{strict} and ordered by past usage, and the first of one of {len(heads):,} LocalQueues is at its head"
        behind = Cause(causes.BEHIND_OTHER_LOCAL_QUEUES, words)
    else:
        behind = _behind(heads[0], from_message.get(heads[0].uid), strict)
    return dict.fromkeys({each.uid for each in in_line} - {each.uid for each in heads}, behind)


def _behind(head: Workload, its_cause: Cause | None, strict: str) -> Cause:
    words = f"{strict}, and {head.key} is at its head" + (f" ({its_cause.kind})" if its_cause else "")
    is_stuck = its_cause is not None and its_cause.advice.waiting_helps is False
    return Cause(causes.BEHIND_STUCK_HEAD if is_stuck else causes.BEHIND_HEAD, words, head=head.key)


def _first_of_each_local_queue(workloads: Sequence[Workload]) -> list[Workload]:
    firsts: dict[tuple[str, str | None], Workload] = {}
    for workload in sorted(workloads, key=place_in_line):
        firsts.setdefault((workload.namespace, workload.local_queue), workload)
    return list(firsts.values())


def place_in_line(workload: Workload) -> tuple[int, float, str]:
    evicted = condition(workload, "Evicted")
    sent_back = evicted.since if evicted and evicted.reason in ("PodsReadyTimeout", "AdmissionCheck") else None
    return -scheduling(workload).priority, sent_back or workload.created_at, workload.uid


def blocked_by_unready(snapshot: Snapshot) -> Cause | None:
    """Returns the cause of a Workload that Kueue says is blocked, or None if every admitted one is ready by now."""
    unready = [each for each in snapshot.unfinished or () if each.holds_quota and not condition(each, "PodsReady")]
    rule = "Kueue admits nothing while an admitted Workload is not ready (waitForPodsReady.blockAdmission)"
    if not unready:
        words = f"{rule}, and that one is in a namespace that could not be read"
        return None if snapshot.every_workload else Cause(causes.BLOCKED_BY_UNSEEN, words)
    first = min(unready, key=lambda each: (each.admitted_at is None, each.admitted_at or 0, each.key))
    others = f", nor are {len(unready) - 1:,} more" if len(unready) > 1 else ""
    return Cause(causes.BLOCKED, f"{rule}, and {first.key} is not ready{others}", head=first.key)
