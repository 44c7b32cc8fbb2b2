"""Jobs that are stuck on real Kueue in each way that the lab can stage, all in one scene."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from kueue_gc.core.durations import parse_time
from tests.lab import objects
from tests.lab.api import ApiError, condition, ref
from tests.lab.control_plane import allow
from tests.lab.objects import KUEUE
from tests.lab.product import run
from tests.lab.proxy import Proxy
from tests.lab.tools import KUEUE_MINOR
from tests.lab.waiting import wait_for

GPU = "nvidia.com/gpu"
QUOTA = {"cpu": 100, GPU: 4}
OLD_API = objects.KUEUE_API.endswith("v1beta1")
COHORT = "cohort" if OLD_API else "cohortName"
# From 0.18, Kueue counts the devices that resource claims ask for without being told to.
DEVICES = {"unmapped": "invalid", "no-template": "unknown"} if KUEUE_MINOR >= 18 else {}
CAUSES = {
    **DEVICES,
    "lent-to-a-cousin": "quota",
    "outgrows": "too-large",
    "intolerant-twin": "no-matching-flavor",
    "tainted-rack": "topology",
    "waits": "quota",
    "twin-0": "quota",
    "twin-1": "quota",
    "wants-it-back": "quota",
    "fits-one-flavor": "quota",
    "too-large": "too-large",
    "head": "too-large",
    "uncovered": "resource-not-covered",
    "intolerant": "no-matching-flavor",
    "shut-out": "namespace-not-selected",
    "over-the-limit": "invalid",
    "behind": "behind-head",
    "awaits-check": "admission-check",
    "urgent": "preempting",
    "one-rack": "topology",
    "loses-a-pod": "owner-terminating",
    "typo": "queue-missing",
    "on-hold": "queue-stopped",
    "no-flavor": "queue-inactive",
}


@dataclass
class Scene:
    kueue: object
    team: str  # a namespace. The names of the cluster's own objects begin with it.
    neighbour: str
    jobs: dict = field(default_factory=dict)
    made: list = field(default_factory=list)

    def create(self, kind, name, api=None, **fields):
        """One of the cluster's own objects. Gives its full name."""
        metadata = {"name": f"{self.team}-{name}"}
        self.made.append(
            self.kueue.api.create(
                {"apiVersion": api or objects.KUEUE_API, "kind": kind, "metadata": metadata, **fields}
            )
        )
        return metadata["name"]

    def queue(self, name, flavors=None, namespace=None, active=True, **spec):
        """`flavors` gives the GPUs of each. The LocalQueue is called `name`."""
        groups = objects.cluster_queue(name, QUOTA)["spec"]["resourceGroups"]
        if flavors:
            groups[0]["flavors"] = [
                {"name": flavor, "resources": [{"name": "cpu", "nominalQuota": 100}, {"name": GPU, "nominalQuota": n}]}
                for flavor, n in flavors.items()
            ]
        full = self.create("ClusterQueue", name, spec={"namespaceSelector": {}, "resourceGroups": groups, **spec})
        local = self.kueue.api.create(objects.local_queue(namespace or self.team, name, full))
        return local if active else None

    def submit(self, name, queue, gpus=1, namespace=None, **options):
        options.setdefault("requests", {"cpu": "1", GPU: str(gpus)})
        self.jobs[name] = self.kueue.submit_job(namespace or self.team, name, queue=queue, **options)
        return self.jobs[name]

    def key(self, job):
        metadata = self.kueue.workload_of(self.jobs[job])["metadata"]
        return f"{metadata['namespace']}/{metadata['name']}"

    def audit(self, *args):
        config = {"audit": {"clusterQueues": [f"{self.team}-*"], "stuckAfter": "0s"}}
        return run("audit", "-o", "json", *args, config=config, kubeconfig=self.kueue.lab.kubeconfig).json

    def causes_in(self, audit):
        ours = (each for each in audit["waiting"] if each["object"].split("/")[0] in (self.team, self.neighbour))
        return {re.sub(r"^Job/|^Pod/(.*)-\d$", r"\1", each["owner"]): each["cause"] for each in ours}


def tainted_flavor(scene, topology):
    """Makes a flavor whose only node has a taint."""
    api, room = scene.kueue.api, {"cpu": "8", "pods": "10"}
    node = scene.create("Node", "node", api="v1")
    labels = {"pool": node, "example.com/rack": "a", "kubernetes.io/hostname": node}
    taints = [{"key": "reserved", "effect": "NoSchedule"}]
    api.patch_status("Node", None, node, {"allocatable": room, "conditions": [objects.status_condition("Ready")]})
    api.patch("Node", None, node, {"metadata": {"labels": labels}, "spec": {"taints": taints}})
    return scene.create("ResourceFlavor", "tainted", spec={"nodeLabels": {"pool": node}, "topologyName": topology})


