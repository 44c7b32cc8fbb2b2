"""Turns the JSON of a Workload, or of an owner, into what history takes from it.

Of a pod template, only the images and resources are ever decoded. Its env, command and arguments hold secrets.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Self

import msgspec

from kueue_gc.cluster.decode.metadata import KUEUE, seconds
from kueue_gc.cluster.decode.owner import OwnerDecoder
from kueue_gc.cluster.decode.workload import WorkloadDecoder
from kueue_gc.cluster.decode.workload_wire import (
    Assignment,
    Check,
    Condition,
    Detail,
    ReclaimablePods,
    Spec,
    Status,
    parse_detail,
    parse_workload,
)
from kueue_gc.core.policy import Policy
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.core.records import WORKLOAD, State
from kueue_gc.history.records.record import ON_HOLD, Amount, RecordOutcome
from kueue_gc.history.records.version import OwnerReport, Readiness, WorkloadVersion
from kueue_gc.history.wording import is_in_bytes

_LONGEST_TEXT = 300
_BACKSLASH_OR_NUL = re.compile(rb"(\\\\)|\\u0000")
_PREEMPTOR = re.compile(r"\(UID: ([-\w]{1,64})")
# Versions of Kueue that lack status.clusterName name the worker only in an admission check's message.
_WORKER = re.compile(r'The workload (?:got reservation|was admitted) on "([^"]+)"')
_BINARY_SUFFIXES = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DEACTIVATED = ("Deactivated", "InactiveWorkload")  # An eviction's reason begins with one of these.


@dataclass(frozen=True)
class VersionDecoder:
    """Decodes one version of a Workload. It raises ValueError or msgspec.DecodeError if that cannot be read."""

    basics: WorkloadDecoder

    @classmethod
    def under(cls, policy: Policy, label_keys: frozenset[str]) -> Self:
        return cls(replace(WorkloadDecoder.under(policy), label_keys=label_keys))

    def __call__(self, raw: msgspec.Raw) -> WorkloadVersion:
        wire = parse_workload(_without_nul(raw))
        workload = self.basics.record(wire)
        spec, status = wire.spec or Spec(), wire.status or Status()
        conditions = {each.type: each for each in status.conditions or ()}
        admitted, evicted, preempted = (conditions.get(name) for name in ("Admitted", "Evicted", "Preempted"))
        counts = {_pod_set_name(each.name): each.count for each in spec.pod_sets or ()}
        reclaimable = {
            each.name: each.count for each in parse_detail(status.reclaimable_pods, list[ReclaimablePods]) or ()
        }
        left = {name: max(0, count - reclaimable.get(name, 0)) for name, count in counts.items()}
        evictions: dict[str, int] = {}
        for each in status.evictions:
            reason = _text(each.reason) or ""
            evictions[reason] = evictions.get(reason, 0) + each.count
        messages = (parse_detail(each.message, str) or "" for each in (evicted, preempted) if each)
        preemptor = _PREEMPTOR.search(" ".join(messages))
        reserved, eviction = conditions.get("QuotaReserved"), status.true_condition("Evicted")
        preemption, requeued = status.true_condition("Preempted"), status.true_condition("Requeued")
        hold = reserved if reserved and reserved.status == "False" and reserved.reason == ON_HOLD else None
        inactive = spec.active is False
        deactivation = eviction if inactive and eviction and (eviction.reason or "").startswith(_DEACTIVATED) else None
        main = workload.main_owner
        is_unadmitted = reserved and reserved.status == "True" and workload.admitted_at is None and not eviction
        early = _check_of_early_worker(status) if is_unadmitted else None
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
            priority=parse_detail(spec.priority, int),
            labels=workload.labels,
            images=_images(spec),
            requests=tuple(Amount(name, None, float(amount)) for name, amount in workload.requests),
            byte_resources=_byte_resources(status.assignments),
            pods=sum(left.values()),
            reserved=reserved is not None and reserved.status == "True",
            reserved_changed_at=_changed_at(reserved),
            admitted=workload.admitted_at is not None,
            admitted_changed_at=_changed_at(admitted),
            granted=_usage(status.assignments, counts, {}),
            held=_usage(status.assignments, counts, left),
            readiness=_readiness(conditions.get("PodsReady")),
            past_seconds=workload.past_run_seconds,
            evictions=evictions,
            eviction=_text(eviction.reason) if eviction else None,
            evicted_at=_changed_at(eviction),
            preemptor_uid=preemptor[1] if preemptor else None,
            preemption_reason=_text(preemption.reason) if preemption else None,
            on_hold=hold is not None,
            stopped=inactive or hold is not None,
            stopped_at=_changed_at(deactivation or hold),
            reactivated_at=_changed_at(requeued) if requeued and requeued.reason == "Reactivated" else None,
            finished_at=workload.finished_at,
            finish_reason=workload.finish_reason,
            message=_why_inactive(deactivation) if inactive and not workload.finished_at else _message(conditions),
            deleted_at=workload.terminating_since,
            variant=any(ref.kind == WORKLOAD for ref in workload.owners),
            worker_copy=workload.worker_copy,
            delegated_to=_worker(status),
            runs_on_worker=early is not None,
            runs_on_worker_since=seconds(early.last_transition_time) if early and early.state == "Ready" else None,
            replaces=_text((wire.metadata.annotation(KUEUE + "workload-slice-replacement-for") or "").split("/")[-1]),
        )


def _without_nul(raw: msgspec.Raw) -> msgspec.Raw:
    """Any text, even an owner's name, may hold a NUL, for which PostgreSQL would refuse a whole batch."""
    text = bytes(raw)
    return msgspec.Raw(_BACKSLASH_OR_NUL.sub(rb"\1", text)) if rb"\u0000" in text else raw


