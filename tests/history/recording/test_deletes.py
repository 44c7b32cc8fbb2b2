"""A Workload is deleted only once it has a record, and the record says who deleted it."""

import threading
from types import SimpleNamespace

import pytest

from kueue_gc.core.decision import Reason
from kueue_gc.history.lives.life import RemovedBy
from kueue_gc.history.recording.events import DeleteAccepted
from kueue_gc.history.recording.resync_request import Resync
from kueue_gc.sweep.brakes.brake import Brakes, HeldBackError, SupersededError
from kueue_gc.sweep.brakes.history import HistoryBrake
from tests.history.simulated import Simulated, raw
from tests.history.stores import START, sql


def sweeping(process, *due):
    """The brakes of a sweep that has begun, and the Workloads as it judged them."""
    judged = [process.workloads.record(raw(each.object)) for each in due]
    plan = SimpleNamespace(due=lambda: [SimpleNamespace(workload=each, reason=Reason.EXPIRED) for each in judged])
    brakes = Brakes([HistoryBrake(lambda: process.recorder)])
    assert brakes.before_sweep(plan, threading.Event()) is None
    return brakes, *judged


def pass_gate(brakes, workload):
    brakes.before_recheck(workload, threading.Event())
    brakes.before_write(workload)


@pytest.mark.parametrize("recorded", ["nothing", "an older version", "another UID", "it, in a store since emptied"])
def test_the_gate_refuses_a_version_that_the_store_does_not_have(start, recorded):
    workload, process = Simulated().admit().finish(5), start()
    other = workload.object | {"metadata": workload.object["metadata"] | {"uid": "other"}}
    listed = {"nothing": [], "an older version": [workload.versions[1][1]], "another UID": [other]}
    process.lists(*listed.get(recorded, [workload]))
    if recorded not in listed:
        sql(process.path, "delete from workloads")
    brakes, judged = sweeping(process, workload)

    with pytest.raises(HeldBackError, match="history-unavailable"):
        pass_gate(brakes, judged)
    assert Resync.LIST_AGAIN in process.recorder.resync.wanted


def test_a_version_that_has_been_overtaken_is_no_fault_of_the_store(start):
    workload, process = Simulated().admit().finish(5), start()
    process.lists(workload)
    brakes, judged = sweeping(process, workload)
    process.watches(workload.touch())

    with pytest.raises(SupersededError):
        pass_gate(brakes, judged)


def test_what_was_read_back_before_the_store_failed_no_longer_counts(start):
    first, second, process = Simulated("first").finish(), Simulated("second").finish(), start()
    process.lists(first, second)
    brakes, *judged = sweeping(process, first, second)
    pass_gate(brakes, judged[0])

    process.break_store()
    process.watches(Simulated("third").admit())
    with pytest.raises(HeldBackError):
        pass_gate(brakes, judged[1])
    process.mend_store()
    sql(process.path, "delete from workloads")
    process.recorder.commit()
    with pytest.raises(HeldBackError):
        pass_gate(brakes, judged[1])


def test_a_delete_that_is_not_yet_committed_stays_in_the_note_when_the_next_are_added(start):
    process = start()
    process.handler.put(DeleteAccepted("done", "expired", START, gone=True))
    process.recorder.before_deleting({"next": "orphaned"})

    assert process.store.deleting() == {"done": "expired", "next": "orphaned"}


@pytest.mark.parametrize(("killed", "removed_by"), [(True, RemovedBy.KUEUE_GC), (False, RemovedBy.OTHER)])
def test_a_delete_that_a_kill_kept_from_the_store_is_still_ours(start, killed, removed_by):
    workload, first = Simulated().finish(), start()
    first.lists(workload)
    brakes, judged = sweeping(first, workload)
    pass_gate(brakes, judged)
    if not killed:
        brakes.after_sweep()

    second = start(now=START + 60)
    second.lists()

    assert second.life(workload).removed_by is removed_by
