"""Decodes the parts of a Workload that only the diagnosis of a wait reads.

If one of them is odd, the result is blank and nothing fails.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from kueue_gc.api.wire import Time
from kueue_gc.cluster.decode.metadata import Metadata, seconds
from kueue_gc.cluster.decode.workload_wire import (
    Condition,
    PodSet,
    ResourceRequest,
    Spec,
    Status,
    WireWorkload,
    parse_detail,
)
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.records import CUT, Scheduling

K = TypeVar("K", str, tuple[str, str])

_LONGEST_MESSAGE = 2000  # This is enough for a dozen flavors. Kueue allows 32,768 characters.
_LONGEST_NOTE = 300
_LONGEST_KEY = 317  # This fits a namespace, a slash and a name.
_REPLACES = "kueue.x-k8s.io/workload-slice-replacement-for"
_ORDINARY_ENDS = ("Succeeded", "Failed", "SUCCEEDED", "FAILED", "JobFinished", "JobSetFinished", "OwnerNotFound")
_PREEMPTOR = re.compile(r"accommodate a workload \(UID: ([\w-]{1,64})")
_ODD = (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError)


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """Returns an equal value that was seen lately, if there is one, so that records share one object."""
    return value


def decode_scheduling(wire: WireWorkload) -> Scheduling:
    try:
        scheduling: Scheduling = _shared(_scheduling(wire.metadata, wire.spec or Spec(), wire.status or Status()))
    except _ODD:
        return Scheduling(least_share=Decimal(0))  # With a share of zero, it is never called too large.
    return scheduling


def decode_finish_message(finished: Condition) -> str:
    """Returns why Kueue gave a Workload up. For an ordinary end it returns nothing, to save memory."""
    if finished.reason in _ORDINARY_ENDS:
        return ""
    try:
        return _cut(parse_detail(finished.message, str), _LONGEST_NOTE)
    except _ODD:
        return ""


def _scheduling(meta: Metadata, spec: Spec, status: Status) -> Scheduling:
    pod_sets, message, deactivation, preemptor = spec.pod_sets or [], "", "", ""
    for each in status.conditions or ():
        if (each.type, each.status) == ("QuotaReserved", "False"):
            message = _cut(parse_detail(each.message, str), _LONGEST_MESSAGE)
        elif (each.type, each.status) == ("Evicted", "True") and "DueTo" in (each.reason or ""):
            deactivation = _cut(parse_detail(each.message, str), _LONGEST_NOTE)
        elif "Preempted" in (each.type, each.reason) and each.type != "Requeued":  # Requeued keeps the first one.
            found = _PREEMPTOR.search(parse_detail(each.message, str) or "")
            preemptor = found[1] if found else preemptor
    granted = _totals(
        ((flavors.get(resource, ""), resource), amount)
        for each in status.assignments
        for flavors in [parse_detail(each.flavors, dict[str, str]) or {}]
        for resource, amount in (each.resource_usage or {}).items()
    )
    requests = parse_detail(status.resource_requests, list[ResourceRequest]) or ()
    asked = _totals(item for each in requests for item in (each.resources or {}).items())
    checks = ((each.name, parse_detail(each.message, str)) for each in status.admission_checks or ())
    counts = ((parse_detail(each.min_count, int), each.count) for each in pod_sets)
    delays = (parse_detail(each.delayed_topology_request, str) for each in status.assignments)
    shares = (Decimal(least) / count for least, count in counts if least is not None and count)
    return Scheduling(
        message=message,
        deactivation=deactivation,
        check_messages=tuple((name, _cut(text, _LONGEST_NOTE)) for name, text in checks if text),
        priority=parse_detail(spec.priority, int) or 0,
        shape=hash(msgspec.json.encode([_shape(each) for each in pod_sets])),
        pod_sets=len(pod_sets),
        least_share=min(shares, default=_WHOLE),
        requests=_shared(tuple(asked.items())),
        granted=_shared(tuple((*key, amount) for key, amount in granted.items())),
        has_claims=any(parse_detail(each.pod.resource_claims, list[msgspec.Raw]) for each in pod_sets),
        topology_is_delayed="Pending" in delays,
        replaces="" if status.admission else _cut(meta.annotation(_REPLACES), _LONGEST_KEY),
        preemptor=preemptor,
        requeue_at=_end_of_backoff(status),
    )


def _end_of_backoff(status: Status) -> float | None:
    """Kueue leaves `requeueAt` in place after a back-off, so it counts only while the Workload is not requeued."""
    kept_out = any((each.type, each.status) == ("Requeued", "False") for each in status.conditions or ())
    return seconds(parse_detail(status.requeue_state.requeue_at, Time)) if kept_out and status.requeue_state else None


def _shape(pod_set: PodSet) -> tuple[object, ...]:
    """Returns the parts of a pod set that decide where its pods fit. Its name and its images are not among them."""
    pod = pod_set.pod
    return (
        (pod_set.count, pod_set.min_count, pod_set.topology_request),
        [each.resources for each in pod.containers or ()],
        [each.resources for each in pod.init_containers or ()],
        (pod.node_selector, pod.tolerations, pod.affinity, pod.resource_claims, pod.resources, pod.runtime_class_name),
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
