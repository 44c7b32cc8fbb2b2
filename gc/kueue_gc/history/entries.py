"""Shapes a record as `history -o json` and `-o csv` give it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, TypedDict

from msgspec import Meta

from kueue_gc.core.durations import format_time
from kueue_gc.history.records.record import Amount, Record, Run
from kueue_gc.history.wording import amounts_text

SCHEMA = 1
CSV_COLUMNS = (
    *("cluster", "namespace", "name", "uid", "owner", "local_queue", "cluster_queue", "labels"),
    *("created_at", "ended_at", "outcome", "wait_seconds", "run_seconds", "runs", "evictions", "granted", "estimated"),
    *("removed_at", "removed_by", "reason", "message"),
    *("stopped_seconds", "check_retries", "removed_by_certain"),
)
_amounts_text = lru_cache(maxsize=256)(amounts_text)  # Most jobs have one of a few shapes.


# The history API publishes these types, with their descriptions, for `kubectl explain`.
class AmountEntry(TypedDict):
    resource: str
    flavor: Annotated[str | None, Meta(description="The ResourceFlavor.")]
    amount: Annotated[float, Meta(description="In cores, bytes or devices.")]


class ShrinkEntry(TypedDict):
    at: str | None
    usage: Annotated[list[AmountEntry], Meta(description="The quota held from then on.")]


class RunEntry(TypedDict):
    reserved_at: Annotated[str | None, Meta(description="When quota was reserved.")]
    admitted_at: Annotated[str | None, Meta(description="When it was admitted.")]
    ended_at: Annotated[str | None, Meta(description="When it gave up its quota, or finished.")]
    ended_by: Annotated[str | None, Meta(description="An eviction's reason, Finished, Replaced, Deleted or OnHold.")]
    evicted_at: Annotated[str | None, Meta(description="When Kueue told the job to stop.")]
    preempted_by: Annotated[str | None, Meta(description="The preemptor, if the asker may see it.")]
    preemptor_uid: Annotated[str | None, Meta(description="The preemptor's UID.")]
    preemption_reason: Annotated[str | None, Meta(description="Kueue's word, such as InClusterQueue.")]
    local_queue: Annotated[str | None, Meta(description="The LocalQueue that it was admitted from.")]
    cluster_queue: Annotated[str | None, Meta(description="The ClusterQueue that admitted it.")]
    unready_seconds: Annotated[float | None, Meta(description="Its time with PodsReady=False.")]
    delegated_to: Annotated[str | None, Meta(description="The MultiKueue worker that ran it.")]
    estimated: Annotated[bool, Meta(description="Whether its start or its end is estimated.")]
    usage: Annotated[list[AmountEntry], Meta(description="The quota that it was granted.")]
    shrinks: Annotated[list[ShrinkEntry], Meta(description="Each later change of that quota.")]


class RecordEntry(TypedDict):
    cluster: Annotated[str | None, Meta(description="The clusterName of the daemon that recorded it.")]
    namespace: Annotated[str, Meta(description="The Workload's namespace.")]
    name: Annotated[str, Meta(description="The Workload's name.")]
    uid: Annotated[str, Meta(description="The Workload's UID.")]
    owner: Annotated[str | None, Meta(description="Its job, as Kind/name.")]
    local_queue: Annotated[str | None, Meta(description="Its latest LocalQueue.")]
    cluster_queue: Annotated[str | None, Meta(description="Its latest ClusterQueue.")]
    priority: Annotated[int | None, Meta(description="Its priority.")]
    labels: Annotated[dict[str, str], Meta(description="The labels that history records.")]
    images: Annotated[tuple[str, ...], Meta(description="The images of its containers.")]
    requests: Annotated[dict[str, float], Meta(description="What it asks for, in cores, bytes and devices.")]
    created_at: Annotated[str | None, Meta(description="When it was created.")]
    ended_at: Annotated[str | None, Meta(description="When it ended.")]
    outcome: Annotated[str, Meta(description="How it ended, or what it does now.")]
    message: Annotated[str | None, Meta(description="Kueue's last word on it.")]
    wait_seconds: Annotated[float | None, Meta(description="All of its time unadmitted.")]
    stopped_seconds: Annotated[float | None, Meta(description="The part of the wait that it was stopped or on hold.")]
    run_seconds: Annotated[float | None, Meta(description="All of its time admitted.")]
    estimated: Annotated[bool, Meta(description="Whether any run is estimated.")]
    evictions: Annotated[dict[str, int], Meta(description="How often it was evicted, by reason.")]
    check_retries: Annotated[int | None, Meta(description="The evictions that interrupted no run.")]
    runs: Annotated[list[RunEntry], Meta(description="One for each admission, the oldest first.")]
    removed_at: Annotated[str | None, Meta(description="When the Workload was deleted.")]
    removed_by: Annotated[str | None, Meta(description="kueue-gc, or other.")]
    removed_by_certain: Annotated[bool | None, Meta(description="False if a delete got no answer.")]
    reason: Annotated[str | None, Meta(description="Why kueue-gc deleted it.")]


def entry(cluster: str, record: Record, now: float, with_runs: bool = True) -> RecordEntry:
    return {
        "cluster": cluster or None,
        "namespace": record.namespace,
        "name": record.name,
        "uid": record.uid,
        "owner": record.owner,
        "local_queue": record.local_queue,
        "cluster_queue": record.cluster_queue,
        "priority": record.priority,
        "labels": record.labels,
        "images": record.images,
        "requests": {resource: _plain(amount) for resource, amount in record.requests.items()},
        "created_at": format_time(record.created_at),
        "ended_at": format_time(record.ended_at),
        "outcome": record.outcome.value,
        "message": record.message,
        "wait_seconds": _seconds(record.wait_seconds(now)),
        "stopped_seconds": _seconds(record.stopped_seconds(now)),
        "run_seconds": _seconds(record.run_seconds(now)),
        "estimated": any(run.estimated for run in record.runs),
        "evictions": record.evictions,
        "check_retries": record.check_retries,
        "runs": [_run(run, record.known_until(now)) for run in record.runs] if with_runs else [],
        "removed_at": format_time(record.removed_at),
        "removed_by": record.removed_by.value if record.removed_by else None,
        "removed_by_certain": record.removed_by_certain,
        "reason": record.reason,
    }


def csv_entry(cluster: str, record: Record, now: float) -> dict[str, Any]:
    return {
        **entry(cluster, record, now, with_runs=False),
        "labels": ",".join(map("=".join, sorted(record.labels.items()))),
        "runs": len(record.runs),
        "evictions": sum(record.evictions.values()),
        "granted": _amounts_text(record.runs[-1].usage, record.byte_resources) if record.runs else None,
    }


def _run(run: Run, now: float) -> RunEntry:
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


def _usage(amounts: Iterable[Amount]) -> list[AmountEntry]:
    return [{"resource": each.resource, "flavor": each.flavor, "amount": _plain(each.amount)} for each in amounts]


def _seconds(seconds: float | None) -> float | None:
    return None if seconds is None else _plain(round(seconds, 3) if seconds % 1 else seconds)


def _plain(number: float) -> float:
    """Makes a whole number an integer, so that it is written as 8 and not as 8.0."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else number
