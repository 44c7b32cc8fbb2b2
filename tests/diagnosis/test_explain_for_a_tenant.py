"""`explain` speaks to somebody who has the rights of Kueue's batch-user role in one namespace, and no config."""

import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from kueue_gc.cluster.connection import connect
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.reading.cluster import ClusterSource
from kueue_gc.diagnosis.rules.pods import causes as pod_causes
from kueue_gc.diagnosis.rules.pods.admitted import next_step
from kueue_gc.diagnosis.rules.pods.evidence import Pod
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.causes import Advice, Cause, Waiting
from tests.diagnosis.admitted import admitted, unready, unready_job
from tests.diagnosis.waiting import POD_SET, audit, unused, wait_of, waits
from tests.history.stores import fill, make_record
from tests.lab.control_plane import allow
from tests.lab.objects import job, status_condition, workload
from tests.lab.product import environment, run
from tests.lab.proxy import Proxy
from tests.lab.queues import local_queue, with_check
from tests.lab.tools import tool

BATCH_USER = [allow("get list", "workloads localqueues jobs")]
DAY = 86400
ASK_AN_ADMIN = "ask an admin to run: kueue-gc explain"


def jobs(team):
    pending, done, stopped = job(team, "pending", "suspended"), job(team, "done"), job(team, "stopped", "suspended")
    stuck = unready_job("stuck", namespace=team)
    no_quota = status_condition("QuotaReserved", False, "Pending", 60, POD_SET + unused())
    too_long = status_condition("Evicted", True, "DeactivatedDueToMaximumExecutionTimeExceeded", 60)
    unlabelled = job(team, "unlabelled", "running")
    unlabelled["metadata"]["labels"] = {}
    yield pending, workload(pending, pending=True, conditions=[no_quota])
    yield done, workload(done, finished=60)
    yield stopped, workload(stopped, deactivated=True, conditions=[too_long])
    yield stuck, admitted(stuck, unready())
    with_check(checked := admitted(owner := unready_job("checked", namespace=team), unready()), "Ready")
    yield owner, checked
    failed = job(team, "failed", "failed")
    yield failed, workload(failed, finished=60, reason="Failed", conditions=[unready()])
    yield job(team, "collected", finished=DAY), job(team, "new", "suspended"), unlabelled


@pytest.fixture(scope="module")
def team(lab):
    name = lab.namespace()
    lab.load(jobs(name), local_queue(name))
    yield SimpleNamespace(name=name, user=lab.user(BATCH_USER, name))
    lab.purge(name)


def explain(team, name, *args, **options):
    return run("explain", f"{team.name}/{name}", *args, **{"kubeconfig": team.user.kubeconfig, **options})


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("pending", "(quota)"),
        ("stuck", "is admitted, and has 0 of 1 pods ready"),
        ("checked", "is admitted, and has 0 of 1 pods ready"),
        ("stopped", "is deactivated: Kueue stopped it (MaximumExecutionTimeExceeded)"),
        ("done", "finished at"),
    ],
)
def test_the_answer_comes_first_and_neither_a_default_nor_a_missing_right_passes_for_the_policy(team, name, answer):
    result = explain(team, name)
    assert (result.status, answer in result.stdout.splitlines()[0]) == (0, True)
    assert re.findall("24h|Time to live|unreadable|Namespace|kubectl", result.stdout) == []
    assert ("not known without --config" in result.stdout) == (name == "done")
    assert (ASK_AN_ADMIN in result.stdout) == (name in ("pending", "stuck", "checked"))


def test_an_admin_without_a_config_is_not_given_a_default_as_the_policy_either(team, lab):
    text = explain(team, "done", kubeconfig=lab.kubeconfig).stdout
    assert ("24h" in text, "Under kueue-gc's defaults it stays (not-due)" in text) == (False, True)
    variable = {"KUEUE_GC_RETENTION__AFTER_FINISHED": "45s"}
    assert "45s, from retention.afterFinished" in explain(team, "done", kubeconfig=lab.kubeconfig, env=variable).stdout


def test_json_keeps_the_verdict_and_says_that_no_config_is_behind_it(team):
    entry = explain(team, "done", "-o", "json").json
    assert (entry["reason"], entry["evidence"]["ttl"]["value"], entry["has_config"]) == ("unreadable", "24h", False)


def test_with_a_config_a_refusal_is_given_once(team, lab):
    user = lab.user([allow("get list", "workloads")], team.name)
    text = explain(team, "done", config={"retention": {"afterFinished": "45s"}}, kubeconfig=user.kubeconfig).stdout
    entry = explain(team, "done", "-o", "json", kubeconfig=user.kubeconfig).json
    assert [text.count(each.partition("are kept: ")[2]) for each in entry["warnings"]] == [1, 1]


@pytest.mark.parametrize(
    ("name", "said", "not_said"),
    [
        ("collected", "succeeded at .* its Workload has since been deleted.*historyApi.enabled", "label|Kueue is"),
        ("new", "has no Workload yet.*whether Kueue is running", "label|history"),
        ("unlabelled", "lacks the label kueue.x-k8s.io/queue-name", "running|history"),
        ("typo", "there is no Workload .* no job of that name.*historyApi.enabled", "label|Kueue is"),
    ],
)
def test_without_a_workload_or_history_the_job_itself_says_why(team, name, said, not_said):
    result = explain(team, name)
    assert (result.status, result.stdout, re.findall(not_said, result.stderr)) == (1, "", [])
    assert re.search(said, result.stderr)


