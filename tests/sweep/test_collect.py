"""`report`, `explain` and `run --once` on a real API server, judged by what the server saw."""

from itertools import pairwise

import pytest

from tests.lab.control_plane import Lab, allow
from tests.lab.objects import finished_job, job, pod, pod_group, pod_of, workload
from tests.lab.process import free_port
from tests.lab.product import run

DAY = 86400
ARMED = {"dryRun": False}
DUE = {"old": "expired", "failed": "expired", "solo": "expired", "gone": "orphaned", "stuck": "orphaned"}
KEPT = {
    "young": "not-due",
    "pinned": "protected",
    "mistyped": "invalid-annotation",
    "running": "active",
    "stopped": "deactivated",
    "restarted": "owner-running",
    "left-running": "pods-running",
    "garbled": "unreadable",
}


@pytest.fixture
def mixed(lab, namespace):
    """Loads one of each, and gives the Workloads' names by their short names in DUE and KEPT."""
    ns = namespace
    running, restarted, left = (job(ns, name, "running") for name in ("running", "restarted", "left-running"))
    stopped, garbled, solo = job(ns, "stopped", "suspended"), job(ns, "garbled"), pod(ns, "solo", "Succeeded")
    pairs = [
        finished_job(ns, "old", 2 * DAY),
        finished_job(ns, "failed", 3 * DAY, failed=True),
        finished_job(ns, "young", 3600),
        finished_job(ns, "pinned", 9 * DAY, annotations={"kueue-gc/keep": "true"}),
        finished_job(ns, "mistyped", 9 * DAY, annotations={"kueue-gc/ttl": "7"}),
        (solo, workload(solo, finished=2 * DAY)),
        (running, workload(running, created=9 * DAY)),
        (stopped, workload(stopped, created=9 * DAY, deactivated=True)),
        (restarted, workload(restarted, finished=9 * DAY, reason="FailedToStart")),
        (garbled, workload(garbled, finished="yesterday")),
        (pod_of(left), workload(left, created=DAY, job_uid_only=True)),
        ((), workload(job(ns, "gone"), created=DAY)),
        ((), workload(job(ns, "stuck"), created=DAY, terminating=600)),
    ]
    lab.load(pairs)
    return {each["metadata"]["name"][4:-6]: each["metadata"]["name"] for _, each in pairs}


def kueue_gc(lab, namespace, *args, config=None, kubeconfig=None):
    return run(*args, "-n", namespace, config=config, kubeconfig=kubeconfig or lab.kubeconfig)


def versions(lab, kind, namespace):
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in lab.api.list(kind, namespace)}


def test_exactly_the_due_workloads_go_and_no_job_or_pod_changes(lab, namespace, mixed):
    before = {kind: versions(lab, kind, namespace) for kind in ("Job", "Pod", "Workload")}
    planned = kueue_gc(lab, namespace, "report", "-o", "json").json
    mark = lab.audit.mark()

    result = kueue_gc(lab, namespace, "run", "--once", "-o", "json", config=ARMED | {"log": {"level": "error"}})

    assert result.status == 0
    assert {each["name"]: (each["reason"], each["outcome"]) for each in result.json["workloads"]} == {
        mixed[name]: (reason, "deleted" if name in DUE else None) for name, reason in (DUE | KEPT).items()
    }
    assert [each["reason"] for each in planned["workloads"]] == [each["reason"] for each in result.json["workloads"]]
    assert versions(lab, "Workload", namespace) == {mixed[name]: before["Workload"][mixed[name]] for name in KEPT}
    assert versions(lab, "Job", namespace) == before["Job"]
    assert versions(lab, "Pod", namespace) == before["Pod"]
    assert {each.resource for each in lab.audit.requests(since=mark) if each.is_write} == {"workloads"}

    records = {each["name"]: each for each in result.logs("workload_deleted")}
    assert set(records) == {mixed[name] for name in DUE}
    record = records[mixed["failed"]]
    assert record["created_at"] == record["admitted_at"] < record["finished_at"] < record["timestamp"]
    assert record.items() >= {
        "namespace": namespace, "owner": "Job/failed", "local_queue": "main", "cluster_queue": "general",
        "failed": True, "requests": {"cpu": "1", "memory": "1Gi"}, "reason": "expired", "rule": None,
        "outcome": "deleted",
    }.items()  # fmt: skip


def test_a_report_an_explanation_and_a_dry_run_send_no_write(lab, namespace, mixed):
    mark = lab.audit.mark()
    elected = {"leaderElection": {"enabled": True}}

    report = kueue_gc(lab, namespace, "report", "-o", "json", config=ARMED | elected)
    explained = kueue_gc(lab, namespace, "explain", mixed["old"], config=ARMED)
    by_default = kueue_gc(lab, namespace, "run", "--once", "-o", "json", config=elected)
    by_flag = kueue_gc(lab, namespace, "run", "--once", "--dry-run", "-o", "json", config=ARMED)

    assert [each for each in lab.audit.requests(since=mark) if each.is_write] == []
    assert "would be deleted" in explained.stdout
    assert by_default.logs("sweep_finished", dry_run=True)
    for result in (report, by_default, by_flag):
        document = result.json
        due = [each for each in document["workloads"] if each["action"] == "delete"]
        assert (document["schema"], document["dry_run"], len(due)) == (1, True, len(DUE))
        assert {each["outcome"] for each in document["workloads"]} == {None}
        assert document["summary"]["bytes"] == sum(each["bytes"] for each in due) > 4000 * len(DUE)


