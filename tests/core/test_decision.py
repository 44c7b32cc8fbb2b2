"""The decision table, row for row."""

# ruff: noqa: E501 (a table reads best with one case to a line)

import inspect
import json
import re
from pathlib import Path

import pytest

from kueue_gc.config.policy import to_policy
from kueue_gc.core.decision import Reason, apply_retention, check_safety
from kueue_gc.core.durations import parse_time
from kueue_gc.core.explanation import MEANINGS, detail
from kueue_gc.core.plan import make_plan
from tests.core.planning import ago, inventory_from, plan_of, settings_of
from tests.lab import objects
from tests.lab.objects import KUEUE, custom, finished_job, job, namespace, pod, pod_of, workload

OLD = ago("3d")
KEEP = {"kueue-gc/keep": "true"}
HOLD = {"retention": {"rules": [{"name": "legal", "match": {"namespaces": ["a"]}, "hold": True}]}}
NO_RELEASE = {"orphans": {"releaseFinalizers": False}}


def owned(state="succeeded", owner=None, **options):
    """A Job and its Workload, which finished long ago unless the options say otherwise."""
    built = job("a", "x", state, finished=OLD, **(owner or {}))
    return [built, workload(built, **{"finished": OLD, "created": ago("4d"), **options})]


def orphan(pod_phase=None, pod_changes=None, **options):
    gone = job("a", "x", "running")
    pods = [pod_of(gone, pod_phase, **(pod_changes or {}))] if pod_phase else []
    return [*pods, workload(gone, **{"created": OLD, **options})]


def group(phases, without=0, finished=OLD, **options):
    pods, built = objects.pod_group("a", "x", phases, finished=finished, created=ago("4d"), **options)
    return [*pods[without:], built]


def late_member(phase, by):
    return pod("a", "late", phase, **{by: {f"{KUEUE}/pod-group-name": "x"}})


def changed(state, path, value):
    *steps, last = path.split(".")
    target = state[-1]
    for step in steps:
        target = target[step]
    target[last] = value
    return state


def other_kind(api_version, kind, present=True, **options):
    owner = custom(api_version, kind, "a", "x")
    return [*([owner] if present else []), workload(owner, **{"created": OLD, **options})]


def scaled_to_zero(**options):
    return other_kind("apps/v1", "StatefulSet", annotations={f"{KUEUE}/is-group-workload": "true"}, **options)


def prebuilt_for_a_jobset(name):
    owner = custom("jobset.x-k8s.io/v1alpha2", "JobSet", "a", "train")
    return [owner, workload(owner, name=name, created=OLD, finished=OLD, job_uid_only=True)]


def cycling(evictions, pod_phase=None, field="schedulingStats", **options):
    """An old orphan that Kueue admitted again a minute ago."""
    counted = (
        {"count": evictions}
        if field == "requeueState"
        else {"evictions": [{"reason": "Preempted", "count": evictions}]}
    )
    again = [
        objects.status_condition(each, each == "Requeued", at=ago("1m"))
        for each in ("Evicted", "Preempted", "Requeued")
    ]
    waits = objects.status_condition("PodsReady", False, at=options.pop("pods_changed", OLD))
    return changed(
        orphan(pod_phase, admitted=ago("1m"), conditions=[*again, waits], **options), f"status.{field}", counted
    )


def undated(state):
    return changed(state, "metadata.creationTimestamp", None)


def with_newer(count):
    return [*(finished_job("a", f"z{n}", ago("1m")) for n in range(count)), owned(finished=ago("2h"))]


DONE = ("Succeeded", "Succeeded")
UNRETRIABLE = {f"{KUEUE}/retriable-in-group": "false"}
FAST = {f"{KUEUE}/pod-group-fast-admission": "true"}
SERVING = {f"{KUEUE}/pod-group-serving": "true"}

