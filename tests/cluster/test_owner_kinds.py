"""Owners of every kind, on stand-in CRDs, and Kueue's API at each of its versions."""

from types import SimpleNamespace

import pytest

from tests.lab import crds, product
from tests.lab.control_plane import Lab, allow
from tests.lab.objects import (
    KUEUE,
    custom,
    finished_job,
    job,
    pod,
    pod_group,
    pod_of,
    status_condition,
    workload,
)
from tests.lab.proxy import Proxy
from tests.sweep.sweeping import DAY, exists, name_of, new_namespace, settings, sweep

SUCCEEDED, FAILED, ORPHANED = "succeeded", "failed", "orphaned"  # these three are deleted
LIVE, UNKNOWN = "owner-running", "owner-unknown"


def conditions(*true, false=()):
    return {"conditions": [status_condition(each, each in true) for each in (*true, *false)]}


def by_condition(done):
    return [
        (conditions(done), SUCCEEDED),
        (conditions("Failed"), FAILED),
        (conditions("Running", false=(done, "Failed")), LIVE),
    ]


def ray(deployment, job_status):
    return {"jobDeploymentStatus": deployment, "jobStatus": job_status}


def spark(state):
    return {"applicationState": {"state": state}}


_NEVER_DONE = [(conditions("Complete", "Succeeded", "Failed"), LIVE)]
_KUBEFLOW = ("TFJob", "PyTorchJob", "PaddleJob", "XGBoostJob", "JAXJob")
STATES = {
    "batch/v1/Job": [
        *by_condition("Complete"),
        (conditions("SuccessCriteriaMet"), LIVE),
        (conditions("FailureTarget"), LIVE),
        (conditions("Suspended"), LIVE),
    ],
    "jobset.x-k8s.io/v1alpha2/JobSet": by_condition("Completed"),
    **{f"kubeflow.org/v1/{kind}": by_condition("Succeeded") for kind in _KUBEFLOW},
    "kubeflow.org/v2beta1/MPIJob": [  # not at its group's preferred version
        (conditions("Succeeded"), SUCCEEDED),
        (conditions("Failed") | {"completionTime": "2026-01-01T00:00:00Z"}, FAILED),
        (conditions("Failed"), LIVE),
    ],
    "trainer.kubeflow.org/v1alpha1/TrainJob": by_condition("Complete"),
    "ray.io/v1/RayJob": [
        (ray("Complete", "SUCCEEDED"), SUCCEEDED),
        (ray("Complete", "STOPPED"), FAILED),
        (ray("Failed", "FAILED"), FAILED),
        (ray("Running", "SUCCEEDED"), LIVE),
        (ray("Retrying", "FAILED"), LIVE),
    ],
    "workload.codeflare.dev/v1beta2/AppWrapper": [
        ({"phase": "Succeeded"}, SUCCEEDED),
        ({"phase": "Failed"} | conditions(false=["ResourcesDeployed"]), FAILED),
        ({"phase": "Failed"} | conditions("ResourcesDeployed"), LIVE),
        ({"phase": "Running"}, LIVE),
    ],
    "sparkoperator.k8s.io/v1beta2/SparkApplication": [
        (spark("COMPLETED"), SUCCEEDED),
        (spark("FAILED"), FAILED),
        (spark("SUBMISSION_FAILED"), LIVE),
        (spark("FAILING"), LIVE),
    ],
    "v1/Pod": [({"phase": "Succeeded"}, SUCCEEDED), ({"phase": "Failed"}, FAILED), ({"phase": "Running"}, LIVE)],
    "ray.io/v1/RayCluster": _NEVER_DONE,
    "ray.io/v1/RayService": _NEVER_DONE,
    "apps/v1/StatefulSet": _NEVER_DONE,
    "leaderworkerset.x-k8s.io/v1/LeaderWorkerSet": _NEVER_DONE,
    "example.com/v1/Simulation": [(conditions("Done"), SUCCEEDED), ({"phase": "Error"}, FAILED)],
}
TAUGHT = {
    "group": "example.com",
    "kind": "Simulation",
    "succeeded": {"condition": "Done"},
    "failed": {"field": "status.phase", "in": ["Error"]},
}


