from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import BrakeSettings
from kueue_gc.sweep.brakes.breaker import (
    POLICY_SECTIONS,
    BreakerState,
    judge,
    leave_at_most,
    policy_hash,
    take_approval,
)
from tests.core.planning import settings_of
from tests.sweep.brakes.plans import NOW, approval_of, plan

TEN = BrakeSettings(maxDue=10)


def after(*plans, state=None, policy="slip", limits=TEN):
    state = state or BreakerState()
    for each in plans:
        state = judge(state, each, policy, limits)
    return state


def approved(count=100):
    state = after(plan(count))
    return take_approval(state, approval_of(state.trip))


@pytest.mark.parametrize(
    ("limits", "due", "kept", "trips"),
    [
        ({}, 500, 0, False),
        ({"maxDue": 10}, 10, 0, False),
        ({"maxDue": 10}, 11, 500, True),
        ({"maxDue": 0}, 0, 0, False),
        ({"maxDue": 0}, 1, 0, True),
        ({"maxDue": 10, "maxDuePercent": 20}, 20, 80, False),
        ({"maxDue": 10, "maxDuePercent": 20}, 21, 79, True),
        ({"maxDue": 10, "maxDuePercent": 20}, 10, 0, False),
    ],
)
def test_it_trips_above_every_limit_that_is_set(limits, due, kept, trips):
    assert bool(after(plan(due, kept), limits=BrakeSettings(**limits)).trip) is trips


def test_a_trip_describes_the_latest_plan_and_remembers_when_it_began():
    trip = after(plan(20, 5), plan(30, 5, at=NOW + 60), plan(30, 5, at=NOW + 120)).trip
    assert (trip.since.timestamp(), trip.at.timestamp()) == (NOW, NOW + 60)
    assert trip.summary == "30 of 35 Workloads are due at once (30 in a)"


@pytest.mark.parametrize(
    ("at_the_trip", "later", "clears"),
    [
        ({}, {}, True),
        ({}, {"unread": ["Job"]}, False),
        ({}, {"unread": ["Namespace"]}, False),
        ({}, {"only": ("a",)}, False),
        ({"unread": ["RayJob"]}, {"unread": ["RayJob"]}, True),
        ({"unread": ["RayJob"]}, {"unread": ["RayJob", "Job"]}, False),
        ({"only": ("a",)}, {"only": ("a",)}, True),
        ({"only": ("a",)}, {}, True),
    ],
)
def test_only_a_whole_plan_that_lost_no_evidence_clears_it(at_the_trip, later, clears):
    tripped = after(plan(50, **at_the_trip))
    assert (after(plan(0, **later), state=tripped, policy="taken back").trip is None) is clears


def test_evidence_that_is_lost_in_steps_does_not_clear_it():
    state = after(plan(50))
    assert after(plan(20, unread=["Job"]), plan(0, unread=["Job"]), state=state, policy="another").trip


@pytest.mark.parametrize(
    ("plans", "unapproved"),
    [
        pytest.param([plan(100), plan(60), plan(20)], None, id="it drains over several sweeps"),
        pytest.param([plan([1.0] * 100 + [NOW + 1] * 10)], None, id="a few more fall due"),
        pytest.param([plan([1.0] * 50 + [NOW + 1] * 11)], 11, id="many more fall due"),
        pytest.param([plan(60), plan(100)], 40, id="a pin is removed from old ones"),
        pytest.param([plan(0, unread=["Job"]), plan(0, only=("b",)), plan(100)], None, id="they were hidden a while"),
    ],
)
def test_an_approval_covers_what_was_due_and_only_shrinks(plans, unapproved):
    trip = after(*plans, state=approved()).trip
    assert (trip and trip.unapproved) == unapproved


SIX = dict.fromkeys("abcde", 30) | {"f": 20}  # a trip names five


@pytest.mark.parametrize(
    ("shown", "later", "unapproved"),
    [
        pytest.param(plan({"a": 50}), plan({"b": 50}), 50, id="one namespace is pinned and another unpinned"),
        pytest.param(plan({"a": 50}), plan({"b": 50}, only=("b",)), 50, id="a narrow sweep of one that was unpinned"),
        pytest.param(plan({"a": 50}), plan({"a": 50}, only=("a",)), None, id="a narrow sweep of what was shown"),
        pytest.param(plan({"a": 50}, only=("a",)), plan({"b": 50}, only=("b",)), 50, id="two narrow sweeps"),
        pytest.param(plan({"a": 50, "b": 1}), plan({"b": 50}), 49, id="more of one than were shown"),
        pytest.param(plan(SIX), plan(SIX), None, id="more namespaces than a trip names"),
        pytest.param(plan(SIX), plan({"f": 20}), None, id="only those are left that it did not name"),
        pytest.param(plan(SIX), plan({"g": 20}, unread=["Job"]), 20, id="those may be hidden and these others"),
        pytest.param(plan(SIX, only=("[a-f]",)), plan({"g": 20}), 20, id="the trip never looked there"),
    ],
)
def test_an_approval_covers_no_more_of_a_namespace_than_was_shown(shown, later, unapproved):
    tripped = after(shown)
    trip = after(later, state=take_approval(tripped, approval_of(tripped.trip))).trip
    assert (trip and trip.unapproved) == unapproved


