"""Two processes that write the same store do not undo each other."""

import pytest

from kueue_gc.history.records.record import RecordOutcome
from tests.history.recording.process import before_next_save
from tests.history.simulated import Simulated, raw
from tests.history.stores import START


def test_a_process_that_has_lost_the_lease_writes_nothing(start):
    workload, process = Simulated(), start(leader=False)
    process.lists(workload)
    assert (process.record(workload), process.periods()) == (None, [])


def test_a_process_that_loses_the_lease_does_not_write_the_rest_of_its_backlog(start, monkeypatch):
    monkeypatch.setattr("kueue_gc.history.recording.recorder.BATCH", 1)
    first, second, process = Simulated("first"), Simulated("second"), start()
    before_next_save(process, lambda: setattr(process, "leader", False))
    process.lists(first, second)

    assert (process.record(second), process.periods(), process.recorder.failure) == (None, [], None)


@pytest.mark.parametrize("known", [True, False])
def test_a_writer_that_was_held_up_does_not_overwrite_the_record_of_a_deleted_workload(start, known):
    workload, old, new = Simulated(), start(), start(now=START + 100)
    old.lists(*[workload] * known)

    def new_leader_collects_it():
        new.lists(workload.finish(50))
        new.watches(workload.touch(), deleted=True)

    before_next_save(old, new_leader_collects_it)
    old.watches(workload.admit(1))

    record = new.record(workload)
    assert (record.outcome, record.removed_at, old.recorder.failure) == (RecordOutcome.SUCCEEDED, START + 100, None)


def test_a_list_neither_closes_nor_takes_back_what_another_writer_saw_a_moment_after_it_began(start):
    changed, created = Simulated("changed").admit(), Simulated("created")
    daemon, other = start(), start(now=START + 10.2)
    daemon.lists(changed)
    other.lists(changed, complete=False)
    other.handler.saw(other.workloads, raw(changed.object))
    daemon.now = START + 10.6
    daemon.watches(changed.finish(10))
    daemon.watches(created)

    other.handler.list_ended(other.workloads)
    other.recorder.commit()

    assert (other.record(changed).outcome, other.record(created).outcome) == (
        RecordOutcome.SUCCEEDED,
        RecordOutcome.WAITING,
    )
