"""A Workload is deleted only once it has a record, and the record says who deleted it."""

import pytest
from msgspec.structs import replace

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.gate import StaleEvidenceError
from kueue_gc.history.records import apply
from kueue_gc.history.records.record import Intent, RemovedBy
from kueue_gc.sweep.brakes.brake import HeldBackError
from kueue_gc.sweep.outcome import Outcome
from tests.history.recording.sweeps import Batch
from tests.history.simulated import Simulated
from tests.history.stores import START, sql

OURS, OTHERS, IN_DOUBT = (RemovedBy.KUEUE_GC, True), (RemovedBy.OTHER, True), (RemovedBy.KUEUE_GC, False)


def remover(process, workload):
    record = process.record(workload)
    return record.removed_by, record.removed_by_certain


@pytest.mark.parametrize("recorded", ["nothing", "an older version", "another UID", "it, in a store since emptied"])
def test_a_version_that_the_store_does_not_have_is_deferred_and_holds_up_no_other(start, recorded):
    workload, plain, process = Simulated().admit().finish(5), Simulated("plain").finish(), start()
    other = workload.object | {"metadata": workload.object["metadata"] | {"uid": "other"}}
    listed = {"nothing": [], "an older version": [workload.versions[1][1]], "another UID": [other]}
    process.lists(plain, *listed.get(recorded, [workload]))
    if recorded not in listed:
        sql(process.path, "delete from workloads where name = 'train'")
    batch = Batch(process, workload, plain)

    result = batch.begin(workload)

    assert (result.outcome, result.failed_without_effect) == (Outcome.DEFERRED, True)
    assert process.handler.needs_list.is_set()
    with pytest.raises(StaleEvidenceError):
        batch.check(workload)
    assert batch.begin(plain) is None
    batch.check(plain)


def test_a_workload_that_history_cannot_decode_is_deferred_without_another_list(start):
    workload, process = Simulated().finish(), start()
    workload.object["spec"]["priority"] = "high"
    process.lists(workload)

    assert "cannot decode" in Batch(process, workload).begin(workload).note
    assert not process.handler.needs_list.is_set()


def test_a_workload_waits_for_the_labels_of_its_namespace(start):
    workload, process = Simulated().finish(), start(history={"namespaceLabels": ["team"]})
    process.namespaces["ml"] = {"team": "vision"}

    def unreachable(name):
        raise ApiError("the API server is away", 503)

    process.read_namespace = unreachable
    process.lists(workload)
    assert Batch(process, workload).begin(workload).outcome is Outcome.DEFERRED

    del process.read_namespace
    process.until(60)
    batch = Batch(process, workload)
    assert batch.begin(workload) is None
    batch.finish(workload, confirmed=True)
    process.recorder.commit()
    assert process.record(workload).labels == {"team": "vision"}


@pytest.mark.parametrize(("deleted", "outcome"), [(False, Outcome.CHANGED), (True, Outcome.GONE)])
def test_a_version_that_has_been_overtaken_is_no_fault_of_the_store(start, deleted, outcome):
    workload, process = Simulated().admit().finish(5), start()
    process.lists(workload)
    batch = Batch(process, workload)
    process.watches(workload.touch(), deleted=deleted)

    assert batch.begin(workload).outcome is outcome


def test_a_retry_may_go_on_after_its_own_delete_has_moved_the_version(start):
    workload, process = Simulated().finish(), start()
    process.lists(workload)
    batch = Batch(process, workload)
    batch.begin(workload)
    batch.attempts[workload.uid].maybe_deleted = True
    process.watches(workload.terminate(20))

    assert batch.begin(workload) is None


def test_what_was_read_back_before_the_store_failed_no_longer_counts(start):
    first, second, process = Simulated("first").finish(), Simulated("second").finish(), start()
    process.lists(first, second)
    batch = Batch(process, first, second)
    batch.begin(first)

    process.break_store()
    process.watches(Simulated("third").admit())
    for step in (batch.begin, batch.check):
        with pytest.raises(HeldBackError, match="history-unavailable"):
            step(second)
    process.fix_store()
    sql(process.path, "delete from workloads")
    process.recorder.commit()
    with pytest.raises(StaleEvidenceError):
        batch.check(first)
    assert batch.begin(second).outcome is Outcome.DEFERRED


def test_the_gate_refuses_an_old_intent_and_the_next_try_renews_it(start):
    workload, process = Simulated().finish(), start()
    process.lists(workload)
    batch = Batch(process, workload)
    batch.begin(workload)
    process.until(31)

    with pytest.raises(StaleEvidenceError):
        batch.check(workload)
    batch.begin(workload)
    batch.check(workload)
    assert process.record(workload).intent.at == START + 31


