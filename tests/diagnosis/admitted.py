"""Builds admitted jobs, their pods and their Events, in the states that a kubelet and a scheduler report."""

import uuid

from tests.diagnosis.auditing import NAMESPACE
from tests.lab.objects import job, pod_of, status_condition, timestamp, workload

LONG, SHORT = 3600, 5


def unready(ago=LONG, reason="WaitForStart"):
    return status_condition("PodsReady", False, reason, ago)


def admitted(owner, *conditions, ago=LONG, timeouts=0, **options):
    """Returns the owner's Workload. It has a PodsReady condition only if one is given."""
    built = workload(owner, **{"created": ago, "admitted": ago, **options})
    given = {each["type"] for each in conditions} | {"PodsReady"}
    status = built["status"]
    status["conditions"] = [*(each for each in status["conditions"] if each["type"] not in given), *conditions]
    if timeouts:
        status["schedulingStats"] = {"evictions": [{"reason": "PodsReadyTimeout", "count": timeouts}]}
    return built


def unready_job(name="train", *, namespace=NAMESPACE, spec=None, **status):
    built = job(namespace, name, "running", created=LONG)
    built["spec"] |= spec or {}
    built["status"] |= {"active": 1, "ready": 0, **status}
    return built


def container(state, name="main", *, ready=False, restarts=0, last=None):
    return {"name": name, "ready": ready, "restartCount": restarts, "state": state, "lastState": last or {}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def running(ago=LONG):
    return {"running": {"startedAt": timestamp(ago)}}


def exited(code, ago=SHORT, ran=1):
    return {"terminated": {"exitCode": code, "startedAt": timestamp(ago + ran), "finishedAt": timestamp(ago)}}


def in_state(pod, phase, *containers, init=(), ready=False, changed=None):
    """`changed` is when its readiness last changed, if that is not when it was created."""
    created = pod["metadata"]["creationTimestamp"]
    conditions = [
        status_condition("PodScheduled", at=created),
        status_condition("Ready", ready, at=created if changed is None else changed),
    ]
    statuses = {"containerStatuses": list(containers), "initContainerStatuses": list(init)}
    return pod | {"status": {"phase": phase, "conditions": conditions, **statuses}}


def job_pod(owner, phase, *containers, created=LONG, **state):
    return in_state(pod_of(owner, created=created), phase, *containers, **state)


def unschedulable(pod, message="0/3 nodes are available: 3 Insufficient nvidia.com/gpu."):
    refused = status_condition("PodScheduled", False, "Unschedulable", pod["metadata"]["creationTimestamp"], message)
    return pod | {"status": {"phase": "Pending", "conditions": [refused]}}


def event(about, reason, message="", ago=SHORT):
    meta = about["metadata"]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": meta["namespace"], "name": f"{meta['name']}.{uuid.uuid4().hex[:8]}"},
        "involvedObject": {"kind": about["kind"], **{key: meta[key] for key in ("namespace", "name", "uid")}},
        "type": "Normal" if reason == "Pulling" else "Warning",
        "reason": reason,
        "message": message,
        "firstTimestamp": timestamp(LONG),
        "lastTimestamp": timestamp(ago),
    }