def _cases(namespace):
    """Each case's name, what should become of it, its Workload, and the objects beside it."""

    def owned(case, expected, owner, present=True, **options):
        return case, expected, workload(owner, finished=DAY, **options), [owner] if present else []

    def of_kind(kind, name, status=None):
        return custom(*kind.rsplit("/", 1), namespace, name, status=status)

    for kind, states in STATES.items():
        short = kind.rpartition("/")[2].lower()
        for index, (status, expected) in enumerate([*states, ({}, LIVE)]):
            yield owned(f"{short}-{index}-{expected}", expected, of_kind(kind, f"n{index}", status))
        yield owned(f"{short}-gone", ORPHANED, of_kind(kind, "gone"), present=False)

    yield owned("no-rule-live", UNKNOWN, of_kind("example.com/v1/Widget", "live", conditions("Complete")))
    yield owned("no-rule-gone", ORPHANED, of_kind("example.com/v1/Widget", "gone"), present=False)
    yield owned("group-not-served", UNKNOWN, of_kind("absent.example/v1/Gadget", "any"), present=False)
    yield owned("kind-not-served", UNKNOWN, of_kind("example.com/v1/Gadget", "any"), present=False)

    for expected, status in ((SUCCEEDED, ray("Complete", "SUCCEEDED")), (LIVE, {}), (ORPHANED, None)):
        case = owned(f"old-version-{expected}", expected, of_kind("ray.io/v1/RayJob", f"old-{expected}", status))
        case[2]["metadata"]["ownerReferences"][0]["apiVersion"] = "ray.io/v1alpha1"
        yield *case[:3], [] if status is None else case[3]

    gvk = {f"{KUEUE}/job-owner-gvk": "ray.io/v1alpha1, Kind=RayJob"}
    for expected, state in ((SUCCEEDED, "succeeded"), (LIVE, "running"), (ORPHANED, "running")):
        loose = {"present": expected != ORPHANED, "job_uid_only": True}
        yield owned(f"cut-loose-{expected}", expected, job(namespace, f"loose-{expected}", state), **loose)
        long = job(namespace, f"a-long-name-{expected}", state)
        yield owned(f"cut-short-{expected}", expected, long, name=f"job-a-lo-{long['metadata']['uid'][:5]}", **loose)
        named = of_kind("ray.io/v1/RayJob", f"gvk-{expected}", ray("Complete", "SUCCEEDED") if state[0] == "s" else {})
        yield owned(f"by-gvk-{expected}", expected, named, name=f"job-gvk-{expected}", annotations=gvk, **loose)
    yield owned("cut-loose-no-kind", UNKNOWN, job(namespace, "x"), present=False, name="prebuilt", job_uid_only=True)

    departed = job(namespace, "departed", "running")
    yield "cut-loose-with-pods", "pods-running", workload(departed, created=DAY, job_uid_only=True), [pod_of(departed)]
    untraceable = workload(of_kind("ray.io/v1/RayJob", "untraceable"), created=DAY, job_uid_only=True)
    yield "cut-loose-untraceable", "pods-running", untraceable, []

    serving = pod(namespace, "serving", "Succeeded", annotations={f"{KUEUE}/pod-group-serving": "true"})
    yield owned("pod-serving", LIVE, serving)
    for expected, phases, annotations in (
        (SUCCEEDED, ("Succeeded", "Succeeded"), None),
        (FAILED, ("Succeeded", "Failed"), {f"{KUEUE}/retriable-in-group": "false"}),
        ("group-could-requeue", ("Succeeded", "Failed"), None),
        (LIVE, ("Succeeded", "Running"), None),
        (ORPHANED, ("Succeeded", "Succeeded"), None),
    ):
        pods, group = pod_group(namespace, f"group-{expected}", phases, pod_annotations=annotations, finished=DAY)
        yield f"pod-group-{expected}", expected, group, [] if expected == ORPHANED else pods


@pytest.fixture(scope="module")
def own_lab():
    """These tests change what is served, which would disturb a shared lab."""
    with Lab(audit=False) as lab:
        yield lab


@pytest.fixture(scope="module")
def every_kind(own_lab):
    lab = own_lab
    kinds = [kind.split("/") for kind in (*STATES, "example.com/v1/Widget") if "." in kind]
    old = {"RayJob": ["v1alpha1"]}
    crds.install(lab.api, [crds.stand_in(g, kind, [v], unserved=old.get(kind, ())) for g, v, kind in kinds])
    with new_namespace(lab) as namespace:
        cases = {name: case for name, *case in _cases(namespace)}
        lab.load((others, each) for _, each, others in cases.values())
        config = settings(namespace, ownerKinds=[TAUGHT], pacing={"concurrency": 4})
        result = product.run("run", "--once", "-o", "json", config=config, kubeconfig=lab.kubeconfig)
        assert result.status == 0, result.stderr
        yield SimpleNamespace(cases=cases, result=result, entries={e["name"]: e for e in result.json["workloads"]})


@pytest.mark.parametrize("case", [name for name, *_ in _cases("any")])
def test_a_workload_goes_only_if_its_owner_is_done_or_gone(own_lab, every_kind, case):
    expected, subject, others = every_kind.cases[case]
    entry = every_kind.entries[name_of(subject)]
    goes = expected in (SUCCEEDED, FAILED, ORPHANED)
    assert entry["reason"] == ("expired" if expected in (SUCCEEDED, FAILED) else expected), entry
    assert entry["outcome"] == ("deleted" if goes else None), entry
    assert exists(own_lab, subject) != goes
    assert all(exists(own_lab, each) for each in others)
    records = every_kind.result.logs("workload_deleted", name=name_of(subject))
    assert [record["failed"] for record in records] == ([expected == FAILED] if goes else [])


