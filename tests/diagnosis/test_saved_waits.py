"""`explain` gives the right cause and advice for waits that follow public reports and Kueue's source.

The dumps were built for these tests, and the right results are model-labelled.
"""

import json

import pytest

from tests.diagnosis.dumps import audit, case, explain, kinds
from tests.lab.product import run
from tests.lab.queues import kueue_lease

NOON, TEN = "2026-12-01T12:00:00Z", "2026-12-01T10:00:00Z"
# Each row has a dump, a job and a time, and then the cause, whether waiting helps, who can fix it, and some words.
ROWS = [
    ("blocked-by-unready", "ml/train", NOON, "blocked-by-unready", None, "admin", "other/job-slow-1a2b3 is not ready"),
    ("blocked-by-unready", "ml/later", NOON, "blocked-by-unready", None, "admin", "explain other/job-slow-1a2b3"),
    ("check-left-in-retry", "ml/train", NOON, "admission-check", False, "admin", "prov is Retry (Retrying after fail"),
    ("delayed-topology", "ml/train", NOON, "topology", None, "admin", "its checks are Ready"),
    ("two-pod-sets", "ml/high", NOON, "quota", True, None, "held by ml/pytorchjob-low-1a2b3"),
    ("zero-request", "ml/train", NOON, "resource-not-covered", False, "submitter", "Drop the request for 0"),
    ("twins", "b/topo", TEN, "topology", None, "submitter", "fit only 1 out of 2"),
    ("twins", "b/taint", TEN, "no-matching-flavor", False, "submitter", "untolerated taint"),
    ("dra-twin", "b/w", TEN, "unknown", None, "admin", "jobs that are alike"),
    ("cohort-tree", "a/train", TEN, "quota", True, None, "lent some to serving, where it is held by b/wl-hog (16)"),
    ("elastic-too-large", "a/wl-el2", TEN, "too-large", False, "submitter", "12 nvidia.com/gpu in all"),
    ("dra-no-device-yet", "a/d", TEN, "unknown", None, "admin", "Kueue keeps trying"),
    ("dra-unmapped", "a/d", TEN, "invalid", False, "admin", "must map the DeviceClass"),
    ("fair-sharing-head", "light/head", TEN, "quota", True, None, "has used least"),
    ("fair-sharing-head", "heavy/old", TEN, "behind-head", True, None, "light/wl-head is at its head"),
    ("topology-tainted", "a/t", TEN, "topology", False, "submitter", "waiting will not help"),
    ("scaled-up-again", "a/llm", TEN, "quota", True, None, "held by a/wl-x"),
]


def waiting(name, key, at):
    return explain(case(name), key, at)["evidence"]["waiting"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row[0]}: {row[1]}")
def test_explain_gives_the_cause_and_advice_that_fits_and_the_audit_agrees(row):
    name, key, at, cause, helps, mended_by, words = row
    entry, found = explain(case(name), key, at), audit(case(name), at)
    wait, full_name = entry["evidence"]["waiting"], f"{entry['namespace']}/{entry['name']}"
    assert (wait["cause"], wait["waiting_helps"], wait["mended_by"], wait["position"]) == (
        cause,
        helps,
        mended_by,
        None,
    )
    assert words in f"{wait['message']} {wait['advice']}"
    assert [each["cause"] for each in found["waiting"] if each["object"] == full_name] == [cause]
    hopeless = [each["object"] for each in found["findings"] if each["kind"] == "never-admissible"]
    assert (full_name in hopeless) == wait["permanent"]


def test_explain_calls_a_check_stuck_from_the_moment_that_the_audit_does():
    path, soon = case("check-left-in-retry"), "2026-12-01T08:30:00Z"
    assert (kinds(audit(path, soon)), waiting("check-left-in-retry", "ml/train", soon)["finding"]) == ([], None)
    entry = explain(path, "ml/train", NOON)
    wait = entry["evidence"]["waiting"]
    assert [wait["finding"]["kind"]] == kinds(audit(path, NOON)) == ["stuck-eviction"]
    assert "wait" not in wait["advice"].lower()
    assert "The audit finds stuck-eviction" in run("explain", "ml/train", "--from-file", path, "--at", NOON).stdout


def test_a_queue_that_is_ordered_by_usage_gets_no_advice_about_priority():
    assert "priority" not in waiting("fair-sharing-head", "light/head", TEN)["advice"]


def test_a_stateful_set_that_is_scaled_up_again_has_waited_only_since_it_gave_up_its_quota():
    assert waiting("scaled-up-again", "a/llm", TEN)["seconds"] == 12 * 3600


def test_explain_does_not_say_to_wait_for_a_kueue_that_is_down(edited):
    lease = kueue_lease(renewed="2026-11-30T00:00:00Z")
    lease["metadata"]["uid"] = "lease"
    wait = explain(edited(case("cohort-tree"), more=[lease]), "a/train", TEN)["evidence"]["waiting"]
    assert (wait["cause"], wait["waiting_helps"], wait["finding"]["kind"]) == ("quota", False, "kueue-down")


@pytest.mark.parametrize(
    ("without", "advice"), [((), "Kueue is running, so"), (("Lease",), "check that Kueue is running")]
)
def test_the_audit_doubts_that_kueue_runs_only_if_its_lease_does_not_show_that(edited, without, advice):
    queue = next(
        each for each in json.loads(case("zero-request").read_text())["items"] if each["kind"] == "ClusterQueue"
    )
    (error,) = audit(edited(case("zero-request"), without, [queue | {"status": {}}]))["errors"]
    assert advice in error
