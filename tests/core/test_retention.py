"""Which time to live applies, how groups are counted, what is in scope, and in which order things go."""

# ruff: noqa: E501 (a table reads best with one case to a line)

import pytest

from kueue_gc.core.durations import format_duration
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.plan import decide_again
from tests.core.planning import ago, plan_of, reasons
from tests.lab.objects import KUEUE, finished_job, job, namespace, workload

KEEP = {"kueue-gc/keep": "true"}
TOP = {"afterFinished": "1h", "afterFailed": "2h"}


def ttl(text):
    return {"kueue-gc/ttl": text}


def rule(**settings):
    return TOP | {"rules": [{"name": "r", **settings}]}


@pytest.mark.parametrize(
    ("retention", "failed", "on_workload", "on_owner", "on_namespace", "expected"),
    [
        ({}, True, {}, {}, {}, "24h retention.afterFinished"),
        (TOP, False, {}, {}, {}, "1h retention.afterFinished"),
        (TOP, True, {}, {}, {}, "2h retention.afterFailed"),
        (rule(), True, {}, {}, {}, "2h retention.afterFailed"),
        (rule(afterFinished="3h"), True, {}, {}, {}, "3h afterFinished in rule r"),
        (rule(afterFinished="0s"), False, {}, {}, {}, "0s afterFinished in rule r"),
        (rule(afterFinished="3h", afterFailed="4h"), True, {}, {}, {}, "4h afterFailed in rule r"),
        (rule(afterFailed="4h"), False, {}, {}, {}, "1h retention.afterFinished"),
        (rule(afterFinished="3h"), False, {}, {}, ttl("5h"), "5h kueue-gc/ttl on Namespace a"),
        (TOP, False, {}, ttl("4h"), ttl("5h"), "4h kueue-gc/ttl on Job x"),
        (TOP, False, ttl("7 days"), ttl("4h"), ttl("5h"), "7d kueue-gc/ttl on the Workload"),
        (TOP, False, ttl("1s"), {}, {"kueue-gc/keep": "True"}, "never kueue-gc/keep on Namespace a"),
        (TOP, False, {"kueue-gc/keep": "false"}, {"kueue-gc/keep": "true"}, {}, "never kueue-gc/keep on Job x"),
        ({"annotations": {"min": "1h"}}, False, ttl("0s"), {}, {}, "1h kueue-gc/ttl on the Workload (0s, held to annotations.min)"),
        ({"annotations": {"max": "9d"}}, False, {}, {"kueue-gc/keep": "true"}, {}, "9d kueue-gc/keep on Job x (never, held to annotations.max)"),
        ({"afterFinished": "90d", "annotations": {"max": "30d"}}, False, KEEP, {}, {}, "90d retention.afterFinished"),
        ({"afterFinished": "never", "annotations": {"max": "30d"}}, False, KEEP, {}, {}, "never retention.afterFinished"),
        ({"afterFinished": "90d", "annotations": {"max": "30d"}}, False, ttl("60d"), {}, {}, "60d kueue-gc/ttl on the Workload"),
        ({"annotations": {"enabled": False}}, False, {"kueue-gc/keep": "true"}, ttl("?"), {}, "24h retention.afterFinished"),
    ],
)  # fmt: skip
def test_the_time_to_live_is_the_first_that_is_set(retention, failed, on_workload, on_owner, on_namespace, expected):
    owner = job("a", "x", "failed" if failed else "succeeded", annotations=on_owner)
    # The condition's reason says the opposite: the owner's word counts.
    built = workload(owner, finished=ago("1m"), reason="Succeeded" if failed else "Failed", annotations=on_workload)
    plan = plan_of([namespace("a", annotations=on_namespace), owner, built], {"retention": retention})
    setting = plan.facts(plan.verdicts[0]).ttl
    assert f"{format_duration(setting.value)} {setting.source}" == expected


@pytest.mark.parametrize(("reason", "failed"), [("Failed", True), ("FAILED", True), ("JobFinished", False)])
def test_without_an_owner_the_condition_says_whether_it_failed(reason, failed):
    plan = plan_of(workload(namespace="a", name="x", finished=ago("90m"), reason=reason), {"retention": TOP})
    assert reasons(plan) == {"x": "not-due" if failed else "expired"}


