"""Holds, and selectors on a Namespace's labels."""

# ruff: noqa: E501 (a table reads best with one case to a line)

import pytest

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import decide_again
from tests.core.planning import ago, plan_of, reasons, settings_of
from tests.lab.objects import KUEUE, finished_job, job, namespace, pod_group, workload

OLD = ago("3d")
LEGAL = {"compliance": "required"}
BY_NAMESPACE, BY_LABEL = {"namespaceSelector": "compliance=required"}, {"selector": "compliance=required"}
MARKED, PLAIN = namespace("a", labels=LEGAL), namespace("a")
NO_ANNOTATIONS = {"annotations": {"enabled": False}}


def holding(match, *before, **retention):
    return {"retention": {**retention, "rules": [*before, {"name": "legal", "match": match, "hold": True}]}}


def orphan(**options):
    return workload(job("a", "x", labels=LEGAL), created=OLD, **options)


def evicted(**status):
    """An orphan with no admission, and so with no ClusterQueue."""
    built = orphan(pending=True)
    return built | {"status": built["status"] | status}


def running():
    owner = job("a", "x", "running")
    return owner, workload(owner)


def group(*labels, gone=0, phases=("Failed", "Failed")):
    """It failed for good, so it can go although some of its pods have."""
    unretriable = {f"{KUEUE}/retriable-in-group": "false"}
    pods, built = pod_group("a", "x", phases, pod_annotations=unretriable, finished=OLD)
    for each, own in zip(pods, labels, strict=False):
        each["metadata"]["labels"] |= own
    return [pods[gone:], built]


def why(plan):
    (verdict,) = plan.verdicts
    return f"{verdict.reason}: {detail(verdict, plan.facts(verdict), plan.policy, plan.at)}"


@pytest.mark.parametrize(
    ("state", "before", "retention", "without_it"),
    [
        (finished_job("a", "x", ago("1m")), [{"name": "all", "afterFinished": "0s"}], {}, "expired"),
        (finished_job("a", "x", ago("1m"), annotations={"kueue-gc/ttl": "0s"}), [], {}, "expired"),
        (finished_job("a", "x", ago("1m")), [], {"keepAtMost": 0}, "over-limit"),
        (orphan(), [], {}, "orphaned"),
        (orphan(terminating=OLD), [], {}, "orphaned"),
    ],
    ids=["an earlier rule", "an annotation", "a count", "orphan collection", "the release of a finalizer"],
)
def test_a_hold_beats(state, before, retention, without_it):
    config = holding(BY_NAMESPACE, *before, **retention)
    held = plan_of([MARKED, state], config)
    assert (why(held), held.verdicts[0].rule, held.verdicts[0].due_at) == (
        "protected: held by rule legal",
        "legal",
        None,
    )
    assert reasons(plan_of([PLAIN, state], config)) == {"x": without_it}


