"""Makes the findings about Kueue itself, its ClusterQueues and its AdmissionChecks."""

import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from kueue_gc.core.durations import format_age
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import KUEUE_FINALIZER, Workload
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, Limits
from kueue_gc.diagnosis.rules.next_steps import (
    ADMISSION_CHECK,
    Command,
    NextStep,
    Who,
    describe_queue,
    list_pods,
    on_object,
    restart_kueue,
)
from kueue_gc.diagnosis.rules.snapshot import (
    PROVISIONING_CONTROLLER,
    AdmissionCheck,
    ClusterQueue,
    ProvisioningApi,
    Snapshot,
    condition,
    scheduling,
)

KUEUE_LEASE = "c1f6bfd2.kueue.x-k8s.io"
LEASE_GRACE = 60.0  # A restart, or a change of leader, is not an outage.
_JUST_NOW = 60.0  # A Workload this new may have been admitted between the reads of it and of its queue.
_RESTART = "Kueue looks for that API only when it starts"
_PROVISIONING_API = "provisioningrequests.autoscaling.x-k8s.io"


def queue_findings(snapshot: Snapshot, limits: Limits, now: float) -> Iterator[Finding]:
    namespace, queues = limits.kueue_namespace, (snapshot.cluster_queues or {}).values()
    if down := kueue_down(snapshot.kueue_leads_until, namespace, now):
        yield down
    else:  # While Kueue is down, every status is out of date.
        yield from _quota_mismatches(snapshot, limits, now)
    for check in snapshot.checks or ():
        users: list[str | None] = [queue.name for queue in queues if check.name in queue.checks]
        if missing := provisioning_api_missing(check, snapshot.provisioning):
            for name in users or [None]:
                yield Finding(FindingKind.PROVISIONING_API_MISSING, check.name, name, missing, install_api(namespace))
        elif not check.active and (snapshot.provisioning or check.controller != PROVISIONING_CONTROLLER):
            yield from (_check_inactive(check, name, namespace) for name in users)
    holders: defaultdict[str | None, list[str]] = defaultdict(list)
    for workload in snapshot.unfinished or ():
        holders[workload.cluster_queue].append(workload.key)
    for queue in queues:
        if queue.terminating_since:
            if (age := now - queue.terminating_since) >= limits.stuck_after:
                yield _queue_terminating(queue, holders[queue.name], age, look_at_kueue(snapshot, now))
        elif queue.active is False and not queue.stopped:
            yield Finding(
                FindingKind.QUEUE_INACTIVE,
                queue.name,
                queue.name,
                f"it is not Active, so it admits nothing. Kueue says: {queue.why_inactive}",
                NextStep("Create or fix what Kueue names", describe_queue(queue.name), Who.ADMIN),
            )
    if snapshot.scrape_failure:
        yield Finding(
            FindingKind.METRICS_UNREACHABLE,
            "audit.metricsUrl",
            None,
            snapshot.scrape_failure,
            NextStep(
                "Check audit.metricsUrl, metricsTokenFile and metricsCaFile",
                Command("Try them, with the same --config", "kueue-gc doctor"),
                Who.ADMIN,
            ),
        )


def _queue_terminating(queue: ClusterQueue, holders: list[str], age: float, about_kueue: str) -> Finding:
    others = [each for each in queue.finalizers if each != KUEUE_FINALIZER]
    if holders or queue.admitted:
        such_as = f", such as {min(holders)}" if holders else ""
        why = f"{len(holders) or queue.admitted:,} Workload(s) still hold its quota{such_as}"
        advice = "It goes once those jobs have ended or are deleted. If it is still wanted, create it again then"
    elif others:
        why, advice = f"it has the finalizer {others[0]}", "See why that finalizer's controller does not remove it"
    else:
        why, advice = "Kueue has not removed its finalizer", about_kueue[0].upper() + about_kueue[1:]
    detail = f"it was deleted {format_age(age)} ago and admits nothing, but {why}"
    step = NextStep(advice, describe_queue(queue.name), Who.ADMIN)
    return Finding(FindingKind.QUEUE_TERMINATING, queue.name, queue.name, detail, step, age)


def look_at_kueue(snapshot: Snapshot, now: float) -> str:
    """Gives the advice for something that Kueue should have done. A Kueue that renews its Lease is plainly running."""
    until = snapshot.kueue_leads_until
    is_running = until is not None and now <= until < math.inf
    return "Kueue is running, so read its log" if is_running else "check that Kueue is running"


def kueue_down(leads_until: float | None, namespace: str, now: float) -> Finding | None:
    if leads_until is None or now - leads_until <= LEASE_GRACE:
        return None
    return Finding(
        FindingKind.KUEUE_DOWN,
        f"{namespace}/{KUEUE_LEASE}",
        None,
        f"Kueue's leader Lease expired {format_age(now - leads_until)} ago. Nothing is admitted, "
        "and the queues' pending, admitted and quota figures are as Kueue last wrote them",
        NextStep("An admin must get Kueue running again", list_pods(namespace, "List Kueue's pods"), Who.ADMIN),
    )


