"""Which process may change the records of a name. test_who_may_write.py shows the same with real commands."""

import pytest

from tests.history.recording.process import WORKLOADS
from tests.history.recording.sweeps import Batch
from tests.history.simulated import Simulated
from tests.history.stores import DAY, START, sql

DAEMON, ARMED, DRY = {}, {"watching": False}, {"watching": False, "dryRun": True}
ROLES, ELSEWHERE = {"cluster_uid": None}, {"cluster_uid": "other-uid"}


def stored_uid(process):
    return [uid for (uid,) in sql(process.path, "select uid from clusters where uid is not null")]


@pytest.mark.parametrize(
    ("writer", "expected"),
    [
        (DAEMON, "records"),
        (ARMED, "records"),
        (DRY, "records"),
        (DAEMON | ELSEWHERE, "fails"),
        (ARMED | ELSEWHERE, "fails"),
        (DRY | ELSEWHERE, "fails"),
        (DAEMON | ROLES, "records"),
        (ARMED | ROLES, "fails"),
        (DRY | ROLES, "fails"),
    ],
    ids=str,
)
def test_a_name_with_a_uid_belongs_to_that_cluster(start, writer, expected):
    old, new = Simulated("old").admit(), Simulated("new")
    start().lists(old)
    process = start(now=START + 100, **writer)
    process.lists(new)

    assert (outcome(process, old, new), stored_uid(process)) == (expected, ["prod-uid"])


def outcome(process, old, new):
    changed = (process.record(new) is not None, process.record(old).removed_at is not None)
    if any(changed):
        return "records"
    return "fails" if process.recorder.failure else "writes nothing"


@pytest.mark.parametrize(
    ("writer", "has_the_workload", "after", "expected", "binds"),
    [
        (DAEMON, True, 100, "records", True),
        (ARMED, True, 100, "records", True),
        (DRY, True, 100, "records", False),
        (DAEMON, False, 100, "fails", False),
        (ARMED, False, 100, "fails", False),
        (DRY, False, 100, "writes nothing", False),
        (DAEMON, False, 8 * DAY, "records", True),
        (DRY, False, 8 * DAY, "writes nothing", False),
        (DAEMON | ROLES, True, 10, "records", False),
        (DAEMON | ROLES, False, 10, "fails", False),
        (DAEMON | ROLES, False, 100, "records", False),
        (ARMED | ROLES, False, 100, "records", False),
    ],
    ids=str,
)
def test_a_name_without_a_uid_is_judged_by_its_workloads(start, writer, has_the_workload, after, expected, binds):
    old, new, migrated = Simulated("old").admit(), Simulated("new"), start()
    migrated.lists(old)
    migrated.until(5)
    sql(migrated.path, "delete from clusters")
    existing = [old] * has_the_workload
    process = start(now=START + after, existing=existing, **writer)
    process.lists(new, *existing)

    assert (outcome(process, old, new), stored_uid(process)) == (expected, ["prod-uid"] * binds)


def test_a_daemon_stops_when_its_cluster_is_rebuilt_and_goes_on_once_the_name_is_adopted(start):
    old, new, process = Simulated("old").admit(), Simulated("new"), start()
    process.lists(old)
    process.cluster_uid, process.now = "rebuilt-uid", START + 100
    process.lists(new)
    assert (outcome(process, old, new), "kueue-gc store adopt" in process.recorder.failure) == ("fails", True)

    sql(process.path, "update clusters set uid = 'rebuilt-uid'")
    process.until(110)
    assert (outcome(process, old, new), process.recorder.failure) == ("records", None)


