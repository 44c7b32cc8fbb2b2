"""What no passing of time will collect."""

import pytest

from kueue_gc.core.decision import Action, Reason
from kueue_gc.core.plan import make_plan
from kueue_gc.report.report import RELEASED_BY, leftovers
from tests.core.planning import ago, plan_of
from tests.lab.objects import finished_job, job, pod_group, pod_of, workload
from tests.lab.product import run
from tests.report.test_report import CAPTURE, TWO_DAYS_ON

OLD = ago("30d")
RUNNING = job("a", "running", "running", created=OLD)
DONE = job("a", "done", finished=OLD)
COPY = {"kueue.x-k8s.io/multikueue-origin": "manager"}
PINNED = {"kueue-gc/keep": "true"}

# The objects, the config, and the reason under which the Workload stays for ever, if it does.
CASES = {
    "due": (finished_job("a", "j", OLD), {}, None),
    "due later": (finished_job("a", "j", ago("1m")), {}, None),
    "running": ((RUNNING, workload(RUNNING, created=OLD)), {}, None),
    "a running worker copy": ((RUNNING, workload(RUNNING, created=OLD, labels=COPY)), {}, None),
    "just deleted": ((DONE, workload(DONE, finished=OLD, terminating=ago("5s"))), {}, None),
    "pinned": (finished_job("a", "j", OLD, annotations=PINNED), {}, "protected"),
    "kept by never": (finished_job("a", "j", OLD), {"retention": {"afterFinished": "never"}}, "protected"),
    "the last one": (finished_job("a", "j", OLD), {"retention": {"keepLast": 1}}, "keep-last"),
    "an orphan kept by never": (finished_job("a", "j", OLD)[1], {"orphans": {"after": "never"}}, "not-due"),
    "an orphan with a pod": ((workload(RUNNING, created=OLD), pod_of(RUNNING)), {}, "pods-running"),
    "deactivated": ((RUNNING, workload(RUNNING, created=OLD, deactivated=True)), {}, "deactivated"),
    "replaced": ((RUNNING, workload(RUNNING, finished=OLD)), {}, "owner-running"),
    "a finished worker copy": ((DONE, workload(DONE, finished=OLD, labels=COPY)), {}, "managed-elsewhere"),
    "a failed group that never finishes": (pod_group("a", "g", ["Failed"], created=OLD), {}, "active"),
    "stuck on a finalizer": (
        (DONE, workload(DONE, finished=OLD, terminating=ago("5s"))),
        {"orphans": {"releaseFinalizers": False}},
        "terminating",
    ),
}


@pytest.mark.parametrize(("objects", "config", "reason"), CASES.values(), ids=CASES)
def test_it_lists_what_a_century_would_leave_but_no_job_that_runs(objects, config, reason):
    plan = plan_of(objects, config)
    assert [(group.reason, group.workloads) for group in leftovers(plan, plan.verdicts)] == [(reason, 1)] * bool(reason)
    if reason:
        (verdict,) = make_plan(plan.inventory, plan.policy, plan.at + 100 * 365 * 86400).verdicts
        assert verdict.action is Action.KEEP


def test_each_reason_to_keep_says_what_would_release_it():
    assert RELEASED_BY.keys() == {reason for reason in Reason if reason.action is Action.KEEP}


def test_a_group_has_its_count_its_size_and_its_oldest_and_the_largest_comes_first():
    pinned = [finished_job("a", f"p{days}", ago(f"{days}d"), annotations=PINNED) for days in (3, 90, 7)]
    plan = plan_of([pinned, RUNNING, workload(RUNNING, finished=ago("400d"))])
    first, second = (group.as_json() for group in leftovers(plan, plan.verdicts))
    sizes = [each.workload.size for each in plan.verdicts if each.reason is Reason.PROTECTED]
    assert (first["reason"], first["workloads"], first["bytes"]) == ("protected", 3, sum(sizes))
    assert (first["oldest"], first["oldest_age_seconds"]) == (f"a/{pinned[1][1]['metadata']['name']}", 90 * 86400)
    assert (second["reason"], second["oldest_age_seconds"]) == ("owner-running", 400 * 86400)


def test_the_table_and_the_json_show_it_and_a_filter_narrows_it():
    args = "report", "--from-file", CAPTURE, "--at", TWO_DAYS_ON
    groups = run(*args, "-o", "json").json["stays_for_ever"]
    assert {each["reason"] for each in groups} == {"deactivated", "owner-running", "group-could-requeue"}
    table = run(*args, "--reason", "deactivated,expired").stdout.split("STAYS FOR EVER")[1].split("\n\n")[0]
    (row,) = table.splitlines()[1:]
    assert row.split()[:2] == ["deactivated", "1"]
    assert row.endswith(RELEASED_BY[Reason.DEACTIVATED])
