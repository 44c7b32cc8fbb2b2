"""The recorder outlasts a store that is slow or away."""

import threading

from kueue_gc.core.errors import OperationError
from kueue_gc.history.recording.journal import Journal
from tests.history.recording.process import before_next_save, job_of
from tests.history.simulated import KUEUE, Simulated, raw
from tests.history.stores import START, sql


def test_a_short_outage_of_the_store_loses_nothing(start):
    process = start()
    process.lists()
    process.break_store()
    workload = Simulated().admit(1).evict(10).admit(5).finish(20)
    process.watches(workload, since=0)
    assert process.recorder.failure

    process.fix_store()
    process.until(100)

    assert [(run.seconds(0), run.estimated) for run in process.record(workload).runs] == [(10, False), (20, False)]
    assert (process.recorder.failure, process.periods()) == (None, [(0, 100)])


def test_a_store_that_returns_is_owed_one_list_and_none_while_it_is_away_again(start):
    process, owed = start(), []

    def outage():
        process.break_store()
        process.watches(Simulated(f"run-{len(owed)}"))

    def recovery():
        process.fix_store()
        process.recorder.commit()

    for step in (process.lists, outage, recovery, outage, recovery, process.lists):
        step()
        owed.append(process.handler.is_owed_a_list(process.workloads))

    assert owed == [False, False, True, False, True, False]


def test_in_a_long_outage_the_backlog_stays_bounded_and_a_list_makes_up_for_it_once_the_store_is_back(start):
    process = start(capacity=2)
    workload = Simulated().admit(1).evict(10).admit(5).finish(20)
    journal = Journal(lambda: process.recorder)
    process.lists()
    process.break_store()
    process.watches(workload, since=0)
    assert (len(process.backlog), process.lists_if_asked(workload)) == (2, False)

    process.fix_store()
    process.until(100)
    assert "catching up" in journal.failure
    process.lists_if_asked(workload)

    assert [(run.seconds(0), run.estimated) for run in process.record(workload).runs] == [(10, True), (20, False)]
    assert (journal.failure, process.periods()) == (None, [(0, 0), (100, 100)])


def test_a_list_longer_than_the_backlog_waits_for_the_store_instead_of_overflowing(start):
    process, done = start(capacity=3), threading.Event()

    def write():
        while not done.wait(0.001):
            process.recorder.commit()

    writer = threading.Thread(target=write)
    writer.start()
    process.handler.list_began(process.workloads)
    for n in range(20):
        process.handler.wait_for_room()
        process.handler.saw(process.workloads, raw(Simulated(f"run-{n}").object))
    done.set()
    writer.join()
    process.recorder.commit()

    assert (process.written, process.handler.has_lost_events) == (20, False)


def test_a_store_that_comes_back_from_a_backup_does_not_claim_the_time_that_it_lost(start):
    lost, process = Simulated().admit(), start()
    process.lists(lost)
    process.until(500)
    process.break_store()
    process.watches(Simulated("other"))
    process.fix_store()
    sql(process.path, f"update recordings set ended_at = {START + 60}")

    process.until(600)
    process.lists_if_asked()
    process.until(700)

    assert (process.periods(), process.record(lost).run_seconds(0)) == ([(0, 60), (600, 700)], 60)
    assert sql(process.path, "select started_at, ended_at from losses") == [(START + 60, START + 500)]


def test_a_slice_is_still_counted_once_if_the_store_refused_it_at_first(start):
    old = Simulated("old", pods=2).admit().finish(30, "WorkloadSliceReplaced")
    new = Simulated("new", annotations={f"{KUEUE}/workload-slice-replacement-for": "ml/old"}).admit(20).finish(40)
    process = start(now=START + 100)
    process.lists(new, complete=False)
    before_next_save(process, process.break_store)
    process.watches(old)
    process.fix_store()
    process.recorder.commit()

    assert process.record(old).run_seconds(0) == 20


def test_the_next_recorder_saves_what_was_waiting_and_does_not_believe_the_old_scopes_list(start):
    elsewhere, brief = Simulated("elsewhere", namespace="other").admit(), Simulated("brief")
    start().lists(elsewhere)
    old = start(scope={"excludeNamespaces": ["other"]})
    old.break_store()
    old.lists(brief)
    old.watches(brief.touch(), deleted=True)
    old.fix_store()

    new = start(backlog=old.backlog.for_next_recorder())
    new.recorder.commit()

    assert [new.record(each).outcome for each in (brief, elsewhere)] == ["cancelled", "running"]


def test_a_batch_that_a_full_disk_refuses_again_and_again_takes_no_more_memory(start):
    workload, process = Simulated().finish(), start()
    process.lists(workload)
    process.lists(job_of(workload), query=process.jobs)

    def refuse(*arguments):
        raise OperationError("database or disk is full")

    process.store.save = refuse
    process.handler.deleted(process.jobs, raw(job_of(workload)))
    process.watches(workload.touch(), deleted=True)
    for _ in range(5):
        process.recorder.commit()

    assert (process.recorder.failures, len(process.recorder._store[1]._owners._deleted)) == (6, 2)
