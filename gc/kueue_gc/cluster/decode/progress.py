"""Decodes how far Workloads and owners say that they have come. An odd field gives a blank result, and no failure."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from sys import intern
from typing import Any

import msgspec

from kueue_gc.api.wire import Wire
from kueue_gc.cluster.decode.metadata import KUEUE, Metadata, kind_of, seconds
from kueue_gc.cluster.decode.workload_wire import (
    ReclaimablePods,
    Spec,
    Status,
    UnhealthyNode,
    WireWorkload,
    parse_detail,
)
from kueue_gc.core.durations import parse_time
from kueue_gc.core.owner_rules import lookup
from kueue_gc.core.records import (
    JOB,
    POD,
    EndedWork,
    ExpectedPods,
    JobProgress,
    Kind,
    NotStarted,
    OwnerRef,
    Readiness,
    Submission,
)

QUEUE_NAME = KUEUE + "queue-name"
NO_PROGRESS = JobProgress()

_PREBUILT = KUEUE + "prebuilt-workload-name"
_LONGEST_MESSAGE = 200
_ODD = (msgspec.DecodeError, ValueError, RecursionError)
_MOST_NODES = 8  # Kueue lists no more than this.

_expected_pods = lru_cache(maxsize=1024)(ExpectedPods)
_readiness = lru_cache(maxsize=1024)(Readiness)


def decode_expected_pods(wire: WireWorkload) -> ExpectedPods:
    spec, status = wire.spec or Spec(), wire.status or Status()
    timeouts = sum(each.count for each in status.evictions if each.reason == "PodsReadyTimeout")
    try:
        counts = {parse_detail(each.name, str) or "main": each.count for each in spec.pod_sets or ()}
        done = {each.name: each.count for each in parse_detail(status.reclaimable_pods, list[ReclaimablePods]) or ()}
        wanted = {name: max(count - done.get(name, 0), 0) for name, count in counts.items()}
        for each in status.assignments:
            name, admitted = parse_detail(each.name, str) or "main", parse_detail(each.count, int)
            if admitted is not None and name in wanted:
                wanted[name] = min(wanted[name], admitted)
        nodes = (parse_detail(status.unhealthy_nodes, list[UnhealthyNode]) or [])[:_MOST_NODES]
        delegated = bool(parse_detail(status.cluster_name, str))
    except _ODD:
        return _expected_pods(timeouts=timeouts)
    names = tuple(each.name for each in nodes)
    return _expected_pods(sum(counts.values()), sum(wanted.values()), timeouts, delegated, names)


class _Named(Wire):
    name: str = ""


class _RunPolicy(Wire):
    suspend: bool | None = None


class _OwnerSpec(Wire):
    suspend: bool | None = None
    run_policy: _RunPolicy | None = None  # Kubeflow's kinds are suspended here.
    scheduling_gates: list[_Named] | None = None  # Only a Pod has these.
    replicas: Any = None
    parallelism: Any = None


_decode_owner_spec = msgspec.json.Decoder(_OwnerSpec).decode


def decode_job_progress(kind: Kind, meta: Metadata, parts: Mapping[str, msgspec.Raw], status: Any) -> JobProgress:
    """Reads an owner that is not done. `parts` has its top-level fields, and `status` is that one if it is parsed."""
    raw_spec = parts.get("spec") or msgspec.Raw(b"{}")
    try:
        spec = _decode_owner_spec(raw_spec)
        if status is None and "status" in parts and meta.label(QUEUE_NAME):
            status = msgspec.json.decode(parts["status"])
    except _ODD:
        return NO_PROGRESS
    return JobProgress(
        _not_started(spec, status),
        _count_ready(kind, raw_spec, status),
        _submission(meta, spec, status),
        _ended_work(status),
    )


def _not_started(spec: _OwnerSpec, status: Any) -> NotStarted | None:
    if lookup(status, "jobDeploymentStatus") == "ValidationFailed":
        return NotStarted.INVALID
    if spec.suspend or (spec.run_policy and spec.run_policy.suspend):
        return NotStarted.SUSPENDED
    return NotStarted.GATED if any(gate.name == KUEUE + "admission" for gate in spec.scheduling_gates or ()) else None


def _submission(meta: Metadata, spec: _OwnerSpec, status: Any) -> Submission | None:
    if not (queue := meta.label(QUEUE_NAME)) or 0 in (spec.replicas, spec.parallelism):
        return None
    status = status if isinstance(status, dict) else {}
    conditions = status["conditions"] if isinstance(status.get("conditions"), list) else ()
    changes = (_time(lookup(each, "lastTransitionTime")) or 0 for each in conditions)
    parent = next((ref for ref in meta.owner_references or () if ref.controller), None)
    return Submission(
        local_queue=intern(queue),
        changed_at=max([seconds(meta.creation_timestamp) or 0, *changes]),
        has_started=bool(status.get("replicas")) if spec.replicas else any(status.values()),
        parent=OwnerRef(kind_of(parent.api_version, parent.kind), parent.name, parent.uid) if parent else None,
        prebuilt_workload=meta.annotation(_PREBUILT) or meta.label(_PREBUILT),
        priority_class=meta.label(KUEUE + "priority-class"),
    )


def _ended_work(status: Any) -> EndedWork | None:
    """A RayJob reports the end of its Ray job first. It ends itself only once its submitter has, which may be never."""
    outcome = lookup(status, "jobStatus")
    if lookup(status, "jobDeploymentStatus") != "Running" or outcome not in ("SUCCEEDED", "FAILED", "STOPPED"):
        return None
    # Ray puts the end of the job's log into its message, and that is not ours to pass on.
    message = str(lookup(status, "message") or "").partition("\n")[0].partition(", last available logs")[0]
    at = _time(lookup(status, "rayJobInfo.endTime") or lookup(status, "endTime"))
    return EndedWork(outcome.lower(), at, message[:_LONGEST_MESSAGE])


def _time(value: Any) -> float | None:
    with suppress(ValueError, OverflowError):
        return parse_time(value) if isinstance(value, str) else None
    return None


def _count_ready(kind: Kind, spec: msgspec.Raw, status: Any) -> Readiness | None:
    """Returns the owner's own count, or None if it has none."""
    try:
        return _COUNTERS[kind](spec, status) if kind in _COUNTERS and status else None
    except _ODD:
        return None


