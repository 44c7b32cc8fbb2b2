"""Stages each reason why an admitted job does not run, and the look-alikes, on a real kubelet and scheduler."""

import time

import pytest

from kueue_gc.core.durations import parse_time
from tests.lab.api import condition
from tests.lab.control_plane import allow
from tests.lab.node.cluster import GPUS, pod_spec
from tests.lab.objects import KUEUE
from tests.lab.product import run
from tests.lab.waiting import wait_for

FOR_EVER = "sleep 86400"
LATER = ("--at", "+20m")  # This is past the default stuckAfter.
_ABSENT_VOLUME = {"volumes": [{"name": "data", "configMap": {"name": "dataset"}}]}

# Each job has its cause, words from its message, its script, and the rest of what submit_job takes.
STUCK = {
    "noaccount": ("not-created", '"trainer" not found', FOR_EVER, {"pod": {"serviceAccountName": "trainer"}}),
    "nogpu": (
        "unschedulable",
        "Insufficient nvidia.com/gpu",
        FOR_EVER,
        {"requests": {"nvidia.com/gpu": str(GPUS + 1)}},
    ),
    "typo": ("image-pull", "localhost/typo:1", FOR_EVER, {"container": {"image": "localhost/typo:1"}}),
    "nosecret": ("container-config", "wandb", FOR_EVER, {"container": {"envFrom": [{"secretRef": {"name": "wandb"}}]}}),
    "crash": ("crash-loop", "exit code 3", "exit 3", {"pod": {"restartPolicy": "OnFailure"}, "backoffLimit": 100}),
    "retries": ("crash-loop", "exit code 4", "exit 4", {"backoffLimit": 100}),
    "novolume": (
        "volume",
        '"dataset" not found',
        FOR_EVER,
        {"pod": _ABSENT_VOLUME, "container": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}},
    ),
    "probe": ("not-ready", "is not ready", FOR_EVER, {"container": {"readinessProbe": {"tcpSocket": {"port": 81}}}}),
}


@pytest.fixture(scope="module")
def team(node):
    team = node.kueue.tenant({"cpu": 10, "nvidia.com/gpu": 2 * GPUS})
    for name, (_, _, script, options) in STUCK.items():
        node.submit_job(team, name, script, **options)
    slow = pod_spec(FOR_EVER, name="download")["containers"]
    node.submit_job(team, "slowinit", FOR_EVER, pod={"initContainers": slow})
    node.submit_job(team, "healthy", FOR_EVER)
    first_ends = f'[ "$JOB_COMPLETION_INDEX" = 0 ] || {FOR_EVER}'
    node.submit_job(team, "finishing", first_ends, parallelism=2, completions=2, completionMode="Indexed")
    uploader = pod_spec(FOR_EVER, name="upload")["containers"]
    node.submit_job(team, "uploading", pod={"containers": [*pod_spec("true")["containers"], *uploader]})
    for number, script in enumerate(("true", FOR_EVER)):
        labels = {f"{KUEUE}/queue-name": "main", f"{KUEUE}/pod-group-name": "group"}
        metadata = {"namespace": team, "name": f"group-{number}", "labels": labels}
        metadata["annotations"] = {f"{KUEUE}/pod-group-total-count": "2"}
        node.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(script)})
    return team


def pods_evidence(node, team, name):
    result = run("explain", f"{team}/{name}", "-o", "json", kubeconfig=node.lab.kubeconfig)
    return result.json["evidence"]["pods"] if result.status == 0 else {"cause": None, "message": result.stderr}


def findings(node, *flags, **settings):
    """Returns the details of the findings, by the name of their Workload."""
    result = run("audit", "-o", "json", *flags, config={"audit": settings}, kubeconfig=node.lab.kubeconfig)
    return {each["object"].partition("/")[2]: f"{each['kind']} {each['detail']}" for each in result.json["findings"]}


def of_job(found, name):
    return [detail for workload, detail in found.items() if name in workload.split("-")]


