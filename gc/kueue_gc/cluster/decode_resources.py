"""Adds up the resources that a Workload asks for, and those that it was granted.

Most Workloads have one of a few shapes, so the totals are cached, and equal Workloads share one result. A quantity
that cannot be parsed is left out, because no decision depends on it.
"""

from collections import Counter
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

import msgspec

from kueue_gc.cluster.workload_wire import Assignment, PodSet, PodSpec, Resources, parse_detail
from kueue_gc.core.quantities import parse_quantity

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