@pytest.mark.parametrize(
    ("match", "matches"),
    [
        ({"namespaces": ["ci-*"]}, True),
        ({"namespaces": ["ci"]}, False),
        ({"selector": "tier=batch"}, True),
        ({"selector": "tier=batch,team"}, False),
        ({"localQueues": ["main"], "clusterQueues": ["gen*"]}, True),
        ({"localQueues": ["main"], "clusterQueues": ["gpu"]}, False),
        ({"ownerKinds": ["Job"]}, True),
        ({"ownerKinds": ["Job.batch"]}, True),
        ({"ownerKinds": ["RayJob"]}, False),
    ],
)
def test_the_first_rule_that_matches_in_every_part_wins(match, matches):
    rules = [{"name": "first", "match": match}, {"name": "rest"}]
    plan = plan_of(finished_job("ci-1", "x", ago("1h"), labels={"tier": "batch"}), {"retention": {"rules": rules}})
    assert plan.verdicts[0].rule == ("first" if matches else "rest")


HISTORY = [
    finished_job("a", "a1", ago("1h"), queue="p", cluster_queue="u", cronjob="nightly", labels={"app": "m"}),
    finished_job("a", "a2", ago("2h"), queue="q", cluster_queue="u", cronjob="nightly"),
    finished_job("a", "a3", ago("3h"), queue="p", cluster_queue="v", labels={"app": "m"}),
    finished_job("b", "b4", ago("4h"), queue="p", cluster_queue="u", cronjob="nightly", labels={"app": "m"}),
]


@pytest.mark.parametrize(
    ("group_by", "newest", "older"),
    [
        ("namespace", "a1 b4", "a2 a3"),
        ("localQueue", "a1 a2 b4", "a3"),
        ("clusterQueue", "a1 a3", "a2 b4"),
        ("cronJob", "a1 b4", "a2"),
        ("label:app", "a1 b4", "a3"),
    ],
)
def test_counts_apply_within_groups_and_not_to_those_without_the_key(group_by, newest, older):
    plan = plan_of(HISTORY, {"retention": {"keepLast": 1, "keepAtMost": 1, "groupBy": group_by}})
    expected = dict.fromkeys(newest.split(), "keep-last") | dict.fromkeys(older.split(), "over-limit")
    assert {name: reason for name, reason in reasons(plan).items() if reason != "not-due"} == expected


@pytest.mark.parametrize(
    ("retention", "asked", "expected"),
    [
        ({"keepLast": 2}, KEEP, "keep-last keep-last expired"),
        ({"keepLast": 2}, ttl("2d"), "keep-last keep-last expired"),
        ({"keepLast": 2}, ttl("1h"), "expired expired expired"),
        ({"afterFinished": "never", "keepAtMost": 1}, KEEP, "protected not-due over-limit"),
        ({"afterFinished": "never", "keepAtMost": 0}, KEEP, "not-due not-due over-limit"),
    ],
)
def test_asking_for_longer_keeps_what_the_counts_give_and_max_bounds_the_rest(retention, asked, expected):
    runs = [finished_job("a", f"n{n}", ago(age), annotations=asked) for n, age in enumerate(("3d", "4d", "40d"))]
    plan = plan_of(runs, {"retention": retention | {"annotations": {"max": "30d"}}})
    assert list(reasons(plan).values()) == expected.split()


def test_only_those_that_could_go_take_a_place_in_a_group():
    running = job("a", "running", "running")
    newer = [
        [running, workload(running, finished=ago("1m"))],
        finished_job("a", "annotated", ago("2m"), annotations=ttl("1w")),
        finished_job("a", "other-rule", ago("3m"), labels={"x": "y"}),
    ]
    retention = {"keepAtMost": 1, "rules": [{"name": "r", "match": {"selector": "x"}}]}
    plan = plan_of([newer, finished_job("a", "old", ago("1h"))], {"retention": retention})
    assert reasons(plan) == {"running": "owner-running"} | dict.fromkeys(("annotated", "other-rule", "old"), "not-due")


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({}, "over-limit"),
        ({"keepAtMost": None}, "not-due"),
        ({"afterFinished": "never"}, "protected"),
        ({"afterFailed": "never"}, "not-due"),
        ({"afterFinished": "never", "keepAtMost": 0}, "over-limit"),
    ],
)
def test_a_rule_inherits_a_limit_unless_it_clears_it_or_says_never(own, reason):
    retention = {"keepAtMost": 0, "rules": [{"name": "r", **own}]}
    assert reasons(plan_of(finished_job("a", "x", ago("1m")), {"retention": retention})) == {"x": reason}


@pytest.mark.parametrize(
    ("retention", "due"),
    [
        ({"afterFinished": "30m"}, "3h30m"),
        ({"afterFinished": "30m", "keepLast": 2}, "2h"),
        ({"keepAtMost": 3}, "1h"),
        ({"keepAtMost": 0}, "4h"),
    ],
)
def test_one_that_was_counted_is_due_from_when_it_was_pushed_out(retention, due):
    plan = plan_of([finished_job("a", f"n{n}", ago(f"{n}h")) for n in (1, 2, 3, 4)], {"retention": retention})
    assert plan.verdicts[-1].due_at == ago(due).timestamp()


