"""Builds the part of `explain` that says why a job waits."""

from dataclasses import replace
from typing import Any

from kueue_gc.audit.rules.causes import Mender, Waiting
from kueue_gc.audit.rules.findings import Finding, FindingKind
from kueue_gc.audit.rules.queue_checks import AuditPolicy
from kueue_gc.audit.rules.queue_findings import kueue_down
from kueue_gc.audit.rules.queues import QueueSnapshot, scheduling
from kueue_gc.audit.rules.wait_advice import next_step
from kueue_gc.audit.rules.waits import diagnose_wait
from kueue_gc.audit.rules.workload_findings import workload_findings
from kueue_gc.core.durations import format_time
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import Workload

# These findings say that a wait which would usually pass has gone on for too long.
_STUCK = (FindingKind.STUCK_EVICTION, FindingKind.CHECK_STALLED, FindingKind.CHECK_FLAPPING)


def waiting_evidence(
    workload: Workload, snapshot: QueueSnapshot, policy: AuditPolicy, now: float, position: int | None = None
) -> dict[str, Any] | None:
    wait = diagnose_wait(workload, snapshot)
    if not wait:
        return None
    situation, asks, stuck = wait.obstacle.situation, scheduling(workload), _why_stuck(wait, snapshot, policy, now)
    mended_by = Mender.ADMIN if stuck else situation.mended_by
    return {
        "cause": wait.cause.value,
        "message": wait.obstacle.evidence,
        "since": format_time(wait.since),
        "seconds": None if wait.since is None else int(wait.age(now)),
        "permanent": wait.cause.permanent,
        "waiting_helps": False if stuck else situation.waiting_helps,
        "mended_by": mended_by and mended_by.value,
        "advice": f"It looks stuck ({stuck.kind}). {stuck.advice}" if stuck else next_step(wait),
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


def _why_stuck(wait: Waiting, snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Finding | None:
    """Returns the audit's finding that overrules any advice to wait, so that `explain` and `audit` agree."""
    if wait.obstacle.situation.waiting_helps is False:
        return None
    until = snapshot.kueue_leads_until
    if until is not None and (down := kueue_down(until, policy.kueue_namespace, now)):
        return down
    own = workload_findings(replace(snapshot, unfinished=[wait.workload]), [wait], policy, now)
    return next((each for each in own if each.kind in _STUCK), None)
