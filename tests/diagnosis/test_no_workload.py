"""Which jobs lack a Workload, and a healthy, busy cluster in which many seem to."""

import pytest

from kueue_gc.cluster.connection import connect
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.audit.auditor import Auditor
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.diagnosis.rules.snapshot import MULTIKUEUE_CONTROLLER
from tests.diagnosis.dumps import audit, write_dump
from tests.lab.control_plane import Lab, allow
from tests.lab.crds import install_stand_in
from tests.lab.objects import (
    KUEUE,
    cron_job,
    custom,
    finished_job,
    job,
    pod,
    pod_group,
    pod_of,
    status_condition,
    workload,
)
from tests.lab.product import Daemon, run
from tests.lab.queues import admission_check, cluster_queue, local_queue, with_check

LONG, SHORT = 3600, 5
TEAM, UNMANAGED = "team", "unmanaged"
QUEUED = {f"{KUEUE}/queue-name": "main"}
PREBUILT = {f"{KUEUE}/prebuilt-workload-name": "made-by-hand"}


def idle(name="train", **meta):
    return job(TEAM, name, "suspended", **{"created": LONG, **meta})


def of_kind(api_version, kind, name="train", **options):
    return custom(api_version, kind, TEAM, name, labels=QUEUED, created=LONG, **options)


def gated(name="shell", group=None, size=3, **meta):
    labels = QUEUED | {f"{KUEUE}/managed": "true"} | ({f"{KUEUE}/pod-group-name": group} if group else {})
    annotations = {f"{KUEUE}/pod-group-total-count": str(size)} if group else {}
    built = pod(TEAM, name, "Pending", labels=labels, annotations=annotations, **{"created": LONG, **meta})
    built["spec"]["schedulingGates"] = [{"name": f"{KUEUE}/admission"}]
    return built


def stateful_set(replicas):
    return of_kind("apps/v1", "StatefulSet", "db", spec={"replicas": replicas}, status={"replicas": replicas})


def with_its_pod(owner):
    return [owner, gated("db-0", "db-group", 1, owners=[owner])]


def given_up(owner, ago=LONG):
    return [owner, workload(owner, created=2 * LONG, finished=ago, reason="FailedToStart")]


def without_parallelism():
    built = idle()
    built["spec"]["parallelism"] = 0
    return built