HELD, MIGHT = "protected: held by rule legal", "protected: held by rule legal, which might match: "
LOST = MIGHT + "the labels of an owner that is gone are not known"
BY_QUEUE, ERASED = {"clusterQueues": ["gpu"]}, MIGHT + "an eviction erased its ClusterQueue"
FAILED, SUCCEEDED, UNTOLD = (
    {"outcomes": ["failed"]},
    {"outcomes": ["succeeded"]},
    MIGHT + "nothing shows whether it succeeded or failed",
)
DOUBTS = {
    "it failed": (finished_job("a", "x", OLD, failed=True), FAILED, [], HELD),
    "it succeeded": (finished_job("a", "x", OLD), FAILED, [], "expired"),
    "it has no outcome yet": (running(), FAILED, [], "active"),
    "its outcome is unread": (finished_job("a", "x", OLD, failed=True), FAILED, ["Job"], "owner-unknown"),
    "its owner failed and is gone": (orphan(finished=OLD, reason="Failed"), FAILED, [], HELD),
    "its owner succeeded and is gone": (orphan(finished=OLD), FAILED, [], "orphaned"),
    "its owner went before any outcome": (orphan(), FAILED, [], UNTOLD),
    "its owner went before any outcome, and successes are held": (orphan(), SUCCEEDED, [], UNTOLD),
    "Kueue did not see its outcome": (orphan(finished=OLD, reason="OwnerNotFound"), FAILED, [], UNTOLD),
    "its outcome is untold, but another part rules it out": (orphan(), FAILED | {"localQueues": ["gpu"]}, [], "orphaned"),
    "it never had an owner or an outcome": (workload(namespace="a", name="x", finished=OLD, reason="Odd"), FAILED, [], UNTOLD),
    "its group failed, although Kueue says Succeeded": (group(), FAILED, [], HELD),
    "its failed group is gone": (group(gone=2), FAILED, [], UNTOLD),
    "the failed pod of its group is gone": (group(gone=1, phases=("Failed", "Succeeded")), FAILED, [], UNTOLD),
    "every pod of its group succeeded": (group(phases=("Succeeded", "Succeeded")), FAILED, [], "expired"),
    "it ran, and was evicted": (evicted(accumulatedPastExecutionTimeSeconds=60), BY_QUEUE, [], ERASED),
    "it was evicted before it ran": (evicted(requeueState={"count": 1}), BY_QUEUE, [], ERASED),
    "it was evicted, but another part rules it out": (evicted(requeueState={"count": 1}), BY_QUEUE | {"localQueues": ["gpu"]}, [], "orphaned"),
    "it was never admitted": (evicted(), BY_QUEUE, [], "orphaned"),
    "another queue admitted it": (orphan(finished=OLD), BY_QUEUE, [], "orphaned"),
    "its Namespace is missing from the dump": (finished_job("a", "x", OLD), BY_NAMESPACE, [], MIGHT + "the dump lacks its Namespace"),
    "its Namespace is unread": (finished_job("a", "x", OLD), BY_NAMESPACE, ["Namespace"], MIGHT + "its Namespace cannot be read: forbidden"),
    "its Namespace is unread, but another part rules it out": (finished_job("a", "x", OLD), BY_NAMESPACE | {"localQueues": ["gpu"]}, ["Namespace"], "expired"),
    "its owner has the label": (finished_job("a", "x", OLD, labels=LEGAL), BY_LABEL, [], HELD),
    "its owner lacks the label": (finished_job("a", "x", OLD), BY_LABEL, [], "expired"),
    "its owner is unread": (finished_job("a", "x", OLD), BY_LABEL, ["Job"], "owner-unknown"),
    "its owner is gone": (orphan(), BY_LABEL, [], LOST),
    "its owner is gone, but its own label rules it out": (orphan(labels={"compliance": "none"}), BY_LABEL, [], "orphaned"),
    "its owner is gone, but its Namespace rules it out": ([PLAIN, orphan()], BY_LABEL | BY_NAMESPACE, [], "orphaned"),
    "it never had an owner": (workload(namespace="a", name="x", finished=OLD), BY_LABEL, [], "expired"),
    "one pod of its group has the label": (group({"compliance": "none"}, LEGAL), BY_LABEL, [], HELD),
    "one pod of its group is gone": (group(LEGAL, gone=1), BY_LABEL, [], LOST),
    "no pod of its group has the label": (group(), BY_LABEL, [], "expired"),
}  # fmt: skip


@pytest.mark.parametrize(("state", "match", "unread", "expected"), DOUBTS.values(), ids=DOUBTS)
def test_a_hold_applies_unless_it_is_certain_not_to_match(state, match, unread, expected):
    said = why(plan_of(state, holding(match, **NO_ANNOTATIONS), unread))
    assert (said if said.startswith("protected") else said.partition(":")[0]) == expected


def test_a_hold_that_matches_is_named_before_one_that_only_might():
    maybe = {"name": "maybe", "match": BY_LABEL, "hold": True}
    assert why(plan_of([MARKED, orphan()], holding(BY_NAMESPACE, maybe))) == HELD


def test_one_that_is_held_takes_no_place_in_a_count():
    state = [finished_job("a", "held", ago("1m"), labels=LEGAL), finished_job("a", "older", OLD)]
    assert reasons(plan_of(state, holding(BY_LABEL, keepLast=1))) == {"held": "protected", "older": "keep-last"}


def test_a_hold_with_a_time_or_a_count_is_refused():
    with pytest.raises(ConfigError, match="a hold keeps for ever, so keepAtMost would have no effect"):
        settings_of({"retention": {"rules": [{"name": "legal", "hold": True, "keepAtMost": 0}]}})


THREE = [MARKED, namespace("b"), [finished_job(name, name, OLD) for name in "abc"]]  # the dump lacks the Namespace c


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("compliance=required", {"a": "expired", "c": "unreadable"}),
        ("compliance!=required", {"b": "expired", "c": "unreadable"}),
    ],
)
def test_the_scope_selects_namespaces_and_shows_but_keeps_what_it_cannot_tell(selector, expected):
    plan = plan_of(THREE, {"scope": {"namespaceSelector": selector}, "retention": NO_ANNOTATIONS})
    assert reasons(plan) == expected
    assert (
        "the dump has no Namespace for c, so what a namespaceSelector would decide is kept" in plan.inventory.warnings
    )


def test_a_rule_selects_namespaces_and_no_later_one_stands_in_where_it_cannot_tell():
    rules = [{"name": "long", "match": BY_NAMESPACE, "afterFinished": "1w"}, {"name": "rest"}]
    assert reasons(plan_of(THREE, {"retention": {"rules": rules}})) == {
        "a": "not-due",
        "b": "expired",
        "c": "unreadable",
    }


def test_the_plan_no_longer_speaks_for_one_whose_namespace_left_the_scope():
    due = finished_job("a", "x", OLD)
    plan = plan_of([MARKED, due], {"scope": BY_NAMESPACE})
    assert decide_again(plan.due()[0], plan_of([PLAIN, due]).inventory, plan.policy, plan.at) is None
