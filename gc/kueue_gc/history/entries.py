"""Shapes a record as `history -o json` and `-o csv` give it."""

from collections.abc import Iterable
from typing import Any

from kueue_gc.core.durations import format_time
from kueue_gc.history.lives.life import Amount, Life, Run
from kueue_gc.history.wording import amounts_text

SCHEMA = 1
CSV_COLUMNS = (
    *("cluster", "namespace", "name", "uid", "owner", "local_queue", "cluster_queue", "labels"),
    *("created_at", "ended_at", "outcome", "wait_seconds", "run_seconds", "runs", "evictions", "granted", "estimated"),
    *("removed_at", "removed_by", "reason", "message"),
    *("stopped_seconds", "check_retries", "removed_by_certain"),
)


def entry(cluster: str, life: Life, now: float) -> dict[str, Any]:
    return {
        "cluster": cluster or None,
        "namespace": life.namespace,
        "name": life.name,
        "uid": life.uid,
        "owner": life.owner,
        "local_queue": life.local_queue,
        "cluster_queue": life.cluster_queue,
        "priority": life.priority,
        "labels": life.labels,
        "images": life.images,
        "requests": {resource: _plain(amount) for resource, amount in life.requests.items()},
        "created_at": format_time(life.created_at),
        "ended_at": format_time(life.ended_at),
        "outcome": life.outcome.value,
        "message": life.message,
        "wait_seconds": _seconds(life.wait_seconds(now)),
        "stopped_seconds": _seconds(life.stopped_seconds(now)),
        "run_seconds": _seconds(life.run_seconds(now)),
        "estimated": any(run.estimated for run in life.runs),
        "evictions": life.evictions,
        "check_retries": life.check_retries,
        "runs": [_run(run, life.known_until(now)) for run in life.runs],
        "removed_at": format_time(life.removed_at),
        "removed_by": life.removed_by and life.removed_by.value,
        "removed_by_certain": life.removed_by_certain,
        "reason": life.reason,
    }


def csv_entry(cluster: str, life: Life, now: float) -> dict[str, Any]:
    return entry(cluster, life, now) | {
        "labels": ",".join(f"{key}={value}" for key, value in sorted(life.labels.items())),
        "runs": len(life.runs),
        "evictions": sum(life.evictions.values()),
        "granted": amounts_text(life.runs[-1].usage, life.byte_resources) if life.runs else None,
    }


def _run(run: Run, now: float) -> dict[str, Any]:
    return {
        "reserved_at": format_time(run.reserved_at),
        "admitted_at": format_time(run.admitted_at),
        "ended_at": format_time(run.ended_at),
        "ended_by": run.ended_by,
        "evicted_at": format_time(run.evicted_at),
        "preempted_by": run.preempted_by,
        "preemptor_uid": run.preemptor_uid,
        "preemption_reason": run.preemption_reason,
        "local_queue": run.local_queue,
        "cluster_queue": run.cluster_queue,
        "unready_seconds": _seconds(run.unready_seconds(now)),
        "delegated_to": run.delegated_to,
        "estimated": run.estimated,
        "usage": _usage(run.usage),
        "shrinks": [{"at": format_time(shrink.at), "usage": _usage(shrink.usage)} for shrink in run.shrinks],
    }


def _usage(amounts: Iterable[Amount]) -> list[dict[str, Any]]:
    return [{"resource": each.resource, "flavor": each.flavor, "amount": _plain(each.amount)} for each in amounts]


def _seconds(seconds: float | None) -> float | None:
    return None if seconds is None else _plain(round(seconds, 3))


def _plain(number: float) -> float:
    """Makes a whole number an integer, so that it is written as 8 and not as 8.0."""
    return int(number) if abs(number) < 2**53 and number == int(number) else number