# Row, the state of the cluster, its reason, and then any config and any kinds that cannot be read.
TABLE = {
    "held": (1, owned(), "protected", HOLD),
    "held and undecodable": (1, changed(owned(), "status.conditions", "junk"), "protected", HOLD),
    "a held orphan": (1, orphan(), "protected", HOLD),
    "undecodable": (2, changed(owned(), "status.conditions", "junk"), "unreadable"),
    "finished at no time": (2, owned(finished="soon"), "unreadable"),
    "finished at the epoch": (2, owned(finished="1970-01-01T00:00:00Z"), "unreadable"),
    "finished at a time without a zone": (2, owned(finished="2020-01-01T00:00:00"), "unreadable"),
    "an orphan trimmed of every time": (2, undated(changed(orphan(), "status", {})), "unreadable"),
    "namespace unread": (2, owned(), "unreadable", {}, ["Namespace"]),
    "namespace unread but not needed": (
        14, owned(), "expired", {"retention": {"annotations": {"enabled": False}}}, ["Namespace"],
    ),
    "keep on the Workload": (3, owned(annotations=KEEP), "protected"),
    "keep on the owner": (3, owned(owner={"annotations": KEEP}), "protected"),
    "keep on the Namespace": (3, [namespace("a", annotations=KEEP), owned()], "protected"),
    "keep on one pod of a group": (3, group(DONE, pod_annotations=KEEP), "protected"),
    "keep on an orphan": (3, orphan(annotations=KEEP), "protected"),
    "keep as people write it": (3, owned(annotations={"kueue-gc/keep": " Yes"}), "protected"),
    "a ttl of never": (3, owned(annotations={"kueue-gc/ttl": "never"}), "protected"),
    "keep beside a bad ttl": (3, owned(annotations={**KEEP, "kueue-gc/ttl": "?"}), "protected"),
    "a ttl without a unit": (4, owned(annotations={"kueue-gc/ttl": "30"}), "invalid-annotation"),
    "an empty keep": (4, owned(owner={"annotations": {"kueue-gc/keep": ""}}), "invalid-annotation"),
    "a bad ttl behind a good one": (
        4,
        [namespace("a", annotations={"kueue-gc/ttl": "1M"}), owned(annotations={"kueue-gc/ttl": "1s"})],
        "invalid-annotation",
    ),
    "a worker copy": (5, owned(labels={f"{KUEUE}/multikueue-origin": "hub"}), "managed-elsewhere"),
    "a Workload's own": (5, other_kind(f"{KUEUE}/v1beta2", "Workload", False), "managed-elsewhere"),
    "terminating for 59s": (6, orphan(terminating=ago("59s")), "terminating"),
    "terminating on another finalizer": (
        6, orphan(terminating=OLD, finalizer=False, finalizers=["example.com/x"]), "terminating",
    ),
    "terminating with release off": (6, orphan(terminating=OLD), "terminating", NO_RELEASE),
    "terminating while its Job runs": (10, owned("running", finished=None, terminating=OLD), "active"),
    "an orphan with a running pod": (7, orphan("Running"), "pods-running"),
    "an orphan with a pending pod, by label": (7, orphan("Pending", {"annotations": {}}), "pods-running"),
    "an orphan with a pod, by annotation": (7, orphan("Unknown", {"labels": {}}), "pods-running"),
    "an orphan whose pods are unread": (7, orphan(), "pods-running", {}, ["Pod"]),
    "cut loose from another kind": (7, other_kind("ray.io/v1", "RayJob", False, job_uid_only=True), "pods-running"),
    "a cycling orphan with a pod": (7, cycling(70, "Running"), "pods-running"),
    "a cycling orphan with a pod, between two admissions": (7, cycling(70, "Running", pending=True), "pods-running"),
    "a cycling orphan, between two admissions": (8, cycling(70, pending=True), "orphaned"),
    "a cycling orphan": (8, cycling(2), "orphaned"),
    "a cycling orphan of an older Kueue": (8, cycling(2, field="requeueState"), "orphaned"),
    "an orphan": (8, orphan(), "orphaned"),
    "an orphan whose pod ended": (8, orphan("Failed"), "orphaned"),
    "an orphan without quota": (8, orphan("Running", pending=True), "orphaned"),
    "a Finished orphan": (8, orphan("Running", finished=OLD, job_uid_only=True), "orphaned"),
    "an orphan terminating for 60s": (8, orphan(terminating=ago("60s")), "orphaned"),
    "an orphan whose name was reused": (8, [job("a", "x", "running"), orphan()], "orphaned"),
    "an orphan of a kind without a rule": (8, other_kind("example.com/v1", "Sim", False), "orphaned"),
    "an orphan, whatever the retention": (8, orphan(), "orphaned", {"retention": {"afterFinished": "never"}}),
    "a group with no pod left": (8, group(DONE, without=2), "orphaned"),
    "an orphan quiet for just an hour": (8, orphan(created=ago("1h")), "orphaned"),
    "an orphan that was evicted only once": (9, cycling(1), "not-due"),
    "a cycling orphan that is young": (9, cycling(70, created=ago("59m")), "not-due"),
    "a cycling orphan whose pods just changed": (9, cycling(70, pods_changed=ago("1m")), "not-due"),
    "a cycling orphan that just finished": (9, cycling(70, finished=ago("1s")), "not-due"),
    "a young orphan": (9, orphan(created=ago("59m59s")), "not-due"),
    "an old orphan that just changed": (9, orphan(finished=ago("1m")), "not-due"),
    "an orphan with a longer ttl": (9, orphan(annotations={"kueue-gc/ttl": "1w"}), "not-due"),
    "an orphan with a shorter ttl": (9, orphan(created=ago("5m"), annotations={"kueue-gc/ttl": "0s"}), "not-due"),
    "orphan collection off": (9, orphan(), "not-due", {"orphans": {"after": "never"}}),
    "running": (10, owned("running", finished=None), "active"),
    "not Finished although its Job is": (10, owned(finished=None), "active"),
    "no conditions at all": (10, changed(owned("suspended", finished=None), "status", {}), "active"),
    "Finished is False": (
        10, owned(finished=None, conditions=[objects.status_condition("Finished", False, at=OLD)]), "active",
    ),
    "trimmed of its creation time": (10, undated(owned("running", finished=None)), "active"),
    "made by hand": (10, workload(namespace="a", name="x", created=OLD), "active"),
    "a group made by hand before its pods": (
        10, changed(group(DONE, without=2, finished=None), "metadata.ownerReferences", []), "active",
    ),
    "a StatefulSet scaled to zero": (10, scaled_to_zero(), "active"),
    "a group whose owners went, but not its pods": (
        10, [late_member("Running", "labels"), group(DONE, without=2, finished=None)], "active",
    ),
    "an owner that is unread": (10, orphan(), "active", {}, ["Job"]),
    "deactivated": (10, owned("suspended", finished=None, deactivated=True), "deactivated"),
    "Finished, owner unread": (11, owned(), "owner-unknown", {}, ["Job"]),
    "Finished, owner without a rule": (11, other_kind("example.com/v1", "Sim", finished=OLD), "owner-unknown"),
    "Finished, cut loose from who knows what": (11, orphan(finished=OLD, job_uid_only=True, name="x-y"), "owner-unknown"),
    "prebuilt, and named like a Job's": (11, prebuilt_for_a_jobset("job-train"), "owner-unknown"),
    "prebuilt, and named nearly like a Job's": (11, prebuilt_for_a_jobset("job-train-large"), "owner-unknown"),
    "prebuilt, with no owner's name before the hash": (11, prebuilt_for_a_jobset("job-12345"), "owner-unknown"),
    "a Finished group, pods unread": (11, group(DONE), "owner-unknown", {}, ["Pod"]),
    "Finished, owner terminating": (11, owned(owner={"terminating": OLD}), "owner-terminating"),
    "Finished, Job running": (11, owned("running", reason="FailedToStart"), "owner-running"),
    "Finished, Job suspended": (11, owned("suspended"), "owner-running"),
    "wrongly OwnerNotFound": (11, owned("running", reason="OwnerNotFound", job_uid_only=True), "owner-running"),
    "cut loose, with its name cut short": (
        11, owned("running", job_uid_only=True, name="job-other-12345"), "owner-running",
    ),
    "Finished, StatefulSet standing": (11, scaled_to_zero(finished=OLD), "owner-running"),
    "a group with a live pod": (11, group(("Succeeded", "Running")), "owner-running"),
    "a group with a new pod, by label": (11, [late_member("Pending", "labels"), group(DONE)], "owner-running"),
    "a group with a new pod, by annotation": (11, [late_member("Pending", "annotations"), group(DONE)], "owner-running"),
    "a serving group": (11, group(DONE, pod_annotations=SERVING), "owner-running"),
    "a group partly removed": (12, group(DONE, without=1), "group-could-requeue"),
    "a group with fast admission": (12, group(DONE, pod_annotations=FAST), "group-could-requeue"),
    "a failed group that may be retried": (12, group(("Succeeded", "Failed")), "group-could-requeue"),
    "among the newest": (13, with_newer(1), "keep-last", {"retention": {"afterFinished": "1h", "keepLast": 2}}),
    "succeeded": (14, owned(), "expired"),
    "failed": (14, owned("failed"), "expired"),
    "finished exactly its time ago": (14, owned(finished=ago("24h")), "expired"),
    "keep set to false": (14, owned(annotations={"kueue-gc/keep": "false"}), "expired"),
    "made by hand and Finished": (14, workload(namespace="a", name="x", finished=OLD), "expired"),
    "a whole group": (14, group(DONE), "expired"),
    "a group that failed for good": (14, group(("Failed", "Failed"), 1, pod_annotations=UNRETRIABLE), "expired"),
    "pushed out of the newest": (14, with_newer(2), "expired", {"retention": {"afterFinished": "1h", "keepLast": 2}}),
    "beyond the limit": (15, with_newer(2), "over-limit", {"retention": {"keepAtMost": 2}}),
    "a limit of zero": (15, with_newer(0), "over-limit", {"retention": {"keepAtMost": 0}}),
    "within the limit": (16, with_newer(1), "not-due", {"retention": {"keepAtMost": 2}}),
    "a second early": (16, owned(finished=ago("23h59m59s")), "not-due"),
    "never by the config": (16, owned(), "protected", {"retention": {"afterFinished": "never"}}),
}  # fmt: skip


