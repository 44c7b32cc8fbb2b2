"""The decision table, row for row."""

# ruff: noqa: E501 (a table reads best with one case to a line)

import json
from pathlib import Path

import pytest

from kueue_gc.config.policy import to_policy
from kueue_gc.core.decision import Reason
from kueue_gc.core.durations import parse_time
from kueue_gc.core.explanation import MEANINGS, detail
from kueue_gc.core.plan import make_plan
from tests.core.planning import ago, inventory_from, plan_of, settings_of
from tests.lab import objects
from tests.lab.objects import KUEUE, custom, finished_job, job, namespace, pod, pod_of, workload

OLD = ago("3d")
KEEP = {"kueue-gc/keep": "true"}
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
    "undecodable": (1, changed(owned(), "status.conditions", "junk"), "unreadable"),
    "finished at no time": (1, owned(finished="soon"), "unreadable"),
    "finished at the epoch": (1, owned(finished="1970-01-01T00:00:00Z"), "unreadable"),
    "finished at a time without a zone": (1, owned(finished="2020-01-01T00:00:00"), "unreadable"),
    "an orphan trimmed of every time": (1, undated(changed(orphan(), "status", {})), "unreadable"),
    "namespace unread": (1, owned(), "unreadable", {}, ["Namespace"]),
    "namespace unread but not needed": (
        13, owned(), "expired", {"retention": {"annotations": {"enabled": False}}}, ["Namespace"],
    ),
    "keep on the Workload": (2, owned(annotations=KEEP), "protected"),
    "keep on the owner": (2, owned(owner={"annotations": KEEP}), "protected"),
    "keep on the Namespace": (2, [namespace("a", annotations=KEEP), owned()], "protected"),
    "keep on one pod of a group": (2, group(DONE, pod_annotations=KEEP), "protected"),
    "keep on an orphan": (2, orphan(annotations=KEEP), "protected"),
    "keep as people write it": (2, owned(annotations={"kueue-gc/keep": " Yes"}), "protected"),
    "a ttl of never": (2, owned(annotations={"kueue-gc/ttl": "never"}), "protected"),
    "keep beside a bad ttl": (2, owned(annotations={**KEEP, "kueue-gc/ttl": "?"}), "protected"),
    "a ttl without a unit": (3, owned(annotations={"kueue-gc/ttl": "30"}), "invalid-annotation"),
    "an empty keep": (3, owned(owner={"annotations": {"kueue-gc/keep": ""}}), "invalid-annotation"),
    "a bad ttl behind a good one": (
        3,
        [namespace("a", annotations={"kueue-gc/ttl": "1M"}), owned(annotations={"kueue-gc/ttl": "1s"})],
        "invalid-annotation",
    ),
    "a worker copy": (4, owned(labels={f"{KUEUE}/multikueue-origin": "hub"}), "managed-elsewhere"),
    "a Workload's own": (4, other_kind(f"{KUEUE}/v1beta2", "Workload", False), "managed-elsewhere"),
    "terminating for 59s": (5, orphan(terminating=ago("59s")), "terminating"),
    "terminating on another finalizer": (
        5, orphan(terminating=OLD, finalizer=False, finalizers=["example.com/x"]), "terminating",
    ),
    "terminating with release off": (5, orphan(terminating=OLD), "terminating", NO_RELEASE),
    "terminating while its Job runs": (9, owned("running", finished=None, terminating=OLD), "active"),
    "an orphan with a running pod": (6, orphan("Running"), "pods-running"),
    "an orphan with a pending pod, by label": (6, orphan("Pending", {"annotations": {}}), "pods-running"),
    "an orphan with a pod, by annotation": (6, orphan("Unknown", {"labels": {}}), "pods-running"),
    "an orphan whose pods are unread": (6, orphan(), "pods-running", {}, ["Pod"]),
    "cut loose from another kind": (6, other_kind("ray.io/v1", "RayJob", False, job_uid_only=True), "pods-running"),
    "a cycling orphan with a pod": (6, cycling(70, "Running"), "pods-running"),
    "a cycling orphan": (7, cycling(2), "orphaned"),
    "a cycling orphan of an older Kueue": (7, cycling(2, field="requeueState"), "orphaned"),
    "an orphan": (7, orphan(), "orphaned"),
    "an orphan whose pod ended": (7, orphan("Failed"), "orphaned"),
    "an orphan without quota": (7, orphan("Running", pending=True), "orphaned"),
    "a Finished orphan": (7, orphan("Running", finished=OLD, job_uid_only=True), "orphaned"),
    "an orphan terminating for 60s": (7, orphan(terminating=ago("60s")), "orphaned"),
    "an orphan whose name was reused": (7, [job("a", "x", "running"), orphan()], "orphaned"),
    "an orphan of a kind without a rule": (7, other_kind("example.com/v1", "Sim", False), "orphaned"),
    "an orphan, whatever the retention": (7, orphan(), "orphaned", {"retention": {"afterFinished": "never"}}),
    "a group with no pod left": (7, group(DONE, without=2), "orphaned"),
    "an orphan quiet for just an hour": (7, orphan(created=ago("1h")), "orphaned"),
    "an orphan that was evicted only once": (8, cycling(1), "not-due"),
    "a cycling orphan that is young": (8, cycling(70, created=ago("59m")), "not-due"),
    "a cycling orphan whose pods just changed": (8, cycling(70, pods_changed=ago("1m")), "not-due"),
    "a cycling orphan that just finished": (8, cycling(70, finished=ago("1s")), "not-due"),
    "a young orphan": (8, orphan(created=ago("59m59s")), "not-due"),
    "an old orphan that just changed": (8, orphan(finished=ago("1m")), "not-due"),
    "an orphan with a longer ttl": (8, orphan(annotations={"kueue-gc/ttl": "1w"}), "not-due"),
    "an orphan with a shorter ttl": (8, orphan(created=ago("5m"), annotations={"kueue-gc/ttl": "0s"}), "not-due"),
    "orphan collection off": (8, orphan(), "not-due", {"orphans": {"after": "never"}}),
    "running": (9, owned("running", finished=None), "active"),
    "not Finished although its Job is": (9, owned(finished=None), "active"),
    "no conditions at all": (9, changed(owned("suspended", finished=None), "status", {}), "active"),
    "Finished is False": (
        9, owned(finished=None, conditions=[objects.status_condition("Finished", False, at=OLD)]), "active",
    ),
    "trimmed of its creation time": (9, undated(owned("running", finished=None)), "active"),
    "made by hand": (9, workload(namespace="a", name="x", created=OLD), "active"),
    "a group made by hand before its pods": (
        9, changed(group(DONE, without=2, finished=None), "metadata.ownerReferences", []), "active",
    ),
    "a StatefulSet scaled to zero": (9, scaled_to_zero(), "active"),
    "a group whose owners went, but not its pods": (
        9, [late_member("Running", "labels"), group(DONE, without=2, finished=None)], "active",
    ),
    "an owner that is unread": (9, orphan(), "active", {}, ["Job"]),
    "deactivated": (9, owned("suspended", finished=None, deactivated=True), "deactivated"),
    "Finished, owner unread": (10, owned(), "owner-unknown", {}, ["Job"]),
    "Finished, owner without a rule": (10, other_kind("example.com/v1", "Sim", finished=OLD), "owner-unknown"),
    "Finished, cut loose from who knows what": (10, orphan(finished=OLD, job_uid_only=True, name="x-y"), "owner-unknown"),
    "prebuilt, and named like a Job's": (10, prebuilt_for_a_jobset("job-train"), "owner-unknown"),
    "prebuilt, and named nearly like a Job's": (10, prebuilt_for_a_jobset("job-train-large"), "owner-unknown"),
    "prebuilt, with no owner's name before the hash": (10, prebuilt_for_a_jobset("job-12345"), "owner-unknown"),
    "a Finished group, pods unread": (10, group(DONE), "owner-unknown", {}, ["Pod"]),
    "Finished, owner terminating": (10, owned(owner={"terminating": OLD}), "owner-terminating"),
    "Finished, Job running": (10, owned("running", reason="FailedToStart"), "owner-running"),
    "Finished, Job suspended": (10, owned("suspended"), "owner-running"),
    "wrongly OwnerNotFound": (10, owned("running", reason="OwnerNotFound", job_uid_only=True), "owner-running"),
    "cut loose, with its name cut short": (
        10, owned("running", job_uid_only=True, name="job-other-12345"), "owner-running",
    ),
    "Finished, StatefulSet standing": (10, scaled_to_zero(finished=OLD), "owner-running"),
    "a group with a live pod": (10, group(("Succeeded", "Running")), "owner-running"),
    "a group with a new pod, by label": (10, [late_member("Pending", "labels"), group(DONE)], "owner-running"),
    "a group with a new pod, by annotation": (10, [late_member("Pending", "annotations"), group(DONE)], "owner-running"),
    "a serving group": (10, group(DONE, pod_annotations=SERVING), "owner-running"),
    "a group partly removed": (11, group(DONE, without=1), "group-could-requeue"),
    "a group with fast admission": (11, group(DONE, pod_annotations=FAST), "group-could-requeue"),
    "a failed group that may be retried": (11, group(("Succeeded", "Failed")), "group-could-requeue"),
    "among the newest": (12, with_newer(1), "keep-last", {"retention": {"afterFinished": "1h", "keepLast": 2}}),
    "succeeded": (13, owned(), "expired"),
    "failed": (13, owned("failed"), "expired"),
    "finished exactly its time ago": (13, owned(finished=ago("24h")), "expired"),
    "keep set to false": (13, owned(annotations={"kueue-gc/keep": "false"}), "expired"),
    "made by hand and Finished": (13, workload(namespace="a", name="x", finished=OLD), "expired"),
    "a whole group": (13, group(DONE), "expired"),
    "a group that failed for good": (13, group(("Failed", "Failed"), 1, pod_annotations=UNRETRIABLE), "expired"),
    "pushed out of the newest": (13, with_newer(2), "expired", {"retention": {"afterFinished": "1h", "keepLast": 2}}),
    "beyond the limit": (14, with_newer(2), "over-limit", {"retention": {"keepAtMost": 2}}),
    "a limit of zero": (14, with_newer(0), "over-limit", {"retention": {"keepAtMost": 0}}),
    "within the limit": (15, with_newer(1), "not-due", {"retention": {"keepAtMost": 2}}),
    "a second early": (15, owned(finished=ago("23h59m59s")), "not-due"),
    "never by the config": (15, owned(), "protected", {"retention": {"afterFinished": "never"}}),
}  # fmt: skip


@pytest.mark.parametrize("case", TABLE.values(), ids=TABLE)
def test_the_first_row_that_applies_decides(case):
    row, state, reason, *circumstances = case
    plan = plan_of(state, *circumstances)
    verdict = plan.verdicts[0]
    assert (verdict.reason, verdict.action) == (reason, "delete" if row in (7, 13, 14) else "keep")
    assert "None" not in detail(verdict, plan.facts(verdict), plan.policy, plan.at)


def test_every_row_and_every_reason_has_a_case_and_a_meaning():
    assert {case[0] for case in TABLE.values()} == set(range(1, 16))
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
