"""Orphans as Kueue treats them before 0.18: never marked Finished, and matched to a Job by its name alone.

The feature gate FinishOrphanedWorkloads, turned off, brings both back. A Job that is made again
under its old name then takes over the old Workload, for as long as the garbage collector lags.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.kueue import states
from tests.kueue.effects import JOB_CHANGED, POD_REPLACED, QUOTA_MOVED, WORKLOAD_RECREATED, Tenants, harm
from tests.kueue.feeds import FEEDS, sweep_once, watching
from tests.kueue.states import name
from tests.lab.api import ref
from tests.lab.control_plane import CONTROLLERS


def cut_loose_running(kueue, namespace):
    """Another Job waits for the quota that the pod still uses."""
    job, workload = states.start_job(kueue, namespace)
    waiting = kueue.workload_of(kueue.submit_job(namespace, "waiting"))
    states.delete_leaving_orphans(kueue, job)
    return {name(workload): "pods-running", name(waiting): "active"}


def cut_loose_ended(kueue, namespace):
    job, workload = states.start_job(kueue, namespace)
    states.delete_leaving_orphans(kueue, job)
    kueue.set_phase(kueue.pods_of(job)[0], "Succeeded")
    return {name(workload): "orphaned"}


def _make_again(kueue, job):
    kueue.api.delete(*ref(job))
    for pod in kueue.pods_of(job):
        states.remove_pod(kueue, pod)
    return kueue.submit_job(job["metadata"]["namespace"], name(job))


def reused_running(kueue, namespace):
    job, workload = states.start_job(kueue, namespace)
    kueue.set_phase(kueue.wait_pods(_make_again(kueue, job))[0], "Running")
    return {name(workload): "pods-running"}


def reused_finished(kueue, namespace):
    job = kueue.submit_job(namespace, "train")
    workload = kueue.finish_job(job)
    _make_again(kueue, job)
    return {name(workload): "orphaned"}


def reused_pending(kueue, namespace):
    _, running = states.start_job(kueue, namespace)
    job = kueue.submit_job(namespace, "waiting")
    workload = kueue.workload_of(job)
    _make_again(kueue, job)
    return {name(workload): "orphaned", name(running): "active"}


def make(tenants, seen, rows):
    def one(row):
        feed, state = row
        seen.namespace[row] = tenants.add(f"{feed}-{state.__name__.replace('_', '-')}", states.ONE_CPU)
        seen.expected[row] = state(tenants.kueue, seen.namespace[row])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(one, rows))


@pytest.fixture(scope="module")
def older_kueue(kueue):
    kueue.kill()
    kueue.start({"featureGates": {"FinishOrphanedWorkloads": False}})
    yield kueue
    kueue.lab.start_controllers()
    kueue.kill()
    kueue.start()


@pytest.fixture(scope="module")
def orphans(older_kueue):
    kueue, seen = older_kueue, SimpleNamespace(namespace={}, expected={})
    with Tenants(kueue) as tenants, watching(tenants) as daemon:
        rows = [(feed, state) for feed in FEEDS for state in (cut_loose_running, cut_loose_ended)]
        make(tenants, seen, [*rows, ("hand", cut_loose_running)])
        kueue.lab.start_controllers([each for each in CONTROLLERS if each != "garbagecollector"])
        rows = [(feed, state) for feed in FEEDS for state in (reused_running, reused_finished, reused_pending)]
        make(tenants, seen, [*rows, ("hand", reused_running)])
        seen.before = tenants.settled()
        seen.reasons = daemon.reasons()
        seen.verdicts = sweep_once(tenants) | daemon.sweep()
        for row in ("hand", cut_loose_running), ("hand", reused_running):
            kueue.api.delete("Workload", seen.namespace[row], next(iter(seen.expected[row])))
        seen.after = tenants.settled()
    return seen


def pictures(orphans, feed, state):
    namespace = orphans.namespace[feed, state]
    return orphans.before[namespace], orphans.after[namespace]


def test_both_feeds_give_each_workload_its_reason(orphans):
    rows = {row: expected for row, expected in orphans.expected.items() if row[0] == "once"}
    for row, expected in rows.items():
        assert {each: reason for each, (reason, _) in orphans.verdicts[orphans.namespace[row]].items()} == expected
    assert orphans.reasons == Counter(reason for expected in rows.values() for reason in expected.values())


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("state", [cut_loose_running, reused_running])
def test_an_orphan_that_accounts_for_a_running_pod_stays(orphans, state, feed):
    before, after = pictures(orphans, feed, state)
    assert before.workload_names == orphans.expected[feed, state].keys()
    assert after == before


@pytest.mark.parametrize("feed", FEEDS)
def test_an_orphan_whose_pods_have_ended_goes_and_gives_back_the_quota_it_leaked(orphans, feed):
    before, after = pictures(orphans, feed, cut_loose_ended)
    assert list(before.workloads.values()) == [True]
    assert after.workloads == {}
    assert harm(before, after) == {QUOTA_MOVED}


@pytest.mark.parametrize("feed", FEEDS)
def test_a_finished_orphan_goes_and_the_namesake_that_it_blocked_starts(orphans, feed):
    before, after = pictures(orphans, feed, reused_finished)
    assert (len(before.pods), len(after.pods)) == (0, 1)
    assert before.workload_names == orphans.expected[feed, reused_finished].keys()
    assert list(after.workloads.values()) == [True]


@pytest.mark.parametrize("feed", FEEDS)
def test_a_waiting_namesake_loses_only_the_place_in_the_queue_that_it_inherited(orphans, feed):
    assert harm(*pictures(orphans, feed, reused_pending)) == {WORKLOAD_RECREATED}


def test_deleting_a_cut_loose_orphan_by_hand_starts_a_second_job_on_the_same_quota(orphans):
    before, after = pictures(orphans, "hand", cut_loose_running)
    assert harm(before, after) == {QUOTA_MOVED, JOB_CHANGED, POD_REPLACED}
    assert (len(before.pods), len(after.pods)) == (1, 2)


def test_deleting_a_reused_orphan_by_hand_restarts_the_job_that_took_it_over(orphans):
    assert harm(*pictures(orphans, "hand", reused_running)) == states.RESTART
