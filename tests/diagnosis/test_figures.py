"""Each figure, each threshold, and the status that they add up to."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from kueue_gc.diagnosis.audit.document import audit_document
from kueue_gc.diagnosis.rules.findings import FindingKind
from kueue_gc.diagnosis.rules.snapshot import Admissions
from tests.diagnosis.auditing import NAMESPACE, audit_of
from tests.lab.objects import KUEUE, status_condition, workload
from tests.lab.queues import cluster_queue, local_queue

MANUAL = Path(__file__).parents[2] / "docs" / "audit.md"
NOW = int(time.time())


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC)


def waiting(seconds=700, **options):
    return workload(namespace=NAMESPACE, name="w", **{"created": ago(seconds), "pending": True, **options})


def document(*objects, **options):
    return audit_document(audit_of(*objects, at=NOW, **options), None)


def entry(*objects, **options):
    (only,) = document(*objects, **options)["queues"]
    return only


@pytest.mark.parametrize(
    ("pending", "wait", "cpus", "breaches"),
    [
        (50, 600, "9799m", []),
        (51, 600, 0, ["pending"]),
        (0, 601, 0, ["wait"]),
        (0, 0, "9800m", ["quota"]),
        (73, 912, 10, ["pending", "wait", "quota"]),
    ],
)
def test_pending_and_wait_breach_above_their_thresholds_and_quota_at_it(pending, wait, cpus, breaches):
    queue = cluster_queue("general", pending=pending, reserved={"cpu": cpus})
    found = entry(queue, local_queue(NAMESPACE), waiting(wait))
    assert (found["breaches"], found["status"]) == (breaches, "ALERT" if breaches else "NOMINAL")
    assert (found["pending_workloads"], found["admission_wait_seconds"]) == (pending, wait)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, 700),
        ({"conditions": [status_condition("Requeued", at=ago(30))]}, 30),
        ({"pending": False, "conditions": [status_condition("Admitted", False)]}, 700),
        ({"created": ago(-60)}, 0),
        ({"pending": False}, 0),
        ({"finished": 5}, 0),
        ({"deactivated": True}, 0),
        ({"conditions": [status_condition("Requeued", False)]}, 0),
        ({"conditions": [status_condition("QuotaReserved", False, "OnHold")]}, 0),
        ({"conditions": [status_condition("WaitingForReplacementPods")]}, 0),
        ({"annotations": {f"{KUEUE}/admission-gated-by": "example.com/gate"}}, 0),
    ],
)
def test_a_wait_is_counted_as_kueue_counts_it(options, seconds):
    found = entry(cluster_queue("general"), local_queue(NAMESPACE), waiting(**options))
    assert found["admission_wait_seconds"] == seconds


def test_a_workload_without_conditions_waits_in_its_own_queue_and_no_other():
    bare = waiting() | {"status": {}}
    queues = document(cluster_queue("a"), cluster_queue("b"), local_queue(NAMESPACE, "main", "b"), bare)["queues"]
    assert [each["admission_wait_seconds"] for each in queues] == [0, 700]


@pytest.mark.parametrize(
    ("quota", "reserved", "limit", "spec", "percent"),
    [
        ({"cpu": 20, "memory": "64Gi"}, {"cpu": 19, "memory": "2Gi"}, None, {}, 95),
        ({"cpu": 20, "memory": "1Gi"}, {"cpu": "500m", "memory": "512Mi"}, None, {}, 50),
        ({"cpu": 10}, {"cpu": 15}, "10", {"cohortName": "all"}, 75),
        ({"cpu": 10}, {"cpu": 15}, "10", {"cohort": "all"}, 75),
        ({"cpu": 10}, {"cpu": 5}, "10", {}, 50),
        ({"cpu": 10}, {"cpu": 15}, None, {"cohortName": "all"}, 150),
        ({"cpu": 0}, {"cpu": 1}, "4", {"cohortName": "all"}, 25),
        ({"cpu": 0, "memory": "4Gi"}, {"cpu": 3, "memory": "1Gi"}, None, {}, 25),
        ({"cpu": 0}, {}, None, {}, None),
    ],
)
def test_quota_is_the_fullest_resource_with_what_the_queue_may_borrow(quota, reserved, limit, spec, percent):
    queue = cluster_queue("general", quota, reserved=reserved, **spec)
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = limit
    found = entry(queue)
    assert found["quota_reservation_percent"] == percent
    assert found["status"] != "UNKNOWN"


def test_one_full_flavor_fills_the_queue():
    queue = cluster_queue("general", {"cpu": 100})
    queue["spec"]["resourceGroups"][0]["flavors"] += [
        {"name": "a100", "resources": [{"name": "cpu", "nominalQuota": 2}]}
    ]
    queue["status"]["flavorsReservation"] += [{"name": "a100", "resources": [{"name": "cpu", "total": 2}]}]
    found = entry(queue)
    assert (found["quota_reservation_percent"], found["fullest_quota"]) == (100, "a100/cpu")


@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
def test_a_queue_that_is_stopped_on_purpose_causes_no_breach(policy):
    stopped = cluster_queue("general", pending=99, reserved={"cpu": 10}, active=False, stopPolicy=policy)
    found = entry(stopped, local_queue(NAMESPACE), waiting())
    assert (found["status"], found["pending_workloads"]) == ("NOMINAL", 99)
    assert entry(cluster_queue("general"), local_queue(NAMESPACE, stopPolicy=policy), waiting())["status"] == "NOMINAL"


def test_the_first_matching_override_wins_and_inherits_what_it_leaves_out():
    settings = {
        "maxPendingWorkloads": 5,
        "overrides": [
            {"clusterQueues": ["gpu-*"], "alertOnQuotaExhaustion": False},
            {"clusterQueues": ["gpu-a", "idle"], "maxPendingWorkloads": 0, "quotaExhaustionPercent": 101},
        ],
    }
    queues = [cluster_queue(name, pending=3, reserved={"cpu": 10}) for name in ("cpu", "gpu-a", "idle")]
    found = document(*queues, settings=settings)
    assert [each["breaches"] for each in found["queues"]] == [["quota"], [], ["pending"]]
    assert found["degraded_cluster_queues"] == ["cpu", "idle"]


@pytest.mark.parametrize("status", [{}, {"pendingWorkloads": "many"}])
def test_a_queue_without_a_readable_status_has_no_figures_rather_than_zeros(status):
    found = document(cluster_queue("general") | {"status": status})
    figures = [
        found["queues"][0][key] for key in ("pending_workloads", "admitted_workloads", "quota_reservation_percent")
    ]
    assert (found["status"], figures) == ("UNKNOWN", [None] * 3)


def test_a_named_queue_that_is_missing_is_unknown_and_an_alert_outranks_that():
    settings = {"clusterQueues": ["general", "typo"]}
    found = document(cluster_queue("general"), cluster_queue("other", active=False), settings=settings)
    assert [(each["cluster_queue"], each["status"]) for each in found["queues"]] == [
        ("general", "NOMINAL"),
        ("typo", "UNKNOWN"),
    ]
    assert found["status"] == "UNKNOWN"
    assert document(cluster_queue("general", pending=51), settings=settings)["status"] == "ALERT"


@pytest.mark.parametrize(("recent", "breaches"), [(True, ["wait"]), (False, [])])
def test_only_a_recent_mean_wait_can_breach(recent, breaches):
    assert entry(cluster_queue("general"), admissions={"general": Admissions(4, 601, recent)})["breaches"] == breaches


def test_workloads_that_wait_for_a_cluster_queue_that_does_not_exist_are_a_warning():
    found = document(cluster_queue("other"), local_queue(NAMESPACE), waiting())
    assert found["warnings"] == ["1 Workload(s) wait for ClusterQueue general, which does not exist"]


def test_the_manuals_gpu_settings_accept_a_full_gpu_queue_and_no_other():
    (example,) = (text for text in re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S) if "overrides:" in text)
    queues = [cluster_queue(name, pending=200, reserved={"cpu": 10}) for name in ("cpu", "gpu-train")]
    assert document(*queues, settings=yaml.safe_load(example)["audit"])["degraded_cluster_queues"] == ["cpu"]


def test_the_manual_defines_each_figure_and_finding():
    figures = [
        key for key in entry(cluster_queue("general")) if key.endswith(("_workloads", "_seconds", "_percent", "_total"))
    ]
    assert len(figures) == 6
    assert [name for name in (*figures, *FindingKind) if f"| `{name}` |" not in MANUAL.read_text()] == []
