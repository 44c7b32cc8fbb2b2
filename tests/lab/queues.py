"""Builds queues, checks and Leases with the status that Kueue would give them, for Lab.load."""

from tests.lab import objects
from tests.lab.kueue import LEASE, NAMESPACE
from tests.lab.objects import KUEUE, KUEUE_API, custom, status_condition, timestamp

PROVISIONING = f"{KUEUE}/provisioning-request"


def cluster_queue(name, quota=None, *, reserved=None, pending=0, admitted=0, active=True, checks=(), **spec):
    """`quota` and `reserved` are like {"cpu": 10}. More keywords go into its spec."""
    quota = quota or {"cpu": 10, "memory": "100Gi"}
    if checks:
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": check} for check in checks]}
    totals = [{"name": resource, "total": str((reserved or {}).get(resource, 0))} for resource in quota]
    reason = "Ready" if active else "FlavorNotFound"
    status = {
        "pendingWorkloads": pending,
        "admittedWorkloads": admitted,
        "flavorsReservation": [{"name": "default", "resources": totals}],
        "conditions": [status_condition("Active", active, reason)],
    }
    spec = objects.cluster_queue(name, quota, **spec)["spec"]
    return custom(KUEUE_API, "ClusterQueue", None, name, spec=spec, status=status)


def local_queue(namespace, name="main", cluster_queue="general", **spec):
    return custom(KUEUE_API, "LocalQueue", namespace, name, spec={"clusterQueue": cluster_queue, **spec})


def admission_check(name, controller="example.com/check", active=True, message=""):
    """With active=None, its controller has never reported."""
    status = {} if active is None else {"conditions": [status_condition("Active", active, message=message)]}
    return custom(KUEUE_API, "AdmissionCheck", None, name, spec={"controllerName": controller}, status=status)


def with_check(workload, state="Pending", *, at=0, retries=None, evictions=None):
    """Gives a Workload the admission check "capacity" in this state."""
    check = {"name": "capacity", "state": state, "message": "", "lastTransitionTime": timestamp(at)}
    workload["status"]["admissionChecks"] = [check | ({"retryCount": retries} if retries else {})]
    if evictions:
        workload["status"]["schedulingStats"] = {"evictions": [{"reason": "AdmissionCheck", "count": evictions}]}
    return workload


def evicted_by_check(namespace, name, ago, state="Pending", **options):
    """A Workload as it stands after a check said Retry: evicted, requeued and without quota."""
    conditions = [
        status_condition("Evicted", True, "AdmissionCheck", ago, "At least one admission check is false"),
        status_condition("Requeued", True, "AdmissionCheck", ago),
    ]
    options = {"created": ago + 60, "pending": True, "conditions": conditions, **options}
    return with_check(objects.workload(namespace=namespace, name=name, **options), state, at=ago)


def kueue_lease(renewed):
    spec = {"holderIdentity": "kueue", "leaseDurationSeconds": 15, "renewTime": micro_time(renewed)}
    lease = custom("coordination.k8s.io/v1", "Lease", NAMESPACE, LEASE, spec=spec)
    del lease["status"]
    return lease


def micro_time(when):
    return timestamp(when).replace("Z", ".000000Z")