def provisioning_api_missing(check: AdmissionCheck, api: ProvisioningApi | None) -> str | None:
    """Returns the evidence that a check cannot work for lack of the ProvisioningRequest API, or else None."""
    if check.controller != PROVISIONING_CONTROLLER or api is None:
        return None
    needs = f"AdmissionCheck {check.name} needs {_PROVISIONING_API}"
    if not api.served:
        return f"{needs}, which the cluster does not serve"
    served = ", ".join(sorted(api.served))
    if api.needed and not check.active and api.needed not in api.served:
        return f"{needs} at {api.needed}, but the cluster serves only {served}"
    # An old Kueue does not say which version it wants. A check that it never touched shows that it found none.
    if not api.needed and check.active is None and not {"v1", "v1beta1"} <= api.served:
        return f"{needs} at v1 (v1beta1 up to Kueue 0.12), and is not Active; the cluster serves only {served}"
    return None


def install_api(kueue_namespace: str) -> NextStep:
    advice = f"Install the cluster autoscaler's ProvisioningRequest CRD first. {_RESTART}"
    return NextStep(advice, restart_kueue(kueue_namespace), Who.ADMIN)


def _check_inactive(check: AdmissionCheck, queue: str | None, namespace: str) -> Finding:
    if check.active is None:
        evidence = f"its controller, {check.controller}, has never reported on it"
    else:
        evidence = f"its controller, {check.controller}, says: {check.why_inactive}"
    if check.active is None and check.controller == PROVISIONING_CONTROLLER:
        step = NextStep(f"The ProvisioningRequest API is served now. {_RESTART}", restart_kueue(namespace), Who.ADMIN)
    else:
        describe = on_object("See the check", "describe", ADMISSION_CHECK, "", check.name)
        step = NextStep(
            "Make sure that the controller runs, and that the check's parameters exist", describe, Who.ADMIN
        )
    detail = f"AdmissionCheck {check.name} is not Active: {evidence}"
    return Finding(FindingKind.CHECK_INACTIVE, check.name, queue, detail, step)


def _quota_mismatches(snapshot: Snapshot, limits: Limits, now: float) -> Iterator[Finding]:
    """Finds the ClusterQueues whose status counts more than their Workloads hold.

    A status does not say since when it has been as it is. So whatever could have released quota within `stuckAfter`
    is taken to explain it. Only an excess counts: a status may be lower, as pods that end give their share back.
    """
    recent: defaultdict[str | None, int] = defaultdict(int)
    for workload in snapshot.workloads():
        if workload.finished_at is not None or not workload.holds_quota:
            released = workload.finished_at is not None or condition(workload, "Evicted")
            window = limits.stuck_after if released else min(limits.stuck_after, _JUST_NOW)
            if now - workload.changed_at < window:
                recent[snapshot.queue_name(workload)] += 1
    for queue, admissions, amounts in excesses(snapshot):
        changes = recent[queue.name]
        if queue.name in snapshot.unsettled or now - queue.changed_at < limits.stuck_after:
            continue
        if admissions > changes or not changes:
            counted = [f"{admissions:,} admitted Workload(s)"] if admissions else []
            yield Finding(
                FindingKind.QUOTA_MISMATCH,
                queue.name,
                queue.name,
                f"its status counts {' and '.join([*counted, *amounts])} that no unfinished Workload accounts for",
                NextStep("Kueue counts afresh when it starts", restart_kueue(limits.kueue_namespace), Who.ADMIN),
                admissions,
            )


def can_count_quota(snapshot: Snapshot) -> bool:
    return snapshot.unfinished is not None and not any(each.unreadable for each in snapshot.unfinished)


def excesses(snapshot: Snapshot) -> Iterator[tuple[ClusterQueue, int, list[str]]]:
    """Yields each queue that counts too much at this moment, with its surplus of admissions and of each quota."""
    if not can_count_quota(snapshot):
        return
    holders: defaultdict[str | None, list[Workload]] = defaultdict(list)
    for workload in snapshot.unfinished or ():
        if workload.holds_quota:
            holders[snapshot.queue_name(workload)].append(workload)
    for queue in (snapshot.cluster_queues or {}).values():
        admissions = max((queue.admitted or 0) - len(holders[queue.name]), 0)
        amounts = list(_surplus(queue, holders[queue.name]))
        if admissions or amounts:
            yield queue, admissions, amounts


def _surplus(queue: ClusterQueue, holders: list[Workload]) -> Iterator[str]:
    held: defaultdict[tuple[str, str], Decimal] = defaultdict(Decimal)
    for workload in holders:
        if not (granted := scheduling(workload).granted) and workload.requests:
            return  # This Workload does not say what it was given, so nothing can be compared.
        for flavor, resource, amount in granted:
            held[flavor, resource] += amount
    for quota in queue.quotas or ():
        if (surplus := (quota.reserved or 0) - held[quota.flavor, quota.resource]) > 0:
            yield f"{format_quantity(surplus)} {quota.resource} of flavor {quota.flavor}"
