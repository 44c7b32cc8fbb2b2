"""Old records are dropped, and no others."""

from kueue_gc.core.errors import OperationError
from tests.history.simulated import Simulated, raw
from tests.history.stores import DAY, START
from tests.lab.waiting import wait_for


def test_only_records_of_workloads_that_went_long_ago_are_pruned(start):
    gone, stays, process = Simulated("gone").finish(), Simulated("stays").finish(), start()
    process.lists(gone, stays)
    process.watches(gone.touch(), deleted=True)

    process.until(29 * DAY)
    assert not process.recorder.prune(0)
    process.until(31 * DAY)
    assert process.recorder.prune(0)
    assert (process.record(gone), bool(process.record(stays))) == (None, True)


def test_a_record_is_not_pruned_while_the_list_that_reopens_it_waits_in_the_backlog(start):
    workload, first = Simulated().admit().evict(5).admit(5).finish(5), start()
    first.lists()
    first.watches(workload, since=0)
    first.lists()

    second = start(now=START + 31 * DAY)
    second.handler.list_began(second.workloads)
    second.handler.saw(second.workloads, raw(workload.object))
    second.handler.list_ended(second.workloads)
    second.recorder.prune(0)
    second.recorder.commit()

    assert [run.estimated for run in second.record(workload).runs] == [False, False]


def test_pruning_makes_room_while_saves_fail(start):
    gone, waiting, process = Simulated("gone").finish(), Simulated("waiting"), start()
    process.lists(gone)
    process.watches(gone.touch(), deleted=True)
    restarted = start(now=START + 31 * DAY)
    save = restarted.store.save

    def save_if_there_is_room(*arguments):
        if restarted.record(gone):
            raise OperationError("database or disk is full")
        return save(*arguments)

    restarted.store.save = save_if_there_is_room
    restarted.lists(waiting)
    assert restarted.recorder.failure
    restarted.recorder.thread.start()

    try:
        wait_for(lambda: process.record(waiting), "the save to succeed", 20)
    finally:
        restarted.recorder.close(60)
