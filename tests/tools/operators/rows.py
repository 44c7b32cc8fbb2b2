"""The rows of the matrix for each real operator. A row makes one state as a user would, and gives its Workload."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tests.kueue.effects import PATIENCE
from tests.lab import objects
from tests.lab.api import ApiError, condition, ref
from tests.lab.waiting import wait_for

QUEUED = {f"{objects.KUEUE}/queue-name": "main"}


class Row(NamedTuple):
    make: Callable
    reason: str  # This is the collector's reason for its verdict.
    outcome: str  # This is the outcome that history should record.


@dataclass(frozen=True)
class Operator:
    frameworks: tuple  # These are Kueue's integrations for it.
    kinds: tuple  # The first is the Workload's owner, and the operator makes any others.
    rows: dict


def submit(kueue, namespace, api_version, kind, spec):
    """Creates an owner called "train". An operator can say that it is ready before its webhook listens."""
    owner = objects.custom(api_version, kind, namespace, "train", spec=spec, labels=QUEUED)
    del owner["status"]

    def created():
        try:
            return kueue.api.create(owner)
        except ApiError as error:
            if "failed calling webhook" not in error.body:
                raise
            return None

    return wait_for(created, f"the webhooks to accept a {kind}")


def live_pods(kueue, namespace, count=1, *, named="", but=()):
    """Waits for this many pods that may run, have `named` in their names, and are not in `but`. They come by name."""
    old = {pod["metadata"]["uid"] for pod in but}

    def is_wanted(pod):
        metadata = pod["metadata"]
        may_run = pod["status"]["phase"] in ("Pending", "Running") and not pod["spec"].get("schedulingGates")
        is_new = metadata["uid"] not in old and "deletionTimestamp" not in metadata
        return may_run and is_new and named in metadata["name"]

    def enough():
        pods = list(filter(is_wanted, kueue.api.list("Pod", namespace)))
        return pods if len(pods) >= count else None

    return wait_for(enough, f"{count} live pod(s) in {namespace}", PATIENCE)


def set_phases(kueue, pods, *phases):
    for pod, phase in zip(pods, phases, strict=True):
        kueue.set_phase(pod, phase)


def wait_status(kueue, owner, **fields):
    def reached():
        return fields.items() <= kueue.api.get(*ref(owner)).get("status", {}).items()

    wait_for(reached, f"{ref(owner)} to have the status {fields}", PATIENCE)


def cut_loose(make, kind, kueue, namespace):
    workload = make(kueue, namespace)
    kueue.api.delete(kind, namespace, "train", propagation="Orphan")
    wait_for(lambda: not kueue.api.find(kind, namespace, "train"), f"the {kind} to go", PATIENCE)
    return workload


def start_jobset(kueue, namespace, phase, **spec):
    job = {"backoffLimit": 0, "parallelism": 1, "completions": 1, "template": {"spec": objects.pod_spec()}}
    spec = {"replicatedJobs": [{"name": "workers", "template": {"spec": job}}], **spec}
    jobset = submit(kueue, namespace, "jobset.x-k8s.io/v1alpha2", "JobSet", spec)
    set_phases(kueue, live_pods(kueue, namespace), phase)
    return jobset


def jobset_in(phase, kueue, namespace):
    return kueue.workload_of(start_jobset(kueue, namespace, phase), "Admitted" if phase == "Running" else "Finished")


def jobset_restarted(kueue, namespace):
    jobset = start_jobset(kueue, namespace, "Failed", failurePolicy={"maxRestarts": 3})
    wait_status(kueue, jobset, restarts=1)
    set_phases(kueue, live_pods(kueue, namespace), "Running")
    return kueue.workload_of(jobset)


def start_pytorch(kueue, namespace, restart_policy="Never", **run_policy):
    """Gives the PyTorchJob, and its master's and its worker's pod."""
    pod_spec = objects.pod_spec()
    pod_spec["containers"][0]["name"] = "pytorch"
    replica = {"replicas": 1, "restartPolicy": restart_policy, "template": {"spec": pod_spec}}
    spec = {"pytorchReplicaSpecs": {"Master": replica, "Worker": replica}, "runPolicy": run_policy}
    job = submit(kueue, namespace, "kubeflow.org/v1", "PyTorchJob", spec)
    pods = live_pods(kueue, namespace, 2)
    set_phases(kueue, pods, "Running", "Running")
    kueue.wait_condition(job, "Running", PATIENCE)
    return job, pods


def pytorch_running(kueue, namespace):
    return kueue.workload_of(start_pytorch(kueue, namespace)[0])


def pytorch_ended(master, worker, kueue, namespace, **run_policy):
    job, pods = start_pytorch(kueue, namespace, **run_policy)
    set_phases(kueue, reversed(pods), worker, master)
    return kueue.workload_of(job, "Finished", PATIENCE)


def pytorch_restarted(kueue, namespace):
    job, pods = start_pytorch(kueue, namespace, "OnFailure")
    kueue.set_phase(pods[0], "Failed")
    set_phases(kueue, live_pods(kueue, namespace, but=pods), "Running")
    return kueue.workload_of(job)


def start_lws(kueue, namespace):
    """Gives the LeaderWorkerSet, and its leader's and its worker's pod."""
    template = {"spec": objects.pod_spec() | {"restartPolicy": "Always"}}
    spec = {"replicas": 1, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template}}
    lws = submit(kueue, namespace, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)
    pods = live_pods(kueue, namespace, 2)
    set_phases(kueue, pods, "Running", "Running")
    wait_status(kueue, lws, readyReplicas=1)
    return lws, pods


def lws_running(kueue, namespace):
    return kueue.workload_of(start_lws(kueue, namespace)[0])


def lws_after_its_leader(phase, kueue, namespace):
    """The operator makes the whole group again, however the leader ended."""
    lws, pods = start_lws(kueue, namespace)
    kueue.set_phase(pods[0], phase)
    live_pods(kueue, namespace, 2, but=pods)
    return kueue.workload_of(lws)


def start_ray(kueue, namespace, status, **spec):
    """Gives the RayJob, and the pods of its head and its submitter. The dashboard reports `status` for the job."""
    head_group = {"rayStartParams": {}, "template": {"spec": objects.pod_spec()}}
    spec = {
        "entrypoint": "python train.py",
        "jobId": status,
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": {"headGroupSpec": head_group},
        **spec,
    }
    job = submit(kueue, namespace, "ray.io/v1", "RayJob", spec)
    (head,) = live_pods(kueue, namespace, named="-head")
    kueue.set_phase(head, "Running")
    (submitter,) = live_pods(kueue, namespace, but=[head])
    kueue.set_phase(submitter, "Running")
    wait_status(kueue, job, jobStatus=status)
    return job, head, submitter


def ray_reporting(status, kueue, namespace):
    return kueue.workload_of(start_ray(kueue, namespace, status)[0])


def let_kueue_suspend_the_cluster(kueue, namespace):
    """Kueue suspends a RayCluster whose RayJob has no admitted, unfinished Workload, whenever it next looks at it.

    That happens with no delete at all. A touch makes it look now, so that it cannot pass for our doing later.
    """
    (cluster,) = kueue.api.list("RayCluster", namespace)
    kueue.api.patch(*ref(cluster), {"metadata": {"annotations": {"example.com/touched": "true"}}})
    wait_status(kueue, cluster, state="suspended")


def ray_ended(status, kueue, namespace, **spec):
    job, _, submitter = start_ray(kueue, namespace, status, **spec)
    kueue.set_phase(submitter, "Succeeded")
    workload = kueue.workload_of(job, "Finished", PATIENCE)
    if "ttlSecondsAfterFinished" in spec:
        let_kueue_suspend_the_cluster(kueue, namespace)
    else:
        wait_for(lambda: not kueue.api.list("RayCluster", namespace), "the RayCluster to go", PATIENCE)
    return workload


def ray_retried(kueue, namespace):
    job, head, submitter = start_ray(kueue, namespace, "FAILED", backoffLimit=1)
    kueue.set_phase(submitter, "Succeeded")
    live_pods(kueue, namespace, named="-head", but=[head])
    wait_status(kueue, job, failed=1, jobDeploymentStatus="Initializing")
    return kueue.workload_of(job)


def ray_made_invalid(make, kueue, namespace):
    """The operator checks the spec before all else, so a bad edit overwrites any status, even Complete."""
    workload = make(kueue, namespace)
    job = kueue.api.patch("RayJob", namespace, "train", {"spec": {"runtimeEnvYAML": "not: [yaml"}})
    wait_status(kueue, job, jobDeploymentStatus="ValidationFailed")
    return workload


def ray_running_then_invalid(kueue, namespace):
    workload = ray_made_invalid(partial(ray_reporting, "RUNNING"), kueue, namespace)
    wait_for(lambda: not condition(kueue.api.get(*ref(workload)), "QuotaReserved"), "its quota to go", PATIENCE)
    let_kueue_suspend_the_cluster(kueue, namespace)
    return workload


def _succeeded(make):
    return Row(make, "expired", "succeeded")


def _failed(make):
    return Row(make, "expired", "failed")


def _running(make):
    return Row(make, "active", "running")


def _orphan(make, kind):
    return Row(partial(cut_loose, make, kind), "orphaned", "succeeded")


_JOBSET_SUCCEEDED = partial(jobset_in, "Succeeded")
_PYTORCH_SUCCEEDED = partial(pytorch_ended, "Succeeded", "Succeeded")
_RAY_RUNNING = partial(ray_reporting, "RUNNING")
_RAY_SUCCEEDED = partial(ray_ended, "SUCCEEDED")

# Each operator needs a row called "running", which also serves as its control.
OPERATORS = {
    "jobset": Operator(
        ("jobset.x-k8s.io/jobset",),
        ("JobSet",),
        {
            "succeeded": _succeeded(_JOBSET_SUCCEEDED),
            "failed": _failed(partial(jobset_in, "Failed")),
            "running": _running(partial(jobset_in, "Running")),
            "restarted": _running(jobset_restarted),
            "orphan": _orphan(_JOBSET_SUCCEEDED, "JobSet"),
        },
    ),
    "pytorch": Operator(
        ("kubeflow.org/pytorchjob",),
        ("PyTorchJob",),
        {
            "succeeded": _succeeded(_PYTORCH_SUCCEEDED),
            "succeeded-and-worker-runs-on": _succeeded(partial(pytorch_ended, "Succeeded", "Running")),
            "failed-and-master-runs-on": _failed(partial(pytorch_ended, "Running", "Failed")),
            "failed-and-cleaned-up": _failed(partial(pytorch_ended, "Failed", "Running", cleanPodPolicy="All")),
            "running": _running(pytorch_running),
            "restarted": _running(pytorch_restarted),
            "orphan": _orphan(_PYTORCH_SUCCEEDED, "PyTorchJob"),
        },
    ),
    "lws": Operator(
        ("leaderworkerset.x-k8s.io/leaderworkerset",),
        ("LeaderWorkerSet",),
        {
            "running": _running(lws_running),
            "leader-failed": _running(partial(lws_after_its_leader, "Failed")),
            "leader-succeeded": _running(partial(lws_after_its_leader, "Succeeded")),
            "cut-loose": _running(partial(cut_loose, lws_running, "LeaderWorkerSet")),
        },
    ),
    "ray": Operator(
        ("ray.io/rayjob", "ray.io/raycluster"),
        ("RayJob", "RayCluster"),
        {
            "succeeded": _succeeded(_RAY_SUCCEEDED),
            "succeeded-and-cluster-stays": _succeeded(partial(_RAY_SUCCEEDED, ttlSecondsAfterFinished=3600)),
            "failed": _failed(partial(ray_ended, "FAILED")),
            "stopped": _failed(partial(ray_ended, "STOPPED")),
            "running": _running(_RAY_RUNNING),
            "submitter-still-runs": _running(partial(ray_reporting, "SUCCEEDED")),
            "retried": _running(ray_retried),
            "running-then-invalid": Row(ray_running_then_invalid, "active", "stopped"),
            "succeeded-then-invalid": Row(partial(ray_made_invalid, _RAY_SUCCEEDED), "owner-running", "succeeded"),
            "orphan": _orphan(_RAY_SUCCEEDED, "RayJob"),
        },
    ),
}
