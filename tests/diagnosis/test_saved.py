"""`audit --from-file` and `explain`, on a dump of real Kueue and on situations that operators have reported.

The right results are model-labelled.
"""

import json

import pytest

from kueue_gc.core.durations import parse_time
from kueue_gc.core.errors import ConfigError
from tests.diagnosis import dumps
from tests.diagnosis.auditing import audit_of
from tests.diagnosis.dumps import CASES_AT, DATA, audit, case, kinds
from tests.lab.objects import status_condition, workload
from tests.lab.product import run
from tests.lab.queues import cluster_queue, local_queue

WAITING, SAVED_AT = DATA / "waiting.json", "2026-12-25T18:58:00Z"
NEVER_SCHEDULED = ["admitted-not-running"] * 3  # That cluster had no scheduler, so its admitted jobs never ran.
ELSEWHERE = {"audit": {"kueueNamespace": "kueue"}}
CAUSES = {
    **dict.fromkeys(("full/waits", "full/twin-0", "full/twin-1", "full/twin-2"), "quota"),
    "lender/wants-it-back": "quota",
    "mixed/fits-one-flavor": "quota",
    **dict.fromkeys(("full/too-large", "fifo/head", "borrower/beyond-cohort"), "too-large"),
    "full/uncovered": "resource-not-covered",
    "spot/intolerant": "no-matching-flavor",
    "closed/shut-out": "namespace-not-selected",
    "fifo/behind": "behind-head",
    "checked/awaits-check": "admission-check",
    "full/no-such-queue": "queue-missing",
    "held/on-hold": "queue-stopped",
}


def explain(path, key, at=SAVED_AT):
    return dumps.explain(path, key, at)


def test_the_audit_names_the_cause_of_each_wait_on_real_kueue():
    found = audit(WAITING, SAVED_AT)
    named = {
        each["object"].split("/")[0] + each["owner"].removeprefix("Job"): each["cause"] for each in found["waiting"]
    }
    assert (named, found["findings"], found["errors"]) == (CAUSES, [], [])
    by_queue = {each["cluster_queue"]: each["waiting_by_cause"] for each in found["queues"]}
    assert by_queue["full"] == {"quota": 4, "resource-not-covered": 1, "too-large": 1}


def test_an_hour_later_what_cannot_fix_itself_is_a_finding_and_hides_no_wait():
    found = audit(WAITING, "2026-12-25T19:58:00Z")
    assert kinds(found) == [*NEVER_SCHEDULED, "check-stalled", *["never-admissible"] * 6, "local-queue-missing"]
    assert found["findings"][4]["object"] == "fifo/job-head-c6e68"
    assert "1 waits behind it" in found["findings"][4]["detail"]
    longest = {each["cluster_queue"]: each["longest_waiting"] for each in found["queues"]}
    assert (longest["fifo"], longest["spot"]) == ("fifo/job-behind-55237", None)


@pytest.mark.parametrize("key", CAUSES)
def test_explain_takes_the_jobs_name_and_gives_the_same_cause(key):
    waiting = explain(WAITING, key)["evidence"]["waiting"]
    assert (waiting["cause"], waiting["not_seen"]) == (CAUSES[key], [])
    assert "2026-12-25T18:57:36Z" <= waiting["since"] <= "2026-12-25T18:57:42Z"


@pytest.mark.parametrize(
    ("key", "named"),
    [
        ("full/waits", "full/job-holder-8c7a7"),
        ("full/twin-2", "full/job-holder-8c7a7"),
        ("lender/wants-it-back", "borrower/job-borrows-f76d5"),
        ("fifo/behind", "fifo/job-head-c6e68"),
    ],
)
def test_explain_names_who_is_in_the_way(key, named):
    assert named in explain(WAITING, key)["evidence"]["waiting"]["message"]


def test_an_admitted_workload_is_not_waiting():
    assert explain(WAITING, "full/holder")["evidence"]["waiting"] is None


def test_of_an_owners_workloads_explain_takes_the_unfinished_one_and_names_the_others():
    entry = explain(DATA / "cluster.json", "team-a/elastic")
    assert entry["reason"] == "active"
    assert "job-elastic-e0ac4" in entry["warnings"][0]


def test_without_queues_explain_goes_by_kueues_message_and_says_how_to_save_them(edited):
    waiting = explain(edited(WAITING, ("ClusterQueue", "LocalQueue")), "full/twin-1")["evidence"]["waiting"]
    assert waiting["cause"] == "quota"
    assert "kubectl get clusterqueues," in waiting["not_seen"][0]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("orphan-keeps-cycling", ["quota-leak"]),
        ("orphan-holds-quota", ["quota-leak"]),
        ("admitted-but-suspended", ["admitted-not-started"]),
        ("rayjob-validation-failed", ["admitted-not-started"]),
        ("no-queue-name", ["local-queue-missing"]),
        ("never-admissible", ["never-admissible"]),
        ("queue-terminating", ["queue-terminating"]),
        ("quota-held-by-nothing", ["quota-mismatch"]),
        ("deactivated-by-kueue", []),
    ],
)
def test_each_reported_situation_gives_its_finding_and_no_other(name, found):
    assert kinds(audit(case(name))) == found


