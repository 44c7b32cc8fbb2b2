"""Builds the part of `explain` that says why a job waits."""

from dataclasses import replace
from typing import Any

from kueue_gc.core.durations import format_time
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import KUEUE_GROUP, Workload
from kueue_gc.diagnosis.rules.advice import HasRight, Right, ask_an_admin
from kueue_gc.diagnosis.rules.causes import Mender, Waiting
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind
from kueue_gc.diagnosis.rules.queue_checks import AuditPolicy
from kueue_gc.diagnosis.rules.queue_findings import kueue_down
from kueue_gc.diagnosis.rules.queues import QueueSnapshot, scheduling
from kueue_gc.diagnosis.rules.wait_advice import next_step
from kueue_gc.diagnosis.rules.waits import diagnose_wait
from kueue_gc.diagnosis.rules.workload_findings import workload_findings

# These findings say that a wait which would usually pass has gone on for too long, or will only lead to another.
_STUCK = {
    FindingKind.KUEUE_DOWN: Mender.ADMIN,
    FindingKind.STUCK_EVICTION: Mender.ADMIN,
    FindingKind.CHECK_STALLED: Mender.ADMIN,
    FindingKind.CHECK_FLAPPING: Mender.ADMIN,
    FindingKind.ADMITTED_NOT_RUNNING: Mender.SUBMITTER,
}


def waiting_evidence(
    workload: Workload,
    snapshot: QueueSnapshot,
    policy: AuditPolicy,
    now: float,
    position: int | None,
    has_right: HasRight,
) -> dict[str, Any] | None:
    wait = diagnose_wait(workload, snapshot)
    if not wait:
        return None
    situation, asks, stuck = wait.obstacle.situation, scheduling(workload), _why_stuck(wait, snapshot, policy, now)
    mended_by = _STUCK[stuck.kind] if stuck else situation.mended_by
    return {
        "cause": wait.cause.value,
        "message": wait.obstacle.evidence,
        "since": format_time(wait.since),
        "seconds": None if wait.since is None else int(wait.age(now)),
        "permanent": wait.cause.permanent,
        "waiting_helps": False if stuck else situation.waiting_helps,
        "mended_by": mended_by and mended_by.value,
        "advice": _step_if_stuck(stuck, workload, policy, has_right) if stuck else next_step(wait, has_right),
        "finding": stuck and {"kind": stuck.kind.value, "detail": stuck.detail},
        "position": position,
        "requeue_at": format_time(asks.requeue_at),
        "cluster_queue": wait.cluster_queue,
        "kueue_message": asks.message or None,
        "held_by": [
            {
                "object": each.workload.key,
                "owner": each.workload.owner_name,
                "cluster_queue": each.workload.cluster_queue,
                "flavor": each.flavor,
                "resource": each.resource,
                "amount": format_quantity(each.amount),
            }
            for each in wait.obstacle.holders
        ],
        "behind": wait.obstacle.head,
        "not_seen": list(snapshot.errors),
    }


def _step_if_stuck(finding: Finding, workload: Workload, policy: AuditPolicy, has_right: HasRight) -> str:
    """A finding's advice is written for an admin, so a tenant gets it only if they may run its command."""
    needs = {
        FindingKind.KUEUE_DOWN: Right("list", "pods", "", policy.kueue_namespace),
        FindingKind.STUCK_EVICTION: Right("patch", "workloads", KUEUE_GROUP, workload.namespace, workload.name),
        FindingKind.ADMITTED_NOT_RUNNING: Right("list", "events", "", workload.namespace),
    }.get(finding.kind, Right("get", "workloads", KUEUE_GROUP, workload.namespace, workload.name))
    words = f"It looks stuck ({finding.kind})"
    return f"{words}. {finding.advice}" if has_right(needs) else ask_an_admin(words, workload)


def _why_stuck(wait: Waiting, snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Finding | None:
    """Returns the audit's finding that overrules any advice to wait, so that `explain` and `audit` agree."""
    if wait.obstacle.situation.waiting_helps is False:
        return None
    until = snapshot.kueue_leads_until
    if until is not None and (down := kueue_down(until, policy.kueue_namespace, now)):
        return down
    own = workload_findings(replace(snapshot, unfinished=[wait.workload]), [wait], policy, now)
    return next((each for each in own if each.kind in _STUCK), None)
