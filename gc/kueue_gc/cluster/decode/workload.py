"""Turns a Workload's JSON into the slim record that decisions and the diagnosis read."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from sys import intern
from typing import Any, Self

import msgspec

from kueue_gc.api.wire import decode_json
from kueue_gc.cluster.decode.metadata import KUEUE, Metadata, kind_of, seconds
from kueue_gc.cluster.decode.progress import decode_expected_pods
from kueue_gc.cluster.decode.scheduling import decode_finish_message, decode_scheduling
from kueue_gc.cluster.decode.workload_wire import (
    Assignment,
    PodSet,
    PodSpec,
    Resources,
    Spec,
    Status,
    WireWorkload,
    parse_detail,
    parse_workload,
)
from kueue_gc.core.owner_rules import lookup
from kueue_gc.core.policy import Policy
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.records import (
    KUEUE_FINALIZER,
    POD,
    UNRECOGNISED,
    AdmissionCheckState,
    AdmissionProgress,
    Condition,
    Kind,
    OwnerRef,
    Workload,
)

# Adds up the resources that a Workload asks for, and those that it was granted.
#
# Most Workloads have one of a few shapes, so the totals are cached, and equal Workloads share one result. A quantity
# that cannot be parsed is left out, because no decision depends on it.

Totals = tuple[tuple[str, Decimal], ...]
_Amounts = tuple[tuple[str, str | float], ...]
_InitContainer = tuple[_Amounts, bool]  # The flag says whether it is a sidecar.
_PodSetShape = tuple[int, tuple[_InitContainer, ...], tuple[_Amounts, ...], _Amounts]

_NANO = 10**9


def total_requests(pod_sets: list[PodSet]) -> Totals:
    """Returns what all of a Workload's pods ask for together."""
    return _total_requests(tuple(map(_shape, pod_sets)))


def total_granted(assignments: list[Assignment]) -> Totals:
    return _total_granted(tuple(item for each in assignments for item in (each.resource_usage or {}).items()))


def _shape(pod_set: PodSet) -> _PodSetShape:
    pod = pod_set.pod
    init_containers = tuple(
        (_requests(each.resources), each.restart_policy == "Always") for each in pod.init_containers or ()
    )
    containers = tuple(_requests(each.resources) for each in pod.containers or ())
    return pod_set.count, init_containers, containers, _pod_level_requests(pod)


def _pod_level_requests(pod: PodSpec) -> _Amounts:
    try:
        return _requests(parse_detail(pod.resources, Resources))
    except msgspec.ValidationError:
        return ()


def _requests(resources: Resources | None) -> _Amounts:
    """A limit stands in for a missing request, as it does for the scheduler."""
    return tuple({**(resources.limits or {}), **(resources.requests or {})}.items()) if resources else ()


@lru_cache(maxsize=4096)
def _total_requests(pod_sets: tuple[_PodSetShape, ...]) -> Totals:
    total: Counter[str] = Counter()
    for count, init_containers, containers, pod_level in pod_sets:
        running, starting = Counter[str](), Counter[str]()
        for amounts, is_sidecar in init_containers:
            if is_sidecar:
                running += _in_billionths(amounts)
            else:
                starting |= running + _in_billionths(amounts)
        for amounts in containers:
            running += _in_billionths(amounts)
        one_pod = {
            **(running | starting),
            **_in_billionths(pod_level),
        }  # A pod-level request replaces the sum.
        total.update({name: amount * count for name, amount in one_pod.items()})
    return tuple((name, Decimal(nanos) / _NANO) for name, nanos in sorted(total.items()))


def _in_billionths(amounts: _Amounts) -> Counter[str]:
    nanos: Counter[str] = Counter()
    for name, quantity in amounts:
        with suppress(ValueError):
            nanos[name] = int(parse_quantity(quantity) * _NANO)
    return nanos


@lru_cache(maxsize=4096)
def _total_granted(amounts: _Amounts) -> Totals:
    total: dict[str, Decimal] = {}
    for name, quantity in amounts:
        with suppress(ValueError):
            total[name] = total.get(name, 0) + parse_quantity(quantity)
    return tuple(sorted(total.items()))


_GVK = re.compile(r"(\S*), Kind=(\w+)")
_GENERATED_NAME = re.compile(r"([a-z0-9]+)-(.+)-[0-9a-f]{5}")  # Kueue joins a kind, an owner's name and a hash.

_shared_size = lru_cache(maxsize=4096)(int)  # Records of equal size share one int object.