class _Condition(Wire):
    type: str
    status: str


class _JobSpec(Wire):
    parallelism: int = 1
    completions: int | None = None


class _Uncounted(Wire):
    succeeded: tuple[str, ...] = ()


class _JobStatus(Wire):
    ready: int | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    terminating: int = 0
    failed_indexes: str = ""
    uncounted_terminated_pods: _Uncounted | None = None
    conditions: tuple[_Condition, ...] = ()


def _of_job(raw_spec: msgspec.Raw, raw_status: Any) -> Readiness | None:
    spec, status = msgspec.json.decode(raw_spec, type=_JobSpec), msgspec.convert(raw_status, _JobStatus)
    if status.ready is None:
        return None
    succeeded = status.succeeded + len((status.uncounted_terminated_pods or _Uncounted()).succeeded)
    is_ending = any(each.type in ("SuccessCriteriaMet", "FailureTarget") for each in _true(status.conditions))
    if is_ending:
        wanted = 0
    elif status.failed_indexes or (spec.completions is None and succeeded):
        wanted = status.active  # An index that has failed for good gets no new pod, and nor does a work queue.
    else:
        wanted = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions - succeeded)
    return _readiness(
        status.ready, status.active, max(wanted, 0), bool(succeeded or status.failed or status.terminating)
    )


class _ReplicatedJob(Wire):
    replicas: int = 1
    depends_on: tuple[Any, ...] = ()


class _StartupPolicy(Wire):
    startup_policy_order: str = ""


class _JobSetSpec(Wire):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy | None = None


class _JobCounts(Wire):
    ready: int = 0
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class _JobSetStatus(Wire):
    replicated_jobs_status: tuple[_JobCounts, ...] = ()


def _of_job_set(raw_spec: msgspec.Raw, raw_status: Any) -> Readiness | None:
    spec = msgspec.json.decode(raw_spec, type=_JobSetSpec)
    counts = msgspec.convert(raw_status, _JobSetStatus).replicated_jobs_status
    if not counts:
        return None
    active = sum(each.active for each in counts)
    left = sum(each.replicas for each in spec.replicated_jobs) - sum(each.succeeded + each.failed for each in counts)
    in_order = spec.startup_policy is not None and spec.startup_policy.startup_policy_order == "InOrder"
    if in_order or any(each.depends_on for each in spec.replicated_jobs):
        left = min(left, 1)  # The later Jobs are not meant to exist yet.
    return _readiness(sum(each.ready for each in counts), active, max(active, left))


class _PodStatus(Wire):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()


def _of_pod(raw_spec: msgspec.Raw, raw_status: Any) -> Readiness:
    status = msgspec.convert(raw_status, _PodStatus)
    unready = status.phase == "Pending" or _Condition("Ready", "False") in status.conditions
    return _readiness(int(not unready), 1, 1)


def _true(conditions: tuple[_Condition, ...]) -> list[_Condition]:
    return [each for each in conditions if each.status == "True"]


_COUNTERS: dict[Kind, Callable[[msgspec.Raw, Any], Readiness | None]] = {
    JOB: _of_job,
    Kind("jobset.x-k8s.io", "JobSet"): _of_job_set,
    POD: _of_pod,
}
