"""The JSON of a Workload, v1beta1 or v1beta2, or of an owner, into what history takes from it.

Of a pod template, only the images and resources are ever decoded. Its env, command and arguments hold secrets.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Self

import msgspec

from kueue_gc.api.nesting import decode_json
from kueue_gc.api.wire import Time, Wire
from kueue_gc.cluster.decode_owner import OwnerDecoder
from kueue_gc.cluster.decode_workload import WorkloadDecoder
from kueue_gc.cluster.metadata import KUEUE, Metadata, seconds
from kueue_gc.core.policy import Policy
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.records import WORKLOAD, State
from kueue_gc.history.lives.life import Amount, LifeOutcome
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion

_LONGEST_TEXT = 300
_PREEMPTOR = re.compile(r"\(UID: ([-\w]{1,64})")
_WORKER = re.compile(r'The workload (?:got reservation|was admitted) on "([^"]+)"')  # before status.clusterName


class _Container(Wire):
    image: str | None = None


class _PodSpec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class _Template(Wire):
    spec: _PodSpec | None = None


class _PodSet(Wire):
    name: str = "main"
    count: int = 1
    template: _Template | None = None


class _Spec(Wire):
    pod_sets: list[_PodSet] | None = None
    priority: int | None = None


class _Condition(Wire):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None


class _Assignment(Wire):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] | None = None
    resource_usage: dict[str, str | float] | None = None


class _Admission(Wire):
    pod_set_assignments: list[_Assignment] | None = None


class _Count(Wire):
    name: str = "main"
    reason: str = ""
    count: int = 0


class _SchedulingStats(Wire):
    evictions: list[_Count] | None = None


class _Check(Wire):
    message: str | None = None


class _Status(Wire):
    conditions: list[_Condition] | None = None
    admission: _Admission | None = None
    admission_checks: list[_Check] | None = None
    reclaimable_pods: list[_Count] | None = None
    scheduling_stats: _SchedulingStats | None = None
    cluster_name: str | None = None


class _Workload(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


@dataclass(frozen=True)
class VersionDecoder:
    """Raises ValueError for a Workload that cannot be read."""

    basics: WorkloadDecoder

    @classmethod
    def under(cls, policy: Policy, label_keys: frozenset[str]) -> Self:
        return cls(replace(WorkloadDecoder.under(policy), label_keys=label_keys))

    def __call__(self, raw: msgspec.Raw) -> WorkloadVersion:
        workload = self.basics(raw)
        if workload.unreadable:
            raise ValueError(workload.unreadable)
        wire = decode_json(bytes(raw), _Workload)
        spec, status = wire.spec or _Spec(), wire.status or _Status()
        conditions = {each.type: each for each in status.conditions or ()}
        admitted, evicted, preempted = (conditions.get(name) for name in ("Admitted", "Evicted", "Preempted"))
        counts = {each.name: each.count for each in spec.pod_sets or ()}
        reclaimable = {each.name: each.count for each in status.reclaimable_pods or ()}
        left = {name: max(0, count - reclaimable.get(name, 0)) for name, count in counts.items()}
        assignments = (status.admission and status.admission.pod_set_assignments) or []
        evictions: dict[str, int] = {}
        for each in (status.scheduling_stats and status.scheduling_stats.evictions) or ():
            reason = _text(each.reason) or ""
            evictions[reason] = evictions.get(reason, 0) + each.count
        preemptor = _PREEMPTOR.search(" ".join(each.message or "" for each in (evicted, preempted) if each))
        main = workload.main_owner
        return WorkloadVersion(
            uid=workload.uid,
            namespace=workload.namespace,
            name=workload.name,
            resource_version=workload.resource_version,
            created_at=workload.created_at,
            owners=(main, *(ref for ref in workload.owners if ref is not main)) if main else (),
            pod_group=workload.pod_group,
            local_queue=workload.local_queue,
            cluster_queue=workload.cluster_queue,
            priority=spec.priority,
            labels=workload.labels,
            images=_images(spec),
            requests=tuple(Amount(name, None, float(amount)) for name, amount in workload.requests),
            pods=sum(left.values()),
            admitted=workload.admitted_at is not None,
            admitted_changed_at=seconds(admitted.last_transition_time) if admitted else None,
            granted=_usage(assignments, counts, {}),
            held=_usage(assignments, counts, left),
            past_seconds=workload.past_run_seconds,
            evictions=evictions,
            eviction=_text(evicted.reason) if evicted and evicted.status == "True" else None,
            preemptor_uid=preemptor[1] if preemptor else None,
            finished_at=workload.finished_at,
            finish_reason=workload.finish_reason,
            message=_message(conditions),
            deleted_at=workload.terminating_since,
            variant=any(ref.kind == WORKLOAD for ref in workload.owners),
            worker_copy=workload.worker_copy,
            delegated_to=_worker(status),
            replaces=_text((wire.metadata.annotation(KUEUE + "workload-slice-replacement-for") or "").split("/")[-1]),
        )


def _text(text: str | None) -> str | None:
    """PostgreSQL refuses a NUL, and would refuse the whole batch with it."""
    return text[:_LONGEST_TEXT].replace("\0", "") if text else None


def _images(spec: _Spec) -> tuple[str, ...]:
    pods = (each.template.spec for each in spec.pod_sets or () if each.template and each.template.spec)
    images = (_text(each.image) for pod in pods for each in (*(pod.containers or ()), *(pod.init_containers or ())))
    return tuple(dict.fromkeys(filter(None, images)))


def _usage(assignments: list[_Assignment], counts: dict[str, int], left: dict[str, int]) -> tuple[Amount, ...]:
    """As Kueue counts it. An admission made after some pods were done has left them out already."""
    total: dict[tuple[str, str | None], Decimal] = {}
    for each in assignments:
        pods = counts.get(each.name, 1) if each.count is None else each.count
        holding = min(pods, left.get(each.name, pods))
        for resource, quantity in (each.resource_usage or {}).items():
            with suppress(ValueError):
                key = (resource, (each.flavors or {}).get(resource))
                amount = _quantity(quantity)
                total[key] = total.get(key, 0) + (amount * holding / pods if holding < pods else amount)
    in_order = sorted(total, key=lambda key: (key[0], key[1] or ""))
    return tuple(Amount(_text(name) or "", _text(flavor), float(total[name, flavor])) for name, flavor in in_order)


_quantity = lru_cache(maxsize=1024)(parse_quantity)


def _message(conditions: dict[str, _Condition]) -> str | None:
    """Kueue's last word: how it finished, or else why it does not run."""
    for name, status in (("Finished", "True"), ("QuotaReserved", "False"), ("Evicted", "True")):
        if name in conditions and conditions[name].status == status:
            return _text(conditions[name].message)
    return None


def _worker(status: _Status) -> str | None:
    named = (_WORKER.match(check.message or "") for check in status.admission_checks or ())
    return _text(status.cluster_name or next((match[1] for match in named if match), None))


_OUTCOMES = {State.SUCCEEDED: LifeOutcome.SUCCEEDED, State.FAILED: LifeOutcome.FAILED}


def decode_owner_report(decoder: OwnerDecoder, raw: msgspec.Raw, deleted: bool) -> tuple[str, str, OwnerReport]:
    """Its namespace and UID too. Raises ValueError for an owner that cannot be read."""
    owner, state = decoder.with_own_state(raw)
    deleted |= owner.state is State.TERMINATING
    outcome = _OUTCOMES.get(state, LifeOutcome.CANCELLED if deleted and state is State.RUNNING else None)
    report = OwnerReport(outcome, owner.ended_at, owner.labels, owner.pod.group_size if owner.pod else None)
    return owner.namespace, owner.uid, report
