"""Stages jobs that are stuck on real Kueue in each way that the lab can, all in one scene."""

import json
import re
import time
from dataclasses import dataclass, field

from kueue_gc.core.durations import parse_time
from tests.lab import objects
from tests.lab.api import ref
from tests.lab.objects import KUEUE
from tests.lab.product import run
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
