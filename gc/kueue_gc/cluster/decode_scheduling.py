"""The parts of Workloads and owners that only the diagnosis of a wait reads. An odd one is blank, and fails nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from kueue_gc.api.wire import Wire
from kueue_gc.cluster.metadata import KUEUE
from kueue_gc.core.owner_rules import lookup
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.scheduling import CUT, NotStarted, Scheduling

K = TypeVar("K", str, tuple[str, str])

_LONGEST_MESSAGE = 2000  # a dozen flavors' worth; Kueue allows 32,768
_LONGEST_NOTE = 300
_ODD = (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError)


class _Container(Wire):
    resources: msgspec.Raw = msgspec.Raw(b"null")


class _PodSpec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    node_selector: msgspec.Raw = msgspec.Raw(b"null")
    tolerations: msgspec.Raw = msgspec.Raw(b"null")
    affinity: msgspec.Raw = msgspec.Raw(b"null")
    resource_claims: msgspec.Raw = msgspec.Raw(b"null")
    resources: msgspec.Raw = msgspec.Raw(b"null")
    runtime_class_name: str | None = None


class _Template(Wire):
    spec: _PodSpec | None = None


class _PodSet(Wire):
    count: int = 1
    min_count: int | None = None
    topology_request: msgspec.Raw = msgspec.Raw(b"null")
    template: _Template | None = None


class _Spec(Wire):
    priority: int | None = None
    pod_sets: list[_PodSet] | None = None


class _Condition(Wire):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None


class _Check(Wire):
    name: str
    message: str | None = None


class _Assignment(Wire):
    flavors: dict[str, str] | None = None
    resource_usage: dict[str, str | float] | None = None


class _Admission(Wire):
    pod_set_assignments: list[_Assignment] | None = None


class _Request(Wire):
    resources: dict[str, str | float] | None = None


class _Status(Wire):
    conditions: list[_Condition] | None = None
    admission: _Admission | None = None
    admission_checks: list[_Check] | None = None
    resource_requests: list[_Request] | None = None


class _Workload(Wire):
    spec: _Spec | None = None
    status: _Status | None = None


_decode_workload = msgspec.json.Decoder(_Workload).decode


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """The first of the equal values that were seen lately."""
    return value


def decode_scheduling(raw: msgspec.Raw) -> Scheduling:
    try:
        wire = _decode_workload(raw)
        scheduling: Scheduling = _shared(_scheduling(wire.spec or _Spec(), wire.status or _Status()))
    except _ODD:
        return Scheduling(least_share=Decimal(0))  # so that no figure can call it too large
    return scheduling


def _scheduling(spec: _Spec, status: _Status) -> Scheduling:
    pod_sets, message, deactivation = spec.pod_sets or [], "", ""
    for each in status.conditions or ():
        if (each.type, each.status) == ("QuotaReserved", "False"):
            message = _cut(each.message, _LONGEST_MESSAGE)
        elif (each.type, each.status) == ("Evicted", "True") and "DueTo" in (each.reason or ""):
            deactivation = _cut(each.message, _LONGEST_NOTE)
    granted = _totals(
        (((each.flavors or {}).get(resource, ""), resource), amount)
        for each in (status.admission and status.admission.pod_set_assignments) or ()
        for resource, amount in (each.resource_usage or {}).items()
    )
    asked = _totals(item for each in status.resource_requests or () for item in (each.resources or {}).items())
    checks = (each for each in status.admission_checks or () if each.message)
    shares = (Decimal(each.min_count) / each.count for each in pod_sets if each.min_count is not None and each.count)
    return Scheduling(
        message=message,
        deactivation=deactivation,
        check_messages=tuple((each.name, _cut(each.message, _LONGEST_NOTE)) for each in checks),
        priority=spec.priority or 0,
        shape=hash(msgspec.json.encode(pod_sets)),
        pod_sets=len(pod_sets),
        least_share=min(shares, default=_WHOLE),
        requests=_shared(tuple(asked.items())),
        granted=_shared(tuple((*key, amount) for key, amount in granted.items())),
    )


_WHOLE = Decimal(1)
_quantity = lru_cache(maxsize=1024)(parse_quantity)


def _totals(amounts: Iterable[tuple[K, str | float]]) -> Mapping[K, Decimal]:
    totals: defaultdict[K, Decimal] = defaultdict(Decimal)
    for key, amount in amounts:
        totals[key] += _quantity(amount)
    return totals


def _cut(text: str | None, longest: int) -> str:
    text = text or ""
    kept: str = _shared(text if len(text) <= longest else text[:longest] + CUT)
    return kept


class _Named(Wire):
    name: str = ""


class _RunPolicy(Wire):
    suspend: bool | None = None


class _OwnerSpec(Wire):
    suspend: bool | None = None
    run_policy: _RunPolicy | None = None  # Kubeflow's kinds
    scheduling_gates: list[_Named] | None = None  # a Pod


_decode_owner_spec = msgspec.json.Decoder(_OwnerSpec).decode


def decode_not_started(spec: msgspec.Raw | None, status: Any) -> NotStarted | None:
    """For an owner that is not done."""
    if lookup(status, "jobDeploymentStatus") == "ValidationFailed":
        return NotStarted.INVALID
    try:
        wire = _decode_owner_spec(spec or b"{}")
    except _ODD:
        return None
    if wire.suspend or (wire.run_policy and wire.run_policy.suspend):
        return NotStarted.SUSPENDED
    return NotStarted.GATED if any(gate.name == KUEUE + "admission" for gate in wire.scheduling_gates or ()) else None
