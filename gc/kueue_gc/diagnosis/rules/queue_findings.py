"""Makes the findings about Kueue itself, its ClusterQueues and its AdmissionChecks."""

import math
from collections import defaultdict
from collections.abc import Iterator

from kueue_gc.core.durations import format_age
from kueue_gc.core.records import KUEUE_FINALIZER
from kueue_gc.diagnosis.rules.findings import Finding, FindingKind, kubectl, kueue_object, restart_kueue
from kueue_gc.diagnosis.rules.queue_checks import AuditPolicy
from kueue_gc.diagnosis.rules.queues import (
    PROVISIONING_CONTROLLER,
    AdmissionCheck,
    ClusterQueue,
    ProvisioningApi,
    QueueSnapshot,
)
from kueue_gc.diagnosis.rules.quota_mismatch import quota_mismatches

KUEUE_LEASE = "c1f6bfd2.kueue.x-k8s.io"
LEASE_GRACE = 60.0  # A restart, or a change of leader, is not an outage.
_PROVISIONING_API = "provisioningrequests.autoscaling.x-k8s.io"


def queue_findings(snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Iterator[Finding]:
    namespace, queues = policy.kueue_namespace, (snapshot.cluster_queues or {}).values()
    if snapshot.kueue_leads_until is not None and (down := kueue_down(snapshot.kueue_leads_until, namespace, now)):
        yield down
    else:  # While Kueue is down, every status is out of date.
        yield from quota_mismatches(snapshot, policy, now)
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
            if (age := now - queue.terminating_since) >= policy.stuck_after:
                yield _queue_terminating(queue, holders[queue.name], age, look_at_kueue(snapshot, now))
        elif queue.active is False and not queue.stopped:
            yield Finding(
                FindingKind.QUEUE_INACTIVE,
                queue.name,
                queue.name,
                f"it is not Active, so it admits nothing. Kueue says: {queue.why_inactive}",
                f"Create or mend what Kueue names: {kubectl('describe', kueue_object('clusterqueue', queue.name))}",
            )
    if snapshot.scrape_failure:
        yield Finding(
            FindingKind.METRICS_UNREACHABLE,
            "audit.metricsUrl",
            None,
            snapshot.scrape_failure,
            "Check audit.metricsUrl, metricsTokenFile and metricsCaFile, and try them with: kueue-gc doctor",
        )


def _queue_terminating(queue: ClusterQueue, holders: list[str], age: float, about_kueue: str) -> Finding:
    describe = kubectl("describe", kueue_object("clusterqueue", queue.name))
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
    return Finding(FindingKind.QUEUE_TERMINATING, queue.name, queue.name, detail, f"{advice}: {describe}", age)


def look_at_kueue(snapshot: QueueSnapshot, now: float) -> str:
    """Gives the advice for something that Kueue should have done. A Kueue that renews its Lease is plainly running."""
    until = snapshot.kueue_leads_until
    is_running = until is not None and now <= until < math.inf
    return "Kueue is running, so read its log" if is_running else "check that Kueue is running"


def lease_not_found(namespace: str, seen_in: str | None = None) -> str:
    where = f"{seen_in}, which has it" if seen_in else "Kueue's namespace, unless Kueue runs without leader election"
    return (
        f"Kueue's leader Lease {KUEUE_LEASE} was not found in {namespace}, so kueue-down cannot be seen; "
        f"set audit.kueueNamespace to {where}"
    )


def kueue_down(leads_until: float, namespace: str, now: float) -> Finding | None:
    if now - leads_until <= LEASE_GRACE:
        return None
    return Finding(
        FindingKind.KUEUE_DOWN,
        f"{namespace}/{KUEUE_LEASE}",
        None,
        f"Kueue's leader Lease expired {format_age(now - leads_until)} ago. Nothing is admitted, "
        "and the queues' pending, admitted and quota figures are as Kueue last wrote them",
        f"See why Kueue is not running: {kubectl('get', 'pods', '-n', namespace)}",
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


def install_api(kueue_namespace: str) -> str:
    return f"Install the cluster autoscaler's ProvisioningRequest CRD. {_restart(kueue_namespace)}"


def _restart(namespace: str) -> str:
    return f"Kueue looks for that API only when it starts, so restart it: {restart_kueue(namespace)}"


def _check_inactive(check: AdmissionCheck, queue: str | None, namespace: str) -> Finding:
    if check.active is None:
        evidence = f"its controller, {check.controller}, has never reported on it"
    else:
        evidence = f"its controller, {check.controller}, says: {check.why_inactive}"
    if check.active is None and check.controller == PROVISIONING_CONTROLLER:
        advice = f"The ProvisioningRequest API is served now. {_restart(namespace)}"
    else:
        describe = kubectl("describe", kueue_object("admissioncheck", check.name))
        advice = f"See that the controller runs, and that the check's parameters exist: {describe}"
    detail = f"AdmissionCheck {check.name} is not Active: {evidence}"
    return Finding(FindingKind.CHECK_INACTIVE, check.name, queue, detail, advice)
