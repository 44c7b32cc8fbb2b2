"""What `audit` and `explain` say of jobs that are stuck on real Kueue."""

import json
from contextlib import suppress

import pytest

from tests.kueue.stuck_jobs import (
    CAUSES,
    DEVICES,
    OLD_API,
    Scene,
    get_stuck,
    make_queues,
    take_quota,
)
from tests.lab.api import ApiError, condition, ref
from tests.lab.control_plane import allow
from tests.lab.objects import KUEUE
from tests.lab.product import run
from tests.lab.proxy import Proxy
from tests.lab.waiting import wait_for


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


def test_only_what_cannot_fix_itself_is_a_finding(scene, audit):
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
def test_explain_says_who_can_fix_what_waiting_cannot(scene):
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
