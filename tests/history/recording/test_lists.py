"""A list opens, closes and corrects records."""

from kueue_gc.history.records.record import RecordOutcome
from tests.history.recording.process import job_of
from tests.history.simulated import Simulated, raw
from tests.history.stores import START


def test_a_list_with_nothing_new_writes_nothing_even_after_a_restart(start):
    workloads = [Simulated("done").admit().finish(5), Simulated("running").admit(), Simulated("waiting")]
    first = start()
    first.lists(*workloads)
    first.lists(job_of(workloads[0]), query=first.jobs)
    first.lists(*workloads)
    second = start(now=START + 500)
    second.lists(*workloads)

    assert (first.written, second.written) == (3, 0)


def test_what_a_complete_list_lacks_ends_when_recording_last_did(start):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(60)

    second = start(now=START + 900)
    second.lists(complete=False)
    assert second.record(workload).removed_at is None
    second.lists()

    record = second.record(workload)
    assert (record.outcome, record.run_seconds(0), record.runs[0].estimated) == (RecordOutcome.UNKNOWN, 60, True)
    second.until(950)
    second.lists(workload)
    assert (second.record(workload).outcome, second.record(workload).removed_at) == (RecordOutcome.RUNNING, None)


def test_a_run_that_ended_in_a_gap_keeps_the_time_that_was_recorded(start):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(600)
    workload.evict(700).admit(500).evict(10).admit(500)

    second = start(now=workload.now)
    second.lists(workload)

    assert [run.seconds(workload.now) for run in second.record(workload).runs] == [600, 110, 0]


def test_a_workload_that_cannot_be_read_is_not_taken_for_gone(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    workload.status["conditions"] *= 2
    process.lists(workload.touch())

    assert process.record(workload).removed_at is None


def test_an_older_version_is_ignored_from_a_watch_and_believed_from_a_fresh_list(start):
    workload, process = Simulated().admit().finish(5), start(now=START + 10)
    (_, running) = workload.versions[1]
    process.lists(workload)

    process.handler.saw(process.workloads, raw(running))
    process.until(20)
    assert process.record(workload).outcome is RecordOutcome.SUCCEEDED
    process.lists(running)
    assert process.record(workload).outcome is RecordOutcome.RUNNING


def test_a_list_does_not_close_a_workload_that_its_watch_brings_before_the_next_commit(start):
    workload, process = Simulated().admit(), start()
    process.handler.list_began(process.workloads)
    process.handler.list_ended(process.workloads)
    process.watches(workload)

    assert (process.record(workload).outcome, process.record(workload).removed_at) == (RecordOutcome.RUNNING, None)
