"""A record takes in what owners, Namespaces and other Workloads know."""

import pytest

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.queries import NAMESPACE_QUERY
from kueue_gc.history.records.record import RecordOutcome
from tests.history.recording.process import job_of
from tests.history.simulated import KUEUE, Simulated, gpu_seconds, raw
from tests.history.stores import START
from tests.lab import objects


@pytest.mark.parametrize("owner_first", [True, False])
def test_the_word_and_labels_of_an_owner_that_is_deleted_at_once_count_whichever_watch_is_faster(start, owner_first):
    workload, process = Simulated().admit(), start(labels=["team"])
    process.lists(objects.namespace("ml", labels={"team": "other"}), query=NAMESPACE_QUERY)
    process.lists(workload)
    process.lists(query=process.jobs)
    job = job_of(workload, labels={"team": "vision"}, terminating=0)

    def owner_goes():
        process.handler.deleted(process.jobs, raw(job))
        process.recorder.commit()

    def workload_goes():
        process.watches(workload.finish(10, "OwnerNotFound"), deleted=True)

    for step in (owner_goes, workload_goes) if owner_first else (workload_goes, owner_goes):
        step()

    assert (process.record(workload).outcome, process.record(workload).labels) == (
        RecordOutcome.SUCCEEDED,
        {"team": "vision"},
    )


def test_a_label_that_a_finished_owner_is_given_later_is_recorded(start):
    workload, process = Simulated().admit().finish(5), start(labels=["team"])
    process.lists(objects.namespace("ml"), query=NAMESPACE_QUERY)
    process.lists(workload)
    process.lists(job_of(workload, "failed"), query=process.jobs)
    process.lists(workload.touch())
    assert process.record(workload).outcome is RecordOutcome.FAILED

    process.handler.saw(process.jobs, raw(job_of(workload, "failed", labels={"team": "vision"})))
    process.recorder.commit()

    assert process.record(workload).labels == {"team": "vision"}


def test_a_namespace_is_recorded_from_when_the_selector_takes_it_in(start):
    workload, process = Simulated().admit(), start(scope={"namespaceSelector": "tier=batch"})
    process.lists(objects.namespace("ml"), query=NAMESPACE_QUERY)
    process.lists(workload)
    assert process.record(workload) is None

    process.handler.saw(NAMESPACE_QUERY, raw(objects.namespace("ml", labels={"tier": "batch"})))
    process.lists_if_asked(workload)

    assert process.record(workload).outcome is RecordOutcome.RUNNING


def test_a_preemptor_is_named(start):
    victim, urgent, process = Simulated("victim").admit().evict(5), Simulated("urgent"), start()
    process.lists(urgent)
    process.watches(victim, since=0)

    assert process.record(victim).runs[0].preempted_by == "ml/urgent"


@pytest.mark.parametrize("order", [1, -1], ids=["old one first", "new one first"])
@pytest.mark.parametrize("end", [(30, "WorkloadSliceReplaced"), (20, "OutOfSync")], ids=["today", "Kueue 0.17"])
def test_slices_that_overlap_are_counted_once(start, order, end):
    old = Simulated("old", pods=2).admit().finish(*end)
    new = Simulated("new", annotations={f"{KUEUE}/workload-slice-replacement-for": "ml/old"}).admit(20).finish(40)
    process = start(now=START + 100)
    process.lists(complete=False)
    for each in [old, new][::order]:
        process.watches(each)

    assert [gpu_seconds(process.record(each).runs[0]) for each in (old, new)] == [2 * 20, 4 * 40]
    assert process.record(old).outcome is RecordOutcome.REPLACED


def test_a_namespace_label_is_read_from_the_namespace_alone(start):
    own = {"team": "cheap", "site": "cheap", "project": "own"}
    workload = Simulated(labels=own).admit()
    process = start(labels=["project"], history={"namespaceLabels": ["team", "site"]})
    process.namespaces["ml"] = {"team": "vision", "project": "other"}
    process.lists(workload)
    process.lists(job_of(workload, "running", labels=own), query=process.jobs)

    assert process.record(workload).labels == {"team": "vision", "project": "own"}


def test_a_key_that_moves_to_namespace_labels_is_taken_from_live_jobs_and_old_bills_stay(start):
    own = {"team": "cheap", "site": "cheap"}
    workloads = Simulated("live", labels=own).admit(), Simulated("done", labels=own).admit().finish(5)
    start(labels=["team", "site"]).lists(*workloads)

    process = start(history={"namespaceLabels": ["team", "site"]})
    process.namespaces["ml"] = {"team": "vision"}
    process.lists(*workloads)

    assert [process.record(each).labels for each in workloads] == [{"team": "vision"}, own]


def test_a_namespace_that_could_not_be_read_at_first_labels_its_workloads_once_it_can(start):
    first, process = Simulated("first").admit(), start(labels=["team"])
    process.namespaces["ml"] = {"team": "vision"}

    def unreachable(name):
        raise ApiError("the API server is away", 503)

    process.read_namespace = unreachable
    process.lists(first)
    del process.read_namespace
    process.until(60)

    assert process.record(first).labels == {"team": "vision"}


def test_a_namespace_is_read_without_the_lock_that_the_sweep_needs(start):
    process, was_locked = start(labels=["team"]), []
    read = process.read_namespace
    process.read_namespace = lambda name: (was_locked.append(process.recorder._lock.locked()), read(name))[1]
    process.lists(Simulated())

    assert was_locked == [False]


@pytest.mark.parametrize("scope", [{}, {"namespaceSelector": "tier=batch"}], ids=["closed elsewhere", "never recorded"])
def test_the_owner_index_lets_go_of_a_workload_whose_deleted_event_a_list_replaced(start, scope):
    workload, process = Simulated().admit().finish(5), start(scope=scope)
    process.lists(workload)
    start(now=START + 10).lists()
    process.until(20)
    process.lists()

    assert process.recorder._store[1]._owners._workloads == {}
