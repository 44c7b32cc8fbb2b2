"""A record tells waiting from being stopped, retries from evictions, and ready pods from unready ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kueue_gc.history.entries import entry
from kueue_gc.history.output import resources_text, steps
from kueue_gc.history.records import apply
from kueue_gc.history.records.periods import MOST_PERIODS
from kueue_gc.history.records.record import RecordOutcome, RecordState
from kueue_gc.history.records.version import OwnerReport
from tests.history.records.test_apply import SECONDS, applied
from tests.history.simulated import Simulated, decode
from tests.history.stores import DAY, GPU, HOUR, START

TIME_LIMIT = "The workload is deactivated due to exceeding the maximum execution time"


def record(workload, seen=None, later=0):
    return entry("", applied(workload, seen), workload.now + later)


def story(workload, later=0, record=None):
    return [f"{step.what} {step.detail}" for step in steps(record or applied(workload), workload.now + later)][1:]


@pytest.mark.parametrize("seen", [None, [1, -1], [-1]], ids=["watched", "listed twice", "listed once"])
def test_a_job_that_reached_its_time_limit_is_stopped_and_does_not_wait(seen):
    workload = Simulated().admit(60).deactivate(4 * HOUR, TIME_LIMIT)

    found = record(workload, seen, later=10 * DAY)

    assert (found["outcome"], found["message"]) == ("stopped", TIME_LIMIT)
    assert (found["wait_seconds"], found["stopped_seconds"]) == (60 + 10 * DAY, 10 * DAY)
    assert story(workload, 10 * DAY)[1:] == [
        f"stopped after running 4h: {TIME_LIMIT}",
        f"stopped for 10d so far: {TIME_LIMIT}",
    ]


def test_one_that_is_deleted_while_stopped_is_cancelled_and_its_stop_ends_then():
    found = record(Simulated().admit().deactivate(10).terminate(50), later=DAY)
    assert (found["outcome"], found["stopped_seconds"]) == ("cancelled", 50)


def test_a_stateful_set_at_zero_was_scaled_down_and_has_no_wait_or_eviction():
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "llm", "uid": "s", "controller": True}
    workload = Simulated(ownerReferences=[owner]).admit().hold(HOUR).release(60 * HOUR).admit(2)

    record = applied(workload)

    assert (record.queued_seconds(workload.now), record.runs[1].stopped_seconds, record.evictions) == (2, 60 * HOUR, {})
    assert [line.split(", to gpu")[0] for line in story(workload)[1:4]] == [
        "scaled down after running 1h: StatefulSet scaled to zero; workload on hold",
        "resumed after being stopped for 2d12h",
        "admitted after waiting 2s",
    ]


def test_a_second_stop_does_not_begin_at_the_time_that_kueue_kept_from_the_first():
    workload = Simulated().admit().deactivate(10).reactivate(100).deactivate(HOUR)
    assert record(workload, later=5)["stopped_seconds"] == 105


def test_each_run_keeps_the_queue_that_it_was_admitted_from():
    workload = Simulated().admit().evict(10)
    workload.object["spec"]["queueName"] = "night"
    found = record(workload.touch().admit(5))
    assert (found["local_queue"], [run["local_queue"] for run in found["runs"]]) == ("night", ["main", "night"])


@pytest.mark.parametrize("seen", [None, [-1]], ids=["watched", "listed once"])
def test_retries_of_an_admission_check_are_told_from_the_one_that_ended_a_run(seen):
    workload = Simulated()
    for _ in range(3):
        workload.reserve(1).evict(10, reason="AdmissionCheck")
    workload.reserve(1).admit(20).evict(30, reason="AdmissionCheck").reserve(1).admit(5)

    record = applied(workload, seen)

    assert (record.evictions, record.check_retries) == ({"AdmissionCheck": 4}, 3)
    assert record.runs[-1].admitted_at - record.runs[-1].reserved_at == 5
    assert [each.seconds(workload.now) for each in record.reservations] == ([] if seen else [10, 10, 10])


@pytest.mark.parametrize("end", [Simulated.finish, Simulated.terminate])
def test_a_preemption_stays_when_the_job_ends_before_its_quota_is_taken_back(end):
    workload = end(Simulated().admit().tell_to_stop(HOUR, why="InCohortReclamation"), 30)

    (run,) = applied(workload).runs

    assert (run.ended_by, run.evicted_at - START, run.ended_at - START) == ("Preempted", HOUR, HOUR + 30)
    assert (
        story(workload)[1] == "preempted after running 1h, by the Workload with UID uid-urgent, to reclaim lent quota"
    )


def test_the_timeline_shows_that_the_job_ended_although_its_workload_was_never_finished():
    workload = Simulated().admit()
    record = apply.with_owner(applied(workload), OwnerReport(RecordOutcome.SUCCEEDED, START + HOUR), START + HOUR)

    assert record.run_seconds(START + 10 * DAY) == 10 * DAY
    assert story(workload, 10 * DAY, record)[1:] == [
        "job ended its Job succeeded, but the Workload was not finished and kept its quota",
        "holding quota for 10d so far",
    ]


def test_the_list_shows_what_a_waiting_job_asks_for_and_not_what_it_once_held():
    assert resources_text(applied(Simulated(pods=4).admit(pods=2).evict(5))) == f"asks for 4 {GPU} (1 eviction)"


@pytest.mark.parametrize(
    ("workload", "seen", "seconds"),
    [
        (Simulated().admit(10).finish(50), None, None),
        (Simulated().ready(False).admit(10).ready(True, 30).finish(50), None, 30),
        (Simulated().ready(False).admit(10).ready(True, 30).finish(50), [-1], 30),
        (Simulated().admit(10).ready(False, 1).evict(99), None, 100),
        (Simulated().ready(False).admit().ready(True, 5).ready(False, 50).ready(True, 7).finish(9), None, 12),
        (Simulated().ready(False).admit().ready(True, 5).ready(False, 50).finish(9), [2, -1], 9),
    ],
)
def test_a_run_is_unready_while_kueue_says_so_and_unknown_where_it_says_nothing(workload, seen, seconds):
    assert record(workload, seen, later=DAY)["runs"][0]["unready_seconds"] == seconds


def test_a_container_that_crashes_for_weeks_keeps_its_record_small_and_its_sum_exact():
    workload = Simulated().ready(False).admit()
    for _ in range(2 * MOST_PERIODS):
        workload.ready(True, 300).ready(False, 2)
    (run,) = applied(workload).runs
    assert (len(run.unready), run.unready_seconds(workload.now)) == (MOST_PERIODS, 2 * MOST_PERIODS * 300)


def test_a_record_that_left_the_scope_is_unknown_and_estimated_until_it_is_seen_again():
    running = applied(Simulated().admit(10))
    left = apply.unwatched(running, START + 70)
    assert (left.outcome, left.runs[0].estimated, left.run_seconds(START + DAY)) == ("unknown", True, 60)
    assert apply.seen_again(left) == running


def test_a_stopped_job_from_format_1_is_corrected_although_its_workload_has_not_changed():
    workload = Simulated().admit().deactivate(10)
    today = applied(workload)
    fields = {"stops": None, "check_retries": None, "outcome": RecordOutcome.WAITING}
    migrated = replace(today, **fields, state=replace(today.state, format=RecordState().format))

    record = apply.with_version(migrated, decode(workload.object), workload.now + DAY, False)

    assert (record.outcome, record.stopped_seconds(workload.now + DAY), record.check_retries) == ("stopped", DAY, None)


def test_a_resource_is_in_bytes_only_if_kueue_writes_it_with_a_binary_suffix():
    workload = Simulated().admit()
    workload.status["admission"]["podSetAssignments"][0]["resourceUsage"] |= {"a.io/vram": "80Gi", "b.io/mem": "81920"}
    workload.object["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["limits"][GPU] = "1Ki"
    assert applied(workload.touch()).byte_resources == ("a.io/vram",)


@given(st.lists(st.tuples(st.sampled_from(["preempt", "hold", "deactivate", "retry"]), SECONDS, SECONDS), max_size=6))
def test_a_life_that_was_seen_whole_has_exactly_its_stopped_time_and_its_retries(turns):
    workload, stopped = Simulated(), 0
    for turn, first, second in turns:
        workload.reserve(first)
        if turn == "retry":
            workload.evict(second, reason="AdmissionCheck")
        elif turn == "preempt":
            workload.admit().evict(second)
        else:
            stop, resume = (
                (workload.hold, workload.release) if turn == "hold" else (workload.deactivate, workload.reactivate)
            )
            workload.admit(), stop(first), resume(second)
            stopped += second

    found = record(workload, later=7)

    assert (found["stopped_seconds"], found["check_retries"]) == (stopped, [turn[0] for turn in turns].count("retry"))
    assert found["run_seconds"] == sum(run["end"] - run["start"] for run in workload.true_runs)


def test_a_reservation_ends_when_a_run_that_nobody_saw_began():
    workload = Simulated().reserve().admit(20).evict(HOUR)

    record = applied(workload, [1, -1])

    assert ([each.seconds(workload.now) for each in record.reservations], record.run_seconds(workload.now)) == (
        [20],
        HOUR,
    )


def test_checks_that_are_retried_on_two_flavors_in_turn_keep_the_record_small_and_the_sums_exact():
    workload, flavors = Simulated(), {"a100": 10, "h100": 7}
    for _ in range(MOST_PERIODS):
        for flavor, seconds in flavors.items():
            workload.reserve(1).versions.pop()
            workload.status["admission"]["podSetAssignments"][0]["flavors"][GPU] = flavor
            workload.touch().evict(seconds, reason="AdmissionCheck")

    periods = applied(workload).reservations

    assert len(periods) == MOST_PERIODS
    for flavor, seconds in flavors.items():
        reserved = sum(each.seconds(workload.now) for each in periods if each.usage[0].flavor == flavor)
        assert reserved == MOST_PERIODS * seconds


@pytest.mark.parametrize(
    ("why", "words"),
    [
        ("InClusterQueue", "for priority within its queue"),
        ("InCohortReclaimWhileBorrowing", "for priority, as it ran on lent quota"),
        ("InCohortFairSharing", "to reclaim lent quota, for fair sharing"),
        ("SomethingNew", "SomethingNew"),
    ],
)
def test_a_preemption_says_what_it_was_for(why, words):
    assert story(Simulated().admit().evict(5, why=why))[1].endswith(f"uid-urgent, {words}")