def _text(text: str | None) -> str | None:
    return text[:_LONGEST_TEXT] if text else None


def _changed_at(condition: Condition | None) -> float | None:
    return seconds(condition.last_transition_time) if condition else None


def _readiness(condition: Condition | None) -> Readiness | None:
    if condition is None or (since := _changed_at(condition)) is None:
        return None
    return Readiness(condition.status == "True", since, condition.reason in ("WaitForRecovery", "Recovered"))


def _byte_resources(assignments: list[Assignment]) -> tuple[str, ...]:
    """Only what Kueue wrote counts, because a job could otherwise change everybody's units by asking for 1Ki GPUs."""
    amounts = (pair for each in assignments for pair in (each.resource_usage or {}).items())
    names = {name for name, quantity in amounts if str(quantity).endswith(_BINARY_SUFFIXES) and not is_in_bytes(name)}
    return tuple(sorted(_text(name) or "" for name in names))


def _pod_set_name(name: Detail) -> str:
    return parse_detail(name, str) or "main"


def _images(spec: Spec) -> tuple[str, ...]:
    pods = (each.pod for each in spec.pod_sets or ())
    containers = (each for pod in pods for each in (*(pod.containers or ()), *(pod.init_containers or ())))
    images = (_text(parse_detail(each.image, str)) for each in containers)
    return tuple(dict.fromkeys(filter(None, images)))


def _usage(assignments: list[Assignment], counts: dict[str, int], left: dict[str, int]) -> tuple[Amount, ...]:
    """Returns the quota that Kueue counts as held, when each pod set has only `left` of its `counts` pods.

    An admission that was made after some pods were done has left those pods out already.
    """
    total: dict[tuple[str, str | None], Decimal] = {}
    for each in assignments:
        pod_set, count = _pod_set_name(each.name), parse_detail(each.count, int)
        pods = counts.get(pod_set, 1) if count is None else count
        holding = min(pods, left.get(pod_set, pods))
        flavors = parse_detail(each.flavors, dict[str, str]) or {}
        for resource, quantity in (each.resource_usage or {}).items():
            with suppress(ValueError):
                key = (resource, flavors.get(resource))
                amount = _quantity(quantity)
                total[key] = total.get(key, 0) + (amount * holding / pods if holding < pods else amount)
    in_order = sorted(total, key=lambda key: (key[0], key[1] or ""))
    return tuple(Amount(_text(name) or "", _text(flavor), float(total[name, flavor])) for name, flavor in in_order)


_quantity = lru_cache(maxsize=1024)(parse_quantity)


def _message(conditions: dict[str, Condition]) -> str | None:
    """Returns Kueue's message on how the Workload finished, or else on why it does not run."""
    for name, status in (("Finished", "True"), ("QuotaReserved", "False"), ("Evicted", "True")):
        if name in conditions and conditions[name].status == status:
            return _text(parse_detail(conditions[name].message, str))
    return None


def _why_inactive(deactivation: Condition | None) -> str:
    """Kueue says nothing new of a Workload that was deactivated after an eviction, while it waited."""
    message = parse_detail(deactivation.message, str) if deactivation else None
    return _text(message) or "The workload is deactivated"


def _worker(status: Status) -> str | None:
    named = (_WORKER.match(parse_detail(check.message, str) or "") for check in status.admission_checks or ())
    return _text(parse_detail(status.cluster_name, str) or next((match[1] for match in named if match), None))


def _check_of_early_worker(status: Status) -> Check | None:
    """Gives MultiKueue's check if a worker has the job while some check is Pending. Older Kueues keep that one so."""
    checks = status.admission_checks or ()
    if all(each.state != "Pending" for each in checks):
        return None
    return next((each for each in checks if _WORKER.match(parse_detail(each.message, str) or "")), None)


_OUTCOMES = {State.SUCCEEDED: RecordOutcome.SUCCEEDED, State.FAILED: RecordOutcome.FAILED}


def decode_owner_report(decoder: OwnerDecoder, raw: msgspec.Raw, deleted: bool) -> tuple[str, str, OwnerReport]:
    """Returns an owner's namespace, UID and report. It raises ValueError if the owner cannot be read."""
    owner, state = decoder.with_own_state(raw)
    deleted |= owner.state is State.TERMINATING
    outcome = _OUTCOMES.get(state, RecordOutcome.CANCELLED if deleted and state is State.RUNNING else None)
    report = OwnerReport(outcome, owner.ended_at, owner.labels, owner.pod.group_size if owner.pod else None)
    return owner.namespace, owner.uid, report
