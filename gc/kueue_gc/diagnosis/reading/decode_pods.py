"""Turns the JSON of pods and Events into the records that the diagnosis of an admitted job reads.

A container's termination message is never decoded, because it can hold the end of its log.
"""

from sys import intern

import msgspec

from kueue_gc.api.wire import Time, Wire
from kueue_gc.cluster.decode.metadata import KUEUE, Metadata, kind_of, seconds
from kueue_gc.cluster.decode.owner import CONTROLLER_UID, GROUP_NAME
from kueue_gc.core.records import CUT, WORKLOAD
from kueue_gc.diagnosis.rules.pods.evidence import NAME_LABELS, PULLING, Container, Event, Exit, Pod, link

_LONGEST_MESSAGE = 500
_LONGEST_REASON = 60
_ODD = (msgspec.DecodeError, ValueError, OverflowError, RecursionError)


class _State(Wire):
    reason: str = ""
    exit_code: int = 0
    started_at: Time | None = None
    finished_at: Time | None = None


class _Waiting(Wire):
    reason: str = ""
    message: str = ""


class _States(Wire):
    waiting: _Waiting | None = None
    running: _State | None = None
    terminated: _State | None = None


class _ContainerStatus(Wire):
    name: str
    ready: bool = False
    restart_count: int = 0
    state: _States | None = None
    last_state: _States | None = None


class _Condition(Wire):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None


class _Status(Wire):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    container_statuses: list[_ContainerStatus] | None = None


class _Named(Wire):
    name: str = ""


class _Subject(_Named):
    api_version: str = ""
    kind: str = "Object"
    uid: str = ""


class _Volume(Wire):
    name: str = ""
    empty_dir: _Named | None = None

    @property
    def can_fail(self) -> bool:
        return self.empty_dir is None and not self.name.startswith("kube-api-access-")


class _Spec(Wire):
    node_name: str = ""
    scheduling_gates: list[_Named] | None = None
    volumes: list[_Volume] | None = None


class _Pod(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class _Series(Wire):
    last_observed_time: Time | None = None


class _EventMetadata(Wire):
    name: str
    namespace: str = ""
    creation_timestamp: Time | None = None


class _Event(Wire):
    """A dump may hold an Event of either API group, and events.k8s.io has its own names for several fields."""

    metadata: _EventMetadata
    type: str = "Warning"
    reason: str = ""
    involved_object: _Subject | None = None
    regarding: _Subject | None = None
    message: str = ""
    note: str = ""
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    deprecated_last_timestamp: Time | None = None
    event_time: Time | None = None
    series: _Series | None = None


def decode_pod(raw: msgspec.Raw) -> Pod | None:
    """Returns None for a pod that cannot be read."""
    try:
        return _pod(msgspec.json.decode(raw, type=_Pod))
    except _ODD:
        return None


def decode_event(raw: msgspec.Raw) -> Event | None:
    """Returns None for an Event that cannot be read. One that no diagnosis uses keeps only its namespace."""
    try:
        event = msgspec.json.decode(raw, type=_Event)
    except _ODD:
        return None
    meta, about = event.metadata, event.involved_object or event.regarding
    if not about or not about.uid or (event.type != "Warning" and event.reason != PULLING):
        return Event("", meta.namespace)
    first_at = seconds(event.first_timestamp or event.event_time or meta.creation_timestamp) or 0
    last = (event.series and event.series.last_observed_time) or event.last_timestamp or event.deprecated_last_timestamp
    return Event(
        uid=meta.name,  # A trimmed dump may lack the UID, and the name is as unique within a namespace.
        namespace=intern(meta.namespace),
        about_kind=kind_of(_cut(about.api_version), _cut(about.kind, _LONGEST_REASON)),
        about_name=_cut(about.name),
        about_uid=about.uid,
        reason=intern(_cut(event.reason, _LONGEST_REASON)),
        message=_cut(event.message or event.note),
        first_at=first_at,
        last_at=seconds(last) or first_at,
    )


def _pod(wire: _Pod) -> Pod:
    meta, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    conditions = {each.type: each for each in status.conditions or ()}
    true = {name for name, each in conditions.items() if each.status == "True"}
    created_at = seconds(meta.creation_timestamp) or 0
    steps = (conditions[name] for name in ("PodScheduled", "Initialized", "Ready") if name in conditions)
    scheduled = conditions.get("PodScheduled")
    refused = scheduled if scheduled and scheduled.status == "False" and scheduled.reason != "SchedulingGated" else None
    statuses = [(each, True) for each in status.init_container_statuses or ()]
    statuses += [(each, False) for each in status.container_statuses or ()]
    has_volume = any(each.can_fail for each in spec.volumes or ())
    return Pod(
        namespace=intern(meta.namespace),
        name=meta.name,
        uid=meta.uid,
        links=_links(meta),
        phase=intern(status.phase),
        ready="Ready" in true or (status.phase == "Running" and "Ready" not in conditions and not statuses),
        created_at=created_at,
        changed_at=max([created_at, *(seconds(each.last_transition_time) or 0 for each in steps)]),
        deleted_at=seconds(meta.deletion_timestamp),
        node=_cut(spec.node_name),
        reason=_cut(status.reason, _LONGEST_REASON),
        message=_cut(status.message),
        unschedulable=_cut(refused.message or refused.reason or "") if refused else None,
        gates=tuple(_cut(each.name, _LONGEST_REASON) for each in (spec.scheduling_gates or [])[:3]),
        may_wait_for_volume=has_volume and "PodReadyToStartContainers" not in true,
        containers=tuple(
            _container(each, is_init) for each, is_init in statuses if each.restart_count or not each.ready
        ),
    )


def _links(meta: Metadata) -> tuple[str, ...]:
    workloads = (meta.annotation(KUEUE + "workload"), meta.annotation(GROUP_NAME), meta.label(GROUP_NAME))
    links = {meta.uid, *(ref.uid for ref in meta.owner_references or ())}
    links.update(uid for key in CONTROLLER_UID if (uid := meta.label(key)))
    links.update(link(WORKLOAD.name, _cut(name)) for name in workloads if name)
    links.update(link(kind, name) for kind, key in NAME_LABELS.items() if (name := meta.label(key)))
    return tuple(links)


def _container(status: _ContainerStatus, is_init: bool) -> Container:
    state = status.state or _States()
    waiting, end = state.waiting or _Waiting(), state.terminated or (status.last_state or _States()).terminated
    return Container(
        name=status.name,
        is_init=is_init,
        ready=status.ready,
        restarts=status.restart_count,
        waiting_reason=_cut(waiting.reason, _LONGEST_REASON),
        waiting_message=_cut(waiting.message),
        running_since=(seconds(state.running.started_at) or 1.0) if state.running else None,
        has_exited=state.terminated is not None,
        last_exit=_exit(end) if end else None,
    )


def _exit(end: _State) -> Exit:
    return Exit(end.exit_code, _cut(end.reason, _LONGEST_REASON), seconds(end.started_at), seconds(end.finished_at))


def _cut(text: str, longest: int = _LONGEST_MESSAGE) -> str:
    """Puts a text on one line and shortens it."""
    text = " ".join(text.split())
    return text if len(text) <= longest else text[:longest] + CUT