def branch(scene, name):
    """Makes a Cohort under the scene's root, and gives the part of a ClusterQueue's spec that joins it."""
    return {COHORT: scene.create("Cohort", name, spec={"parentName": f"{scene.team}-root"})}


def make_queues(scene):
    api, cohort = scene.kueue.api, {COHORT: scene.team}
    scene.create("Cohort", "root", spec={"resourceGroups": objects.cluster_queue("", QUOTA)["spec"]["resourceGroups"]})
    api.apply(objects.resource_flavor())
    small = scene.create("ResourceFlavor", "small")
    spot = scene.create("ResourceFlavor", "spot", spec={"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]})
    levels = [{"nodeLabel": "example.com/rack"}, {"nodeLabel": "kubernetes.io/hostname"}]
    racks = scene.create("Topology", "racks", spec={"levels": levels})
    racked = scene.create("ResourceFlavor", "racked", spec={"nodeLabels": {"pool": "racked"}, "topologyName": racks})
    check = scene.create("AdmissionCheck", "budget", spec={"controllerName": "example.com/budget"})
    api.patch_status("AdmissionCheck", None, check, {"conditions": [objects.status_condition("Active")]})
    scene.create("WorkloadPriorityClass", "urgent", value=100)
    limits = {"limits": [{"type": "Container", "max": {"cpu": "2"}}]}
    metadata = {"namespace": scene.neighbour, "name": "small"}
    api.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": limits})
    queues = [
        scene.queue("full"),
        scene.queue("lender", **cohort),
        scene.queue("borrower", namespace=scene.neighbour, **cohort),
        scene.queue("mixed", {small: 2, "default": 8}),
        scene.queue("fifo", queueingStrategy="StrictFIFO"),
        scene.queue("spot", {spot: 4}),
        scene.queue("racked", {racked: 4}),
        scene.queue("closed", namespaceSelector={"matchLabels": {"team": "another"}}),
        scene.queue("checked", admissionChecksStrategy={"admissionChecks": [{"name": check}]}),
        scene.queue("ranked", preemption={"withinClusterQueue": "LowerPriority"}),
        scene.queue("leaving"),
        scene.queue("elastic"),
        scene.queue("tainted", {tainted_flavor(scene, racks): 4}),
        scene.queue("left", **branch(scene, "left")),
        scene.queue("right", namespace=scene.neighbour, **branch(scene, "right")),
        api.create(objects.local_queue(scene.neighbour, "spot", f"{scene.team}-spot")),
        scene.queue("held", active=False, stopPolicy="Hold"),
        scene.queue("broken", {"no-such-flavor": 4}, active=False),
    ]
    for each in filter(None, queues):
        scene.kueue.wait_condition(each, "Active")


def take_quota(scene):
    running = [
        scene.submit("holder", "full", 4),
        scene.submit("borrows", "borrower", 6, scene.neighbour),
        scene.submit("fills-the-large-flavor", "mixed", 8),
        scene.submit("lingers", "leaving"),
        scene.submit("cousin", "right", 12, scene.neighbour),  # It takes its own, its cousin's and the root's GPUs.
        scene.submit("outgrows", "elastic", 2, annotations={f"{KUEUE}/elastic-job": "true"}, parallelism=2),
        # The test plays its controller, which is slow to stop its pod.
        scene.submit("slow-to-stop", "ranked", 4, managedBy="example.com/slow"),
    ]
    for each in running:
        scene.kueue.wait_admitted(each)
        if "managedBy" not in each["spec"]:
            for pod in scene.kueue.wait_pods(each, each["spec"]["parallelism"]):
                scene.kueue.set_phase(pod, "Running")
    api, slow = scene.kueue.api, ref(scene.jobs["slow-to-stop"])
    wait_for(lambda: not api.get(*slow)["spec"]["suspend"], "the slow Job to start")
    api.patch_status(*slow, {"active": 1, "startTime": objects.timestamp(0)})
    api.delete("ClusterQueue", None, f"{scene.team}-leaving")


def claim_devices(scene):
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com"}}]}
    kind, spec = "ResourceClaimTemplate", {"spec": {"devices": devices}}
    metadata = {"namespace": scene.team, "name": "unmapped"}
    scene.kueue.api.create({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    for name in DEVICES:
        claims = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}
        scene.submit(name, "mixed", template={"spec": objects.pod_spec({"cpu": "1"}) | claims})


def wait_until_older(workload):
    """Times are whole seconds, and Kueue orders the Workloads of one second by their UIDs, which are random."""
    time.sleep(max(0, parse_time(workload["metadata"]["creationTimestamp"]) + 1 - time.time()))


def outgrow(scene):
    """Kueue stops updating the old slice's PodsReady once the job grows, so that has to be true by then."""
    kueue, job = scene.kueue, scene.jobs["outgrows"]
    wait_until_older(kueue.workload_of(job, "PodsReady" if KUEUE_MINOR >= 19 else "Admitted"))
    kueue.api.patch(*ref(job), {"spec": {"parallelism": 3}})
    kueue.wait_pods(job, 3)
    wait_for(lambda: kueue.api.get(*ref(job))["status"].get("active") == 3, "the Job to count its new pod")


def get_stuck(scene):
    kueue, api = scene.kueue, scene.kueue.api
    head = kueue.workload_of(scene.submit("head", "fifo", 16))
    for name in ("waits", "twin-0", "twin-1"):
        scene.submit(name, "full", 2)
    scene.submit("too-large", "full", 16)
    scene.submit("uncovered", "full", requests={"cpu": "1", "example.com/fpga": "1"})
    scene.submit("wants-it-back", "lender", 4)
    scene.submit("over-the-limit", "borrower", namespace=scene.neighbour, requests={"cpu": "3"})
    scene.submit("fits-one-flavor", "mixed", 4)
    scene.submit("urgent", "ranked", 4, labels={f"{KUEUE}/priority-class": f"{scene.team}-urgent"})
    template = {"metadata": {"annotations": {f"{KUEUE}/podset-required-topology": "example.com/rack"}}}
    scene.submit("one-rack", "racked", template=template | {"spec": objects.pod_spec({"cpu": "1"})})
    scene.submit("tainted-rack", "tainted", template=template | {"spec": objects.pod_spec({"cpu": "1"})})
    scene.submit("lent-to-a-cousin", "left")
    scene.submit("intolerant-twin", "spot", namespace=scene.neighbour)
    outgrow(scene)
    if DEVICES:
        claim_devices(scene)
    simple = {"intolerant": "spot", "shut-out": "closed", "awaits-check": "checked", "typo": "mian", "on-hold": "held"}
    for name, queue in (simple | {"no-flavor": "broken"}).items():
        scene.submit(name, queue)

    wait_until_older(head)
    wait_for(lambda: "maximum capacity" in json.dumps(kueue.workload_of(scene.jobs["head"])["status"]), "a refusal")
    scene.submit("behind", "fifo")

    # A pod group, since Kueue 0.19 finishes the Workload of a Job as soon as that is being deleted.
    _, doomed = kueue.submit_pod_group(scene.team, "loses-a-pod", queue="closed")
    kueue.workload_of(doomed)
    api.patch(*ref(doomed), {"metadata": {"finalizers": [f"{KUEUE}/managed", "example.com/slow"]}})
    api.delete(*ref(doomed))


@pytest.fixture(scope="module")
def scene(kueue):
    scene = Scene(kueue, kueue.lab.namespace(), kueue.lab.namespace())
    try:
        make_queues(scene)
        take_quota(scene)
        get_stuck(scene)
        yield scene
    finally:
        for namespace in (scene.team, scene.neighbour):
            kueue.lab.purge(namespace)
        for each in reversed(scene.made):
            with suppress(ApiError):  # the queue that was being deleted may have gone
                kueue.api.delete(*ref(each))


@pytest.fixture(scope="module")
def audit(scene):
    """Once Kueue has had its say on every job. If it never does, the tests show what differs."""
    seen = []

    def settled():
        seen.append(scene.audit())
        return scene.causes_in(seen[-1]) == CAUSES

    with suppress(TimeoutError):
        wait_for(settled, "Kueue to try each job", 120)
    return seen[-1]


def test_each_cause_is_named(scene, audit):
    assert scene.causes_in(audit) == CAUSES
    (full,) = (each for each in audit["queues"] if each["cluster_queue"] == f"{scene.team}-full")
    assert full["waiting_by_cause"] == {"quota": 3, "resource-not-covered": 1, "too-large": 1}


def test_only_what_cannot_mend_itself_is_a_finding(scene, audit):
    found = {(each["kind"], each["object"]): each for each in audit["findings"] if scene.team in str(each)}
    hopeless = ("too-large", "head", "uncovered", "intolerant", "shut-out", "over-the-limit", "outgrows")
    hopeless += ("intolerant-twin", *DEVICES.keys() & {"unmapped"})
    assert found.keys() == {
        *(("never-admissible", scene.key(job)) for job in hopeless),
        ("check-stalled", scene.key("awaits-check")),
        ("eviction-holds-quota", scene.key("slow-to-stop")),
        ("local-queue-missing", scene.key("typo")),
        ("queue-inactive", f"{scene.team}-broken"),
        ("queue-terminating", f"{scene.team}-leaving"),
    }
    assert "1 waits behind it" in found["never-admissible", scene.key("head")]["detail"]


def explain(scene, job, kubeconfig):
    result = run("explain", f"{scene.team}/{job}", "-o", "json", kubeconfig=kubeconfig)
    assert (result.status, result.stderr) == (0, "")
    return result.json["evidence"]["waiting"]


@pytest.mark.usefixtures("audit")
def test_explain_names_the_borrower_in_another_namespace(scene):
    waiting = explain(scene, "wants-it-back", scene.kueue.lab.kubeconfig)
    assert (waiting["cause"], waiting["not_seen"]) == ("quota", [])
    assert [(each["object"], each["amount"]) for each in waiting["held_by"]] == [(scene.key("borrows"), "6")]


@pytest.mark.usefixtures("audit")
def test_explain_follows_quota_through_a_tree_of_cohorts_and_says_so_if_it_may_not(scene):
    lab = scene.kueue.lab
    waiting = explain(scene, "lent-to-a-cousin", lab.kubeconfig)
    assert [(each["object"], each["amount"]) for each in waiting["held_by"]] == [(scene.key("cousin"), "12")]

    user = lab.user([allow("get list", "workloads localqueues clusterqueues admissionchecks jobs pods")])
    waiting = explain(scene, "lent-to-a-cousin", user.kubeconfig)
    assert (waiting["cause"], waiting["held_by"]) == ("quota", [])
    assert waiting["not_seen"] == ["the Cohorts, which may hold or lend quota (forbidden)"]
    audit = run("audit", "-o", "json", kubeconfig=user.kubeconfig).json
    assert any("Cohort objects cannot be followed" in each for each in audit["warnings"])
    assert not any("ohort" in each for each in audit["errors"])


@pytest.mark.usefixtures("audit")
def test_explain_says_who_can_mend_what_waiting_cannot(scene):
    expected = {"tainted-rack": "submitter", "one-rack": "admin", "outgrows": "submitter"}
    expected |= {"unmapped": "admin", "no-template": "submitter"} if DEVICES else {}
    found = {job: explain(scene, job, scene.kueue.lab.kubeconfig) for job in expected}
    assert {job: (each["waiting_helps"], each["mended_by"]) for job, each in found.items()} == {
        job: (False, who) for job, who in expected.items()
    }


@pytest.mark.usefixtures("audit")
def test_explain_does_not_say_to_wait_for_a_check_that_the_audit_calls_stalled(scene):
    config, kubeconfig = {"audit": {"stuckAfter": "0s"}}, scene.kueue.lab.kubeconfig
    text = run("explain", f"{scene.team}/awaits-check", config=config, kubeconfig=kubeconfig).stdout
    assert ("The audit finds check-stalled" in text, "Wait for" in text) == (True, False)


@pytest.mark.usefixtures("audit")
def test_the_position_comes_from_the_visibility_api_and_is_null_without_it(scene):
    """A proxy answers for that API, because Kueue's own server keeps its certificate in /visibility."""
    others = [{"metadata": {"name": f"other-{n}"}, "positionInClusterQueue": n} for n in range(1000)]
    ours = {"metadata": {"name": scene.key("waits").split("/")[1]}, "positionInClusterQueue": 1234}
    path = f"^/apis/visibility.{KUEUE}/v1beta1/namespaces/{scene.team}/localqueues/full/pendingworkloads$"
    with Proxy(scene.kueue.lab) as proxy:
        proxy.on("GET", path, when=lambda request: request.query["offset"] == "0").answer(200, {"items": others})
        proxy.on("GET", path, when=lambda request: request.query["offset"] == "1000").answer(200, {"items": [ours]})
        assert explain(scene, "waits", proxy.kubeconfig)["position"] == 1234
        proxy.on("GET", "/pendingworkloads$").answer(503)
        assert explain(scene, "waits", proxy.kubeconfig)["position"] is None


@pytest.mark.usefixtures("audit")
def test_a_tenant_gets_the_cause_and_is_told_what_could_not_be_seen(scene):
    lab = scene.kueue.lab
    tenant = lab.user([allow("get list", "workloads localqueues"), allow("get list", "jobs", "batch")], scene.team)
    waiting = explain(scene, "twin-1", tenant.kubeconfig)
    assert (waiting["cause"], [each["object"] for each in waiting["held_by"]]) == ("quota", [scene.key("holder")])
    assert [f"ClusterQueue {scene.team}-full (forbidden)" in each for each in waiting["not_seen"]] == [True, False]

    text = run("explain", f"{scene.team}/too-large", kubeconfig=tenant.kubeconfig).stdout
    for words in ("(too-large): it asks for 16 nvidia.com/gpu", "at most 4", "Next step: ", "Could not see: "):
        assert words in text

    lab.grant(tenant, [allow("get", "clusterqueues")])
    waiting = explain(scene, "behind", tenant.kubeconfig)
    assert (waiting["cause"], waiting["behind"], len(waiting["not_seen"])) == ("behind-head", scene.key("head"), 1)


@pytest.mark.usefixtures("audit")
def test_a_dump_of_the_scene_gives_the_same_causes(scene, tmp_path):
    api = scene.kueue.api
    items = [each for kind in ("ClusterQueue", "AdmissionCheck", "Workload", "LocalQueue") for each in api.list(kind)]
    items += [*api.list("Cohort"), *api.list("Job"), *api.list("Pod")]
    (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert scene.causes_in(scene.audit("--from-file", tmp_path / "dump.json")) == CAUSES


def test_a_job_that_block_admission_holds_up_is_told_which_job_is_not_ready(kueue):
    """This comes after the scene's tests, because a Kueue with this config would block their jobs too."""
    first, second = kueue.tenant(), kueue.tenant()
    waits = {"timeout": "1h", "blockAdmission": True}

    def blocked():
        result = run("explain", f"{second}/blocked", "-o", "json", kubeconfig=kueue.lab.kubeconfig)
        return (waiting := result.json["evidence"]["waiting"])["cause"] == "blocked-by-unready" and waiting

    try:
        kueue.wait_admitted(kueue.submit_job(first, "unready"))
        kueue.restart({"waitForPodsReady": waits | ({"enable": True} if OLD_API else {})})
        kueue.workload_of(kueue.submit_job(second, "blocked"))
        blocker = kueue.api.get("Workload", *wait_for(blocked, "Kueue to block", 120)["behind"].split("/"))
    finally:
        for namespace in (first, second):
            kueue.lab.purge(namespace)
        kueue.restart()
    assert condition(blocker, "Admitted")
    assert not condition(blocker, "PodsReady")


def test_a_job_whose_pods_never_get_ready_backs_off_and_one_that_runs_too_long_is_stopped_by_kueue(kueue):
    """Last, because a Kueue with this config evicts the scene's jobs too."""
    namespace = kueue.tenant()
    waits = {"timeout": "1s", "blockAdmission": False, "requeuingStrategy": {"backoffBaseSeconds": 3600}}
    try:
        overruns = kueue.submit_job(namespace, "overruns", labels={f"{KUEUE}/max-exec-time-seconds": "1"})
        kueue.workload_of(overruns, "Evicted")
        kueue.restart({"waitForPodsReady": waits | ({"enable": True} if OLD_API else {})})
        job = kueue.submit_job(namespace, "unready")
        kueue.workload_of(job, "Evicted")
        wait_for(lambda: not condition(kueue.workload_of(job), "QuotaReserved"), "its quota to be freed")
        requeue_at = kueue.workload_of(job)["status"]["requeueState"]["requeueAt"]
        unready, stopped = (
            run("explain", f"{namespace}/{name}", "-o", "json", kubeconfig=kueue.lab.kubeconfig).json
            for name in ("unready", "overruns")
        )
    finally:
        kueue.lab.purge(namespace)
        kueue.restart()
    waiting = unready["evidence"]["waiting"]
    assert (waiting["cause"], waiting["requeue_at"], requeue_at in waiting["message"]) == ("backoff", requeue_at, True)
    assert (stopped["reason"], stopped["evidence"]["waiting"]) == ("deactivated", None)
    assert stopped["detail"].startswith("Kueue stopped it (MaximumExecutionTimeExceeded)")
