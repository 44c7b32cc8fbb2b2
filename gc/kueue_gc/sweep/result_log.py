"""This module logs each result. Without history, `workload_deleted` is all that remains of a Workload."""

import structlog

from kueue_gc.core.decision import Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import Workload
from kueue_gc.sweep.outcome import Outcome, RemovalResult

log = structlog.get_logger()


def log_result(plan: Plan, verdict: Verdict, result: RemovalResult) -> None:
    workload = verdict.workload
    entry = log.bind(
        namespace=workload.namespace,
        name=workload.name,
        uid=workload.uid,
        owner=workload.owner_name,
        reason=verdict.reason.value,
        rule=verdict.rule,
        outcome=result.outcome.value,
        note=result.note,
    )
    if result.outcome is Outcome.FAILED:
        # If the Workload did go, no later sweep will see it, and this line is its only trace.
        entry.error("delete_failed", **(_record_fields(plan, verdict) if result.in_doubt else {}))
    elif result.outcome is Outcome.TERMINATING and not result.released:
        entry.warning("finalizer_not_released")
    elif result.outcome in (Outcome.GONE, Outcome.CHANGED):
        entry.info("delete_skipped")
    elif result.unrecorded:
        entry.warning("delete_deferred")
    if result.accepted or result.released or result.outcome is Outcome.DELETED:
        fields = _record_fields(plan, verdict)
        entry.info("workload_deleted", **fields, finalizer_released=result.released, at_every_level=True)


def _record_fields(plan: Plan, verdict: Verdict) -> dict[str, object]:
    workload = verdict.workload
    return {
        "local_queue": workload.local_queue,
        "cluster_queue": workload.cluster_queue,
        "failed": plan.facts(verdict).failed,
        "created_at": format_time(workload.created_at),
        "admitted_at": format_time(workload.admitted_at),
        "finished_at": format_time(workload.finished_at),
        "requests": {name: format_quantity(amount) for name, amount in workload.requests},
        "granted": {name: format_quantity(amount) for name, amount in workload.granted},
        "run_seconds": _run_seconds(workload, plan.at),
        "bytes": workload.size,
        "already_terminating": workload.terminating_since is not None,
    }


def _run_seconds(workload: Workload, now: float) -> int:
    """Sums all the time for which it was admitted. An orphan that never finished held its quota until now."""
    if workload.admitted_at is None:
        return workload.past_run_seconds
    ended_at = min(filter(None, (workload.finished_at, workload.terminating_since)), default=now)
    return workload.past_run_seconds + max(0, int(ended_at - workload.admitted_at))
