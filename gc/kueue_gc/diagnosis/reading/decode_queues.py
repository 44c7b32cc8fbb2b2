"""Decodes ClusterQueues, Cohorts, LocalQueues and AdmissionChecks, at any of their versions, into records."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from kueue_gc.api.wire import Required, Time, Wire
from kueue_gc.cluster.decode.metadata import seconds
from kueue_gc.core.quantities import parse_quantity
from kueue_gc.diagnosis.rules.snapshot import AdmissionCheck, ClusterQueue, Cohort, LocalQueue, Quota

_STOPPED = ("Hold", "HoldAndDrain")
_LONGEST_MESSAGE = 400


class _Metadata(Wire):
    """Queues are found by name, so one in a dump may lack its UID, as those in Kueue's examples do."""

    name: Required
    uid: str = ""
    namespace: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    finalizers: list[str] | None = None


class _Bare(Wire):
    metadata: _Metadata


class _Resource(Wire):
    """A resource has its quotas in a ClusterQueue's spec, and its total in the status."""

    name: str
    nominal_quota: str | float = 0
    borrowing_limit: str | float | None = None
    lending_limit: str | float | None = None
    total: str | float = 0


class _Flavor(Wire):
    name: str
    resources: list[_Resource] | None = None


class _ResourceGroup(Wire):
    flavors: list[_Flavor] | None = None


class _Named(Wire):
    name: str


class _Strategy(Wire):
    admission_checks: list[_Named] | None = None


class _AdmissionScope(Wire):
    admission_mode: str | None = None


class _BorrowWithinCohort(Wire):
    policy: str = "Never"


class _Preemption(Wire):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: _BorrowWithinCohort | None = None


class _Spec(Wire):
    preemption: _Preemption | None = None
    stop_policy: str | None = None
    cohort: str | None = None  # This is v1beta1's name for cohortName.
    cohort_name: str | None = None
    queueing_strategy: str | None = None
    namespace_selector: dict[str, Any] | None = None
    resource_groups: list[_ResourceGroup] | None = None
    admission_checks: list[str] | None = None  # Only v1beta1 has this field.
    admission_checks_strategy: _Strategy | None = None
    admission_scope: _AdmissionScope | None = None
    parent_name: str | None = None  # Only a Cohort has this field.
    parent: str | None = None  # This is v1alpha1's name for parentName.
    cluster_queue: str | None = None  # Only a LocalQueue has this field.
    controller_name: str = ""  # Only an AdmissionCheck has this field.


class _Condition(Wire):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None


class _Status(Wire):
    conditions: list[_Condition] | None = None
    pending_workloads: int | None = None
    admitted_workloads: int | None = None
    flavors_reservation: list[_Flavor] | None = None


class _Object(Wire):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class _LeaseSpec(Wire):
    renew_time: Time | None = None
    lease_duration_seconds: int | None = None


class Lease(Wire):
    metadata: _Metadata
    spec: _LeaseSpec | None = None

    @property
    def renewed_at(self) -> float | None:
        return seconds(self.spec.renew_time) if self.spec else None

    @property
    def expires_at(self) -> float:
        return (self.renewed_at or math.inf) + ((self.spec and self.spec.lease_duration_seconds) or 0)


def _parts(raw: msgspec.Raw) -> tuple[_Metadata, _Spec, _Status]:
    wire = msgspec.json.decode(raw, type=_Object)
    return wire.metadata, wire.spec or _Spec(), wire.status or _Status()


def decode_cluster_queue(raw: msgspec.Raw) -> ClusterQueue:
    """A ClusterQueue that cannot be decoded gets a record with no figures, so that the others are still audited."""
    try:
        meta, spec, status = _parts(raw)
    except msgspec.ValidationError:
        meta = msgspec.json.decode(raw, type=_Bare).metadata
        return ClusterQueue(meta.name, meta.uid)
    cohort = spec.cohort_name or spec.cohort or ""
    by_strategy = (spec.admission_checks_strategy or _Strategy()).admission_checks or ()
    times = (meta.creation_timestamp, *(each.last_transition_time for each in status.conditions or ()))
    selector, preemption = spec.namespace_selector, spec.preemption or _Preemption()
    return ClusterQueue(
        meta.name,
        meta.uid,
        _readable_quotas(spec, status, may_borrow=bool(cohort)),
        spec.stop_policy in _STOPPED,
        *_activity(status),
        pending=status.pending_workloads,
        admitted=status.admitted_workloads,
        checks=(*(spec.admission_checks or ()), *(check.name for check in by_strategy)),
        cohort=cohort,
        strict_fifo=spec.queueing_strategy == "StrictFIFO",
        orders_by_usage=(spec.admission_scope or _AdmissionScope()).admission_mode == "UsageBasedAdmissionFairSharing",
        preempts_own=preemption.within_cluster_queue != "Never",
        reclaims=preemption.reclaim_within_cohort,
        preempts_to_borrow=(preemption.borrow_within_cohort or _BorrowWithinCohort()).policy != "Never",
        namespaces_selected="none" if selector is None else "some" if any(selector.values()) else "all",
        changed_at=max(seconds(each) or 0 for each in times),
        terminating_since=seconds(meta.deletion_timestamp),
        finalizers=tuple(meta.finalizers or ()),
    )


def decode_cohort(raw: msgspec.Raw) -> Cohort:
    meta, spec, status = _parts(raw)
    parent = spec.parent_name or spec.parent or ""
    return Cohort(meta.name, meta.uid, _readable_quotas(spec, status, may_borrow=bool(parent)), parent)


def decode_local_queue(raw: msgspec.Raw) -> LocalQueue:
    meta, spec, _ = _parts(raw)
    return LocalQueue(meta.namespace, meta.name, meta.uid, spec.cluster_queue, spec.stop_policy in _STOPPED)


def decode_admission_check(raw: msgspec.Raw) -> AdmissionCheck:
    meta, spec, status = _parts(raw)
    return AdmissionCheck(meta.name, meta.uid, spec.controller_name, *_activity(status))


def _activity(status: _Status) -> tuple[bool | None, str]:
    for each in status.conditions or ():
        if each.type == "Active":
            return each.status == "True", f"{each.message[:_LONGEST_MESSAGE]} ({each.reason})".lstrip()
    return None, ""


def _readable_quotas(spec: _Spec, status: _Status, may_borrow: bool) -> tuple[Quota, ...] | None:
    try:
        return tuple(_quotas(spec, status, may_borrow))
    except ValueError:
        return None


def _quotas(spec: _Spec, status: _Status, may_borrow: bool) -> Iterator[Quota]:
    reserved = {
        (flavor.name, each.name): parse_quantity(each.total)
        for flavor in status.flavors_reservation or ()
        for each in flavor.resources or ()
    }
    for flavor in (flavor for group in spec.resource_groups or () for flavor in group.flavors or ()):
        for each in flavor.resources or ():
            yield Quota(
                flavor.name,
                each.name,
                parse_quantity(each.nominal_quota),
                reserved=reserved.get((flavor.name, each.name)),
                borrowing_limit=_limit(each.borrowing_limit if may_borrow else 0),
                lending_limit=_limit(each.lending_limit),
            )


def _limit(quantity: str | float | None) -> Decimal | None:
    return None if quantity is None else parse_quantity(quantity)
