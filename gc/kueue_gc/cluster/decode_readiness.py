"""Decodes what Workloads and owners say about their pods. If a field is odd, the result is blank and nothing fails."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from kueue_gc.api.wire import Wire
from kueue_gc.cluster.workload_wire import ReclaimablePods, Spec, Status, UnhealthyNode, WireWorkload, parse_detail
from kueue_gc.core.readiness import ExpectedPods, Readiness
from kueue_gc.core.records import JOB, POD, Kind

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


def decode_readiness(kind: Kind, spec: msgspec.Raw | None, status: Any) -> Readiness | None:
    """Returns an unfinished owner's own count, or None if it has none."""
    try:
        return _COUNTERS[kind](spec or msgspec.Raw(b"{}"), status) if kind in _COUNTERS and status else None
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