@pytest.mark.parametrize("name", STUCK)
def test_explain_names_the_cause_and_the_audit_finds_it(node, team, name):
    cause, words, *_ = STUCK[name]

    def is_named():
        pods = pods_evidence(node, team, name)
        return pods and pods["cause"] == cause and words in pods["message"] and pods

    pods = wait_for(is_named, f"{name} to be {cause}", 300)
    assert (pods["ready"], pods["wanted"]) == (0, 1)

    def is_found():  # A job that crashes has a new pod or container for a moment each time.
        return [each.partition(":")[0] for each in of_job(findings(node, *LATER), name)] == [expected]

    expected = f"admitted-not-running {cause}"
    wait_for(is_found, f"a finding for {name}", 120)


def test_for_somebody_who_may_not_read_pods_the_cause_is_unknown_and_the_gap_is_named(node, team):
    wait_for(lambda: (pods_evidence(node, team, "typo") or {}).get("cause") == "image-pull", "its pod to fail", 300)
    user = node.lab.user([allow("get list", "workloads jobs")], team)
    pods = run("explain", f"{team}/typo", "-o", "json", kubeconfig=user.kubeconfig).json["evidence"]["pods"]
    assert (pods["cause"], pods["not_seen"]) == ("unknown", ["its pods (forbidden)"])


def test_a_slow_init_container_is_starting_and_no_finding(node, team):
    wait_for(lambda: "download" in (pods_evidence(node, team, "slowinit") or {}).get("message", ""), "its init", 300)
    assert pods_evidence(node, team, "slowinit")["cause"] == "starting"
    assert of_job(findings(node, *LATER), "slowinit") == []


def test_jobs_that_are_healthy_or_whose_pods_are_finishing_have_no_cause_and_no_finding(node, team):
    def container_states():
        pods = node.api.list("Pod", team)
        ours = [pod for pod in pods if pod["metadata"]["name"].startswith(("healthy", "finishing", "upload", "group"))]
        return sorted(
            state for pod in ours for each in pod["status"].get("containerStatuses", ()) for state in each["state"]
        )

    wait_for(lambda: container_states() == 4 * ["running"] + 3 * ["terminated"], "three containers to complete", 300)
    for name in ("healthy", "finishing", "uploading", "group"):
        wait_for(lambda name=name: pods_evidence(node, team, name) is None, f"{name} to have no cause", 60)
        assert of_job(findings(node, *LATER), name) == []
    # Kueue itself calls this one unready, so the audit did have to look at its pods.
    uploading = node.kueue.workload_of(node.api.get("Job", team, "uploading"))
    assert not condition(uploading, "PodsReady")


def test_a_rolling_update_that_outlasts_stuck_after_is_no_finding(node, team):
    replicas, delay, stuck_after = 6, 12, 45
    probe = {"exec": {"command": ["true"]}, "initialDelaySeconds": delay, "periodSeconds": 2}
    spec = pod_spec(FOR_EVER, readinessProbe=probe) | {"restartPolicy": "Always"}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": spec}
    metadata = {"namespace": team, "name": "web", "labels": {f"{KUEUE}/queue-name": "main"}}
    set_spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    set_spec["podManagementPolicy"] = "Parallel"
    node.api.create({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": set_spec})

    def is_settled(generation):
        status = node.api.get("StatefulSet", team, "web")["status"]
        counts = [status.get(key) for key in ("observedGeneration", "updatedReplicas", "readyReplicas")]
        return counts == [generation, replicas, replicas]

    wait_for(lambda: is_settled(1), "the StatefulSet to be ready", 300)
    restart = {"spec": {"template": {"metadata": {"annotations": {"restarted": "once"}}}}}
    generation = node.api.patch("StatefulSet", team, "web", restart)["metadata"]["generation"]
    started, late_sights = time.time(), []

    def has_rolled():
        assert of_job(findings(node, stuckAfter=f"{stuck_after}s"), "web") == []
        if time.time() - started > stuck_after and (pods := pods_evidence(node, team, "web")):
            late_sights.append(parse_time(pods["since"]))
        return is_settled(generation)

    wait_for(has_rolled, "the update to end", 600)
    assert late_sights, "no unready pod was seen once the update had lasted stuckAfter"
    assert min(late_sights) > started
