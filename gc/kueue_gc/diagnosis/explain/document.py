"""Writes an explanation as JSON. The text is drawn from this too."""

from typing import Any

from kueue_gc.core.durations import format_duration, format_time
from kueue_gc.core.explanation import deciding_setting
from kueue_gc.core.quantities import format_quantity
from kueue_gc.diagnosis.explain.explain import Explanation, RetentionVerdict
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind
from kueue_gc.diagnosis.rules.pods.admitted import PodDiagnosis
from kueue_gc.diagnosis.rules.snapshot import expected_pods, not_started, scheduling
from kueue_gc.diagnosis.rules.waits.causes import Waiting

# These findings say that a wait which would usually pass has gone on for too long, or will only lead to another.
_OVERRULE_A_WAIT = (
    FindingKind.KUEUE_DOWN,
    FindingKind.STUCK_EVICTION,
    FindingKind.CHECK_STALLED,
    FindingKind.CHECK_FLAPPING,
    FindingKind.ADMITTED_NOT_RUNNING,
)


def explanation_document(explanation: Explanation) -> dict[str, Any]:
    """Without a Workload in scope there is no verdict, and the document has only the diagnosis."""
    wait, pods, findings = explanation.diagnosis
    workload, missing = explanation.workload, explanation.missing
    if explanation.retention:
        document = _retention_entry(explanation.retention)
    else:
        owner = f"{missing.idle.job.kind.name}/{missing.idle.job.owner.name}" if missing else None
        names = (workload.name, workload.uid, workload.owner_name) if workload else (None, None, owner)
        document = {"namespace": explanation.job.namespace, **dict(zip(("name", "uid", "owner"), names, strict=True))}
    evidence = {
        "waiting": wait and _waiting_entry(wait, explanation),
        "pods": pods and _pods_entry(pods, explanation),
        "no_workload": missing and {"message": missing.finding.detail, **_step(missing.finding, explanation)},
    }
    return document | {
        "evidence": document.get("evidence", {}) | evidence,
        "findings": [
            {
                "kind": each.kind.value,
                "object": each.object,
                "cluster_queue": each.cluster_queue,
                "cause": each.cause,
                "detail": each.detail,
                **_step(each, explanation),
            }
            for each in findings
        ],
    }


def _step(of: Finding | Waiting | PodDiagnosis, explanation: Explanation) -> dict[str, Any]:
    step = of.step
    return {"advice": explanation.advice(step), "mended_by": step.by and step.by.value}


def _waiting_entry(wait: Waiting, explanation: Explanation) -> dict[str, Any]:
    cause, asks = wait.cause, scheduling(wait.workload)
    own = (
        each for each in explanation.diagnosis.findings if each.object == wait.workload.key or not each.cluster_queue
    )
    stuck = (
        None
        if cause.advice.waiting_helps is False
        else next((each for each in own if each.kind in _OVERRULE_A_WAIT), None)
    )
    return {
        "cause": cause.kind.value,
        "message": cause.evidence,
        "since": format_time(wait.since),
        "seconds": None if wait.since is None else int(wait.age(explanation.at)),
        "permanent": cause.kind.permanent,
        "waiting_helps": False if stuck else cause.advice.waiting_helps,
        **_step(stuck or wait, explanation),
        "finding": stuck and {"kind": stuck.kind.value, "detail": stuck.detail},
        "position": explanation.position,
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
            for each in cause.holders
        ],
        "behind": cause.head,
        "not_seen": list(explanation.not_seen),
    }


def _pods_entry(pods: PodDiagnosis, explanation: Explanation) -> dict[str, Any]:
    assert explanation.workload
    cause, key = pods.cause, explanation.key
    # A finding knows more than the pods do, such as that their owner was never started.
    own = (each for each in explanation.diagnosis.findings if each.object == key)
    finding = next((each for each in own if each.kind is not FindingKind.PREEMPTION_LOOP), None)
    return {
        "cause": cause.kind.value,
        "message": cause.message,
        "since": format_time(cause.since),
        "seconds": None if cause.since is None else int(max(explanation.at - cause.since, 0)),
        "ready": pods.ready,
        "wanted": pods.wanted,
        "timeouts": expected_pods(explanation.workload).timeouts,
        **_step(finding or pods, explanation),
        "not_seen": list(pods.not_seen),
    }


def _retention_entry(retention: RetentionVerdict) -> dict[str, Any]:
    report, verdict, has_config = retention
    plan, workload, rank = report.plan, verdict.workload, verdict.rank
    facts = plan.facts(verdict)
    setting = deciding_setting(verdict, facts, plan.policy)
    ttl = None if facts.hold or (facts.orphan and not facts.override.ttl) else facts.ttl
    return report.entry(verdict) | {
        "warnings": list(report.warnings),
        "has_config": has_config,
        "setting": setting and {"value": setting.value, "source": setting.source},
        "evidence": {
            "created_at": format_time(workload.created_at or None),
            "admitted_at": format_time(workload.admitted_at),
            "finished_at": format_time(workload.finished_at),
            "finish_reason": workload.finish_reason or None,
            "failed": facts.failed,
            "holds_quota": workload.holds_quota and workload.finished_at is None,
            "local_queue": workload.local_queue,
            "cluster_queue": workload.cluster_queue,
            "owners": [
                {
                    "kind": owner.kind,
                    "name": owner.name,
                    "state": owner.state.value,
                    "note": owner.note,
                    "not_started": reason.name.lower() if (reason := not_started(owner)) else None,
                }
                for owner in facts.owners
            ],
            "ttl": ttl and {"value": format_duration(ttl.value), "source": ttl.source},
            "group": rank and {"by": facts.retention.group_by.value, "key": rank.group.key, "newer": rank.newer},
        },
    }
