"""The soak's judge sees each thing that it is there to count."""

import pytest

from tests.lab.audit_log import Seen
from tests.lab.objects import KUEUE, status_condition
from tests.tools.soak import hours, judge, removers

JOB = {"metadata": {"uid": "job", "generation": 2}}


def record(free_at=None, **fields):
    return judge.Record("a", "train", "some fate", "job", "job-train", "workload", free_at, 2, {"pod"}, **fields)


def request(verb="delete", resource="workloads", name="job-train", code=200):
    return Seen("kueue-gc", verb, resource, None, "a", name, "/", code, received=100, answered=102)


def part(uid):
    return {"metadata": {"uid": uid, "labels": {"controller-uid": "job", f"{KUEUE}/job-uid": "job"}}}


@pytest.mark.parametrize(
    ("free_at", "seen", "deleted", "wrong"),
    [
        (99, request(), 1, 0),
        (101, request(), 1, 1),
        (None, request(), 1, 1),
        (None, request(code=409), 0, 0),
        (None, request(code=504), 0, 1),
        (None, request("get"), 0, 0),
        (None, request("patch"), 0, 1),
        (99, request(name="another"), 1, 1),
        (99, request(resource="jobs"), 0, 1),
    ],
)
def test_a_write_is_wrong_unless_it_is_to_a_workload_that_was_garbage_by_then(free_at, seen, deleted, wrong):
    assert tuple(map(len, judge.writes([record(free_at)], [seen]))) == (deleted, wrong)


@pytest.mark.parametrize(
    ("kept", "job", "pod", "workloads", "trouble"),
    [
        (record(), JOB, "pod", ["workload"], None),
        (record(99), JOB, "pod", [], None),
        (record(), JOB, "pod", [], "its Workload is gone"),
        (record(99), JOB, "pod", ["another"], "it has a new Workload"),
        (record(), JOB, "another", ["workload"], "it lost 1 pod(s) and gained 1"),
        (record(), {"metadata": {"uid": "job", "generation": 4}}, "pod", ["workload"], "the Job changed"),
        (record(troubles=["seen earlier"]), JOB, "pod", ["workload"], "seen earlier"),
    ],
)
def test_a_job_is_disturbed_if_it_is_not_as_the_soak_left_it(kept, job, pod, workloads, trouble):
    lines = judge.disturbed([kept], [job], [part(pod)], map(part, workloads))
    assert lines == ([f"{kept}: {trouble}"] if trouble else [])


@pytest.mark.parametrize(
    ("free_at", "workloads", "count"), [(99, ["workload"], 1), (99, [], 0), (None, ["workload"], 0)]
)
def test_only_garbage_that_is_still_there_is_left_behind(free_at, workloads, count):
    assert len(judge.left_behind([record(free_at)], map(part, workloads))) == count


KEY = ("a", "job-train")


def entry(removed_by, certain):
    return {"namespace": "a", "name": "job-train", "removed_by": removed_by, "removed_by_certain": certain}


@pytest.mark.parametrize(("records", "wrong"), [(0, 1), (1, 0), (2, 1)])
def test_a_deleted_workload_needs_exactly_one_record(records, wrong):
    assert len(removers.without_one_record({KEY}, [entry("kueue-gc", True)] * records)) == wrong


@pytest.mark.parametrize(
    ("seen", "excused", "said", "wrong", "in_doubt"),
    [
        (request(), False, entry("kueue-gc", True), 0, 0),
        (request("patch"), False, entry("kueue-gc", True), 0, 0),
        (request(), True, entry("other", True), 1, 0),
        (request(), True, entry(None, None), 1, 0),
        (request(), True, entry("kueue-gc", False), 0, 1),
        (request(), False, entry("kueue-gc", False), 1, 1),
        (request(code=404), False, entry("other", True), 0, 0),
        (request(code=409), False, entry(None, None), 0, 0),
        (request(code=404), True, entry("kueue-gc", True), 1, 0),
        (request(code=404), True, entry("kueue-gc", False), 0, 1),
        (request("get"), False, entry("kueue-gc", False), 1, 1),
    ],
)
def test_removed_by_is_checked_in_both_directions_and_doubt_needs_a_cause(seen, excused, said, wrong, in_doubt):
    lines = removers.wrong_removers(removers.written_to([seen]), {KEY} if excused else set(), [said])
    assert (len(lines), len(removers.in_doubt([said]))) == (wrong, in_doubt)


@pytest.mark.parametrize(
    ("free_at", "gone_at", "store_away_since", "caught"),
    [(90, 99, 100, True), (90, 200, 100, True), (101, 200, 100, False), (10, 50, 100, False), (10, 50, 55, True)],
)
def test_a_kill_excuses_doubt_only_about_what_was_garbage_at_the_time(free_at, gone_at, store_away_since, caught):
    kills = [removers.Kill(100, store_away_since)]
    assert bool(removers.caught_by_a_kill([record(free_at)], {"workload": gone_at}, kills)) == caught


def test_the_meter_sums_runs_that_ended_and_those_that_last():
    meter, midnight = hours.Meter(), 1767225600
    for uid, admitted, hour in (("a", True, 0), ("a", False, 2), ("a", True, 3), ("b", True, 9)):
        status = {"conditions": [status_condition("Admitted", admitted, at=f"2026-01-01T0{hour}:00:00Z")]}
        meter.see(
            {"type": "MODIFIED", "object": {"metadata": {"uid": uid, "namespace": "ml"}, "status": status}}, now=None
        )

    assert meter.cpu_hours(midnight + 10 * 3600) == 2 + 7 + 1
    assert [len(hours.hours_that_differ(10, recorded)) for recorded in (9.8, 9.95, 10.05, 10.2)] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("recorded", "problems"),
    [
        ({"old": 100, "new": 200}, 0),
        ({"old": 110, "new": 190}, 0),
        ({"new": 300}, 2),
        ({"old": 300}, 2),
        ({"old": 90, "new": 210}, 2),
        ({"old": 100, "new": 190, None: 10}, 1),
    ],
    ids=["exact", "seen late", "the past moved", "never seen", "seen early", "no team"],
)
def test_hours_must_go_to_the_team_that_had_the_namespace_then(recorded, problems):
    meter, teams = hours.Meter(), hours.Teams()
    meter.runs, meter.namespace_of = {"uid": {1000: None}}, {"uid": "ml"}
    teams.note("ml", "old", 900)
    teams.note("ml", "new", 1100)

    assert len(hours.teams_that_differ(meter, teams, recorded, 1300)[0]) == problems


@pytest.mark.parametrize(("moved", "problems"), [(10, 0), (20, 2)])
def test_only_a_workload_that_began_just_before_a_new_label_may_have_it_from_its_start(moved, problems):
    meter, teams = hours.Meter(), hours.Teams()
    meter.runs, meter.namespace_of = {"early": {1000: None}, "late": {1090: None}}, {"early": "ml", "late": "ml"}
    teams.note("ml", "old", 900)
    teams.note("ml", "new", 1100)

    assert len(hours.teams_that_differ(meter, teams, {"old": 110 - moved, "new": 400 + moved}, 1300)[0]) == problems