def test_deletes_keep_to_the_order_the_cap_the_batches_and_the_rate(lab, namespace):
    pairs = [finished_job(namespace, f"n{n}", 2 * DAY + (n * 7 % 25) * 60) for n in range(25)]
    lab.load(pairs)
    oldest_first = [each["metadata"]["name"] for _, each in sorted(pairs, key=lambda pair: str(pair[0]["status"]))]
    pacing = {"batchSize": 8, "cooldown": "700ms", "maxPerSecond": 20, "maxPerSweep": 20, "concurrency": 1}
    mark = lab.audit.mark()

    result = kueue_gc(lab, namespace, "run", "--once", "-o", "json", config=ARMED | {"pacing": pacing})

    deletes = lab.audit.requests(since=mark, verb="delete")
    assert [each.name for each in deletes] == oldest_first[:20]
    assert result.json["summary"]["by_outcome"] == {"deleted": 20, "deferred": 5}
    assert lab.api.names("Workload", namespace) == set(oldest_first[20:])
    gaps = [later.received - earlier.received for earlier, later in pairwise(deletes)]
    assert min(gaps[7], gaps[15]) >= 0.7


def test_the_rate_ceiling_holds_for_all_workers_together_from_the_first_delete(lab, namespace):
    lab.load(finished_job(namespace, f"n{n}", 2 * DAY) for n in range(30))
    pacing = {"maxPerSecond": 15, "concurrency": 8, "adaptive": False}
    mark = lab.audit.mark()

    kueue_gc(lab, namespace, "run", "--once", config=ARMED | {"pacing": pacing})

    # The sweep cannot have begun before the list of owners was asked for.
    began = lab.audit.requests(since=mark, verb="list", resource="jobs")[0].received
    deletes = lab.audit.requests(since=mark, verb="delete")
    assert len(deletes) == 30
    assert all(each.received - began >= index / 15 for index, each in enumerate(deletes))


def test_planning_reads_owners_by_the_kind_in_compressed_pages(lab, proxy, namespace):
    lab.load(finished_job(namespace, f"n{n}", 2 * DAY) for n in range(250))
    lab.load(pod_group(namespace, f"group{n}", finished=2 * DAY) for n in range(5))

    result = kueue_gc(lab, namespace, "report", kubeconfig=proxy.kubeconfig)

    assert "255 of 255 Workloads would be deleted" in result.stdout.splitlines()[0]
    assert len(result.stdout.splitlines()) < 30
    assert not proxy.seen("GET", "/(jobs|pods)/")
    pages = proxy.seen("GET", "/workloads$")
    assert len(pages) > 1
    assert sum(each.response_bytes for each in pages) < 255 * 1000


def test_explain_gives_the_evidence_the_setting_and_its_source(lab, namespace, mixed):
    config = {"retention": {"rules": [{"name": "nightly", "afterFinished": "7d"}]}}

    def explain(name, *args):
        return kueue_gc(lab, namespace, "explain", f"{namespace}/{name}", *args, config=config)

    assert "7d, from afterFinished in rule nightly" in explain(mixed["old"]).stdout
    later = explain(mixed["old"], "-o", "json", "--at", "+6d").json
    assert (later["action"], later["rule"], later["evidence"]["owners"][0]["state"]) == (
        "delete",
        "nightly",
        "succeeded",
    )
    assert explain("old", "-o", "json").json["name"] == mixed["old"]


def test_the_namespace_flag_cannot_widen_the_scope(lab, namespace, mixed):
    result = kueue_gc(
        lab, namespace, "run", "--once", "-o", "json", config=ARMED | {"scope": {"namespaces": ["other"]}}
    )
    assert result.json["summary"]["examined"] == 0
    assert "outside the config's scope" in result.json["warnings"][0]
    assert lab.api.names("Workload", namespace) == set(mixed.values())


def test_a_bad_config_ends_with_2_before_any_request(lab, proxy, namespace):
    config = ARMED | {"scope": {"namepsaces": ["a"]}}
    result = kueue_gc(lab, namespace, "run", "--once", config=config, kubeconfig=proxy.kubeconfig)
    assert (result.status, proxy.requests) == (2, [])
    assert "scope.namepsaces: unknown key; did you mean namespaces?" in result.stderr


def assert_fails_in_one_line(result, *words):
    assert (result.status, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert all(word in result.stderr for word in words), result.stderr


def test_no_cluster_ends_with_1_and_names_the_server(lab):
    server = f"https://127.0.0.1:{free_port()}"
    assert_fails_in_one_line(run("report", kubeconfig=lab.write_kubeconfig(server=server)), "cannot reach", server)
    assert_fails_in_one_line(run("report"), "no kubeconfig", "--kubeconfig")


def test_no_kueue_ends_with_1_and_names_the_api():
    with Lab(kueue_versions=()) as bare:
        assert_fails_in_one_line(run("report", kubeconfig=bare.kubeconfig), "kueue.x-k8s.io", "install Kueue")


def test_a_missing_permission_ends_with_1_and_names_the_verb(lab, namespace, mixed):
    nobody, reader = lab.user([]), lab.user([allow("get list", "*")])
    assert_fails_in_one_line(kueue_gc(lab, namespace, "report", kubeconfig=nobody.kubeconfig), "`list`", "workloads")
    result = kueue_gc(lab, namespace, "run", "--once", config=ARMED, kubeconfig=reader.kubeconfig)
    assert result.status == 1
    assert "grant `delete`" in result.stderr.splitlines()[-1]