# Each has its objects, and the one that is reported.
CASES = {
    "a suspended Job": (lambda: [idle()], "train"),
    "a CronJob's Job": (lambda: [idle(cronjob=cron_job(TEAM, "nightly"))], "train"),
    "a suspended Kubeflow job": (
        lambda: [of_kind("kubeflow.org/v1", "TFJob", spec={"runPolicy": {"suspend": True}})],
        "train",
    ),
    "a suspended RayCluster": (lambda: [of_kind("ray.io/v1", "RayCluster", spec={"suspend": True})], "train"),
    "a gated pod": (lambda: [gated()], "shell"),
    "a Deployment's pod": (lambda: [gated(owners=[custom("apps/v1", "ReplicaSet", TEAM, "web")])], "shell"),
    "a group that lacks a pod": (lambda: [gated("g-1", "g"), gated("g-0", "g")], "g-0"),
    "a StatefulSet whose pod is gated": (lambda: with_its_pod(stateful_set(1)), "db"),
    "its prebuilt Workload does not exist": (lambda: [idle(labels=PREBUILT)], "train"),
    "its Workload was given up": (lambda: given_up(idle()), "train"),
    "its Workload was given up just now": (lambda: given_up(idle(), SHORT), None),
    "its Workload was given up, and it runs on": (lambda: given_up(job(TEAM, "t", "running", created=LONG)), None),
    "a new Job": (lambda: [idle(created=SHORT)], None),
    "a Job that is being deleted": (lambda: [idle(terminating=LONG, finalizers=["example.com/slow"])], None),
    "a Job that is scaled to zero": (lambda: [without_parallelism()], None),
    "a Job with no queue name": (lambda: [idle(queue="")], None),
    "a Workload that cannot be read may be its own": (
        lambda: [idle(), workload(namespace=TEAM, name="w") | {"spec": 7}],
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_job_that_names_a_queue_and_has_long_had_no_workload_is_one_finding(tmp_path, name):
    build, reported = CASES[name]
    objects = [cluster_queue("general"), local_queue(TEAM), *finished_job(TEAM, "bystander"), *build()]
    found = audit(write_dump(tmp_path / "dump.json", objects), None)["findings"]
    expected = [("no-workload", f"{TEAM}/{reported}", "general")] if reported else []
    assert [(each["kind"], each["object"], each["cluster_queue"]) for each in found] == expected


def healthy():
    """Yields each part of a busy cluster. Nothing in it is wrong, and all of it but the newest pod is old."""
    yield cluster_queue("general", {"cpu": 1000, "memory": "1000Gi"}), local_queue(TEAM)
    for n in range(20):
        yield (owner := job(TEAM, f"runs-{n}", "running", created=LONG)), workload(owner, created=LONG), pod_of(owner)
    yield finished_job(TEAM, "done", LONG), job(TEAM, "collected", finished=LONG)
    yield (owner := idle("waits")), workload(owner, pending=True, created=60)
    yield (owner := idle("stopped")), workload(owner, deactivated=True, created=LONG)

    job_set = of_kind("jobset.x-k8s.io/v1alpha2", "JobSet", "set", spec={"suspend": True})
    yield job_set, workload(job_set, pending=True, created=60), idle("set-a-0", owners=[job_set])
    ray = of_kind("ray.io/v1", "RayJob", "ray", status={"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"})
    yield ray, workload(ray, created=LONG), job(TEAM, "ray", "running", created=LONG, owners=[ray])
    yield of_kind("ray.io/v1", "RayCluster", "ray-x1", owners=[ray])

    yield (
        job(UNMANAGED, "ignored", "running", created=LONG),
        pod(UNMANAGED, "slow", "Pending", labels=QUEUED, created=LONG),
    )
    yield gated("assembling-0", "assembling"), gated("assembling-1", "assembling", created=SHORT)
    yield pod_group(TEAM, "group", ("Running", "Succeeded"), created=LONG)
    yield idle("prebuilt", labels=PREBUILT), workload(namespace=TEAM, name="made-by-hand", pending=True, created=60)

    delegated = with_check(workload(owner := idle("delegated"), created=LONG), "Ready")
    yield owner, delegated, admission_check("capacity", MULTIKUEUE_CONTROLLER)
    requeued = status_condition("Preempted", False, "QuotaReserved", 60)
    unlucky = workload(owner := job(TEAM, "unlucky", "running", created=LONG), created=LONG, conditions=[requeued])
    unlucky["status"]["schedulingStats"] = {"evictions": [{"reason": "Preempted", "underlyingCause": "", "count": 20}]}
    yield owner, unlucky, stateful_set(0)


@pytest.fixture(scope="module")
def lab():
    """An audit sees a whole cluster, so these tests have their own."""
    with Lab() as lab:
        lab.namespace(TEAM), lab.namespace(UNMANAGED)
        install_stand_in(lab.api, "jobset.x-k8s.io", "JobSet", ("v1alpha2",))
        for kind in ("RayJob", "RayCluster"):
            install_stand_in(lab.api, "ray.io", kind)
        lab.load(healthy())
        yield lab


def test_a_healthy_busy_cluster_has_no_finding_and_costs_no_event_and_only_queued_pods(lab, proxy):
    result = Auditor().audit(connect(proxy.kubeconfig, None, 30), Settings())
    assert (result.findings, result.unchecked) == ((), frozenset())
    assert {"jobsets", "rayjobs", "rayclusters"} <= {each.path.split("/")[-1] for each in proxy.requests}
    assert proxy.seen(None, "/events") == []
    assert all(KUEUE in each.query["labelSelector"] for each in proxy.seen(None, "/pods"))


def test_at_rest_the_daemon_lists_nothing_and_shares_the_sweeps_watch_of_jobs(lab, proxy):
    with Daemon({"audit": {"schedule": "1s"}}, proxy.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        daemon.wait_for_log("queue_audited")
        start = len(proxy.requests)
        daemon.wait_for_log("queue_audited", count=len(daemon.logs("queue_audited")) + 2)
        assert {each.name for each in proxy.requests[start:] if not each.is_watch} == {"c1f6bfd2.kueue.x-k8s.io"}
    assert len([each for each in proxy.seen("GET", "/jobs$") if "continue" not in each.query]) == 1


def test_a_kind_that_may_not_be_listed_is_unknown_and_costs_no_other_finding(lab, namespace):
    lab.load(job(namespace, "train", "suspended", created=LONG))
    user = lab.user([allow("get list", "workloads clusterqueues localqueues admissionchecks leases jobs")])
    result = Auditor().audit(connect(user.kubeconfig, None, 30), Settings())
    assert [(each.kind, each.object) for each in result.findings] == [("no-workload", f"{namespace}/train")]
    assert ("Events could not be read" in result.findings[0].detail, result.errors) == (True, ())
    assert FindingKind.NO_WORKLOAD in result.unchecked

    tenant = lab.user([allow("get list", "workloads jobs")], namespace)
    explained = run("explain", "job/train", "-n", namespace, "-o", "json", kubeconfig=tenant.kubeconfig).json
    assert [(each["kind"], "kubectl" in each["advice"]) for each in explained["findings"]] == [("no-workload", False)]