def test_a_trip_shows_other_namespaces_although_the_count_is_the_same():
    assert after(plan({"a": 50}), plan({"b": 50})).trip.namespaces == {"b": 50}


def test_a_trip_that_stays_for_want_of_evidence_says_so_for_as_long():
    blind = after(plan(50), plan(0, unread=["Job"]))
    assert "cannot read Job" in blind.trip.held_back("approve").detail
    assert "Job" not in after(plan(50), state=blind).trip.held_back("approve").detail


def test_another_policy_voids_an_approval_even_if_it_is_taken_back():
    tripped = after(plan(100))
    approval = approval_of(tripped.trip)
    state = after(plan(100), state=take_approval(tripped, approval), policy="another")
    assert state.trip
    assert after(plan(100), state=take_approval(state, approval)).trip.unapproved == 100


def test_an_approval_of_an_earlier_trip_allows_nothing():
    old = approval_of(after(plan(100)).trip)
    state = take_approval(after(plan(100, at=NOW + 1)), old)
    assert state.trip
    assert state.allowance.left == 0


@pytest.mark.parametrize(
    ("config", "voids"),
    [
        ({"scope": {"excludeNamespaces": ["a"]}}, True),
        ({"retention": {"keepLast": 3, "rules": [{"name": "r", "keepLast": None}]}}, True),
        ({"orphans": {"after": "1m"}}, True),
        ({"ownerKinds": [{"group": "example.com", "kind": "Task"}]}, True),
        ({"retention": {"afterFinished": "1d", "keepLast": 3, "rules": [{"name": "r"}]}}, False),
        ({"dryRun": False, "schedule": "1m", "pacing": {"batchSize": 1}, "brakes": {"maxDue": 1}}, False),
    ],
)
def test_the_policys_hash_follows_what_decides_a_delete_and_nothing_else(config, voids):
    base = {"retention": {"keepLast": 3, "rules": [{"name": "r"}]}}
    assert (policy_hash(settings_of(base | config)) != policy_hash(settings_of(base))) is voids


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15), st.sampled_from(["slip", "slip", "other"]))))
def test_no_plan_passes_with_more_than_the_limit_beyond_an_allowance_that_never_grows(steps):
    state = approved(30)
    for old, new, policy in steps:
        before = state.allowance.left if policy == "slip" else 0
        state = judge(state, plan([1.0] * old + [NOW + 1] * new), policy, TEN)
        assert state.allowance.left <= min(before, old)
        assert (state.trip is None) == (old + new - min(before, old) <= 10)


@pytest.mark.parametrize(
    ("archived", "new", "policy", "unapproved"), [(0, 50, "a", None), (700, 0, "a", 700), (0, 50, "edited", 550)]
)
def test_after_part_of_an_approval_is_spent_only_what_lies_beyond_the_rest_counts(archived, new, policy, unapproved):
    limits = settings_of({"brakes": {"maxDue": 500}}).brakes
    tripped = judge(BreakerState(), plan({"vision": 600, "speech": 300}), "a", limits)
    state = leave_at_most(take_approval(tripped, approval_of(tripped.trip)), 500)
    later = plan({"vision": 200, "speech": 300, "archive": archived}, at=NOW + 300)
    later = replace(later, verdicts=[*later.verdicts, *plan([NOW + 60] * new).verdicts])
    trip = judge(state, later, policy, limits).trip
    assert (trip and trip.unapproved) == unapproved


MATCHES = {
    "namespaces": ["a"],
    "selector": "team=a",
    "namespaceSelector": "team=a",
    "localQueues": ["main"],
    "clusterQueues": ["main"],
    "ownerKinds": ["Job"],
    "outcomes": ["failed"],
}
TIMES = [{key: ttl} for key in ("afterFinished", "afterFailed") for ttl in ("0s", "25h", "25h1s", "never")]
COUNTS = [{key: count} for key in ("keepLast", "keepAtMost") for count in (0, 1)]
RETENTIONS = [*TIMES, *COUNTS, {"groupBy": "namespace"}]
TASK = {"group": "example.com", "kind": "Task"}
POLICIES = [
    {},
    *({"scope": {key: MATCHES[key]}} for key in ("namespaces", "selector", "namespaceSelector")),
    {"scope": {"excludeNamespaces": ["a"]}},
    *({"retention": each} for each in RETENTIONS),
    *({"retention": {"annotations": each}} for each in ({"enabled": False}, {"min": "1h"}, {"max": "1h"})),
    *({"retention": {"rules": [{"name": "r", **each}]}} for each in ({}, {"hold": True}, *RETENTIONS)),
    *({"retention": {"rules": [{"name": "r", "hold": True, "match": {key: each}}]}} for key, each in MATCHES.items()),
    *({"orphans": each} for each in ({"after": "never"}, {"releaseFinalizers": False})),
    *({"ownerKinds": [TASK | {end: {"condition": name}}]} for end in ("succeeded", "failed") for name in "AB"),
]


def test_no_two_policies_that_differ_in_one_setting_share_a_hash():
    assert len({policy_hash(settings_of(each)) for each in POLICIES}) == len(POLICIES)


def test_the_policy_is_made_of_no_setting_that_its_hash_leaves_out():
    settings = settings_of({"retention": {"rules": [{"name": "r"}]}})
    only_hashed = SimpleNamespace(**{name: getattr(settings, name) for name in POLICY_SECTIONS})
    assert to_policy(only_hashed) == to_policy(settings)