@dataclass(frozen=True)
class WorkloadDecoder:
    label_keys: frozenset[str]
    owner_kinds: tuple[Kind, ...]  # The prefix of a generated name can stand for one of these.

    @classmethod
    def under(cls, policy: Policy) -> Self:
        return cls(policy.label_keys, tuple(policy.owner_rules))

    def __call__(self, raw: msgspec.Raw) -> Workload:
        """An odd Workload becomes an unreadable record and raises nothing, so that it cannot fail its whole page."""
        try:
            wire = parse_workload(raw)
            return self.record(wire, len(raw), _progress(wire))
        except (msgspec.ValidationError, ValueError, OverflowError) as error:
            return unreadable_workload(raw, str(error))

    def record(self, wire: WireWorkload, size: int = 0, progress: AdmissionProgress | None = None) -> Workload:
        """Raises ValueError if the Workload's conditions contradict each other or are incomplete."""
        meta, spec, status = wire.metadata, wire.spec or Spec(), wire.status or Status()
        created_at = seconds(meta.creation_timestamp) or 0.0
        conditions = status.conditions or []
        if len({each.type for each in conditions}) < len(conditions):
            raise ValueError("it has two conditions of one type")
        true = {each.type: each for each in conditions if each.status == "True"}
        finished, admitted = true.get("Finished"), true.get("Admitted")
        finished_at = seconds(finished.last_transition_time) if finished else None
        if finished and finished_at is None:
            raise ValueError("it is Finished, but does not say when")
        changed_at = max(0, created_at, *(seconds(each.last_transition_time) or 0 for each in conditions))
        owners = self._owners(meta)
        job_uid = meta.label(KUEUE + "job-uid")
        cluster_queue = status.admission and status.admission.cluster_queue
        past = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
        return Workload(
            namespace=intern(meta.namespace),
            name=meta.name,
            uid=meta.uid,
            resource_version=meta.resource_version,
            size=_shared_size(size),
            created_at=created_at,
            admitted_at=seconds(admitted.last_transition_time) if admitted else None,
            finished_at=finished_at,
            changed_at=changed_at,
            terminating_since=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
            finish_reason=intern(finished.reason or "") if finished else "",
            finish_message=decode_finish_message(finished) if finished else "",
            active=spec.active is not False,
            holds_quota="QuotaReserved" in true or admitted is not None or status.admission is not None,
            held_by_kueue=KUEUE_FINALIZER in (meta.finalizers or ()),
            worker_copy=meta.label(KUEUE + "multikueue-origin") is not None,
            pod_group=meta.annotation(KUEUE + "is-group-workload") == "true"
            or sum(ref.kind == POD for ref in owners) > 1,
            owners=owners,
            job_uid=owners[0].uid
            if owners and owners[0].uid == job_uid
            else job_uid,  # This saves a copy of the string.
            local_queue=intern(spec.queue_name) if spec.queue_name else None,
            cluster_queue=intern(cluster_queue) if cluster_queue else None,
            labels=meta.labels_among(self.label_keys),
            annotations=meta.overrides(),
            requests=total_requests(spec.pod_sets or []),
            granted=total_granted(status.assignments),
            past_run_seconds=past or 0,
            progress=progress,
        )

    def _owners(self, meta: Metadata) -> tuple[OwnerRef, ...]:
        if meta.owner_references:
            return tuple(
                OwnerRef(kind_of(ref.api_version, ref.kind), ref.name, ref.uid, bool(ref.controller))
                for ref in meta.owner_references
            )
        uid = meta.label(KUEUE + "job-uid")
        if not uid:
            return ()
        # A prebuilt Workload can be called anything, so only a name of Kueue's own form tells the kind.
        generated = _GENERATED_NAME.fullmatch(meta.name)
        prefix, rest = generated.groups() if generated else ("", meta.name)
        name = meta.annotation(KUEUE + "job-owner-name") or rest
        if (gvk := meta.annotation(KUEUE + "job-owner-gvk")) is not None:
            kinds = [kind_of(*match.groups())] if (match := _GVK.fullmatch(gvk)) else []
        else:
            kinds = [kind for kind in self.owner_kinds if kind.name.lower() == prefix]
        return tuple(OwnerRef(kind, name, uid, from_job_uid_label=True) for kind in kinds or [UNRECOGNISED])


def unreadable_workload(raw: msgspec.Raw, why: str) -> Workload:
    document = decode_json(bytes(raw), dict[str, Any])
    namespace, name, uid = (str(lookup(document, f"metadata.{key}") or "") for key in ("namespace", "name", "uid"))
    return Workload(namespace, name, uid or f"{namespace}/{name}", size=len(raw), unreadable=why)


def _progress(wire: WireWorkload) -> AdmissionProgress | None:
    """Returns how far an unfinished Workload has come, or None for a finished one."""
    status = wire.status or Status()
    if status.true_condition("Finished"):
        return None
    # Older versions of Kueue count requeues, and not evictions.
    requeues = (status.requeue_state and status.requeue_state.count) or 0
    return AdmissionProgress(
        pods=decode_expected_pods(wire),
        conditions=tuple(
            Condition(
                intern(each.type),
                intern(each.status),
                intern(each.reason or ""),
                seconds(each.last_transition_time),
            )
            for each in status.conditions or ()
        ),
        checks=tuple(
            AdmissionCheckState(
                intern(each.name),
                intern(each.state),
                each.retry_count or 0,
                seconds(each.last_transition_time),
            )
            for each in status.admission_checks or ()
        ),
        evictions=max(requeues, sum(each.count for each in status.evictions)),
        preemptions=sum(each.count for each in status.evictions if each.reason == "Preempted"),
        check_evictions=sum(each.count for each in status.evictions if each.reason == "AdmissionCheck"),
        gated=bool(wire.metadata.annotation(KUEUE + "admission-gated-by")),
        scheduling=decode_scheduling(wire),
    )
