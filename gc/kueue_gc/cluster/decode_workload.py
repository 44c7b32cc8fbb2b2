"""A Workload's JSON, v1beta1 or v1beta2, straight into its slim record."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from sys import intern
from typing import Any, Self

import msgspec

from kueue_gc.api.nesting import decode_json
from kueue_gc.api.wire import Time, Wire
from kueue_gc.cluster.decode_scheduling import decode_scheduling
from kueue_gc.cluster.metadata import KUEUE, Metadata, kind_of, seconds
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

_GVK = re.compile(r"(\S*), Kind=(\w+)")
_GENERATED_NAME = re.compile(r"([a-z0-9]+)-(.+)-[0-9a-f]{5}")  # the kind, the owner's name, a hash


class _Resources(Wire):
    requests: dict[str, str | float] | None = None
    limits: dict[str, str | float] | None = None


class _Container(Wire):
    resources: _Resources | None = None
    restart_policy: str | None = None


class _PodSpec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class _Template(Wire):
    spec: _PodSpec | None = None


class _PodSet(Wire):
    count: int = 1
    template: _Template | None = None


class _Spec(Wire):
    active: bool | None = None
    queue_name: str | None = None
    pod_sets: list[_PodSet] | None = None


class _Condition(Wire):
    type: str
    status: str
    reason: str | None = None
    last_transition_time: Time | None = None


class _Assignment(Wire):
    resource_usage: dict[str, str | float] | None = None


class _Admission(Wire):
    cluster_queue: str | None = None
    pod_set_assignments: list[_Assignment] | None = None


class _Check(Wire):
    name: str
    state: str = ""
    retry_count: int | None = None
    last_transition_time: Time | None = None


class _Eviction(Wire):
    reason: str = ""
    count: int = 0


class _SchedulingStats(Wire):
    evictions: list[_Eviction] | None = None


class _RequeueState(Wire):
    count: int | None = None


class _Status(Wire):
    conditions: list[_Condition] | None = None
    admission: _Admission | None = None
    admission_checks: list[_Check] | None = None
    scheduling_stats: _SchedulingStats | None = None
    requeue_state: _RequeueState | None = None
    accumulated_past_execution_time_seconds: int | None = None
    accumulated_past_exexcution_time_seconds: int | None = None  # as v1beta1 spells it


class _Workload(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Workload).decode
_shared = lru_cache(maxsize=4096)(int)  # equal sizes as one object


@dataclass(frozen=True)
class WorkloadDecoder:
    label_keys: frozenset[str]
    owner_kinds: tuple[Kind, ...]  # those that a name's prefix can stand for

    @classmethod
    def under(cls, policy: Policy) -> Self:
        return cls(policy.label_keys, tuple(policy.owner_rules))

    def __call__(self, raw: msgspec.Raw) -> Workload:
        """Never raises for valid JSON: one odd Workload must not fail its page."""
        try:
            return self._record(_decode(raw), raw)
        except (msgspec.ValidationError, ValueError, OverflowError) as error:
            return unreadable_workload(raw, str(error))

    def _record(self, wire: _Workload, raw: msgspec.Raw) -> Workload:
        meta, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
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
            size=_shared(len(raw)),
            created_at=created_at,
            admitted_at=seconds(admitted.last_transition_time) if admitted else None,
            finished_at=finished_at,
            changed_at=changed_at,
            terminating_since=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
            finish_reason=intern(finished.reason or "") if finished else "",
            active=spec.active is not False,
            holds_quota="QuotaReserved" in true or admitted is not None or status.admission is not None,
            held_by_kueue=KUEUE_FINALIZER in (meta.finalizers or ()),
            worker_copy=meta.label(KUEUE + "multikueue-origin") is not None,
            pod_group=meta.annotation(KUEUE + "is-group-workload") == "true"
            or sum(ref.kind == POD for ref in owners) > 1,
            owners=owners,
            job_uid=owners[0].uid if owners and owners[0].uid == job_uid else job_uid,  # one string, not two
            local_queue=intern(spec.queue_name) if spec.queue_name else None,
            cluster_queue=intern(cluster_queue) if cluster_queue else None,
            labels=meta.labels_among(self.label_keys),
            annotations=meta.overrides(),
            requests=_requests(msgspec.json.encode(spec.pod_sets or [])),
            granted=_granted(msgspec.json.encode((status.admission and status.admission.pod_set_assignments) or [])),
            past_run_seconds=past or 0,
            progress=None if finished else _progress(meta, status, raw),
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


def _progress(meta: Metadata, status: _Status, raw: msgspec.Raw) -> AdmissionProgress:
    evictions = (status.scheduling_stats and status.scheduling_stats.evictions) or ()
    requeues = (status.requeue_state and status.requeue_state.count) or 0  # all that older versions count
    return AdmissionProgress(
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
        evictions=max(requeues, sum(each.count for each in evictions)),
        check_evictions=sum(each.count for each in evictions if each.reason == "AdmissionCheck"),
        gated=bool(meta.annotation(KUEUE + "admission-gated-by")),
        scheduling=decode_scheduling(raw),
    )


@lru_cache(maxsize=4096)
def _requests(pod_sets: bytes) -> tuple[tuple[str, Decimal], ...]:
    """What all its pods ask for together. Most Workloads share a few shapes, and so one result."""
    total: Counter[str] = Counter()
    for pod_set in msgspec.json.decode(pod_sets, type=list[_PodSet]):
        spec = (pod_set.template and pod_set.template.spec) or _PodSpec()
        running, starting = Counter[str](), Counter[str]()
        for container in spec.init_containers or ():
            if container.restart_policy == "Always":  # a sidecar
                running += _asked(container)
            else:
                starting |= running + _asked(container)
        for container in spec.containers or ():
            running += _asked(container)
        total.update({name: amount * pod_set.count for name, amount in (running | starting).items()})
    return tuple((name, Decimal(nanos) / _NANO) for name, nanos in sorted(total.items()))


@lru_cache(maxsize=4096)
def _granted(assignments: bytes) -> tuple[tuple[str, Decimal], ...]:
    total: dict[str, Decimal] = {}
    for assignment in msgspec.json.decode(assignments, type=list[_Assignment]):
        for name, quantity in (assignment.resource_usage or {}).items():
            with suppress(ValueError):  # no decision depends on it
                total[name] = total.get(name, 0) + parse_quantity(quantity)
    return tuple(sorted(total.items()))


_NANO = 10**9


def _asked(container: _Container) -> Counter[str]:
    """In billionths. A limit stands in for a missing request, as it does for the scheduler."""
    resources = container.resources or _Resources()
    asked: Counter[str] = Counter()
    for name, quantity in {**(resources.limits or {}), **(resources.requests or {})}.items():
        with suppress(ValueError):  # no decision depends on it
            asked[name] = int(parse_quantity(quantity) * _NANO)
    return asked
