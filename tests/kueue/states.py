"""The rows of the safety matrix. Each makes one state as a user would, in a namespace of its own.

It gives the reason expected for each Workload there, by name. `by_hand` is the harm that follows
when the first of those is deleted without asking; it is None where the collector deletes it too.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from tests.kueue.effects import JOB_CHANGED, POD_REPLACED, QUOTA_MOVED, WORKLOAD_RECREATED
from tests.lab import objects
from tests.lab.api import condition, ref
from tests.lab.objects import KUEUE
from tests.lab.tools import KUEUE_MINOR
from tests.lab.waiting import wait_for

RESTART = {POD_REPLACED, JOB_CHANGED, WORKLOAD_RECREATED, QUOTA_MOVED}
ONE_CPU = {"cpu": 1, "memory": "100Gi"}
URGENT = {"apiVersion": objects.KUEUE_API, "kind": "WorkloadPriorityClass", "metadata": {"name": "matrix"}, "value": 9}
KEEP_LAST = {"name": "history", "match": {"namespaces": ["*-cron-job-history"]}, "keepLast": 2, "groupBy": "cronJob"}


@dataclass(frozen=True)
class State:
    make: Callable
    by_hand: set | None
    queue: dict


STATES = {}


def state(by_hand=None, **queue):
    def register(make):
        STATES[make.__name__.replace("_", "-")] = State(make, by_hand, queue)
        return make

    return register


def name(obj):
    return obj["metadata"]["name"]


def start_job(kueue, namespace, called="train", **options):
    """A Job whose pods run, and its Workload."""
    job = kueue.submit_job(namespace, called, **options)
    for pod in kueue.wait_pods(job, job["spec"]["parallelism"]):
        kueue.set_phase(pod, "Running")
    return job, kueue.wait_admitted(job)


def wait_no_pods(kueue, owner):
    wait_for(lambda: not kueue.pods_of(owner), f"the pods of {ref(owner)} to go")


def delete_leaving_orphans(kueue, owner):
    """kubectl delete --cascade=orphan, once the controllers have seen its pods: they orphan no others."""

    def counted():
        status = kueue.api.get(*ref(owner))["status"]
        return any(status.get(count) for count in ("ready", "succeeded", "readyReplicas"))

    wait_for(counted, f"{ref(owner)} to count its pods")
    kueue.api.delete(*ref(owner), propagation="Orphan")
    wait_for(lambda: not kueue.api.find(*ref(owner)), f"{ref(owner)} to go")


@state()
def job_succeeded(kueue, namespace):
    return {name(kueue.finish_job(kueue.submit_job(namespace, "train"))): "expired"}


@state()
def job_failed(kueue, namespace):
    return {name(kueue.finish_job(kueue.submit_job(namespace, "train"), "Failed")): "expired"}


@state(RESTART)
def job_running(kueue, namespace):
    return {name(start_job(kueue, namespace)[1]): "active"}


@state({WORKLOAD_RECREATED}, quota=ONE_CPU)
def job_pending(kueue, namespace):
    _, running = start_job(kueue, namespace)
    return {name(kueue.workload_of(kueue.submit_job(namespace, "waiting"))): "active", name(running): "active"}


@state({WORKLOAD_RECREATED})
def job_suspended(kueue, namespace):
    # Kueue resumes a Job that is only given spec.suspend. Draining its queue is what keeps it suspended.
    job, workload = start_job(kueue, namespace)
    kueue.api.patch("LocalQueue", namespace, "main", {"spec": {"stopPolicy": "HoldAndDrain"}})
    wait_no_pods(kueue, job)
    return {name(workload): "active"}


@state({WORKLOAD_RECREATED}, quota=ONE_CPU, preemption={"withinClusterQueue": "LowerPriority"})
def job_preempted(kueue, namespace):
    _, victim = start_job(kueue, namespace)
    _, urgent = start_job(kueue, namespace, "urgent", labels={f"{KUEUE}/priority-class": name(URGENT)})
    kueue.wait_condition(victim, "Preempted")
    return {name(victim): "active", name(urgent): "active"}


@state(RESTART)
def job_deactivated(kueue, namespace):
    job, workload = start_job(kueue, namespace)
    kueue.api.patch(*ref(workload), {"spec": {"active": False}})
    wait_no_pods(kueue, job)
    return {name(workload): "deactivated"}


def mark_finished(kueue, workload):
    """No user can finish the Workload of a running job at will, so this writes the condition as Kueue would."""
    finished = objects.status_condition("Finished", reason="FailedToStart")
    kueue.api.patch(*ref(workload), [{"op": "add", "path": "/status/conditions/-", "value": finished}], "status")


@state(RESTART)
def job_running_but_finished(kueue, namespace):
    _, workload = start_job(kueue, namespace)
    mark_finished(kueue, workload)
    return {name(workload): "owner-running"}


def _prebuild(kueue, namespace):
    pod_set = {"name": "main", "count": 1, "template": {"spec": objects.pod_spec()}}
    spec = {"queueName": "main", "podSets": [pod_set]}
    kueue.api.create(objects.custom(objects.KUEUE_API, "Workload", namespace, "prebuilt", spec=spec))
    return {f"{KUEUE}/prebuilt-workload-name": "prebuilt"}


@state({QUOTA_MOVED})
def prebuilt_before_its_job(kueue, namespace):
    _prebuild(kueue, namespace)
    return {"prebuilt": "active"}


@state({POD_REPLACED, JOB_CHANGED, QUOTA_MOVED})
def prebuilt_running(kueue, namespace):
    start_job(kueue, namespace, labels=_prebuild(kueue, namespace))
    return {"prebuilt": "active"}


@state()
def prebuilt_succeeded(kueue, namespace):
    kueue.finish_job(kueue.submit_job(namespace, "train", labels=_prebuild(kueue, namespace)))
    return {"prebuilt": "expired"}


@state(set())
def prebuilt_out_of_sync(kueue, namespace):
    job = kueue.submit_job(namespace, "train", labels=_prebuild(kueue, namespace), parallelism=2)
    assert condition(kueue.workload_of(job, "Finished"), "Finished")["reason"] == "OutOfSync"
    return {"prebuilt": "owner-running"}


@state()
def cron_job_history(kueue, namespace):
    cron_job = objects.cron_job(namespace, "nightly")
    cron_job["spec"]["successfulJobsHistoryLimit"] = 10
    cron_job = kueue.api.create(cron_job)
    finished = []
    for n in range(3):
        # As `kubectl create job --from=cronjob/nightly` makes them, which saves a minute for each.
        labels = {f"{KUEUE}/queue-name": "main"}
        spec = cron_job["spec"]["jobTemplate"]["spec"]
        job = objects.custom("batch/v1", "Job", namespace, f"nightly-{n}", spec=spec, labels=labels, owners=[cron_job])
        finished.append(kueue.finish_job(kueue.api.create(job)))
        at = datetime.fromisoformat(condition(finished[-1], "Finished")["lastTransitionTime"]).timestamp()
        time.sleep(max(0, at + 1 - time.time()))  # finish times are whole seconds, and must differ
    return dict(zip(map(name, finished), ("expired", "keep-last", "keep-last"), strict=True))


def _scale_up(kueue, namespace):
    job, first = start_job(kueue, namespace, annotations={f"{KUEUE}/elastic-job": "true"}, completions=2)
    job = kueue.api.patch(*ref(job), {"spec": {"parallelism": 2}})
    reason = condition(kueue.wait_condition(first, "Finished"), "Finished")["reason"]
    # In older versions the job's reconciler can get there before the scheduler does.
    assert reason == "WorkloadSliceReplaced" or (KUEUE_MINOR < 19 and reason == "OutOfSync"), reason
    _wait_ungated(kueue, kueue.wait_pods(job, 2))
    (second,) = (each for each in kueue.workloads_of(job) if name(each) != name(first))
    return job, first, second


@state(set())
def elastic_scaled_up(kueue, namespace):
    _, first, second = _scale_up(kueue, namespace)
    return {name(first): "owner-running", name(second): "active"}


@state()
def elastic_succeeded(kueue, namespace):
    job, first, second = _scale_up(kueue, namespace)
    for pod in kueue.pods_of(job):
        kueue.set_phase(pod, "Succeeded")
    kueue.wait_condition(second, "Finished")
    return {name(first): "expired", name(second): "expired"}


def _wait_ungated(kueue, pods):
    wait_for(lambda: not any(kueue.api.get(*ref(pod))["spec"].get("schedulingGates") for pod in pods), "pods to start")


def _run_pods(kueue, pods, *phases):
    _wait_ungated(kueue, pods)
    for pod, phase in zip(pods, phases, strict=True):
        kueue.set_phase(pod, phase)
    return name(kueue.workload_of(pods[0]))


def remove_pod(kueue, pod):
    kueue.api.delete(*ref(pod))
    wait_for(lambda: not kueue.api.find(*ref(pod)), f"{ref(pod)} to go")


def _finished_group(kueue, namespace, annotations=None, phases=("Succeeded", "Succeeded")):
    pods = kueue.submit_pod_group(namespace, "group", annotations=annotations)
    _run_pods(kueue, pods, *phases)
    kueue.workload_of(pods[0], "Finished")
    return pods


@state({POD_REPLACED, QUOTA_MOVED})
def pod_running(kueue, namespace):
    return {_run_pods(kueue, [kueue.submit_pod(namespace, "solo")], "Running"): "active"}


@state()
def pod_succeeded(kueue, namespace):
    return {_run_pods(kueue, [kueue.submit_pod(namespace, "solo")], "Succeeded"): "expired"}


@state({POD_REPLACED, QUOTA_MOVED})
def group_half_done(kueue, namespace):
    return {_run_pods(kueue, kueue.submit_pod_group(namespace, "group"), "Succeeded", "Running"): "active"}


@state()
def group_whole(kueue, namespace):
    _finished_group(kueue, namespace)
    return {"group": "expired"}


@state(set())
def group_partly_removed(kueue, namespace):
    remove_pod(kueue, _finished_group(kueue, namespace)[0])
    return {"group": "group-could-requeue"}


_FAST = {f"{KUEUE}/pod-group-fast-admission": "true"}


@state(set())
def group_fast_whole(kueue, namespace):
    _finished_group(kueue, namespace, _FAST)
    return {"group": "group-could-requeue"}


@state({WORKLOAD_RECREATED, QUOTA_MOVED})
def group_fast_partly_removed(kueue, namespace):
    remove_pod(kueue, _finished_group(kueue, namespace, _FAST)[0])
    return {"group": "group-could-requeue"}


@state({POD_REPLACED, QUOTA_MOVED})
def group_failed_retriable(kueue, namespace):
    return {_run_pods(kueue, kueue.submit_pod_group(namespace, "group"), "Succeeded", "Failed"): "active"}


@state()
def group_failed_for_good(kueue, namespace):
    _finished_group(kueue, namespace, {f"{KUEUE}/retriable-in-group": "false"}, ("Failed", "Succeeded"))
    return {"group": "expired"}


def start_stateful_set(kueue, namespace):
    stateful_set = kueue.submit_stateful_set(namespace, "serve")
    return stateful_set, _run_pods(kueue, kueue.wait_pods(stateful_set), "Running")


def scale_to_zero(kueue, stateful_set):
    kueue.api.patch(*ref(stateful_set), {"spec": {"replicas": 0}})
    wait_no_pods(kueue, stateful_set)


@state(set() if KUEUE_MINOR > 14 else {QUOTA_MOVED}, quota=ONE_CPU)
def stateful_set_at_zero(kueue, namespace):
    stateful_set, workload = start_stateful_set(kueue, namespace)
    if KUEUE_MINOR <= 14:
        _scale_to_zero_leaving_no_owner(kueue, stateful_set, workload)
        return {workload: "active"}
    scale_to_zero(kueue, stateful_set)
    # A Kueue that is starting may overwrite the Workload's OnHold and admit it again, as test_lab.py shows.
    # This Job takes the freed quota, so that the Workload stays without any whichever way that race goes.
    return {workload: "active", name(start_job(kueue, namespace)[1]): "active"}


def _scale_to_zero_leaving_no_owner(kueue, stateful_set, workload):
    """Kueue 0.14 takes the StatefulSet off the Workload's owners, while Kubernetes takes off the pod.

    If Kueue is first, Kubernetes deletes the Workload, and the collector has nothing to judge. If Kueue is second,
    the Workload stays with no owner and keeps its quota. A third owner, for the meantime, brings about the latter.
    """
    api, namespace = kueue.api, stateful_set["metadata"]["namespace"]
    anchor = api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": "a"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": name(anchor), "uid": anchor["metadata"]["uid"]}
    api.patch(
        "Workload", namespace, workload, [{"op": "add", "path": "/metadata/ownerReferences/-", "value": reference}]
    )
    scale_to_zero(kueue, stateful_set)
    wait_for(
        lambda: api.get("Workload", namespace, workload)["metadata"]["ownerReferences"] == [reference],
        "the Workload to lose its real owners",
    )
    api.patch("Workload", namespace, workload, {"metadata": {"ownerReferences": None}})


@state({POD_REPLACED, QUOTA_MOVED})
def stateful_set_cut_loose(kueue, namespace):
    stateful_set, workload = start_stateful_set(kueue, namespace)
    delete_leaving_orphans(kueue, stateful_set)
    return {workload: "active"}


@state(None if KUEUE_MINOR >= 18 else {QUOTA_MOVED})
def orphan_with_live_pods(kueue, namespace):
    job, workload = start_job(kueue, namespace)
    delete_leaving_orphans(kueue, job)
    if KUEUE_MINOR < 18:  # it goes on holding their quota
        return {name(workload): "pods-running"}
    # Kueue has given its quota away already, so the Workload stands for nothing any more.
    assert condition(kueue.wait_condition(workload, "Finished"), "Finished")["reason"] == "OwnerNotFound"
    assert [pod["status"]["phase"] for pod in kueue.pods_of(job)] == ["Running"]
    return {name(workload): "orphaned"}


@state()
def orphan_without_live_pods(kueue, namespace):
    job = kueue.submit_job(namespace, "train")
    workload = kueue.finish_job(job)
    delete_leaving_orphans(kueue, job)
    return {name(workload): "orphaned"}


@state()
def orphan_whose_name_is_reused(kueue, namespace):
    return orphan_without_live_pods(kueue, namespace) | job_running(kueue, namespace)