def test_only_the_intents_that_the_pace_needs_soon_are_opened_and_unused_ones_are_withdrawn(start):
    due, process = [Simulated(f"run-{n}").finish() for n in range(9)], start()
    process.lists(*due)
    batch = Batch(process, *due)
    batch.begin(due[0], per_second=3)
    assert [bool(process.record(each).intent) for each in due] == [True] * 4 + [False] * 5

    batch.finish(due[0], confirmed=True)
    batch.end()
    process.lists()

    assert [remover(process, each) for each in due] == [OURS] + [OTHERS] * 8


def test_more_intents_are_opened_before_those_ahead_run_out_and_never_more_than_the_pace_needs(start):
    due, process = [Simulated(f"run-{n}").finish() for n in range(12)], start()
    process.lists(*due)
    batch, ahead = Batch(process, *due), []
    for place, workload in enumerate(due[:6]):
        batch.begin(workload, per_second=4)
        ahead.append(sum(bool(process.record(each).intent) for each in due[place + 1 :]))

    assert ahead == [4, 3, 4, 3, 4, 3]


def test_an_intent_is_withdrawn_although_its_workload_was_given_up_while_it_was_being_opened(start):
    first, second, process = Simulated("first").finish(), Simulated("second").finish(), start()
    process.lists(first, second)
    batch, open_intents = Batch(process, first, second), process.recorder.open_intents
    process.recorder.open_intents = lambda *args: (batch.finish(second, Outcome.GONE), open_intents(*args))[1]
    batch.begin(first)
    process.recorder.commit()

    assert process.record(second).intent is None


def test_an_answer_counts_although_the_deleted_event_was_committed_first_and_the_backlog_is_full(start):
    workload, process = Simulated().finish(), start(capacity=2)
    process.lists(workload)
    batch = Batch(process, workload)
    batch.begin(workload)
    process.watches(workload.touch(), deleted=True)
    assert remover(process, workload) == IN_DOUBT

    process.break_store()
    process.watches(Simulated("other").admit().evict(), since=0)
    batch.finish(workload, confirmed=True)
    process.fix_store()
    process.recorder.commit()

    assert remover(process, workload) == OURS


def test_a_slow_watch_in_another_process_does_not_take_back_a_confirmed_delete(start):
    workload, daemon, once = Simulated(), start(), start(watching=False)
    daemon.lists(workload)
    once.lists(workload.finish())
    batch = Batch(once, workload)
    batch.begin(workload)
    batch.finish(workload, confirmed=True)
    once.recorder.commit()

    daemon.until(1)
    daemon.watches(workload)
    assert remover(daemon, workload) == OURS

    daemon.watches(workload.touch(), deleted=True)
    assert remover(daemon, workload) == OURS


@pytest.mark.parametrize("seen_by", ["a list", "a quiet watch", "the watch's next event"])
@pytest.mark.parametrize(
    ("after", "terminating", "expected"), [(149, False, IN_DOUBT), (151, False, OTHERS), (151, True, IN_DOUBT)]
)
def test_an_open_intent_is_withdrawn_once_its_workload_has_outlived_it(start, seen_by, after, terminating, expected):
    workload, killed = Simulated().finish(), start(api={"timeout": "30s"})
    killed.lists(workload)
    Batch(killed, workload).begin(workload)
    process = start(api={"timeout": "30s"})
    process.lists(workload.terminate() if terminating else workload)

    process.until(after)
    if seen_by == "a list":
        process.lists(workload)
    elif seen_by == "a quiet watch":
        process.recorder.withdraw_stale_intents()
    else:
        process.watches(workload.touch(), deleted=True)
    process.lists()

    assert remover(process, workload) == expected


def test_an_open_intent_stays_while_nobody_can_see_its_workload(start):
    workload, process = Simulated().finish(), start()
    process.lists(workload)
    Batch(process, workload).begin(workload)
    process.handler.watch_broke(process.workloads)

    process.until(500)
    process.recorder.withdraw_stale_intents()
    process.watches(workload.touch(), deleted=True)

    assert remover(process, workload) == IN_DOUBT


@pytest.mark.parametrize(("listed_after", "expected"), [(3, OURS), (600, OTHERS)], ids=["clocks differ", "a restore"])
def test_a_list_that_only_seems_to_be_later_does_not_take_back_a_confirmed_delete(start, listed_after, expected):
    workload, daemon, once = Simulated().finish(), start(now=START + listed_after), start(watching=False)
    once.lists(workload)
    daemon.lists_without_commit(workload)
    batch = Batch(once, workload)
    batch.begin(workload)
    batch.finish(workload, confirmed=True)
    once.recorder.commit()

    daemon.watches(workload.touch(), deleted=True)

    assert remover(daemon, workload) == expected


def test_a_delete_that_format_1_had_confirmed_is_certain_although_the_migration_opened_an_intent(start):
    workload, process = Simulated().finish().terminate(), start()
    process.lists(workload)
    confirmed = apply.deleted_by_us(process.record(workload), "expired")
    process.store.save([replace(confirmed, intent=Intent("expired", START, ("",)))])

    process.lists()

    assert remover(process, workload) == OURS
