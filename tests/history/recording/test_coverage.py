"""History claims only the time and the namespaces that were watched."""

import pytest
from structlog.testing import capture_logs

from kueue_gc.history.records import apply
from kueue_gc.history.records.record import RecordOutcome
from tests.history.recording.process import WORKLOADS
from tests.history.simulated import Simulated
from tests.history.stores import START


@pytest.mark.parametrize(
    ("scope", "listed_in", "unwatched_since"),
    [
        ({"scope": {"namespaces": ["ml", "other"]}}, "other", None),
        ({"only": ("other",), "watching": False}, "other", None),
        ({"only": ("other",)}, "other", START + 60),
        ({"scope": {"excludeNamespaces": ["ml"]}}, "", START + 60),
    ],
)
def test_a_list_closes_no_record_in_a_namespace_that_it_does_not_cover(start, scope, listed_in, unwatched_since):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(60)

    second = start(now=START + 900, **scope)
    second.lists(query=second.queries.workloads(WORKLOADS, listed_in))

    record = second.record(workload)
    assert (record.removed_at, record.unwatched_since) == (None, unwatched_since)


def test_only_time_with_a_healthy_watch_counts_as_recorded(start):
    process = start()
    process.lists()
    process.until(60)
    process.handler.watch_broke(process.workloads)
    process.until(200)
    assert process.periods() == [(0, 60)]
    process.lists()
    process.until(300)

    assert process.periods() == [(0, 60), (200, 300)]


def test_a_watch_that_resumes_from_its_version_leaves_no_gap_and_what_it_brings_late_is_an_estimate(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(60)
    process.handler.watch_broke(process.workloads)
    process.until(80)
    process.watches(workload.touch(), deleted=True)
    process.handler.watch_resumed(process.workloads)
    process.until(300)

    assert (process.periods(), process.record(workload).runs[0].estimated) == ([(0, 300)], True)


def test_a_scope_of_two_namespaces_is_recorded_only_while_both_are_watched(start):
    process = start(scope={"namespaces": ["a", "b"]})
    process.lists(query=process.queries.workloads(WORKLOADS, "a"))
    process.lists()  # the audit's
    process.until(60)
    process.lists(query=process.queries.workloads(WORKLOADS, "b"))
    process.until(100)

    assert process.periods() == [(60, 100)]


def make_unreadable(workload):
    """Only history reads the priority, so the sweep can still judge this Workload."""
    workload.object["spec"]["priority"] = "high"
    return workload.touch()


@pytest.mark.parametrize("listed", [True, False])
def test_a_workload_that_can_no_longer_be_read_is_unwatched_until_it_can(start, listed):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(60)

    with capture_logs() as logs:
        (process.lists if listed else process.watches)(make_unreadable(workload))
        process.watches(workload.touch())
    assert process.record(workload).unwatched_since == START + 60
    assert [(each["event"], each["log_level"]) for each in logs] == [("workload_not_recorded", "warning")]
    assert "Expected `int" in logs[0]["error"]

    workload.object["spec"]["priority"] = 1
    process.watches(workload.touch())
    assert (process.record(workload).outcome, process.record(workload).unwatched_since) == (RecordOutcome.RUNNING, None)


def test_the_record_of_a_workload_that_is_deleted_while_it_cannot_be_read_is_closed(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(60)
    process.watches(make_unreadable(workload), deleted=True)

    record = process.record(workload)
    assert (record.outcome, record.removed_at, record.run_seconds(0)) == (RecordOutcome.UNKNOWN, START + 60, 60)


def test_a_workload_that_cannot_be_applied_does_not_stop_the_recording_of_others(start, monkeypatch):
    odd, plain, process, with_version = Simulated("odd").admit(), Simulated("plain"), start(), apply.with_version
    process.lists(odd)
    monkeypatch.setattr(
        apply, "with_version", lambda record, new, *rest: 1 / 0 if record else with_version(record, new, *rest)
    )
    process.lists(odd.touch(), plain)

    assert (process.recorder.failure, bool(process.record(plain))) == (None, True)
    assert process.record(odd).unwatched_since == START


def test_records_in_a_namespace_whose_watch_stays_broken_are_unwatched_until_it_is_listed_again(start):
    lost, kept = Simulated("lost", namespace="a").admit(), Simulated("kept", namespace="b").admit()
    process = start(scope={"namespaces": ["a", "b"]})
    in_a, in_b = (process.queries.workloads(WORKLOADS, name) for name in "ab")
    process.lists(lost, query=in_a)
    process.lists(kept, query=in_b)
    process.until(60)
    process.handler.watch_broke(in_a)

    process.until(600)
    assert process.record(lost).unwatched_since is None
    process.until(700)
    assert [process.record(each).unwatched_since for each in (lost, kept)] == [START + 60, None]
    assert process.handler.needs_list.is_set()
    process.lists(lost, query=in_a)
    assert process.record(lost).unwatched_since is None


def test_records_are_unwatched_if_a_new_process_can_never_list_them(start):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(60)

    second = start(now=START + 1000)
    second.until(1000)
    second.until(1700)

    assert second.record(workload).unwatched_since == START + 60


@pytest.mark.parametrize(("takes", "is_blind"), [(900, False), (3700, True)])
def test_a_long_list_is_no_blindness_and_causes_no_other_unless_it_never_ends(start, takes, is_blind):
    workload, process = Simulated().admit(), start()
    process.lists(workload, complete=False)

    process.until(takes)

    assert (process.handler.needs_list.is_set()) is is_blind
    assert process.record(workload).outcome == ("unknown" if is_blind else "running")