@pytest.mark.parametrize("writer", [ARMED, DRY], ids=str)
def test_a_run_beside_a_daemon_records_only_what_it_deletes(start, writer):
    running, due, other = Simulated("running").admit(), Simulated("due").finish(), Simulated("other")
    start().lists(running)
    once = start(now=START + 10, **writer)
    once.lists(due, other)
    if writer is ARMED:
        batch = Batch(once, due)
        assert batch.begin(due) is None
        batch.finish(due, confirmed=True)
        once.recorder.commit()
        assert once.record(due).removed_by == "kueue-gc"

    assert (bool(once.record(due)), once.record(other), once.record(running).outcome) == (
        writer is ARMED,
        None,
        "running",
    )
    assert once.periods() == [(0, 0)]


@pytest.mark.parametrize(("after", "unwatched_since", "periods"), [(900, None, 1), (2 * DAY, START + 60, 2)])
def test_a_narrower_run_leaves_other_namespaces_alone_until_nobody_has_recorded_them_for_a_day(
    start, after, unwatched_since, periods
):
    workload, daemon = Simulated().admit(), start()
    daemon.lists(workload)
    daemon.until(60)
    once = start(now=START + after, scope={"namespaces": ["other"]}, **DRY)
    once.lists(query=once.queries.workloads(WORKLOADS, "other"))

    assert (once.record(workload).unwatched_since, len(once.periods())) == (unwatched_since, periods)


@pytest.mark.parametrize(
    ("config", "waits"), [({}, False), ({"scope": {"excludeNamespaces": ["ml"]}}, True), ({"labels": ["team"]}, True)]
)
def test_a_second_daemon_that_would_undo_the_work_of_the_first_waits_until_that_has_stopped(start, config, waits):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    second = start(takes_over=False, **config)
    for seconds in (10, 50):
        first.until(seconds)
        second.now = first.now
        second.lists(workload)
        assert (bool(second.recorder.failure), first.record(workload).outcome) == (waits, "running")

    second.until(90)
    assert second.recorder.failure is None


@pytest.mark.parametrize("own_keys", [[], ["team"]])
def test_a_run_takes_its_labels_as_the_daemon_does_while_that_is_down(start, own_keys):
    start(history={"namespaceLabels": ["team"]}).lists()
    workload, once = Simulated(labels={"team": "cheap"}).finish(), start(now=START + 900, labels=own_keys, **ARMED)
    once.namespaces["ml"] = {"team": "vision"}
    once.lists(workload)

    assert once.record(workload).labels == {"team": "vision"}


@pytest.mark.parametrize(
    ("writer", "keep", "after_days", "is_pruned", "stored_days"),
    [
        (DAEMON, "1d", 20, False, 30),
        (DAEMON, "1d", 31, True, 30),
        (DAEMON, "60d", 31, False, 60),
        (ARMED, "1d", 20, False, 30),
        (ARMED, "1d", 31, True, 30),
        (ARMED, "60d", 31, False, 30),
        (DRY, "1d", 31, False, 30),
    ],
    ids=str,
)
def test_a_writer_prunes_by_the_longer_of_its_own_keep_and_the_stored_one(
    start, writer, keep, after_days, is_pruned, stored_days
):
    gone, first = Simulated().finish(), start(history={"keep": "30d"})
    first.lists(gone)
    first.watches(gone.touch(), deleted=True)
    process = start(now=START + after_days * DAY, history={"keep": keep}, **writer)
    process.lists()
    process.recorder.prune(0)

    assert process.record(gone) is None if is_pruned else process.record(gone)
    assert sql(process.path, "select keep from clusters") == [(stored_days * DAY,)]


def test_a_run_neither_sets_nor_applies_a_keep_while_the_daemon_is_being_upgraded(start):
    gone, daemon = Simulated().finish(), start(history={"keep": "never"})
    daemon.lists(gone)
    daemon.watches(gone.touch(), deleted=True)
    daemon.until(10 * DAY)
    sql(daemon.path, "delete from clusters")
    once = start(now=START + 10 * DAY + 100, history={"keep": "1d"}, **ARMED)
    once.lists()
    once.recorder.prune(0)

    assert (bool(once.record(gone)), sql(once.path, "select keep from clusters")) == (True, [(None,)])
