"""The safety matrix: every state in states.py, the collector with no time to live, and what Kueue does next.

Each state is made three times over: for `run --once`, which lists; for the daemon, which watches;
and for a control, where the Workload is deleted by hand. One run of the fixture serves every test.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.kueue import states
from tests.kueue.effects import QUOTA_MOVED, WORKLOAD_RECREATED, Tenants, harm
from tests.kueue.feeds import DELETES, FEEDS, sweep_once, watching
from tests.kueue.states import STATES
from tests.lab.api import ref

CONTROLS = [name for name, state in STATES.items() if state.by_hand is not None]
WHOLE_GROUPS = [(feed, name) for feed in FEEDS for name in ("group-whole", "group-failed-for-good")]


def make_states(tenants, rows):
    """The namespace and the expected reasons of each row."""

    def make(row):
        state = STATES[row[1]]
        namespace = tenants.add("-".join(row), **state.queue)
        return namespace, state.make(tenants.kueue, namespace)

    with ThreadPoolExecutor(12) as pool:
        made = dict(zip(rows, pool.map(make, rows), strict=True))
    return {row: each[0] for row, each in made.items()}, {row: each[1] for row, each in made.items()}


@pytest.fixture(scope="module")
def matrix(kueue):
    api, seen = kueue.api, SimpleNamespace()
    api.apply(states.URGENT)
    with Tenants(kueue) as tenants:
        with watching(tenants) as daemon:
            rows = [(feed, name) for name in STATES for feed in FEEDS] + [("hand", name) for name in CONTROLS]
            seen.namespace, seen.expected = make_states(tenants, rows)
            seen.before = tenants.settled()
            seen.reasons = daemon.reasons()
            seen.once, seen.daemon = sweep_once(tenants), daemon.sweep()
            seen.requests = daemon.requests()
        # Last, so that the controls get no more time to show harm than the collector's deletes do.
        for name in CONTROLS:
            api.delete("Workload", seen.namespace["hand", name], next(iter(seen.expected["hand", name])))
        seen.after = tenants.settled()

        for row in (*WHOLE_GROUPS, *((feed, "group-fast-whole") for feed in (*FEEDS, "hand"))):
            states.remove_pod(kueue, api.get("Pod", seen.namespace[row], "group-0"))
        seen.tidied = tenants.settled()
        kueue.kill()
        kueue.start()
        seen.restarted = tenants.settled()
    api.delete(*ref(states.URGENT))
    return seen


def doomed(matrix, row):
    return {name: (reason, "deleted") for name, reason in matrix.expected[row].items() if reason in DELETES}


@pytest.mark.parametrize("state", STATES)
def test_one_sweep_gives_each_workload_its_verdict(matrix, state):
    assert matrix.once[matrix.namespace["once", state]] == {
        name: (reason, "deleted" if reason in DELETES else None)
        for name, reason in matrix.expected["once", state].items()
    }


@pytest.mark.parametrize("state", STATES)
def test_the_daemon_deletes_the_same_workloads_for_the_same_reasons(matrix, state):
    assert matrix.daemon.get(matrix.namespace["daemon", state], {}) == doomed(matrix, ("daemon", state))


def test_the_daemon_keeps_the_rest_for_the_same_reasons(matrix):
    assert matrix.reasons == Counter(each for state in STATES for each in matrix.expected["daemon", state].values())


def test_the_daemon_learned_of_every_state_by_watch(matrix):
    listed = {each.resource for each in matrix.requests if each.verb == "list" and not each.namespace}
    assert not listed & {"workloads", "jobs", "pods"}
    assert {each.resource for each in matrix.requests if each.is_write} == {"workloads"}


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("state", STATES)
def test_only_what_is_due_goes_and_kueue_does_nothing_about_it(matrix, state, feed):
    row = feed, state
    before, after = matrix.before[matrix.namespace[row]], matrix.after[matrix.namespace[row]]
    assert before.workload_names == matrix.expected[row].keys()
    assert after.workload_names == before.workload_names - doomed(matrix, row).keys()
    assert harm(before, after) == set()


def test_a_restarted_kueue_does_nothing_about_it_either(matrix):
    namespaces = [matrix.namespace[feed, state] for feed in FEEDS for state in STATES]
    harmed = {each: harm(matrix.tidied[each], matrix.restarted[each]) for each in namespaces}
    assert {each: found for each, found in harmed.items() if found} == {}


@pytest.mark.parametrize(("feed", "state"), WHOLE_GROUPS)
def test_a_collected_group_stays_ended_when_one_of_its_pods_is_cleaned_up(matrix, feed, state):
    namespace = matrix.namespace[feed, state]
    after, tidied = matrix.after[namespace], matrix.tidied[namespace]
    assert (tidied.workloads, tidied.reserved) == ({}, after.reserved)
    assert tidied.pods == {key: version for key, version in after.pods.items() if key[0] == "group-1"}


@pytest.mark.parametrize("feed", [*FEEDS, "hand"])
def test_only_its_workload_keeps_a_fast_admission_group_from_taking_quota_again(matrix, feed):
    namespace = matrix.namespace[feed, "group-fast-whole"]
    requeued = {WORKLOAD_RECREATED, QUOTA_MOVED}
    assert harm(matrix.after[namespace], matrix.tidied[namespace]) & requeued == (requeued if feed == "hand" else set())


@pytest.mark.parametrize("state", CONTROLS)
def test_the_same_checks_see_the_harm_of_a_delete_by_hand(matrix, state):
    namespace = matrix.namespace["hand", state]
    assert harm(matrix.before[namespace], matrix.after[namespace]) == STATES[state].by_hand