def test_a_kind_that_is_not_served_is_named_in_a_warning(every_kind):
    assert len([each for each in every_kind.result.json["warnings"] if "Gadget" in each]) == 2


def test_owners_that_may_not_be_read_keep_their_workloads(own_lab):
    lab = own_lab
    with new_namespace(lab) as namespace:
        pods, group = pod_group(namespace, "group", finished=DAY)
        by_hand = workload(namespace=namespace, name="by-hand", finished=DAY)
        lab.load(finished_job(namespace, "done", DAY), finished_job(namespace, "gone", DAY)[1], pods, group, by_hand)
        user = lab.user([allow("get list delete patch", "workloads"), allow("get list", "namespaces leases")])
        result = product.run("run", "--once", "-o", "json", config=settings(namespace), kubeconfig=user.kubeconfig)
        assert result.status == 0
        assert result.json["summary"]["by_reason"] == {UNKNOWN: 3, "expired": 1}
        assert len(lab.api.names("Workload", namespace)) == 3
        assert "grant `list`" in result.json["warnings"][0]


def test_a_version_that_stops_being_served_in_mid_sweep_says_nothing_of_the_owner(own_lab):
    lab = own_lab
    crds.install_stand_in(lab.api, "moving.example", "Simulation", ["v1"])
    with new_namespace(lab) as namespace, Proxy(lab) as proxy:
        owner = custom("moving.example/v1", "Simulation", namespace, "sim", status=conditions("Done"))
        orphan = workload(owner, finished=DAY)
        lab.load(finished_job(namespace, "first", 2 * DAY), orphan)

        def move(_):
            lab.load(owner | {"status": {}})
            crds.install_stand_in(lab.api, "moving.example", "Simulation", ["v2"], unserved=["v1"])

        proxy.on("DELETE").before(move)
        config = settings(namespace, schedule="1s", ownerKinds=[TAUGHT | {"group": "moving.example"}])
        with product.Daemon(config, proxy.kubeconfig) as daemon:
            daemon.wait_for(lambda: daemon.metric("workloads", reason=LIVE), "the owner to be found at its new version")
        assert exists(lab, orphan)


def serve_workloads_at(lab, versions, storage):
    unserved = [each for each in crds.KUEUE_VERSIONS if each not in versions]
    crds.install_stand_in(lab.api, KUEUE, "Workload", versions, storage=storage, unserved=unserved)


@pytest.fixture
def old_kueue(own_lab):
    """Three Workloads on a server that stores v1beta1 and prefers v1beta2: two are due, and one has a finalizer."""
    serve_workloads_at(own_lab, crds.KUEUE_VERSIONS, "v1beta1")
    with new_namespace(own_lab) as namespace, Proxy(own_lab) as proxy:
        done, live = job(namespace, "held"), job(namespace, "live", "running")
        own_lab.load(finished_job(namespace, "plain", DAY), done, live)
        own_lab.load(workload(done, finished=DAY, finalizer=True), workload(live, finished=DAY))
        yield namespace, proxy
    serve_workloads_at(own_lab, crds.KUEUE_VERSIONS, "v1beta2")


def versions_used(proxy):
    return {request.path.split("/")[3] for request in proxy.seen(path=f"^/apis/{KUEUE}/.*/workloads")}


@pytest.mark.parametrize("served", [("v1beta1",), ("v1beta1", "v1beta2")], ids="+".join)
def test_reads_and_writes_v1beta1_where_that_is_stored(own_lab, old_kueue, served):
    namespace, proxy = old_kueue
    serve_workloads_at(own_lab, served, "v1beta1")
    assert own_lab.api.resource("Workload").version == served[-1]
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert (swept.error, swept.counts) == (None, {"deleted": 2})
    assert versions_used(proxy) == {"v1beta1"}
    assert len(own_lab.api.names("Workload", namespace)) == 1


def test_without_the_right_to_read_the_crd_it_falls_back_when_conversion_fails(old_kueue):
    namespace, proxy = old_kueue
    proxy.on("GET", "/customresourcedefinitions/", times=None).answer(403)
    down = f"conversion webhook for {KUEUE}/v1beta1, Kind=Workload failed: connection refused"
    preferred = proxy.on(path="/v1beta2/.*workloads", times=None).answer(500, message=down)
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert (swept.error, swept.counts) == (None, {"deleted": 2})
    assert len(preferred.hits) == 1