def test_a_rayjob_that_was_refused_is_kept():
    entry = explain(case("rayjob-validation-failed"), "team-a/bad-spec", CASES_AT)
    assert (entry["action"], entry["evidence"]["owners"][0]["not_started"]) == ("keep", "invalid")


def test_a_workload_that_kueue_deactivated_is_kept_and_not_said_to_be_stopped_on_purpose():
    entry = explain(case("deactivated-by-kueue"), "team-a/gave-up", CASES_AT)
    assert (entry["action"], entry["reason"]) == ("keep", "deactivated")
    assert entry["detail"].startswith("Kueue stopped it (RequeuingLimitExceeded)")
    assert "too many requeues" in entry["detail"]
    assert "Kueue stopped" not in explain(DATA / "cluster.json", "team-a/deactivated")["detail"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"annotations": {"kueue.x-k8s.io/admission-gated-by": "example.com/gate"}}, "admission-gated-by annotation"),
        ({"conditions": [status_condition("QuotaReserved", False, "OnHold")]}, "on hold"),
        ({"conditions": [status_condition("WaitingForReplacementPods")]}, "replacement pods"),
    ],
)
def test_a_workload_that_is_not_asking_for_quota_is_not_said_to_wait_for_it(edited, options, words):
    idle = workload(namespace="team-a", name="idle", pending=True, **options)
    entry = explain(edited(case("deactivated-by-kueue"), more=[idle]), "team-a/idle")
    assert (entry["evidence"]["waiting"], words in entry["detail"]) == (None, True)


def test_a_lease_in_another_namespace_gives_the_key_to_set_and_then_the_outage():
    found = audit(case("kueue-in-other-namespace"))
    assert (kinds(found), len(found["warnings"])) == ([], 1)
    assert "set audit.kueueNamespace to kueue" in found["warnings"][0]
    assert kinds(audit(case("kueue-in-other-namespace"), config=ELSEWHERE)) == ["kueue-down"]


def test_an_old_dump_is_no_outage_unless_its_time_is_given():
    found = audit(case("kueue-in-other-namespace"), at=None, config=ELSEWHERE)
    assert kinds(found) == []
    assert "--at" in found["warnings"][0]


def test_a_dump_without_cluster_queues_is_refused_with_the_command_that_saves_them(edited):
    with pytest.raises(ConfigError, match="kubectl get clusterqueues,"):
        audit(edited(WAITING, ("ClusterQueue",)))


@pytest.mark.parametrize("kind", ["LocalQueue", "Workload"])
def test_what_a_dump_lacks_is_unknown_and_gives_no_finding(edited, kind):
    found = audit(edited(WAITING, (kind,)), "2026-12-26T00:00:00Z")
    assert kinds(found) == (NEVER_SCHEDULED if kind == "LocalQueue" else [])
    assert (found["waiting"], found["queues"][0]["waiting_by_cause"]) == (None, None)
    assert f"the dump has no {kind}s; save them with: kubectl get" in found["errors"][0]


def test_a_queue_whose_namespaces_were_not_saved_has_no_mismatch(edited):
    elsewhere = cluster_queue("elsewhere", reserved={"cpu": 5}, admitted=1)
    assert kinds(audit(edited(case("deactivated-by-kueue"), more=[elsewhere]), "2999-01-01T00:00:00Z")) == []


def test_a_second_preemption_starts_the_wait_again():
    events = (json.loads(line) for line in (DATA / "lives.jsonl").read_text().splitlines())
    versions = [each["object"] for each in events if each["object"]["metadata"]["name"].startswith("job-victim")]
    spec, namespace = versions[0]["spec"], versions[0]["metadata"]["namespace"]
    queues = (cluster_queue("general"), local_queue(namespace, spec["queueName"]))
    starts = {wait.since for each in versions for wait in audit_of(*queues, each).waiting}
    assert sorted(starts)[-2:] == [parse_time("2026-12-25T18:56:41Z"), parse_time("2026-12-25T18:56:59Z")]


def test_the_table_of_a_piped_dump_gives_the_causes_without_the_kubernetes_client():
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = run("audit", "--from-file", "-", "--at", SAVED_AT, stdin=WAITING.read_text(), env=env)
    assert result.status == 3
    assert "  quota (4) in full\n    full/job-twin-0-21601, for 24s: it asks for 2 nvidia.com/gpu" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "kueue_gc.diagnosis.reading.dump" in imported
    assert "kubernetes" not in imported
