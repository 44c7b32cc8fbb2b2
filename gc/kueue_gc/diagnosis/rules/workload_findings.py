"""Makes the findings about single Workloads. Each function in RULES looks at one that is unfinished."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from kueue_gc.core.durations import format_age
from kueue_gc.core.evidence import POD_GROUP, OwnerStatus, is_orphan, pods_may_run, quiet_since
from kueue_gc.core.quantities import format_amounts
from kueue_gc.core.records import POD, NotStarted, State, Workload
from kueue_gc.diagnosis.rules.findings import Fault, Finding, FindingKind, Limits
from kueue_gc.diagnosis.rules.next_steps import (
    Command,
    NextStep,
    Who,
    describe_queue,
    describe_with_events,
    describe_workload,
    kueue_gc,
    list_pods,
    on_object,
    on_workload,
    restart_kueue,
)
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob
from kueue_gc.diagnosis.rules.pods.finding import admitted_not_running
from kueue_gc.diagnosis.rules.snapshot import (
    MULTIKUEUE_CONTROLLER,
    PROVISIONING_CONTROLLER,
    ClusterQueue,
    Snapshot,
    condition,
    not_started,
    scheduling,
)
from kueue_gc.diagnosis.rules.waits.causes import CauseKind, Waiting

# These controllers' checks wait for nodes, or in another cluster's queue, which may rightly take hours.
_SLOW_CHECKS = (PROVISIONING_CONTROLLER, MULTIKUEUE_CONTROLLER)
_RECENT_PREEMPTION = 3600.0


class Job(NamedTuple):
    """Holds what a rule may look at besides the Workload."""

    admitted: AdmittedJob
    limits: Limits
    wait: Waiting | None
    behind: int  # This many Workloads wait behind it.

    @property
    def snapshot(self) -> Snapshot:
        return self.admitted.snapshot

    def stuck_for(self, since: float | None) -> float | None:
        """Returns the time that has passed since then, or None if that is less than `stuckAfter`."""
        return self.admitted.now - since if since and self.admitted.now - since >= self.limits.stuck_after else None


def workload_findings(job: Job) -> Iterator[Finding]:
    workload, is_explained = job.admitted.workload, False
    for kind, rule in RULES.items():
        # Pods that do not run are an effect of each finding before that one, so a job with one of those is explained.
        if not (is_explained and kind is FindingKind.ADMITTED_NOT_RUNNING) and (fault := rule(workload, job)):
            is_explained = True
            yield Finding(kind, workload.key, job.snapshot.queue_name(workload), *fault)


def never_admissible(workload: Workload, job: Job) -> Fault | None:
    wait, count = job.wait, job.behind
    if not (wait and wait.cause.kind.permanent) or (age := job.stuck_for(wait.since)) is None:
        return None
    behind = f"{count:,} {'waits' if count == 1 else 'wait'} behind it" if count else "it blocks no other"
    detail = f"{wait.cause.kind}: {wait.cause.evidence}. It has waited {format_age(age)}, and {behind}"
    # The worst is the one that blocks the most others, and then the oldest.
    return Fault(detail, wait.step, count + age / (age + 1), wait.cause.kind.value)


def local_queue_missing(workload: Workload, job: Job) -> Fault | None:
    wait = job.wait
    if not (wait and wait.cause.kind is CauseKind.QUEUE_MISSING) or job.snapshot.local_queue(workload):
        return None
    if (age := job.stuck_for(wait.since)) is None:
        return None
    return Fault(f"it has waited {format_age(age)}, and {wait.cause.evidence}", wait.step, age)


def stuck_eviction(workload: Workload, job: Job) -> Fault | None:
    wait = job.wait
    if workload.holds_quota or not (wait and condition(workload, "Evicted") and condition(workload, "Requeued")):
        return None
    queue = (job.snapshot.cluster_queues or {}).get(wait.cluster_queue or "")
    # Any other cause is reason enough to wait.
    if not (queue and workload.progress and wait.cause.kind in (CauseKind.UNKNOWN, CauseKind.ADMISSION_CHECK)):
        return None
    checks = workload.progress.checks
    check = next((each for each in checks if each.state in ("Pending", "Retry")), None)
    still = job.stuck_for(max([workload.changed_at, *(each.since or 0 for each in checks)]))
    if not check or still is None or not _fits(workload, queue):
        return None
    off, on = (
        on_workload("Switch it off and on", "patch", workload, "--type=merge", "-p", f'{{"spec":{{"active":{value}}}}}')
        for value in ("false", "true")
    )
    return Fault(
        f"suspected: it was evicted and requeued, and has not changed for {format_age(still)}, with check "
        f"{check.name} at {check.state}, although {_asked(workload)} fits the queue's free quota. "
        "An ordinary wait can look the same",
        NextStep(
            "If no other Workload is ahead of it, queue it afresh",
            off._replace(text=f"{off.text} && {on.text}"),
            Who.ADMIN,
        ),
        still,
    )


def eviction_holds_quota(workload: Workload, job: Job) -> Fault | None:
    evicted = condition(workload, "Evicted")
    if not (evicted and workload.holds_quota) or (age := job.stuck_for(evicted.since or workload.changed_at)) is None:
        return None
    if is_orphan(job.admitted.owners) and _orphan_holds_quota(workload, job):
        return None  # This is reported as a quota-leak, since there are no pods to look for.
    detail = f"it was evicted {format_age(age)} ago ({evicted.reason}) and still reserves {_asked(workload)}"
    if not job.admitted.has_no_pods:
        advice = (
            "Kueue frees the quota once the job reports that its pods have stopped. Check that its operator runs, and "
            "look for pods that cannot terminate"
        )
        return Fault(detail, NextStep(advice, list_pods(workload.namespace), Who.ADMIN), age)
    if workload.pod_group:
        advice = (
            "Kueue ends a group's eviction through its pods, so this one stays. If its owner is scaled to zero, "
            "there is no job to harm"
        )
        command = on_workload("Delete the Workload, which frees the quota", "delete", workload)
    else:
        advice = "No pod holds it up. Check that the job's operator runs, and make Kueue look again"
        command = restart_kueue(job.limits.kueue_namespace)
    return Fault(f"{detail}, although it has no pods", NextStep(advice, command, Who.ADMIN), age)


def quota_leak(workload: Workload, job: Job) -> Fault | None:
    if not workload.holds_quota:
        return None
    owners = job.admitted.owners
    if is_orphan(owners):
        return _orphan_holds_quota(workload, job)
    if not owners:
        return _empty_group_holds_quota(workload, job)
    if not all(map(_has_ended, owners)):
        return _work_has_ended(workload, job)
    # Where an owner does not say when it ended, the Workload's own last change has to stand in.
    objects = [each for owner in owners for each in owner.objects]
    age = job.stuck_for(max((each.ended_at or workload.changed_at for each in objects), default=workload.changed_at))
    if age is None:
        return None
    is_dated = objects and all(each.ended_at for each in objects)
    when = f"{format_age(age)} ago" if is_dated else f"and it has not changed for {format_age(age)}"
    reserves, is_deleted = f"reserves {_asked(workload)}", owners[0].state is State.TERMINATING
    # Kueue waits for no pod of a group that is complete, so there is no reason to delete its pods and their logs.
    if len(owners) == 1 and owners[0].kind == POD_GROUP and (is_deleted or owners[0].could_requeue):
        detail = f"its pods have all ended, the last {when}, yet it {reserves}"
        detail += ". They were deleted, and Kueue's finalizer keeps them" if is_deleted else ""
        end = on_workload("End the group, which frees the quota and deletes its pods", "delete", workload)
        advice = "Kueue is waiting for replacement pods, and keeps the quota for them. Make sure that none will come"
        return Fault(detail, NextStep(advice, end, Who.ADMIN), age)
    return Fault(
        f"{workload.owner_name} {'ended' if is_deleted else owners[0].state} {when}, "
        f"yet the Workload is not Finished and {reserves}",
        NextStep(
            "Kueue should have finished it, and looks again when it starts",
            restart_kueue(job.limits.kueue_namespace),
            Who.ADMIN,
        ),
        age,
    )


def _has_ended(owner: OwnerStatus) -> bool:
    """A pod that has ended is still kept by a finalizer if it is terminating, and uses nothing."""
    if owner.state is State.TERMINATING:
        return all(each.pod and not each.pod.live for each in owner.objects)
    return owner.state.done or (owner.kind, owner.state) == (POD_GROUP, State.GONE)


def _orphan_holds_quota(workload: Workload, job: Job) -> Fault | None:
    inventory = job.snapshot.owners
    if not inventory or (age := job.stuck_for(quiet_since(workload))) is None or pods_may_run(workload, inventory):
        return None
    explain = Command("With its --config, see when this one goes, or what keeps it", kueue_gc("explain", workload.key))
    return Fault(
        f"{workload.owner_name or 'its owner'} is gone and no pod of it is live, yet it reserves {_asked(workload)}. "
        f"Its last sign of life was {format_age(age)} ago",
        NextStep("An armed kueue-gc collects orphans", explain, Who.ADMIN),
        age,
    )


def _empty_group_holds_quota(workload: Workload, job: Job) -> Fault | None:
    """A restore from a backup drops a Workload's owners, and Kueue admits it although its pods never come.

    Until it is admitted no pod is due: a MultiKueue worker's copy may wait hours for nodes before it gets any.
    """
    inventory = job.snapshot.owners
    if not (workload.pod_group and inventory and inventory.listing(POD, workload.namespace).complete):
        return None
    if not condition(workload, "Admitted") or (age := job.stuck_for(quiet_since(workload))) is None:
        return None
    return Fault(
        f"it is a pod group with no owner and no pod, yet it reserves {_asked(workload)}. "
        f"Its last sign of life was {format_age(age)} ago",
        NextStep(
            "kueue-gc never collects it, as it could have been made for pods that are yet to come. "
            "Make sure that none will",
            on_workload("Delete the Workload, which frees the quota", "delete", workload),
            Who.ADMIN,
        ),
        age,
    )


def _work_has_ended(workload: Workload, job: Job) -> Fault | None:
    """Every RayJob looks like this for some seconds at its end, so without the time of that end nothing is shown."""
    owner = workload.main_owner
    ends = (each.progress.ended_work for status in job.admitted.owners for each in status.objects)
    if not (owner and (end := next(filter(None, ends), None))) or (age := job.stuck_for(end.at)) is None:
        return None
    detail = f"the job of {workload.owner_name} {end.outcome} {format_age(age)} ago, "
    detail += f"yet its deployment runs on and reserves {_asked(workload)}"
    delete = on_object(
        "Delete it with its cluster, which frees the quota", "delete", owner.kind, workload.namespace, owner.name
    )
    return Fault(
        f"{detail}. It says: {end.message}" if end.message else detail,
        NextStep(
            "Its operator has not ended it, as when its submitter hangs. Save any logs that you need",
            delete,
            Who.SUBMITTER,
        ),
        age,
    )


def admitted_not_started(workload: Workload, job: Job) -> Fault | None:
    if not (workload.progress and workload.active) or (age := job.stuck_for(workload.admitted_at)) is None:
        return None
    # An evicted job is suspended on purpose, and a MultiKueue manager's runs in another cluster.
    may_be_manager = job.admitted.is_delegated or (workload.progress.checks and job.snapshot.checks is None)
    if may_be_manager or condition(workload, "Evicted"):
        return None
    for owner in job.admitted.owners:
        if reason := not_started(owner):
            what = "every pod of its group" if owner.kind == POD_GROUP else f"{owner.kind} {owner.name}"
            sentences = [f"it was admitted {format_age(age)} ago and reserves {_asked(workload)}, but {what} {reason}"]
            seen = job.snapshot.pods.get(workload.uid)
            sentences += (each.in_words for each in (seen.owner_events if seen else ()))
            kind = next((ref.kind for ref in workload.owners if ref.kind.name == owner.kind), POD)
            describe = describe_with_events(kind, workload.namespace, owner.objects[0].name)
            if reason is NotStarted.INVALID:
                step = NextStep("Correct the job or delete it", describe, Who.SUBMITTER)
            else:
                advice = "Look for a webhook that refuses Kueue's update of the job, or a tool that undoes it"
                step = NextStep(advice, describe, Who.ADMIN)
            return Fault(". ".join(sentences), step, age)
    return None


def check_stalled(workload: Workload, job: Job) -> Fault | None:
    wait, reserved = job.wait, condition(workload, "QuotaReserved")
    if not (wait and wait.cause.kind is CauseKind.ADMISSION_CHECK and reserved and workload.progress):
        return None
    for check in workload.progress.checks:
        controller = job.snapshot.controller_of(check.name)
        if check.state != "Pending" or controller in (None, *_SLOW_CHECKS):
            continue
        if (age := job.stuck_for(max(check.since or 0, reserved.since or 0))) is not None:
            message = dict(scheduling(workload).check_messages).get(check.name)
            detail = f"it reserves {_asked(workload)}, and admission check {check.name} has been Pending "
            detail += f"for {format_age(age)}"
            advice = f"Make sure that the controller {controller} runs, and ask whether it needs someone's approval"
            step = NextStep(advice, describe_workload(workload), Who.ADMIN)
            return Fault(f"{detail}. The check says: {message}" if message else detail, step, age)
    return None


def check_flapping(workload: Workload, job: Job) -> Fault | None:
    if not (workload.progress and workload.active) or condition(workload, "Admitted"):
        return None
    worst = max(workload.progress.checks, key=lambda each: each.retries, default=None)
    evictions, limit = workload.progress.check_evictions, job.limits.max_check_retries
    count = max(worst.retries if worst else 0, evictions)
    if count <= limit:
        return None
    if worst and worst.retries >= evictions:
        evidence = f"check {worst.name} has said Retry {count} times"
    else:
        evidence = f"admission checks have evicted it {count} times"
    step = NextStep("Fix what the check's controller objects to in its message", describe_workload(workload), Who.ADMIN)
    return Fault(f"{evidence} (the limit is {limit}), and it is not admitted now", step, count)


def preemption_loop(workload: Workload, job: Job) -> Fault | None:
    progress, limit = workload.progress, job.limits.max_preemptions
    if not progress or progress.preemptions <= limit:
        return None
    # Reserving quota again turns both conditions off, and overwrites their times. That moment then has to stand in.
    marks = [
        each
        for each in progress.conditions
        if each.type == "Preempted" or (each.type, each.reason) == ("Evicted", "Preempted")
    ]
    last = max(marks, key=lambda each: each.since or 0, default=None)
    if not (last and last.since) or (age := max(job.admitted.now - last.since, 0)) > _RECENT_PREEMPTION:
        return None
    when = f"{format_age(age)} ago" if last.status == "True" else f"before it got quota again {format_age(age)} ago"
    queue = job.snapshot.queue_name(workload)
    return Fault(
        f"it was preempted {progress.preemptions:,} times (the limit is {limit}), last {when}"
        f"{job.snapshot.for_its_preemptor(workload)}",
        NextStep(
            "It loses its work each time. An admin must check the preemption and fair sharing of its queue and "
            "cohort, or it must ask for no more than its queue's own quota",
            describe_queue(queue) if queue else describe_workload(workload),
            Who.ADMIN,
        ),
        progress.preemptions,
    )


RULES: dict[FindingKind, Callable[[Workload, Job], Fault | None]] = {
    FindingKind.NEVER_ADMISSIBLE: never_admissible,
    FindingKind.LOCAL_QUEUE_MISSING: local_queue_missing,
    FindingKind.STUCK_EVICTION: stuck_eviction,
    FindingKind.EVICTION_HOLDS_QUOTA: eviction_holds_quota,
    FindingKind.QUOTA_LEAK: quota_leak,
    FindingKind.ADMITTED_NOT_STARTED: admitted_not_started,
    FindingKind.CHECK_STALLED: check_stalled,
    FindingKind.CHECK_FLAPPING: check_flapping,
    FindingKind.ADMITTED_NOT_RUNNING: lambda _, job: admitted_not_running(job.admitted, job.limits.stuck_after),
    FindingKind.PREEMPTION_LOOP: preemption_loop,
}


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
