"""Turns the JSON of owners, pods and Namespaces into their slim records."""

import re
from dataclasses import dataclass
from sys import intern
from typing import Any, Self

import msgspec

from kueue_gc.api.wire import Required, Wire, decode_json
from kueue_gc.cluster.decode.metadata import KUEUE, Metadata, Object
from kueue_gc.cluster.decode.progress import NO_PROGRESS, decode_job_progress
from kueue_gc.core.durations import parse_time
from kueue_gc.core.owner_rules import OwnerRule, lookup
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, Kind, Namespace, Owner, PodFacts, State

GROUP_NAME = KUEUE + "pod-group-name"
CONTROLLER_UID = ("batch.kubernetes.io/controller-uid", "controller-uid")

_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_metadata = msgspec.json.Decoder(Metadata).decode


@dataclass(frozen=True)
class OwnerDecoder:
    """Decodes owners of one kind. An odd one raises msgspec.ValidationError, and `unreadable` then stands in."""

    kind: Kind
    rule: OwnerRule | None
    label_keys: frozenset[str]

    @classmethod
    def under(cls, policy: Policy, kind: Kind) -> Self:
        return cls(kind, policy.owner_rules.get(kind), policy.label_keys)

    @property
    def metadata_is_enough(self) -> bool:
        return not (self.rule and self.rule.reads)

    def __call__(self, raw: msgspec.Raw) -> Owner:
        return self.with_own_state(raw)[0]

    def with_own_state(self, raw: msgspec.Raw) -> tuple[Owner, State]:
        """Returns the record, and also the state in the owner's status, which the record hides during a delete."""
        parts = _decode_parts(raw)
        meta = _decode_metadata(parts.get("metadata", b"null"))
        wanted = self.rule.reads if self.rule else ()
        document = {name: msgspec.json.decode(parts[name]) for name in wanted if name in parts}
        state = self.rule.state(document) if self.rule else State.UNKNOWN
        pod = _pod_facts(meta, live=not state.done) if self.kind == POD else None
        if pod and meta.annotation(KUEUE + "pod-group-serving") == "true":
            state = State.RUNNING
        cron_job = next((ref.name for ref in meta.owner_references or () if ref.kind == "CronJob"), None)
        return Owner(
            namespace=intern(meta.namespace),
            name="" if state.done and not pod else meta.name,
            uid=meta.uid,
            state=State.TERMINATING if meta.deletion_timestamp else state,
            ended_at=_ended_at(document.get("status")) if state.done else None,
            labels=meta.labels_among(self.label_keys),
            annotations=meta.overrides(),
            cron_job=cron_job and intern(cron_job),
            pod=pod,
            progress=NO_PROGRESS if state.done else decode_job_progress(self.kind, meta, parts, document.get("status")),
        ), state

    def unreadable(self, raw: msgspec.Raw, why: str) -> Owner:
        """An owner that cannot be read still exists. Such a pod counts as live, in whatever group it names."""
        meta = _bare_metadata(raw)
        pod = _pod_facts(meta, live=True) if self.kind == POD else None
        return Owner(intern(meta.namespace), meta.name, meta.uid, State.UNKNOWN, pod=pod, unreadable=why)


class _BareMetadata(Wire):
    name: Required
    uid: Required
    namespace: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Bare(Wire):
    metadata: _BareMetadata


def _bare_metadata(raw: msgspec.Raw) -> Metadata:
    return Metadata(**msgspec.structs.asdict(decode_json(bytes(raw), _Bare).metadata))


def _pod_facts(meta: Metadata, live: bool) -> PodFacts:
    size = meta.annotation(KUEUE + "pod-group-total-count") or ""
    return PodFacts(
        live=live,
        workload=meta.annotation(KUEUE + "workload"),
        job_uids=tuple(filter(None, {meta.label(key) for key in CONTROLLER_UID})),
        group=meta.annotation(GROUP_NAME) or meta.label(GROUP_NAME),
        group_size=int(size) if re.fullmatch("[0-9]{1,9}", size) else None,
        fast_admission=meta.annotation(KUEUE + "pod-group-fast-admission") == "true",
        retriable=meta.annotation(KUEUE + "retriable-in-group") != "false",
    )


def _ended_at(status: Any) -> float | None:
    """Returns the latest time in a finished object's status. Kinds differ in where they put it."""
    times = [lookup(status, key) for key in ("completionTime", "endTime", "terminationTime")]
    for key, path in (("conditions", "lastTransitionTime"), ("containerStatuses", "state.terminated.finishedAt")):
        if isinstance(entries := lookup(status, key), list):
            times += [lookup(entry, path) for entry in entries]
    try:
        return parse_time(max([each for each in times if isinstance(each, str)], default=""))
    except (ValueError, OverflowError):
        return None


def decode_namespace(raw: msgspec.Raw) -> Namespace:
    meta = msgspec.json.decode(raw, type=Object).metadata
    # The API server always sets this label, but a dump may have been trimmed of it.
    labels = {"kubernetes.io/metadata.name": meta.name, **(meta.labels or {})}
    return Namespace(meta.name, meta.uid, meta.overrides(), labels=labels)


def unreadable_namespace(raw: msgspec.Raw, why: str) -> Namespace:
    meta = _bare_metadata(raw)
    return Namespace(meta.name, meta.uid, unreadable=why)
