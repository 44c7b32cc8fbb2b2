"""`kueue-gc audit` against a real API server. An audit sees a whole cluster, so these tests have their own."""

import time
from pathlib import Path

import pytest

from kueue_gc.cluster.connection import connect
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.audit.auditor import Auditor
from tests.lab import queues
from tests.lab.captured import load_captured_cluster
from tests.lab.control_plane import Lab, allow
from tests.lab.objects import custom, finished_job, job, workload
from tests.lab.product import run
from tests.lab.web import WebServer

DATA = Path(__file__).parents[1] / "data"
FIGURES = ("pending_workloads", "admission_wait_seconds", "admitted_workloads", "quota_reservation_percent")
CALM = {"clusterQueues": ["general"]}
SECRET = "/services/T000/B000/s3cr3t"


@pytest.fixture(scope="module")
def lab():
    """It holds the captured cluster."""
    with Lab() as lab:
        load_captured_cluster(lab)
        yield lab


def audit(kubeconfig, settings=None, **config):
    return run("audit", "-o", "json", config={"audit": settings or {}, **config}, kubeconfig=kubeconfig)


def by_name(result):
    return {each["cluster_queue"]: each for each in result.json["queues"]}


def kinds(result):
    return [(each["kind"], each["object"]) for each in result.json["findings"]]


def test_the_captured_cluster_and_scrape_give_the_known_figures_and_nothing_is_written(lab):
    mark, started = lab.audit.mark(), time.time()
    with WebServer() as metrics:
        metrics.answer(200, (DATA / "kueue-metrics.txt").read_text())
        result = audit(lab.kubeconfig, {"metricsUrl": metrics.url}, scope={"namespaces": ["team-a"]}, dryRun=False)
    training = by_name(result)["batch-ai-training-queue"]
    assert (training["pending_workloads"], training["admitted_workloads"]) == (2, 2)
    assert training["quota_reservation_percent"] == 95
    assert (training["admitted_workloads_total"], training["mean_admission_wait_seconds"]) == (2, 0.863)
    created = 1798184507  # job-big-2, the older of the two that wait
    assert max(started - created, 0) - 1 <= training["admission_wait_seconds"] <= max(time.time() - created, 0)
    assert kinds(result) == [("provisioning-api-missing", "prov"), ("queue-inactive", "autoscaled")]
    assert [by_name(result)[name]["status"] for name in ("autoscaled", "general")] == ["ALERT", "NOMINAL"]
    assert by_name(result)["autoscaled"]["admitted_workloads_total"] is None
    assert (result.status, result.json["status"]) == (3, "ALERT")
    assert not [each for each in lab.audit.requests(since=mark) if each.is_write]


def test_a_nominal_audit_lists_each_kind_that_is_served_once(lab, namespace):
    deployment = custom("apps/v1", "StatefulSet", namespace, "old")
    lab.load(workload(deployment, finished=60))
    mark = lab.audit.mark()
    result = audit(lab.kubeconfig, CALM)
    assert (result.status, result.json["status"], result.stderr) == (0, "NOMINAL", "")
    listed = sorted(each.resource for each in lab.audit.requests(since=mark, verb="list"))
    assert listed == ["admissionchecks", "clusterqueues", "jobs", "localqueues", "pods", "statefulsets", "workloads"]


def test_with_the_metrics_endpoint_down_it_says_so_and_the_other_figures_stand(lab):
    with WebServer() as metrics:
        metrics.answer(503)
        result = audit(lab.kubeconfig, CALM | {"metricsUrl": metrics.url})
    general = by_name(result)["general"]
    assert (result.status, kinds(result)) == (3, [("metrics-unreachable", "audit.metricsUrl")])
    assert (general["admitted_workloads_total"], general["mean_admission_wait_seconds"]) == (None, None)
    assert general["admitted_workloads"] == 2


def test_with_the_api_server_down_it_says_so_and_invents_no_figure(proxy):
    proxy.cut_off()
    with WebServer() as slack:
        config = {"audit": CALM, "slack": {"webhookUrl": slack.url}}
        result = run("audit", "-o", "json", "--notify", config=config, kubeconfig=proxy.kubeconfig)
    assert (result.status, result.json["status"]) == (1, "UNKNOWN")
    assert [by_name(result)["general"][key] for key in FIGURES] == [None] * 4
    assert result.stderr.splitlines() == [f"kueue-gc: {result.json['errors'][0]}"]
    assert "UNKNOWN" in slack.messages[0]


