"""Makes the findings about single Workloads. Each function in DIAGNOSES looks at one unfinished Workload."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kueue_gc.core.durations import format_age
from kueue_gc.core.evidence import POD_GROUP, OwnerStatus, is_orphan, pods_may_run, quiet_since, resolve_owners
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.quantities import format_amounts
from kueue_gc.core.records import POD, State, Workload
from kueue_gc.core.scheduling import NotStarted
from kueue_gc.diagnosis.rules.causes import WaitCause, Waiting
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, kubectl, kueue_gc, on_workload, restart_kueue
from kueue_gc.diagnosis.rules.pod_diagnosis import AdmittedJob, is_delegated
from kueue_gc.diagnosis.rules.pod_findings import admitted_not_running
from kueue_gc.diagnosis.rules.queue_checks import AuditPolicy
from kueue_gc.diagnosis.rules.queues import (
    MULTIKUEUE_CONTROLLER,
    PROVISIONING_CONTROLLER,
    ClusterQueue,
    QueueSnapshot,
    condition,
    not_started,
    scheduling,
)
from kueue_gc.diagnosis.rules.wait_advice import next_step

Diagnosis = tuple[str, str, float]  # A diagnosis is the evidence, the advice, and how bad it is.

# These controllers' checks wait for nodes, or in another cluster's queue, which may rightly take hours.
_SLOW_CHECKS = (PROVISIONING_CONTROLLER, MULTIKUEUE_CONTROLLER)


@dataclass(frozen=True)
class AuditContext:
    """Holds what a function in DIAGNOSES may look at besides its Workload."""

    snapshot: QueueSnapshot
    policy: AuditPolicy
    now: float
    waiting: Mapping[str, Waiting]  # The key is a Workload's UID.
    behind: Mapping[str | None, int]  # This counts the Workloads behind each head of a StrictFIFO queue.
    controllers: Mapping[str, str]  # This maps each AdmissionCheck to its controller.

    def owners(self, workload: Workload) -> tuple[OwnerStatus, ...]:
        return resolve_owners(workload, self.snapshot.owners) if self.snapshot.owners else ()

    def stuck_for(self, since: float | None) -> float | None:
        """Returns the time that has passed since then, or None if that is less than `stuckAfter`."""
        return self.now - since if since and self.now - since >= self.policy.stuck_after else None


def never_admissible(workload: Workload, context: AuditContext) -> Diagnosis | None:
    wait = context.waiting.get(workload.uid)
    if not (wait and wait.cause.permanent) or (age := context.stuck_for(wait.since)) is None:
        return None
    count = context.behind.get(workload.key, 0)
    behind = f"{count:,} {'waits' if count == 1 else 'wait'} behind it" if count else "it blocks no other"
    evidence = f"{wait.cause}: {wait.obstacle.evidence}. It has waited {format_age(age)}, and {behind}"
    # The worst is the one that blocks the most others, and then the oldest.
    return evidence, next_step(wait), count + age / (age + 1)


def local_queue_missing(workload: Workload, context: AuditContext) -> Diagnosis | None:
    wait = context.waiting.get(workload.uid)
    if not (wait and wait.cause is WaitCause.QUEUE_MISSING) or context.snapshot.local_queue(workload):
        return None
    if (age := context.stuck_for(wait.since)) is None:
        return None
    return f"it has waited {format_age(age)}, and {wait.obstacle.evidence}", next_step(wait), age


def stuck_eviction(workload: Workload, context: AuditContext) -> Diagnosis | None:
    wait = context.waiting.get(workload.uid)
    if workload.holds_quota or not (wait and condition(workload, "Evicted") and condition(workload, "Requeued")):
        return None
    queue = (context.snapshot.cluster_queues or {}).get(wait.cluster_queue or "")
    # Any other cause is reason enough to wait.
    if not (queue and workload.progress and wait.cause in (WaitCause.UNKNOWN, WaitCause.ADMISSION_CHECK)):
        return None
    checks = workload.progress.checks
    check = next((each for each in checks if each.state in ("Pending", "Retry")), None)
    still = context.stuck_for(max([workload.changed_at, *(each.since or 0 for each in checks)]))
    if not check or still is None or not _fits(workload, queue):
        return None
    return (
        f"suspected: it was evicted and requeued, and has not changed for {format_age(still)}, with check "
        f"{check.name} at {check.state}, although {_asked(workload)} fits the queue's free quota. "
        "An ordinary wait can look the same",
        f"If no other Workload is ahead of it, queue it afresh: {_set_active(workload, 'false')} && "
        f"{_set_active(workload, 'true')}",
        still,
    )


def eviction_holds_quota(workload: Workload, context: AuditContext) -> Diagnosis | None:
    evicted = condition(workload, "Evicted")
    if (
        not (evicted and workload.holds_quota)
        or (age := context.stuck_for(evicted.since or workload.changed_at)) is None
    ):
        return None
    if is_orphan(context.owners(workload)) and _orphan_holds_quota(workload, context):
        return None  # This is reported as a quota-leak, since there are no pods to look for.
    evidence = f"it was evicted {format_age(age)} ago ({evicted.reason}) and still reserves {_asked(workload)}"
    if AdmittedJob(workload, context.snapshot, context.now).has_no_pods:
        where = " in the dump" if context.snapshot.from_dump else ""
        return f"{evidence}, although it has no pods{where}", _end_eviction_without_pods(workload, context), age
    return (
        evidence,
        "Kueue frees the quota once the job reports that its pods have stopped. Check that its operator runs, and "
        f"look for pods that cannot terminate: {kubectl('get', 'pods', '-n', workload.namespace, '-o', 'wide')}",
        age,
    )


def _end_eviction_without_pods(workload: Workload, context: AuditContext) -> str:
    if workload.pod_group:
        return (
            "Kueue ends a group's eviction through its pods, so this one stays. If its owner is scaled to zero, "
            f"there is no job to harm, and deleting the Workload frees the quota: {on_workload(workload, 'delete')}"
        )
    restart = restart_kueue(context.policy.kueue_namespace)
    return f"No pod holds it up. Check that the job's operator runs, and make Kueue look again: {restart}"


def quota_leak(workload: Workload, context: AuditContext) -> Diagnosis | None:
    owners = context.owners(workload) if workload.holds_quota else ()
    if is_orphan(owners):
        return _orphan_holds_quota(workload, context)
    if not owners or not all(each.state.done or (each.kind, each.state) == (POD_GROUP, State.GONE) for each in owners):
        return None
    # Where an owner does not say when it ended, the Workload's own last change has to stand in.
    ends = [each.ended_at for owner in owners for each in owner.objects]
    age = context.stuck_for(max((each or workload.changed_at for each in ends), default=workload.changed_at))
    if age is None:
        return None
    when = f"{format_age(age)} ago" if ends and all(ends) else f"and it has not changed for {format_age(age)}"
    if len(owners) == 1 and owners[0].kind == POD_GROUP:
        return (
            f"the last pod of its group ended {when}, yet it reserves {_asked(workload)}",
            "Kueue is waiting for replacement pods. If none will come, end the group, which also deletes its pods: "
            + on_workload(workload, "delete"),
            age,
        )
    return (
        f"{workload.owner_name} {owners[0].state} {when}, yet the Workload is not Finished "
        f"and reserves {_asked(workload)}",
        f"See why Kueue has not finished it; restarting Kueue makes it look again: {on_workload(workload, 'describe')}",
        age,
    )


def _orphan_holds_quota(workload: Workload, context: AuditContext) -> Diagnosis | None:
    inventory, namespace = context.snapshot.owners, workload.namespace
    if not inventory or (age := context.stuck_for(quiet_since(workload))) is None:
        return None
    pods, no_pod = inventory.listing(POD, namespace), "no pod of it is live"
    if context.snapshot.from_dump and not pods.whole:
        # A namespace with no pods looks the same in a dump as one whose pods were not saved.
        inventory = Inventory((), {(POD, namespace): Listing(pods.found, whole=True)})
        no_pod = "the dump has no pod of it"
    if pods_may_run(workload, inventory):
        return None
    return (
        f"{workload.owner_name or 'its owner'} is gone and {no_pod}, yet it reserves {_asked(workload)}. "
        f"Its last sign of life was {format_age(age)} ago",
        f"An armed kueue-gc collects orphans. See when, or what keeps this one: {kueue_gc('explain', workload.key)}",
        age,
    )


def admitted_not_started(workload: Workload, context: AuditContext) -> Diagnosis | None:
    if not (workload.progress and workload.active) or (age := context.stuck_for(workload.admitted_at)) is None:
        return None
    # An evicted job is suspended on purpose, and a MultiKueue manager's runs in another cluster.
    is_manager = is_delegated(workload, context.snapshot)
    if is_manager or condition(workload, "Evicted") or (workload.progress.checks and context.snapshot.checks is None):
        return None
    for owner in context.owners(workload):
        if reason := not_started(owner):
            what = "every pod of its group" if owner.kind == POD_GROUP else f"{owner.kind} {owner.name}"
            target = "pods" if owner.kind == POD_GROUP else f"{owner.kind.lower()}/{owner.name}"
            advice = (
                "Correct the job or delete it"
                if reason is NotStarted.INVALID
                else "Look for a webhook that refuses Kueue's update of the job, or a tool that undoes it"
            )
            return (
                f"it was admitted {format_age(age)} ago and reserves {_asked(workload)}, but {what} {reason}",
                f"{advice}: {kubectl('describe', '-n', workload.namespace, target)}",
                age,
            )
    return None


def check_stalled(workload: Workload, context: AuditContext) -> Diagnosis | None:
    wait, reserved = context.waiting.get(workload.uid), condition(workload, "QuotaReserved")
    if not (wait and wait.cause is WaitCause.ADMISSION_CHECK and reserved and workload.progress):
        return None
    for check in workload.progress.checks:
        controller = context.controllers.get(check.name)
        if check.state != "Pending" or controller in (None, *_SLOW_CHECKS):
            continue
        if (age := context.stuck_for(max(check.since or 0, reserved.since or 0))) is not None:
            message = dict(scheduling(workload).check_messages).get(check.name)
            return (
                f"it reserves {_asked(workload)}, and admission check {check.name} has been Pending for "
                + format_age(age)
                + (f". The check says: {message}" if message else ""),
                f"See that the controller {controller} runs, and whether it waits for someone's approval: "
                + on_workload(workload, "describe"),
                age,
            )
    return None


def check_flapping(workload: Workload, context: AuditContext) -> Diagnosis | None:
    if not (workload.progress and workload.active) or condition(workload, "Admitted"):
        return None
    worst = max(workload.progress.checks, key=lambda each: each.retries, default=None)
    evictions, limit = workload.progress.check_evictions, context.policy.max_check_retries
    count = max(worst.retries if worst else 0, evictions)
    if count <= limit:
        return None
    if worst and worst.retries >= evictions:
        evidence = f"check {worst.name} has said Retry {count} times"
    else:
        evidence = f"admission checks have evicted it {count} times"
    return (
        f"{evidence} (the limit is {limit}), and it is not admitted now",
        f"Read the check's message, and mend what its controller objects to: {on_workload(workload, 'describe')}",
        count,
    )


DIAGNOSES: dict[FindingKind, Callable[[Workload, AuditContext], Diagnosis | None]] = {
    FindingKind.NEVER_ADMISSIBLE: never_admissible,
    FindingKind.LOCAL_QUEUE_MISSING: local_queue_missing,
    FindingKind.STUCK_EVICTION: stuck_eviction,
    FindingKind.EVICTION_HOLDS_QUOTA: eviction_holds_quota,
    FindingKind.QUOTA_LEAK: quota_leak,
    FindingKind.ADMITTED_NOT_STARTED: admitted_not_started,
    FindingKind.CHECK_STALLED: check_stalled,
    FindingKind.CHECK_FLAPPING: check_flapping,
}


def workload_findings(
    snapshot: QueueSnapshot, waiting: Sequence[Waiting], policy: AuditPolicy, now: float
) -> Iterator[Finding]:
    context = AuditContext(
        snapshot,
        policy,
        now,
        waiting={each.workload.uid: each for each in waiting},
        behind=Counter(each.obstacle.head for each in waiting),
        controllers={check.name: check.controller for check in snapshot.checks or ()},
    )
    for workload in snapshot.unfinished or ():
        is_explained = False
        for kind, diagnose in DIAGNOSES.items():
            if diagnosis := diagnose(workload, context):
                is_explained = True
                cause = context.waiting[workload.uid].cause if kind is FindingKind.NEVER_ADMISSIBLE else None
                yield Finding(kind, workload.key, snapshot.queue_name(workload), *diagnosis, cause)
        # Pods that do not run are an effect of each of the other findings, so a job that has one of those gets no more.
        if not is_explained and (finding := admitted_not_running(workload, snapshot, policy.stuck_after, now)):
            yield finding


def _fits(workload: Workload, queue: ClusterQueue) -> bool:
    """Says whether each resource that the queue counts has a flavor with room for all that is asked of it."""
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
    return format_amounts(workload.requests) or "its share"


def _set_active(workload: Workload, value: str) -> str:
    return on_workload(workload, "patch", "--type=merge", "-p", f'{{"spec":{{"active":{value}}}}}')
