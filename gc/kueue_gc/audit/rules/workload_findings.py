"""Findings about single Workloads. Each function in DIAGNOSES looks at one unfinished Workload."""

from collections.abc import Callable, Iterator
from decimal import Decimal

from kueue_gc.audit.rules.findings import Finding, FindingKind, kubectl, kueue_object
from kueue_gc.audit.rules.queue_checks import AuditPolicy
from kueue_gc.audit.rules.queues import ClusterQueue, QueueSnapshot, condition, waiting_since
from kueue_gc.core.durations import format_age
from kueue_gc.core.evidence import POD_GROUP, resolve_owners
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import State, Workload

Diagnosis = tuple[str, str, float]  # the evidence, the advice, and how bad it is


def stuck_eviction(workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Diagnosis | None:
    if workload.holds_quota or not (condition(workload, "Evicted") and condition(workload, "Requeued")):
        return None
    queue, local = (
        (snapshot.cluster_queues or {}).get(snapshot.queue_name(workload) or ""),
        snapshot.local_queue(workload),
    )
    if not (queue and local and workload.progress and waiting_since(workload)):
        return None
    if queue.stopped or local.stopped or queue.active is False:  # which is reason enough to wait
        return None
    checks = workload.progress.checks
    check = next((each for each in checks if each.state in ("Pending", "Retry")), None)
    still = now - max([workload.changed_at, *(each.since or 0 for each in checks)])
    if not check or still < policy.stuck_after or not _fits(workload, queue):
        return None
    return (
        f"suspected: it was evicted and requeued, and has not changed for {format_age(still)}, with check "
        f"{check.name} at {check.state}, although {_asked(workload)} fits the queue's free quota. "
        "An ordinary wait can look the same",
        f"If no other Workload is ahead of it, queue it afresh: {_set_active(workload, 'false')} && "
        f"{_set_active(workload, 'true')}",
        still,
    )


def eviction_holds_quota(
    workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float
) -> Diagnosis | None:
    evicted = condition(workload, "Evicted")
    if not (evicted and workload.holds_quota):
        return None
    age = now - (evicted.since or workload.changed_at)
    if age < policy.stuck_after:
        return None
    return (
        f"it was evicted {format_age(age)} ago ({evicted.reason}) and still reserves {_asked(workload)}",
        "Kueue frees the quota once the job's pods have stopped. Look for pods that cannot terminate: "
        + kubectl("get", "pods", "-n", workload.namespace, "-o", "wide"),
        age,
    )


def quota_leak(workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Diagnosis | None:
    owners = resolve_owners(workload, snapshot.owners) if workload.holds_quota and snapshot.owners else ()
    if not owners or not all(each.state.done or (each.kind, each.state) == (POD_GROUP, State.GONE) for each in owners):
        return None
    # Where an owner does not say when it ended, the Workload's own last change has to stand in.
    ends = [each.ended_at or workload.changed_at for owner in owners for each in owner.objects]
    age = now - max(ends, default=workload.changed_at)
    if age < policy.stuck_after:
        return None
    if owners[-1].kind == POD_GROUP:
        return (
            f"no pod of its group has been live for {format_age(age)}, yet it reserves {_asked(workload)}",
            "Kueue is waiting for replacement pods. If none will come, end the group, which also deletes its pods: "
            + _on(workload, "delete"),
            age,
        )
    return (
        f"{workload.owner_name} {owners[0].state} {format_age(age)} ago, yet the Workload is not Finished "
        f"and reserves {_asked(workload)}",
        f"See why Kueue has not finished it; restarting Kueue makes it look again: {_on(workload, 'describe')}",
        age,
    )


def check_flapping(workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Diagnosis | None:
    if not (workload.progress and workload.active) or condition(workload, "Admitted"):
        return None
    worst = max(workload.progress.checks, key=lambda each: each.retries, default=None)
    evictions = workload.progress.check_evictions
    count = max(worst.retries if worst else 0, evictions)
    if count <= policy.max_check_retries:
        return None
    if worst and worst.retries >= evictions:
        evidence = f"check {worst.name} has said Retry {count} times"
    else:
        evidence = f"admission checks have evicted it {count} times"
    return (
        f"{evidence} (the limit is {policy.max_check_retries}), and it is still not admitted",
        f"Read the check's message, and mend what its controller objects to: {_on(workload, 'describe')}",
        count,
    )


def local_queue_missing(
    workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float
) -> Diagnosis | None:
    if snapshot.local_queues is None or not workload.local_queue or snapshot.local_queue(workload):
        return None
    since = None if workload.holds_quota else waiting_since(workload)
    if since is None or now - since < policy.stuck_after:
        return None
    return (
        f"it has waited {format_age(now - since)} on LocalQueue {workload.local_queue}, which does not exist",
        "Create that LocalQueue, or submit the job to one that exists: "
        + kubectl("get", "localqueues", "-n", workload.namespace),
        now - since,
    )


DIAGNOSES: dict[FindingKind, Callable[[Workload, QueueSnapshot, AuditPolicy, float], Diagnosis | None]] = {
    FindingKind.STUCK_EVICTION: stuck_eviction,
    FindingKind.EVICTION_HOLDS_QUOTA: eviction_holds_quota,
    FindingKind.QUOTA_LEAK: quota_leak,
    FindingKind.CHECK_FLAPPING: check_flapping,
    FindingKind.LOCAL_QUEUE_MISSING: local_queue_missing,
}


def workload_findings(snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Iterator[Finding]:
    for workload in snapshot.unfinished or ():
        for kind, diagnose in DIAGNOSES.items():
            if diagnosis := diagnose(workload, snapshot, policy, now):
                yield Finding(kind, workload.key, snapshot.queue_name(workload), *diagnosis)


def _fits(workload: Workload, queue: ClusterQueue) -> bool:
    """Whether each resource that the queue counts has a flavor with room for all that it is asked for."""
    asked = dict(workload.requests)
    quotas = [quota for quota in queue.quotas or () if quota.resource in asked]
    full = {
        quota.flavor
        for quota in quotas
        if quota.reserved is None or max(quota.nominal - quota.reserved, Decimal(0)) < asked[quota.resource]
    }
    with_room = {quota.resource for quota in quotas if quota.flavor not in full}
    return queue.quotas is not None and all(quota.resource in with_room for quota in quotas)


def _asked(workload: Workload) -> str:
    return ", ".join(f"{name}={format_quantity(amount)}" for name, amount in workload.requests) or "its share"


def _on(workload: Workload, verb: str, *rest: str) -> str:
    return kubectl(verb, "-n", workload.namespace, kueue_object("workload", workload.name), *rest)


def _set_active(workload: Workload, value: str) -> str:
    return _on(workload, "patch", "--type=merge", "-p", f'{{"spec":{{"active":{value}}}}}')
