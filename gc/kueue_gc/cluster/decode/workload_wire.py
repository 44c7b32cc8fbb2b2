"""The wire format of a Workload, in v1beta1 and v1beta2, as far as anything here reads it.

A field with a precise type is checked when the Workload is parsed, and an odd value there makes the Workload
unreadable, so that it is kept. A field that only history or the audit reads is a `Detail` instead. It stays as JSON
until its reader calls `parse_detail`, so an odd value there fails only that reader and never affects a decision.

A container's env, command and arguments are not declared, because they hold secrets.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeAlias, TypeVar

import msgspec

from kueue_gc.api.wire import Time, Wire
from kueue_gc.cluster.decode.metadata import Metadata

T = TypeVar("T")

Detail: TypeAlias = msgspec.Raw
Quantities: TypeAlias = dict[str, str | float]

_ABSENT = msgspec.Raw(b"null")


class Resources(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None
    claims: Detail = _ABSENT


class Container(Wire):
    resources: Resources | None = None
    restart_policy: str | None = None
    image: Detail = _ABSENT


class PodSpec(Wire):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    node_selector: Detail = _ABSENT
    tolerations: Detail = _ABSENT
    affinity: Detail = _ABSENT
    resource_claims: Detail = _ABSENT
    resources: Detail = _ABSENT
    runtime_class_name: Detail = _ABSENT


class Template(Wire):
    spec: PodSpec | None = None


class PodSet(Wire):
    count: int = 1
    template: Template | None = None
    name: Detail = _ABSENT
    min_count: Detail = _ABSENT
    topology_request: Detail = _ABSENT

    @property
    def pod(self) -> PodSpec:
        return (self.template and self.template.spec) or PodSpec()


class Spec(Wire):
    active: bool | None = None
    queue_name: str | None = None
    pod_sets: list[PodSet] | None = None
    priority: Detail = _ABSENT


class Condition(Wire):
    type: str
    status: str
    reason: str | None = None
    last_transition_time: Time | None = None
    message: Detail = _ABSENT


class Assignment(Wire):
    resource_usage: Quantities | None = None
    name: Detail = _ABSENT
    count: Detail = _ABSENT
    flavors: Detail = _ABSENT
    delayed_topology_request: Detail = _ABSENT


class Admission(Wire):
    cluster_queue: str | None = None
    pod_set_assignments: list[Assignment] | None = None


class Check(Wire):
    name: str
    state: str = ""
    retry_count: int | None = None
    last_transition_time: Time | None = None
    message: Detail = _ABSENT


class Eviction(Wire):
    reason: str = ""
    count: int = 0


class SchedulingStats(Wire):
    evictions: list[Eviction] | None = None


class RequeueState(Wire):
    count: int | None = None
    requeue_at: Detail = _ABSENT


class ReclaimablePods(Wire):
    name: str = "main"
    count: int = 0


class UnhealthyNode(Wire):
    name: str


class ResourceRequest(Wire):
    resources: Quantities | None = None


class Status(Wire):
    conditions: list[Condition] | None = None
    admission: Admission | None = None
    admission_checks: list[Check] | None = None
    scheduling_stats: SchedulingStats | None = None
    requeue_state: RequeueState | None = None
    accumulated_past_execution_time_seconds: int | None = None
    accumulated_past_exexcution_time_seconds: int | None = None  # This is how v1beta1 spells it.
    reclaimable_pods: Detail = _ABSENT  # It holds a list of ReclaimablePods.
    resource_requests: Detail = _ABSENT  # It holds a list of ResourceRequest.
    cluster_name: Detail = _ABSENT
    unhealthy_nodes: Detail = _ABSENT  # It holds a list of UnhealthyNode.

    @property
    def assignments(self) -> list[Assignment]:
        return (self.admission and self.admission.pod_set_assignments) or []

    @property
    def evictions(self) -> list[Eviction]:
        return (self.scheduling_stats and self.scheduling_stats.evictions) or []

    def true_condition(self, name: str) -> Condition | None:
        return next((each for each in self.conditions or () if each.type == name and each.status == "True"), None)


class WireWorkload(Wire):
    metadata: Metadata
    spec: Spec | None = None
    status: Status | None = None


def parse_workload(raw: msgspec.Raw) -> WireWorkload:
    """Parses a Workload's JSON. Callers may share the result, and must not change it.

    A watch's cache and then history are given the same event, one after the other, so remembering the latest result
    lets them share one parse. A listed Workload is parsed by each, because keeping a whole page parsed costs memory.
    """
    return _parse_remembering_the_latest(bytes(raw))


_parse_remembering_the_latest = lru_cache(maxsize=1)(msgspec.json.Decoder(WireWorkload).decode)


def parse_detail(detail: Detail, expected: type[T]) -> T | None:
    """Returns None for a field that is absent or null, and raises msgspec.ValidationError for one of another type."""
    value: T | None = None if detail is _ABSENT else _decoder_of(expected)(detail)  # type: ignore[arg-type]
    return value


@cache
def _decoder_of(expected: Any) -> Callable[[Detail], Any]:
    return msgspec.json.Decoder(expected | None).decode
