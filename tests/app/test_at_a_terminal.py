"""What a person sees of a real cluster: progress, Ctrl-C, comparisons, and dumps that real kubectl saved."""

import re
import signal
import subprocess

import pytest
import yaml

from tests.lab import objects
from tests.lab.product import COMMAND, environment, run
from tests.lab.terminal import Terminal
from tests.lab.tools import tool

DAY = 86400


def left(lab, namespace):
    return len(lab.api.list("Workload", namespace))


def test_ctrl_c_during_a_sweep_reports_what_was_deleted(lab, namespace):
    lab.load(objects.finished_job(namespace, f"run-{n}", 2 * DAY) for n in range(300))
    args = ("run", "--once", "--no-dry-run", "-n", namespace, "--kubeconfig", lab.kubeconfig)
    with Terminal(COMMAND, *args, env={"KUEUE_GC_PACING__MAX_PER_SECOND": "4"}) as terminal:
        terminal.wait_for(r"Deleting: [1-9]\d* of 300, [\d.]+/s, \w+ left")
        terminal.child.send_signal(signal.SIGINT)
        assert terminal.wait() == 130
    deleted = 300 - left(lab, namespace)
    assert 0 < deleted < 300
    assert f"Deleted {deleted} of 300 Workloads" in terminal.text
    assert f"{300 - deleted} deferred" in terminal.text
    assert len(re.findall(rf"^deleted {namespace}/\S+ \(expired\)$", terminal.text, re.MULTILINE)) == deleted


def test_ctrl_c_during_a_list_says_how_far_it_came_and_gives_no_plan(lab, namespace, proxy):
    lab.load(objects.finished_job(namespace, f"run-{n}", 2 * DAY) for n in range(150))
    proxy.on("GET", "/workloads$", when=lambda request: "continue" in request.query).hang()
    with Terminal(COMMAND, "report", "-n", namespace, "--kubeconfig", proxy.kubeconfig) as terminal:
        terminal.wait_for(r"Listing workloads: 100 of 150, [\d,.]+/s, \w+ left")
        terminal.child.send_signal(signal.SIGINT)
        assert terminal.wait() == 130
    assert "interrupted before there was a plan; nothing was deleted. Listing workloads: 100 of 150" in terminal.text
    assert "would be deleted" not in terminal.text
    assert "Traceback" not in terminal.text


def test_compare_lists_once_and_sees_the_labels_that_only_the_other_config_reads(lab, namespace, proxy, tmp_path):
    lab.load(objects.finished_job(namespace, tier, 2 * DAY, labels={"tier": tier}) for tier in ("gold", "tin"))
    other = tmp_path / "other.yaml"
    rule = {"name": "gold", "match": {"selector": "tier=gold"}, "afterFinished": "30d"}
    other.write_text(yaml.safe_dump({"dryRun": False, "retention": {"rules": [rule]}}))
    report = run("report", "-n", namespace, "--compare", other, "-o", "json", kubeconfig=proxy.kubeconfig).json
    assert [(each["owner"], each["change"]) for each in report["workloads"]] == [("Job/gold", "newly-spared")]
    assert len(proxy.seen("GET", "/workloads$")) == len(proxy.seen("GET", "/jobs$")) == 1
    assert {request.method for request in proxy.requests} == {"GET"}


def test_compare_with_other_owner_rules_leaves_out_what_changed_between_its_readings(lab, namespace, proxy, tmp_path):
    lab.load(objects.finished_job(namespace, "steady", 2 * DAY))
    late = objects.finished_job(namespace, "late", 2 * DAY, failed=True)
    proxy.on("GET", "/workloads$", skip=1).before(lambda _: lab.load(late))
    other = tmp_path / "other.yaml"
    kind = {"group": "batch", "kind": "Job", "succeeded": {"condition": "Archived"}, "failed": {"condition": "Failed"}}
    other.write_text(yaml.safe_dump({"ownerKinds": [kind]}))
    report = run("report", "-n", namespace, "--compare", other, "-o", "json", kubeconfig=proxy.kubeconfig).json
    changes = [(each["owner"], each["after"]["reason"]) for each in report["workloads"]]
    assert changes == [("Job/steady", "owner-running")]
    assert "1 Workload(s) changed in between" in report["warnings"][0]


@pytest.fixture
def kubectl(lab, tmp_path):
    def get(*args):
        command = [tool("kubectl"), "--kubeconfig", lab.kubeconfig, "get", *args]
        return subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True, check=True).stdout

    return get


def test_what_real_kubectl_saves_gives_the_plan_of_the_cluster(lab, namespace, kubectl):
    running = objects.job(namespace, "running", "running")
    lab.load(
        objects.finished_job(namespace, "done", 2 * DAY),
        objects.finished_job(namespace, "lost", 2 * DAY)[1],
        running,
        objects.workload(running, finished=2 * DAY),
    )
    workloads, jobs = (
        f"/apis/{api}/namespaces/{namespace}/{plural}"
        for api, plural in ((objects.KUEUE_API, "workloads"), ("batch/v1", "jobs"))
    )

    def plan(*args, **options):
        entries = run("report", "-n", namespace, "-o", "json", *args, **options).json["workloads"]
        return [(each["name"], each["reason"], each["due_at"]) for each in entries]

    live = plan(kubeconfig=lab.kubeconfig)
    assert [reason for _, reason, _ in live] == ["expired", "orphaned", "owner-running"]
    dumps = [kubectl("workloads,jobs", "-n", namespace, "-o", form) for form in ("json", "yaml")]
    for text in (*dumps, kubectl("--raw", workloads) + kubectl("--raw", jobs)):
        assert plan("--from-file", "-", stdin=text) == live
    for text, cause in (
        (kubectl("workloads,jobs", "-n", namespace), "output for people"),
        (kubectl("--raw", f"{jobs}?limit=1"), "continue token"),
    ):
        result = run("report", "--from-file", "-", stdin=text)
        assert (result.status, cause in result.stderr) == (2, True), result.stderr
