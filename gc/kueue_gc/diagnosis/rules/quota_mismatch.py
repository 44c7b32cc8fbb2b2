"""Finds the ClusterQueues whose status counts more than their Workloads hold.

A status does not say since when it has been as it is. So whatever could have released quota within `stuckAfter`
is taken to explain it. Only an excess counts: a status may rightly be lower, as pods that end give their share back.
"""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, restart_kueue
from kueue_gc.diagnosis.rules.queue_checks import AuditPolicy
from kueue_gc.diagnosis.rules.queues import ClusterQueue, QueueSnapshot, condition, scheduling

_JUST_NOW = 60.0  # A Workload this new may have been admitted between the reads of it and of its queue.


def quota_mismatches(snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Iterator[Finding]:
    recent: defaultdict[str | None, int] = defaultdict(int)
    for workload in (*(snapshot.unfinished or ()), *snapshot.finished):
        if workload.finished_at is not None or not workload.holds_quota:
            released = workload.finished_at is not None or condition(workload, "Evicted")
            window = policy.stuck_after if released else min(policy.stuck_after, _JUST_NOW)
            if now - workload.changed_at < window:
                recent[snapshot.queue_name(workload)] += 1
    for queue, admissions, amounts in excesses(snapshot):
        changes = recent[queue.name]
        if queue.name in snapshot.unsettled or now - queue.changed_at < policy.stuck_after:
            continue
        if admissions > changes or not changes:
            counted = [f"{admissions:,} admitted Workload(s)"] if admissions else []
            yield Finding(
                FindingKind.QUOTA_MISMATCH,
                queue.name,
                queue.name,
                f"its status counts {' and '.join([*counted, *amounts])} that no unfinished Workload accounts for",
                f"If Kueue is running, restart it so that it counts afresh: {restart_kueue(policy.kueue_namespace)}",
                admissions,
            )


def can_count_quota(snapshot: QueueSnapshot) -> bool:
    return snapshot.unfinished is not None and not any(each.unreadable for each in snapshot.unfinished)


def excesses(snapshot: QueueSnapshot) -> Iterator[tuple[ClusterQueue, int, list[str]]]:
    """Yields each queue that counts too much at this moment, with its surplus of admissions and of each quota."""
    if not can_count_quota(snapshot):
        return
    holders: defaultdict[str | None, list[Workload]] = defaultdict(list)
    for workload in snapshot.unfinished or ():
        if workload.holds_quota:
            holders[snapshot.queue_name(workload)].append(workload)
    for queue in (snapshot.cluster_queues or {}).values():
        admissions = max((queue.admitted or 0) - len(holders[queue.name]), 0)
        amounts = list(_surplus(queue, holders[queue.name]))
        if admissions or amounts:
            yield queue, admissions, amounts


def _surplus(queue: ClusterQueue, holders: list[Workload]) -> Iterator[str]:
    held: defaultdict[tuple[str, str], Decimal] = defaultdict(Decimal)
    for workload in holders:
        if not (granted := scheduling(workload).granted) and workload.requests:
            return  # This Workload does not say what it was given, so nothing can be compared.
        for flavor, resource, amount in granted:
            held[flavor, resource] += amount
    for quota in queue.quotas or ():
        if (surplus := (quota.reserved or 0) - held[quota.flavor, quota.resource]) > 0:
            yield f"{format_quantity(surplus)} {quota.resource} of flavor {quota.flavor}"