def test_a_failed_list_of_workloads_costs_only_the_wait(proxy):
    proxy.on("GET", "/workloads$", times=None).answer(403)
    result = audit(proxy.kubeconfig, CALM)
    assert (result.status, result.json["status"]) == (1, "UNKNOWN")
    assert [by_name(result)["general"][key] for key in FIGURES] == [0, None, 2, 4.69]


def test_without_the_right_to_read_owners_it_skips_the_leak_and_says_so(lab, namespace):
    done = job(namespace, "done", finished=3600)
    lab.load(done, leak := workload(done, created=7200), finished_job(namespace, "tidy", 3600))
    assert kinds(audit(lab.kubeconfig, CALM)) == [("quota-leak", f"{namespace}/{leak['metadata']['name']}")]

    user = lab.user([allow("list", "workloads clusterqueues localqueues admissionchecks")])
    result = audit(user.kubeconfig, CALM)
    assert (result.status, kinds(result)) == (0, [])
    skipped = [each.partition(" was skipped")[0] for each in result.json["warnings"]]
    assert skipped == ["quota-leak", "no-workload", "kueue-down"]


def test_the_table_shows_a_count_and_the_worst_few_of_many_stuck_evictions(lab, namespace):
    stuck = (queues.evicted_by_check(namespace, f"stuck-{n}", 3600 + 10 * n) for n in range(300))
    lab.load(queues.local_queue(namespace), stuck)
    result = run("audit", config={"audit": CALM}, kubeconfig=lab.kubeconfig)
    assert result.status == 3
    assert "stuck-eviction (300)" in result.stdout
    assert f"{namespace}/stuck-299 in general: suspected" in result.stdout
    assert result.stdout.count("suspected") == 3
    assert "297 more" in result.stdout


def test_notify_fails_plainly_without_a_webhook_and_when_slack_refuses(lab):
    result = run("audit", "--notify", kubeconfig=lab.kubeconfig)
    assert (result.status, len(result.stderr.splitlines())) == (2, 1)
    with WebServer() as slack:
        slack.answer(404, "no_service")
        env = {"KUEUE_GC_SLACK__WEBHOOK_URL": slack.url + SECRET, "KUEUE_GC_LOG__LEVEL": "debug"}
        result = run("audit", "--notify", config={"audit": CALM}, kubeconfig=lab.kubeconfig, env=env)
    assert result.status == 1
    assert "no_service" in result.stderr
    assert "NOMINAL" in result.stdout
    assert "s3cr3t" not in result.stdout + result.stderr


def test_a_lease_that_is_not_found_is_a_warning_that_names_the_key(lab):
    result = audit(lab.kubeconfig, CALM | {"kueueNamespace": "elsewhere"})
    (warning,) = result.json["warnings"]
    assert (result.status, "not found in elsewhere" in warning, "audit.kueueNamespace" in warning) == (0, True, True)


def test_a_later_time_ages_the_waits_but_not_kueues_lease(lab, namespace):
    lease = queues.kueue_lease(0)
    lease["metadata"]["namespace"] = namespace
    lab.load(lease, queues.local_queue(namespace), workload(namespace=namespace, name="w", pending=True, queue="mian"))
    config = {"audit": CALM | {"kueueNamespace": namespace}}
    result = run("audit", "-o", "json", "--at", "+1h", config=config, kubeconfig=lab.kubeconfig)
    assert kinds(result) == [("local-queue-missing", f"{namespace}/w")]


def test_a_status_that_catches_up_within_moments_is_no_mismatch(lab, monkeypatch):
    lab.load(queues.cluster_queue(name, admitted=1) for name in ("lags", "stays"))
    cluster = connect(lab.kubeconfig, None, 30)

    def catch_up(seconds):
        lab.api.patch_status("ClusterQueue", None, "lags", {"admittedWorkloads": 0})

    monkeypatch.setattr(cluster.client.stop, "wait", catch_up)
    try:
        settings = Settings.model_validate({"audit": {"clusterQueues": ["lags", "stays"], "stuckAfter": "0s"}})
        found = Auditor().audit(cluster, settings, time.time() + 5).findings
    finally:
        for name in ("lags", "stays"):
            lab.api.delete("ClusterQueue", None, name)
    assert [each.object for each in found if each.kind == "quota-mismatch"] == ["stays"]
