"""One reading for two configs must give each the plan that it would get by itself."""

import itertools
import time

import pytest

from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.plan import make_plan
from kueue_gc.report.comparison import pairs, reading_for
from tests.core.planning import inventory_from
from tests.lab import objects

DAY = 86400
NOW = time.time()
LABELS = ({"tier": "gold", "team": "x", "app": "a"}, {"tier": "tin", "team": "x"}, {"app": "b"})
OBJECTS = [
    each
    for name in ("a", "b", "c")
    for n, labels in enumerate(LABELS)
    for each in (
        objects.namespace(name, annotations={"kueue-gc/keep": "true"} if name == "c" else {}, labels={"env": name}),
        *objects.finished_job(name, f"run-{n}", (2 + n) * DAY, labels=labels),
    )
]
CONFIGS = {
    "defaults": {},
    "one namespace": {"scope": {"namespaces": ["a"]}},
    "an exclusion": {"scope": {"excludeNamespaces": ["a"]}},
    "a selector": {"scope": {"selector": "app=a"}},
    "a rule": {"retention": {"rules": [{"name": "r", "match": {"selector": "tier=gold"}, "afterFinished": "never"}]}},
    "a Namespace selector": {
        "scope": {"namespaceSelector": "env!=b"},
        "retention": {"annotations": {"enabled": False}},
    },
    "holds": {
        "retention": {
            "rules": [
                {"name": "h", "match": {"selector": "app=b"}, "hold": True},
                {"name": "i", "match": {"namespaceSelector": "env=b"}, "hold": True},
            ]
        }
    },
    "groups": {"retention": {"keepLast": 1, "groupBy": "label:team"}},
    "no annotations": {"retention": {"annotations": {"enabled": False}}},
    "an owner rule": {"ownerKinds": [{"group": "batch", "kind": "Job", "succeeded": {"condition": "Archived"}}]},
}


def policy_of(config):
    return to_policy(Settings.model_validate(config))


def plan(policy, read_under=None):
    return make_plan(inventory_from(OBJECTS, read_under or policy), policy, NOW)


def reasons(plan):
    return [(each.workload.key, each.reason) for each in plan.verdicts]


@pytest.mark.parametrize(("one", "other"), list(itertools.permutations(CONFIGS, 2)))
def test_shared_evidence_changes_neither_plan(one, other):
    before, after = policy_of(CONFIGS[one]), policy_of(CONFIGS[other])
    readings = reading_for(before, after)
    assert len(readings) == (2 if "an owner rule" in (one, other) else 1)
    assert reasons(plan(before, readings[0])) == reasons(plan(before))
    assert reasons(plan(after, readings[-1])) == reasons(plan(after))
    assert reasons(plan(before)) != reasons(plan(after))


def test_a_workload_that_both_keep_can_still_fall_due_sooner_or_later():
    week, month = (plan(policy_of({"retention": {"afterFinished": ttl}})) for ttl in ("7d", "30d"))
    moves = [(each.changes, each.sooner, each.later) for each in pairs(month, week)]
    assert moves == [(False, True, False)] * 6 + [(False, False, False)] * 3
    assert sum(each.later for each in pairs(week, month)) == 6