@pytest.mark.parametrize(("discovery", "said"), [(200, "you may not list workloadrecords"), (503, "API is down")])
def test_a_history_api_that_refuses_or_is_down_does_not_hide_what_the_job_says(team, lab, discovery, said):
    with Proxy(lab) as proxy:
        proxy.on("GET", "^/apis/history.kueue-gc/v1$", times=None).answer(discovery, {"kind": "APIResourceList"})
        result = explain(team, "collected", kubeconfig=lab.write_kubeconfig(token=team.user.token, server=proxy.url))
    assert result.status == 1
    assert re.search(f"has since been deleted.* History could not be read: .*{said}", result.stderr)


def test_the_record_of_an_earlier_job_of_that_name_is_not_given_for_a_new_one(team, tmp_path):
    fill(
        url := str(tmp_path / "history.db"),
        [make_record(f"{team.name}/{name}") for name in ("unlabelled", "gone")],
        None,
    )
    config = {"history": {"url": url}}
    assert "lacks the label" in explain(team, "unlabelled", config=config).stderr
    assert explain(team, "gone", "-o", "json", config=config).json["gone"] is True


def test_a_name_alone_is_looked_for_in_the_namespace_of_the_context(team, tmp_path):
    assert run("explain", "done", kubeconfig=team.user.kubeconfig).status == 2
    config = yaml.safe_load(team.user.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = team.name
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    assert run("explain", "done", "-o", "json", kubeconfig=tmp_path / "kubeconfig").json["owner"] == "Job/done"
    assert run("explain", "job/done", "-o", "json", kubeconfig=tmp_path / "kubeconfig").json["owner"] == "Job/done"


def test_a_namespace_that_is_called_like_a_kind_is_still_a_namespace(lab):
    owner = job(lab.namespace("jobs"), "train")
    lab.load(owner, workload(owner, finished=60))
    try:
        assert run("explain", "jobs/train", "-o", "json", kubeconfig=lab.kubeconfig).json["namespace"] == "jobs"
    finally:
        lab.purge("jobs")


def kubectl(team, home, command):
    words = [tool("kubectl"), "--kubeconfig", team.user.kubeconfig, *shlex.split(command)[1:]]
    return subprocess.run(words, env=environment(home), capture_output=True, text=True, timeout=120)


def test_the_command_on_the_researchers_page_shows_kueues_reason_and_tells_a_failed_job_from_a_stuck_one(
    team, tmp_path
):
    page = (Path(__file__).parents[2] / "docs" / "researchers.md").read_text()
    command = re.search(r"(?m)^kubectl get workloads .*", page)[0]
    rows = [line.split(maxsplit=5) for line in kubectl(team, tmp_path, f"{command} -n {team.name}").stdout.splitlines()]
    by_job = {row[0]: row[2:] for row in rows}
    assert by_job["pending"][3] == POD_SET + unused()
    assert (by_job["stuck"][:3], by_job["failed"][:3]) == (["<none>", "True", "False"], ["Failed", "True", "False"])


def advised_commands(team, kubeconfig, name):
    """Gives the command of each next step that there is, as whoever has this kubeconfig would get it."""
    has_right = ClusterSource(connect(kubeconfig, None, 30), to_policy(Settings())).has_right
    ours = wait_of(audit(waits(name=name, namespace=team.name)), name).workload
    every = [each for each in vars(causes).values() if isinstance(each, Advice)]
    steps = [Waiting(ours, "general", Cause(each, "", head=ours.key), None, True).step for each in every]
    for advice in (each for each in vars(pod_causes).values() if isinstance(each, pod_causes.PodAdvice)):
        pods = (Pod(team.name, "p", "uid", node="n"), None)
        steps += (next_step(ours, pod_causes.PodCause(advice, "", 0, pod=pod)) for pod in pods)
    steps = [each.for_reader(has_right, ours.key) for each in steps]
    return {found[1] for step in steps if (found := re.search(r": ((?:kubectl|kueue-gc) .*)$", step))}


def test_no_next_step_has_a_command_that_its_reader_may_not_run(team, lab, tmp_path):
    name = explain(team, "pending", "-o", "json").json["name"]
    for_tenant, for_admin = (advised_commands(team, each.kubeconfig, name) for each in (team.user, lab))

    def kubectl_refuses(command):
        return "forbidden" in kubectl(team, tmp_path, command).stderr

    allowed = {each for each in for_admin if each.startswith("kubectl") and not kubectl_refuses(each)}
    assert for_tenant == {*allowed, f"kueue-gc explain {team.name}/{name}"}
    assert {"kueue-gc audit --all", "kubectl get nodes --show-labels"} < for_admin


@pytest.mark.parametrize(("readable", "has_command"), [("pods", False), ("pods pods/log", True)])
def test_the_right_to_a_pod_is_not_taken_for_the_right_to_its_log(team, lab, readable, has_command):
    user = lab.user([allow("get list", readable)], team.name)
    commands = advised_commands(team, user.kubeconfig, "w")
    assert any(each.startswith("kubectl logs") for each in commands) == has_command