def test_the_longest_overdue_go_first_and_the_terminating_last():
    state = [
        finished_job("a", "two", ago("2d")),
        workload(job("a", "stuck"), created=ago("9d"), terminating=ago("1h")),
        finished_job("a", "five", ago("5d")),
        finished_job("a", "young", ago("1h")),
        workload(job("a", "orphan"), created=ago("3d")),
    ]
    assert [each.workload.main_owner.name for each in plan_of(state).due()] == ["five", "orphan", "two", "stuck"]


LABELLED = [
    finished_job("a", "batch", ago("2d"), labels={"tier": "batch"}),
    finished_job("a", "prod", ago("2d"), labels={"tier": "prod"}),
    finished_job("b", "bare", ago("2d")),
    workload(job("a", "bare-orphan"), created=ago("2d")),
    workload(job("a", "batch-orphan"), created=ago("2d"), labels={"tier": "batch"}),
    [relabelled := job("a", "relabelled", labels={"tier": "batch"})],
    workload(relabelled, finished=ago("2d"), labels={"tier": "prod"}),
]


@pytest.mark.parametrize(
    ("scope", "names"),
    [
        ({"namespaces": ["b"]}, "bare"),
        ({"excludeNamespaces": ["a*"]}, "bare"),
        ({"selector": "tier=batch"}, "batch batch-orphan"),
        ({"selector": "tier!=prod"}, "batch bare"),
        ({"selector": "tier,tier!=prod"}, "batch batch-orphan"),
    ],
)
def test_the_scope_sees_the_owners_labels_and_takes_an_orphan_only_on_a_positive_term(scope, names):
    assert set(reasons(plan_of(LABELLED, {"scope": scope}))) == set(names.split())


def test_a_pod_group_with_no_pod_left_needs_a_positive_term_too():
    left = workload(namespace="a", name="x", finished=ago("2d"), annotations={f"{KUEUE}/is-group-workload": "true"})
    assert reasons(plan_of(left, {"scope": {"selector": "tier!=prod"}})) == {}


def test_an_unread_owner_under_a_selector_is_shown_and_kept():
    plan = plan_of(finished_job("a", "x", ago("2d")), {"scope": {"selector": "tier!=prod"}}, ["Job"])
    assert reasons(plan) == {"x": "owner-unknown"}


def test_the_plan_no_longer_speaks_for_one_that_moved_to_another_group():
    config = {"retention": {"keepLast": 1, "groupBy": "label:app"}}
    owner, built = finished_job("a", "x", ago("2d"))
    plan = plan_of([owner, built], config)
    assert decide_again(plan.verdicts[0], plan.inventory, plan.policy, plan.at)[1].reason == "expired"

    owner["metadata"]["labels"]["app"] = "its-only-run"

    assert decide_again(plan.verdicts[0], plan_of([owner, built], config).inventory, plan.policy, plan.at) is None


@pytest.mark.parametrize(
    ("rules", "failure"), [([], "over-limit"), ([{"name": "failures", "match": {"outcomes": "failed"}}], "not-due")]
)
def test_a_rule_for_failures_counts_them_apart_so_that_successes_do_not_push_the_only_one_out(rules, failure):
    runs = [finished_job("a", f"run-{n}", ago(f"{n}h"), failed=n == 4) for n in range(1, 5)]
    found = reasons(plan_of(runs, {"retention": {"keepAtMost": 2, "rules": rules}}))
    assert found == {"run-1": "not-due", "run-2": "not-due", "run-3": "over-limit", "run-4": failure}


@pytest.mark.parametrize(
    ("owner", "reason", "matched"),
    [("succeeded", "Failed", "succeeded"), ("failed", "Succeeded", "failed"), ("running", "Succeeded", None), (None, "Succeeded", "succeeded"), (None, "FailedToStart", "failed"), (None, "Odd", None)],
)  # fmt: skip
def test_the_owner_gives_the_outcome_and_without_one_the_reason_does(owner, reason, matched):
    owners = [job("a", "x", owner)] if owner else []
    finished = workload(*owners, namespace="a", name="x", finished=ago("1h"), reason=reason)
    rules = [{"name": each, "match": {"outcomes": [each]}} for each in ("succeeded", "failed")]
    (verdict,) = plan_of([owners, finished], {"retention": {"rules": rules}}).verdicts
    assert verdict.rule == matched


def test_an_outcome_that_does_not_exist_is_refused():
    with pytest.raises(ConfigError, match=r"match\.outcomes.*succeeded.*failed"):
        plan_of([], {"retention": rule(match={"outcomes": ["cancelled"]})})
