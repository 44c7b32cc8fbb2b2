"""Applying versions: on a real watch, on cases one by one, and on any Workload with any of its versions missed."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kueue_gc.core.durations import format_time, parse_time
from kueue_gc.history.records import apply
from kueue_gc.history.records.labels import LabelSource, with_labels
from kueue_gc.history.records.record import Amount, RecordOutcome, RemovedBy
from kueue_gc.history.records.version import OwnerReport
from tests.history.simulated import Simulated, decode, gpu_seconds, in_v1beta1
from tests.history.stores import GPU, START

SUCCEEDED, FAILED, CANCELLED, UNKNOWN = map(RecordOutcome, ("succeeded", "failed", "cancelled", "unknown"))


@pytest.fixture(scope="module", params=[lambda obj: obj, in_v1beta1], ids=["v1beta2", "v1beta1"])
def watched(request):
    records = {}
    for line in (Path(__file__).parents[2] / "data" / "lives.jsonl").read_text().splitlines():
        event = json.loads(line)
        version, at = decode(request.param(event["object"])), parse_time(event["seen_at"])
        name = version.owners[0].name
        records[name] = apply.with_version(records.get(name), version, at, seen_live=True)
        if event["type"] == "DELETED":
            records[name] = apply.removed(records[name], at, seen_live=True)
    return records


def test_a_job_that_was_preempted_twice_has_three_runs_and_its_preemptors(watched):
    victim = watched["victim"]

    assert [(run.seconds(0), run.ended_by, run.preemptor_uid) for run in victim.runs] == [
        (4, "Preempted", watched["urgent-1"].uid),
        (13, "Preempted", watched["urgent-2"].uid),
        (4, "Finished", None),
    ]
    assert [gpu_seconds(run) for run in victim.runs] == [16, 52, 16]
    assert (victim.wait_seconds(0), victim.evictions, victim.outcome) == (12, {"Preempted": 2}, SUCCEEDED)
    assert format_time(victim.runs[1].ended_at) == "2026-12-25T18:56:59Z"


def test_jobs_that_were_deleted_at_once_succeeded_or_are_unknown_and_never_failed(watched):
    records = [watched[f"ttl0-{n}"] for n in range(5)]

    assert [record.outcome for record in records] == [SUCCEEDED] * 3 + [UNKNOWN] * 2
    assert {(len(record.runs), gpu_seconds(record.runs[0]), record.removed_by) for record in records} == {
        (1, 10, RemovedBy.OTHER)
    }
    assert {apply.with_owner(record, OwnerReport(SUCCEEDED), 0).outcome for record in records} == {SUCCEEDED}


def test_a_job_that_was_deleted_while_it_ran_is_cancelled(watched):
    record = watched["cancelled"]
    assert (record.outcome, record.run_seconds(0), record.runs[0].ended_by) == (CANCELLED, 2, "Deleted")


def test_a_run_holds_less_as_its_pods_finish(watched):
    (run,) = watched["shrinks"].runs
    held = [
        (end - start, each.amount) for start, end, usage in run.stretches() for each in usage if each.resource == GPU
    ]
    assert held == [(4, 3), (3, 2), (3, 1)]


def test_nothing_of_a_whole_watch_is_estimated(watched):
    assert not any(run.estimated for record in watched.values() for run in record.runs)


def applied(workload, seen=None, spelling=lambda obj: obj):
    """Of the versions with these numbers. One that follows a gap was not seen live, as only a list can bring it."""
    count = len(workload.versions)
    record, previous = None, -1
    for number in sorted({each % count for each in (range(count) if seen is None else seen)}):
        at, obj = workload.versions[number]
        record, previous = apply.with_version(record, decode(spelling(obj)), at, number == previous + 1), number
    return record


def runs_of(record):
    return [(run.admitted_at - START, run.ended_at and run.ended_at - START, run.estimated) for run in record.runs]


@pytest.mark.parametrize("spelling", [lambda obj: obj, in_v1beta1])
def test_time_that_kueue_counted_and_nobody_saw_is_an_estimated_run_before_the_next_known_one(spelling):
    workload = Simulated().admit(10).evict(30).admit(100, pods=2).finish(5)

    record = applied(workload, [-1], spelling)

    assert runs_of(record) == [(110, 140, True), (140, 145, False)]
    assert record.runs[0].usage == (Amount(GPU, None, 2),)
    assert (record.run_seconds(0), record.wait_seconds(0), record.evictions) == (35, 110, {"Preempted": 1})


def test_an_unseen_run_takes_the_amounts_of_a_run_that_comes_later():
    workload = Simulated().admit(10).evict(30).admit(100, pods=2)

    assert [(run.usage, run.preemptor_uid) for run in applied(workload, [3]).runs] == [
        ((Amount(GPU, None, 4),), "uid-urgent")
    ]
    assert applied(workload, [3, 4]).runs[0].usage == (Amount(GPU, None, 2),)


def test_a_run_whose_end_was_missed_gets_its_length_from_kueues_sum():
    record = applied(Simulated().admit(10).evict(30).admit(100).finish(5), [0, 1, -1])

    assert runs_of(record) == [(10, 40, True), (140, 145, False)]
    assert record.runs[0].ended_by == "Preempted"


def test_a_sum_that_kueue_cleared_invents_no_run_and_hides_none():
    workload = Simulated().admit().evict(100).admit(10)
    del workload.status["accumulatedPastExecutionTimeSeconds"]
    workload.touch().evict(50).admit(10).evict(20).admit(10)

    assert runs_of(applied(workload, [*range(8), -1])) == [
        (0, 100, False),
        (110, 160, False),
        (180, 200, True),
        (200, None, False),
    ]


def test_a_kueue_that_keeps_no_sums_still_gives_its_runs_and_evictions():
    def without_sums(obj):
        return obj | {"status": {key: obj["status"][key] for key in obj["status"].keys() & {"conditions", "admission"}}}

    record = applied(Simulated().admit().evict(30).admit(10).finish(5), spelling=without_sums)

    assert (runs_of(record), record.evictions) == ([(0, 30, False), (40, 45, False)], {"Preempted": 1})


def test_pods_that_were_done_before_an_admission_are_not_taken_off_it_again():
    record = applied(Simulated(pods=4).admit().pod_done(10).evict(10).admit(10).finish(10))
    assert [gpu_seconds(run) for run in record.runs] == [4 * 10 + 3 * 10, 3 * 10]


def test_after_a_restore_the_clusters_account_replaces_ours_and_is_estimated():
    workload = Simulated().admit(10).evict(30).admit(100).finish(5)

    record = apply.with_version(applied(workload), decode(workload.versions[1][1]), START + 500, seen_live=False)

    assert (runs_of(record), record.outcome, record.ended_at) == ([(10, None, True)], RecordOutcome.RUNNING, None)


def test_one_that_vanished_ends_when_it_was_last_known_and_is_reopened_if_it_is_seen_again():
    running = applied(Simulated().admit(10))

    record = apply.vanished(running, START + 900, recorded_until=START + 70)

    assert (runs_of(record), record.outcome, record.removed_at) == ([(10, 70, True)], UNKNOWN, START + 900)
    assert apply.seen_again(record) == running


def test_one_that_had_finished_loses_nothing_by_vanishing():
    record = apply.vanished(applied(Simulated().admit(10).finish(5)), START + 900, START + 70)
    assert (runs_of(record), record.outcome) == ([(10, 15, False)], SUCCEEDED)


@pytest.mark.parametrize(("seen_live", "estimated"), [(True, False), (False, True)])
def test_a_delete_without_a_time_of_its_own_is_measured_only_if_it_was_seen_at_once(seen_live, estimated):
    record = apply.removed(applied(Simulated().admit(10)), START + 50.5, seen_live)
    assert (runs_of(record), record.outcome) == ([(10, 50, estimated)], CANCELLED)


@pytest.mark.parametrize(
    ("reason", "owner", "owner_ended", "outcome"),
    [
        ("Succeeded", FAILED, 20, FAILED),
        ("Succeeded", CANCELLED, None, SUCCEEDED),
        ("FailedToStart", SUCCEEDED, 500, SUCCEEDED),
        ("JobFinished", None, None, UNKNOWN),
        ("JobFinished", FAILED, 20, FAILED),
        ("OwnerNotFound", CANCELLED, None, CANCELLED),
        ("WorkloadSliceReplaced", SUCCEEDED, 500, RecordOutcome.REPLACED),
        (None, SUCCEEDED, 20, SUCCEEDED),
        (None, SUCCEEDED, 500, CANCELLED),  # the Job started again under another Workload
    ],
)
def test_the_owners_word_beats_the_conditions_whichever_comes_first(reason, owner, owner_ended, outcome):
    workload = Simulated().admit(10)
    running = applied(workload)
    at, last = (workload.finish(10, reason) if reason else workload.terminate(10)).versions[-1]
    report = OwnerReport(owner, owner_ended and START + owner_ended)

    assert apply.with_owner(apply.with_version(running, decode(last), at, True), report, at).outcome is outcome
    assert apply.with_version(apply.with_owner(running, report, at), decode(last), at, True).outcome is outcome


@pytest.mark.parametrize(
    ("pods", "outcome"),
    [
        ([SUCCEEDED, SUCCEEDED], SUCCEEDED),
        ([SUCCEEDED, FAILED], FAILED),
        ([SUCCEEDED, FAILED, SUCCEEDED], SUCCEEDED),  # the one that failed was replaced
        ([None, FAILED], SUCCEEDED),
    ],
)
def test_a_pod_group_failed_if_a_pod_did_and_was_not_replaced_and_that_verdict_stays(pods, outcome):
    reports = [each and OwnerReport(each, group_size=2) for each in pods]

    record = apply.with_pod_group(applied(Simulated().admit().finish(10)), reports, 0)

    assert record.outcome is outcome
    assert apply.with_pod_group(record, reports[:2], 0).outcome is outcome


@given(st.permutations(list(LabelSource)))
def test_a_label_is_the_workloads_else_the_owners_else_the_namespaces_in_any_order(order):
    record = applied(Simulated())
    for source in order:
        record = with_labels(record, dict.fromkeys("abc"[: source + 1], source.name), source, 0)
    assert record.labels == {"a": "WORKLOAD", "b": "OWNER", "c": "NAMESPACE"}


def test_a_namespace_that_changes_hands_keeps_only_the_jobs_that_have_not_ended():
    def team_after_the_change(workload):
        record = with_labels(applied(workload), {"team": "old"}, LabelSource.NAMESPACE, 0)
        return with_labels(record, {"team": "new"}, LabelSource.NAMESPACE, 1).labels["team"]

    assert [team_after_the_change(each) for each in (Simulated().admit(), Simulated().finish())] == ["new", "old"]


def test_variants_and_the_two_sides_of_multikueue_are_marked_so_that_they_count_once():
    parent = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "name": "parent", "uid": "p"}
    manager, old_manager = Simulated(), Simulated()
    manager.status["clusterName"] = "east"
    old_manager.status["admissionChecks"] = [{"name": "mk", "message": 'The workload got reservation on "west"'}]

    assert applied(Simulated(ownerReferences=[parent])).variant
    assert applied(Simulated(labels={"kueue.x-k8s.io/multikueue-origin": "hub"})).worker_copy
    assert [applied(each.admit()).runs[0].delegated_to for each in (manager, old_manager)] == ["east", "west"]


SECONDS = st.sampled_from([0, 1, 2, 7, 60, 3600])


@st.composite
def any_life(draw):
    workload = Simulated()
    for is_last in [*[False] * draw(st.integers(0, 3)), True]:
        workload.admit(draw(SECONDS), draw(st.sampled_from([None, 1])))
        for _ in range(draw(st.integers(0, 2))):
            workload.pod_done(draw(SECONDS))
        if not is_last:
            workload.evict(draw(SECONDS), stopping=draw(SECONDS))
    draw(st.sampled_from([workload.finish, workload.terminate, workload.evict]))(draw(SECONDS))
    return workload


@st.composite
def any_life_with_gaps(draw):
    workload = draw(any_life())
    return workload, [number for number in range(len(workload.versions)) if draw(st.booleans())] + [-1]


def measured(record):
    return [
        {"start": run.admitted_at, "end": run.ended_at, "gpu_seconds": gpu_seconds(run)}
        for run in record.runs
        if not run.estimated
    ]


@given(any_life())
def test_a_life_that_was_seen_whole_is_exact_in_both_api_versions(workload):
    assert measured(applied(workload)) == workload.true_runs
    assert applied(workload, spelling=in_v1beta1) == applied(workload)


@given(any_life_with_gaps(), st.booleans())
def test_seeing_the_same_thing_twice_changes_nothing(case, seen_live):
    workload, seen = case
    for count in range(1, len(seen) + 1):
        record, (at, obj) = applied(workload, seen[:count]), workload.versions[seen[count - 1]]
        assert apply.with_version(record, decode(obj), at + 99, seen_live) == record
        touched = obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}}
        assert apply.with_version(record, decode(touched), at + 99, seen_live).runs == record.runs


@given(any_life(), st.lists(st.integers(0, 99), max_size=8))
def test_runs_never_overlap_in_whatever_order_the_versions_come(workload, order):
    record = None
    for step, number in enumerate(order):
        _, obj = workload.versions[number % len(workload.versions)]
        record = apply.with_version(record, decode(obj), workload.now + step, seen_live=False)
        assert all(
            run.ended_at is not None and run.ended_at <= after.admitted_at for run, after in pairwise(record.runs)
        )
        assert all(run.admitted_at <= run.ended_at for run in record.runs if run.ended_at)


@given(any_life_with_gaps())
@example((Simulated().admit().evict().admit(1).evict(), [2, -1]))  # the sum is within its rounding, the count is not
def test_missing_versions_may_make_a_run_estimated_but_never_silently_wrong(case):
    workload, seen = case
    record = applied(workload, seen)

    assert all(run in workload.true_runs for run in measured(record))
    assert record.run_seconds(0) == sum(run["end"] - run["start"] for run in workload.true_runs)
    assert all(run.ended_at <= after.admitted_at for run, after in pairwise(record.runs))
