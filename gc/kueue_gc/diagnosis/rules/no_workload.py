"""Finds the jobs that asked for a queue and have no Workload. No queue counts them, so they go unnoticed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kueue_gc.core.durations import format_age, format_time
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.records import KUEUE_GROUP, POD, Workload
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, Limits
from kueue_gc.diagnosis.rules.next_steps import Command, NextStep, Right, Who, describe_with_events, kubectl
from kueue_gc.diagnosis.rules.queue_findings import kueue_down
from kueue_gc.diagnosis.rules.snapshot import QueuedJob, Snapshot


class IdleJob(NamedTuple):
    """This is a job that runs nothing and has no unfinished Workload. The pods of one group count as one job."""

    members: Sequence[QueuedJob]
    finished: Workload | None  # This is the last Workload that it had.

    @property
    def job(self) -> QueuedJob:
        return self.members[0]

    @property
    def group(self) -> str | None:
        return self.job.owner.pod.group if self.job.owner.pod else None

    @property
    def since(self) -> float:
        """A group that is still gaining pods is being assembled, so its newest pod counts."""
        finished_at = self.finished.finished_at if self.finished else None
        return max(finished_at or 0, *(each.submission.changed_at for each in self.members))


class MissingWorkload(NamedTuple):
    idle: IdleJob
    finding: Finding
    is_overdue: bool  # Only then does the audit report the finding.
    has_evidence: bool  # Something shows why, beyond the mere lack of a Workload.


def idle_jobs(snapshot: Snapshot) -> Iterator[IdleJob]:
    if snapshot.unfinished is None or not snapshot.jobs:
        return
    unfinished = {key for each in snapshot.unfinished for key in _keys_of_workload(each)}
    unsure = {each.namespace for each in snapshot.unfinished if each.unreadable}  # Such a one could be any job's.
    lacking = [job for job in snapshot.jobs if unfinished.isdisjoint(_keys_of_job(job))]
    # A StatefulSet is never suspended. Kueue gates its pods instead.
    gated_pods = (job.submission for job in lacking if job.kind == POD and job.owner.progress.not_started)
    with_gated_pods = {pod.parent.uid for pod in gated_pods if pod.parent}
    lacking = [
        job for job in lacking if job.owner.namespace not in unsure and not _is_run_by_its_parent(job, unfinished)
    ]
    finished = _last_workloads(lacking, snapshot.finished)

    groups: dict[object, list[QueuedJob]] = {}
    for job in sorted(lacking, key=lambda each: each.owner.name):
        if job.owner.uid in with_gated_pods or _runs_nothing(job, had_workload=job.owner.uid in finished):
            groups.setdefault(_keys_of_job(job)[-1], []).append(job)
    for members in groups.values():
        yield IdleJob(members, next((finished[key] for key in _keys_of_job(members[0]) if key in finished), None))


def _runs_nothing(job: QueuedJob, had_workload: bool) -> bool:
    """In a namespace that Kueue does not manage, a job with a queue name needs no Workload, and simply runs."""
    count = job.owner.progress.readiness
    has_stopped = had_workload and count is not None and count.wanted > 0 and count.active == 0
    return job.owner.progress.not_started is not None or not job.submission.has_started or has_stopped


def _last_workloads(jobs: Sequence[QueuedJob], finished: Sequence[Workload]) -> dict[object, Workload]:
    wanted = {key for job in jobs for key in _keys_of_job(job)}
    last: dict[object, Workload] = {}
    for workload in finished if wanted else ():
        for key in wanted.intersection(_keys_of_workload(workload)):
            last[key] = max(last.get(key, workload), workload, key=lambda each: each.finished_at or 0)
    return last


def _keys_of_workload(workload: Workload) -> list[object]:
    return [(workload.namespace, workload.name), *(ref.uid for ref in workload.owners)]


def _keys_of_job(job: QueuedJob) -> list[object]:
    """A job can name its Workload before that names the job, as a pod of a group and a job with a prebuilt one do."""
    name = job.submission.prebuilt_workload or (job.owner.pod and job.owner.pod.group)
    return [job.owner.uid, (job.owner.namespace, name)] if name else [job.owner.uid]


def _is_run_by_its_parent(job: QueuedJob, unfinished: set[object]) -> bool:
    """A CronJob or a Deployment is no such parent, since each Job or pod that it makes gets a Workload of its own."""
    parent = job.submission.parent
    return parent is not None and (parent.kind in BUILT_IN or parent.uid in unfinished)


def missing_workloads(snapshot: Snapshot, limits: Limits, now: float) -> list[MissingWorkload]:
    return [_diagnose(each, snapshot, limits, now) for each in idle_jobs(snapshot)]


def _diagnose(idle: IdleJob, snapshot: Snapshot, limits: Limits, now: float) -> MissingWorkload:
    kind, owner, submission = idle.job
    age = max(now - idle.since, 0) if idle.since else 0
    subject = f"pod {owner.name} of group {idle.group}" if idle.group else f"{kind.name} {owner.name}"
    warnings = [event for each in idle.members for event in snapshot.job_events.get(each.owner.uid, ())]
    event = max(warnings, key=lambda each: each.last_at, default=None)
    reason, step = _reason(idle)
    sentences = [
        f"{subject} has no{' unfinished' if idle.finished else ''} Workload, and has run nothing for {format_age(age)}"
    ]
    sentences += filter(None, [reason, event.in_words if event else None])
    if not (event or idle.finished):
        sentences.append("No Event says why" if owner.uid in snapshot.job_events else "Its Events could not be read")

    if down := kueue_down(snapshot.kueue_leads_until, limits.kueue_namespace, now):
        step = down.step
    elif event and not step:
        step = NextStep(
            "Fix what the Event names. Kueue then tries again",
            describe_with_events(kind, owner.namespace, event.about_name),
        )
    local = (snapshot.local_queues or {}).get((owner.namespace, submission.local_queue))
    finding = Finding(
        FindingKind.NO_WORKLOAD,
        f"{owner.namespace}/{owner.name}",
        local.cluster_queue if local else None,
        ". ".join(each.rstrip(".") for each in sentences),
        step or _step_without_evidence(idle.job, limits.kueue_namespace),
        age,
    )
    return MissingWorkload(idle, finding, bool(idle.since) and age >= limits.stuck_after, bool(reason or event))


def _reason(idle: IdleJob) -> tuple[str | None, NextStep | None]:
    """Gives what the job and its last Workload show by themselves."""
    kind, owner, submission = idle.job
    describe, size = describe_with_events(kind, owner.namespace, owner.name), owner.pod and owner.pod.group_size
    if last := idle.finished:
        words = f"Kueue finished its Workload {last.name} at {format_time(last.finished_at)} ({last.finish_reason})"
        words += f": {last.finish_message.rstrip('.')}" if last.finish_message else ""
        if not submission.has_started:
            words += ". It will not start, and never ran"
        else:
            words += ". It will not start" if owner.progress.not_started else ". It will not run again"
        advice = "Delete the job, fix what Kueue objected to, and submit it again"
        if idle.group:  # A group's Workload has the group's name, so the finished one is in the way of any new one.
            advice = "That group has ended. Delete these pods, and submit a whole group under a new name"
        return words, NextStep(advice, describe, Who.SUBMITTER)
    if idle.group and size and len(idle.members) < size:
        advice = "Create the missing pods, or delete the group. Kueue queues it only once it has them all"
        return f"The group has {len(idle.members):,} of its {size:,} pods", NextStep(advice, describe, Who.SUBMITTER)
    if name := submission.prebuilt_workload:
        advice = "Create that Workload, or submit the job again without naming a prebuilt one"
        return f"It names the prebuilt Workload {name}, which does not exist", NextStep(advice, describe, Who.SUBMITTER)
    return None, None


def _step_without_evidence(job: QueuedJob, kueue_namespace: str) -> NextStep:
    if name := job.submission.priority_class:  # Up to 0.19, Kueue posts no Event about one that is missing.
        classes = Right("list", "workloadpriorityclasses", KUEUE_GROUP)
        return NextStep(
            f"Kueue makes no Workload unless its priority class, {name}, exists. If it does, Kueue's log says why",
            Command("List the priority classes", kubectl("get", classes.resource), (classes,)),
        )
    logs = kubectl("logs", "-n", kueue_namespace, "-l", "control-plane=controller-manager", "--tail=-1")
    return NextStep(
        "An admin must check that Kueue manages this kind of job in this namespace, and what it says of this one",
        Command("Read Kueue's log", logs, (Right("get", "pods/log", "", kueue_namespace),)),
        Who.ADMIN,
    )
