"""Builds waiting Workloads and their queues, and diagnoses them with no cluster."""

import time
from datetime import UTC, datetime

from tests.diagnosis.auditing import NAMESPACE, audit_of
from tests.lab.objects import status_condition, workload
from tests.lab.queues import cluster_queue, local_queue

NOW = int(time.time())
LONG = 3600
POD_SET = "couldn't assign flavors to pod set main: "
TAINT = "untolerated taint {spot true NoSchedule <nil>} in flavor default"
BLOCKED = "waiting for all admitted workloads to be in PodsReady condition"


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC)


def unused(flavor="default", resource="cpu"):
    return f"insufficient unused quota for {resource} in flavor {flavor}, 2 more needed"


def beyond(flavor="default", asked=16, earlier=0, most=10):
    return (
        f"insufficient quota for cpu in flavor {flavor}, previously considered podsets requests ({earlier}) + "
        f"current podset request ({asked}) > maximum capacity ({most})"
    )


def waits(message=None, reason="Pending", cpus=1, name="w", since=LONG, also=(), priority=0, min_count=None, **options):
    """With no message, Kueue has written no condition."""
    options = {"namespace": NAMESPACE, "requests": {"cpu": "1"}, "count": cpus, "created": ago(since), **options}
    built = workload(name=name, pending=True, **options)
    said = [status_condition("QuotaReserved", False, reason, ago(since), message)] if message is not None else []
    built["status"]["conditions"] = [*said, *also]
    built["spec"]["priority"] = priority
    built["spec"]["podSets"][0]["minCount"] = min_count
    return built


def refused(*clauses, **options):
    return waits(POD_SET + ", ".join(clauses), **options)


def queue(name="general", flavors=("default",), limits=None, **options):
    """Each flavor has 10 CPUs."""
    built = cluster_queue(name, {"cpu": 10}, **options)
    for listed in (built["spec"]["resourceGroups"][0]["flavors"], built["status"]["flavorsReservation"]):
        listed[:] = [listed[0] | {"name": flavor} for flavor in flavors]
    built["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0].update(limits or {})
    return built


def kept_out(reason):
    return [status_condition("Evicted", True, reason, LONG), status_condition("Requeued", False, reason, LONG)]


def reserved(*conditions):
    return workload(namespace=NAMESPACE, name="w", conditions=conditions or [status_condition("Admitted", False)])


def unready(ready=False):
    return workload(namespace=NAMESPACE, name="slow", conditions=[status_condition("PodsReady", ready)])


def audit(*objects, **options):
    return audit_of(queue(), local_queue(NAMESPACE), *objects, at=NOW, **options)


def wait_of(result, name="w"):
    return next((each for each in result.waiting if each.workload.name == name), None)
