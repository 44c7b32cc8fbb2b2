"""Findings about Kueue itself, its ClusterQueues and its AdmissionChecks."""

from collections.abc import Iterator

from kueue_gc.audit.rules.findings import Finding, FindingKind, kubectl, kueue_object
from kueue_gc.audit.rules.queue_checks import AuditPolicy
from kueue_gc.audit.rules.queues import PROVISIONING_CONTROLLER, AdmissionCheck, ProvisioningApi, QueueSnapshot
from kueue_gc.core.durations import format_age

KUEUE_LEASE = "c1f6bfd2.kueue.x-k8s.io"
_LEASE_GRACE = 60.0  # a restart, or a change of leader, is not an outage
_PROVISIONING_API = "provisioningrequests.autoscaling.x-k8s.io"


def queue_findings(snapshot: QueueSnapshot, policy: AuditPolicy, now: float) -> Iterator[Finding]:
    namespace, queues = policy.kueue_namespace, (snapshot.cluster_queues or {}).values()
    if snapshot.kueue_leads_until is not None and (down := kueue_down(snapshot.kueue_leads_until, namespace, now)):
        yield down
    for check in snapshot.checks or ():
        users: list[str | None] = [queue.name for queue in queues if check.name in queue.checks]
        if missing := provisioning_api_missing(check, snapshot.provisioning):
            for name in users or [None]:
                yield Finding(FindingKind.PROVISIONING_API_MISSING, check.name, name, missing, install_api(namespace))
        elif not check.active and (snapshot.provisioning or check.controller != PROVISIONING_CONTROLLER):
            yield from (_check_inactive(check, name, namespace) for name in users)
    for queue in queues:
        if queue.active is False and not queue.stopped:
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


def kueue_down(leads_until: float, namespace: str, now: float) -> Finding | None:
    if now - leads_until <= _LEASE_GRACE:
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
    """The evidence that this check cannot work for lack of the ProvisioningRequest API."""
    if check.controller != PROVISIONING_CONTROLLER or api is None:
        return None
    needs = f"AdmissionCheck {check.name} needs {_PROVISIONING_API}"
    if not api.served:
        return f"{needs}, which the cluster does not serve"
    served = ", ".join(sorted(api.served))
    if api.needed and not check.active and api.needed not in api.served:
        return f"{needs} at {api.needed}, but the cluster serves only {served}"
    # An old Kueue does not tell which it wants. A check that it has never touched shows that it found neither.
    if not api.needed and check.active is None and not {"v1", "v1beta1"} <= api.served:
        return f"{needs} at v1 (v1beta1 up to Kueue 0.12), and is not Active; the cluster serves only {served}"
    return None


def install_api(kueue_namespace: str) -> str:
    return f"Install the cluster autoscaler's ProvisioningRequest CRD. {_restart(kueue_namespace)}"


def _restart(namespace: str) -> str:
    command = kubectl("rollout", "restart", "-n", namespace, "deployment/kueue-controller-manager")
    return f"Kueue looks for that API only when it starts, so restart it: {command}"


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