@pytest.mark.parametrize("case", TABLE.values(), ids=TABLE)
def test_the_first_row_that_applies_decides(case):
    row, state, reason, *circumstances = case
    plan = plan_of(state, *circumstances)
    verdict = plan.verdicts[0]
    assert (verdict.reason, verdict.action) == (reason, "delete" if row in (8, 14, 15) else "keep")
    assert "None" not in detail(verdict, plan.facts(verdict), plan.policy, plan.at)


def test_every_row_and_every_reason_has_a_case_and_a_meaning():
    assert {case[0] for case in TABLE.values()} == set(range(1, 17))
    assert {case[2] for case in TABLE.values()} == set(Reason) == set(MEANINGS)


def test_the_captured_cluster_gives_the_expected_plan_two_days_later():
    items = json.loads((Path(__file__).parents[1] / "data/cluster.json").read_text())["items"]
    policy = to_policy(settings_of({}))
    inventory = inventory_from(items, policy)

    plan = make_plan(inventory, policy, parse_time("2026-12-27T07:45:00Z"))

    assert len(plan.verdicts) == 15
    assert {each.workload.name: each.reason for each in plan.verdicts if each.reason != "active"} == {
        "job-succeeded-b256b": "expired",
        "job-failed-758fa": "expired",
        "pod-solo-9f812": "expired",
        "group": "expired",
        "job-orphaned-fc885": "orphaned",
        "job-elastic-e0ac4": "owner-running",
        "partial": "group-could-requeue",
        "job-deactivated-4c149": "deactivated",
    }


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("orphan-keeps-cycling", {"pod-web-new-d2636": "active", "pod-web-old-cbb69": "orphaned"}),
        ("trimmed-workload", {"job-fit-0a1b2": "active"}),
    ],
)
def test_a_reported_case_gets_its_verdict(case, expected):
    items = json.loads((Path(__file__).parents[1] / f"data/cases/{case}.json").read_text())["items"]
    policy = to_policy(settings_of({}))
    plan = make_plan(inventory_from(items, policy), policy, parse_time("2026-12-01T12:00:00Z"))
    assert {each.workload.name: each.reason for each in plan.verdicts} == expected


def test_the_manual_and_the_function_have_the_rows_of_this_table():
    manual = (Path(__file__).parents[2] / "docs/safety.md").read_text()
    rows = re.findall(r"(?m)^\| (\d+) \|.*\|.*\|(.*)\|$", manual)
    in_manual = {
        (int(row), word) for row, reasons in rows for word in re.findall("`(.*?)`", reasons) if word != "never"
    }
    assert in_manual == {(case[0], case[2]) for case in TABLE.values()}

    numbered = re.findall(r"# (\d+)(?:, (\d+))?", inspect.getsource(check_safety) + inspect.getsource(apply_retention))
    assert [number for each in numbered for number in each if number] == [row for row, _ in rows]
