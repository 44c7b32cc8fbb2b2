"""Hours are written once, and belong to the label that applied when they were held."""

import random
from collections import Counter
from copy import deepcopy

import pytest
from msgspec.structs import replace

from kueue_gc.history.output import steps
from kueue_gc.history.records import apply
from kueue_gc.history.records.labels import LabelSource, relabelled, with_labels, without_own_labels
from kueue_gc.history.records.stretches import State, stretches_of, waits_of
from kueue_gc.history.records.version import OwnerReport
from tests.history.records.test_apply import applied
from tests.history.simulated import Simulated, decode
from tests.history.stores import GPU, HOUR, START, at, fill, gpus, ledger, make_record, ran, sql, stored_hours
from tests.history.usage.usage_of import column, usage_of

ADMIN, WORKLOAD, OWNER, NAMESPACE = LabelSource
RUNS = make_record("a/b", ran(0, None, gpus(1)))


def held_by_team(record, until=10):
    hours = Counter()
    for each in stretches_of(record):
        if each.key.state is State.HELD:
            seconds = min(each.ended_at or at(until), at(until)) - each.started_at
            hours[dict(each.key.labels).get("team")] += max(0, seconds) * each.key.usage[0].amount / HOUR
    return +hours


def labelled(record, *seen):
    for hour, source, team in seen:
        record = with_labels(record, {"team": team} if team else {}, source, at(hour))
    return record


@pytest.mark.parametrize(
    ("seen", "hours", "latest"),
    [
        ([(4, NAMESPACE, "a")], {"a": 10}, "a"),
        ([(0, NAMESPACE, "a"), (4, NAMESPACE, "b")], {"a": 4, "b": 6}, "b"),
        ([(0, WORKLOAD, "a"), (4, WORKLOAD, "b"), (9, WORKLOAD, "a")], {"a": 5, "b": 5}, "a"),
        ([(0, NAMESPACE, "a"), (4, NAMESPACE, "b"), (6, OWNER, "c")], {"c": 10}, "c"),
        ([(0, OWNER, "a"), (4, NAMESPACE, "b")], {"a": 10}, "a"),
        ([(0, NAMESPACE, "a"), (4, NAMESPACE, None), (6, NAMESPACE, "b")], {"a": 6, "b": 4}, "b"),
        ([(0, NAMESPACE, "a"), (4, NAMESPACE, "b"), (3, NAMESPACE, "a")], {"a": 4, "b": 6}, "b"),
        ([(0, WORKLOAD, "a"), (4, WORKLOAD, "b"), (3, WORKLOAD, "c")], {"a": 4, "c": 6}, "c"),
    ],
    ids=["first", "changed", "changed-back", "higher", "lower", "removed", "seen-late", "clock-behind"],
)
def test_a_changed_label_applies_from_when_it_was_seen_and_a_first_one_reaches_back(seen, hours, latest):
    record = labelled(RUNS, *seen)
    assert (held_by_team(record), record.labels) == (hours, {"team": latest})
    assert labelled(record, seen[-1]) == record


def test_a_timeline_shows_when_a_label_changed():
    told = steps(labelled(RUNS, (0, NAMESPACE, "a"), (4, NAMESPACE, "b")), at(10))
    assert [(step.at, step.detail) for step in told if step.what == "relabelled"] == [(at(4), "team from a to b")]


def test_a_job_that_may_no_longer_choose_its_label_keeps_it_for_its_past():
    record = without_own_labels(labelled(RUNS, (0, WORKLOAD, "own")), ["team"], at(4))
    assert held_by_team(labelled(record, (5, NAMESPACE, "true"))) == {"own": 4, "true": 6}


def test_a_job_that_keeps_changing_its_own_label_cannot_grow_its_record_without_end(monkeypatch):
    monkeypatch.setattr("kueue_gc.history.records.labels._MOST_CHANGES", 5)
    record = labelled(RUNS, *((hour, WORKLOAD, f"t{hour}") for hour in range(10)))
    assert held_by_team(record) == {"t0": 1, "t1": 1, "t2": 1, "t3": 1, "t4": 1, "t5": 5}


@pytest.mark.parametrize(
    ("team", "since", "until", "overwrite", "hours", "latest"),
    [
        (None, None, None, False, {"new": 10}, "new"),
        (None, 2, 5, False, {"new": 3, None: 7}, None),
        ("old", None, None, False, {"old": 10}, "old"),
        ("old", None, 5, True, {"new": 5, "old": 5}, "old"),
        ("old", 8, 50, True, {"new": 2, "old": 8}, "new"),
        ("old", 11, None, True, {"old": 10}, "old"),
        ("old", None, 0, True, {"old": 10}, "old"),
    ],
)
def test_an_admin_relabels_only_the_time_that_is_named(team, since, until, overwrite, hours, latest):
    ended = labelled(make_record("a/b", ran(0, 10, gpus(1))), (0, NAMESPACE, team))
    record = relabelled(ended, "team", "new", at(since), at(until), overwrite)
    assert (held_by_team(record), record.labels.get("team")) == (hours, latest)
    assert relabelled(record, "team", "new", at(since), at(until), overwrite) == record
    assert (record == ended) == ("new" not in hours)


def test_no_label_from_the_cluster_replaces_an_admins():
    record = relabelled(RUNS, "team", "admins", at(2), at(5), overwrite=False)
    record = labelled(record, (6, NAMESPACE, "a"), (7, WORKLOAD, "b"))
    assert held_by_team(record) == {"admins": 3, "b": 7}


def test_a_namespace_that_changes_hands_leaves_last_months_hours_with_the_team_that_held_them(url):
    record = labelled(make_record("a/b", ran(0, None)), (0, NAMESPACE, "vision"))
    fill(url, [record], recorded=[(at(0), at(1000))])
    with ledger(url) as store:
        loaded = store.load([record.uid], every_run=False)
        store.save([labelled(loaded[record.uid], (800, NAMESPACE, "speech"))], loaded)

    by_month = column(usage_of(url, "month", "label:team", until=1000, now=1000), "hours", GPU)
    in_the_view = "SELECT labels ->> 'team', sum(amount * (ended_at - started_at)) / 3600 FROM allocations GROUP BY 1"
    assert by_month == {("2026-03", "vision"): 5760, ("2026-04", "vision"): 640, ("2026-04", "speech"): 1600}
    assert dict(sql(url, in_the_view)) == {"vision": 6400, "speech": 1600}


class Scene:
    """A Workload to which random things happen, and its record."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.source = chance.choice((WORKLOAD, OWNER, NAMESPACE))
        self.workload, self.is_admitted, self.record = Simulated(f"job-{seed}"), False, None
        self._catch_up()
        self.relabel()

    def _catch_up(self):
        for seen_at, obj in self.workload.versions:
            self.record = apply.with_version(self.record, decode(obj), seen_at, True)
        self.workload.versions.clear()

    def _change(self):
        workload, after = self.workload, self.chance.choice((0, 1, 600, 5000))
        if not self.is_admitted:
            workload.admit(after)
        elif self.chance.random() < 0.4:
            workload.pod_done(after)
            return
        else:
            workload.evict(after, stopping=self.chance.choice((0, 30)))
        self.is_admitted = not self.is_admitted

    def change(self):
        self._change()
        self._catch_up()

    def relabel(self):
        self.workload.wait(self.chance.choice((1, 700)))
        labels, now = {"team": self.chance.choice("abc")}, self.workload.now
        if self.source is WORKLOAD:
            self.workload.object["metadata"]["labels"] = labels
            self.workload.touch()
            self._catch_up()
        elif self.source is OWNER:
            self.record = apply.with_owner(self.record, OwnerReport(labels=labels), now)
        else:
            self.record = with_labels(self.record, labels, NAMESPACE, now)

    def relabel_the_namespace(self):
        self.record = with_labels(self.record, {"team": self.chance.choice("xyz")}, NAMESPACE, self.workload.now)

    def bill_by_namespace(self):
        self.source = NAMESPACE
        self.workload.object["metadata"].pop("labels", None)
        self.record = without_own_labels(self.record, ["team"], self.workload.now)
        self.relabel_the_namespace()

    def go_unrecorded(self):
        known = apply.last_known(self.record, self.workload.now)
        for _ in range(self.chance.randint(1, 6)):
            self._change()
        (now, latest), self.workload.versions = self.workload.versions[-1], []
        self.record = apply.with_version(self.record, decode(latest), now, False, known)

    def finish(self):
        self.workload.finish(900)
        self._catch_up()

    def vanish(self):
        self.record = apply.vanished(self.record, self.workload.now + HOUR, self.workload.now)

    def leave_the_scope(self):
        self.record = apply.unwatched(self.record, self.workload.now)

    def happen(self, count, *events):
        for _ in range(count):
            self.chance.choice(events)()
            yield self.record


def test_nothing_that_happens_after_a_recorded_month_moves_its_hours_between_teams():
    for seed in range(150):
        scene = Scene(seed)
        list(scene.happen(6, scene.change, scene.change, scene.relabel))
        scene.workload.wait(300)
        months_end = (scene.workload.now - START) / HOUR
        closed = pytest.approx(held_by_team(scene.record, months_end))

        later = (scene.change, scene.relabel, scene.relabel_the_namespace, scene.bill_by_namespace, scene.go_unrecorded)
        for record in (
            *scene.happen(6, *later),
            *scene.happen(1, scene.finish, scene.vanish, scene.leave_the_scope),
            *scene.happen(2, scene.relabel_the_namespace),
        ):
            assert held_by_team(record, months_end) == closed, seed


def test_a_record_that_was_saved_change_by_change_has_the_hours_of_one_that_was_saved_once(url, tmp_path):
    scene = Scene(1)
    with ledger(url) as store:
        store.save([scene.record])
        events = (*[scene.change] * 12, scene.relabel, scene.go_unrecorded)
        for step, record in enumerate(scene.happen(90, *events)):
            loaded = store.load([record.uid], every_run=False)
            unloaded = loaded[record.uid].unloaded_runs
            store.save([replace(record, runs=record.runs[unloaded:], unloaded_runs=unloaded)], loaded)
            if step % 10 == 9:
                fill(once := str(tmp_path / "once.db"), [record])
                assert stored_hours(url) == stored_hours(once)
    assert unloaded > 10


def test_a_records_hours_follow_it_to_a_new_cluster_name(url):
    fill(url, [RUNS], "old", recorded=[(at(0), at(1))])
    with ledger(url, "new") as store:
        store.note_recording(at(1), at(2))
        loaded = store.load([RUNS.uid])
        store.save([replace(RUNS, message="changed")], loaded)
    assert sql(url, "SELECT cluster, ended_at FROM allocations") == [("new", at(2))]


def test_pruning_leaves_no_trace_of_a_namespace_among_the_hours(url):
    fill(url, [make_record("gone/b", ran(1, 2)), make_record("stays/b", ran(1, None))])
    with ledger(url) as store:
        assert store.prune(at(10)) == 1
    assert sql(url, "SELECT DISTINCT namespace FROM stretch_keys") == [("stays",)]


def test_a_daemon_that_prunes_every_minute_searches_for_unused_keys_once_an_hour(url):
    fill(url, [make_record(f"{name}/b", ran(0, end)) for name, end in (("a", 1), ("b", 1.5), ("c", 2))])
    left = []
    with ledger(url) as store:
        for hour in (2.25, 2.75, 3.25):
            assert store.prune(at(hour)) == 1
            left.append("".join(sorted(name for (name,) in sql(url, "SELECT DISTINCT namespace FROM stretch_keys"))))
    assert left == ["bc", "bc", ""]


def test_the_time_before_the_first_admission_is_a_wait_except_while_the_workload_was_stopped():
    workload = Simulated().hold(10).release(20)
    assert [(each.started_at - START, each.ended_at) for each in waits_of(applied(workload))] == [
        (0, START + 10), (30, None),
    ]  # fmt: skip
    waits = waits_of(applied(workload.admit(5).evict(5).admit(5)))
    assert [(each.ended_at - START, each.first_admitted_at - START) for each in waits] == [(10, 35), (35, 35)]


@pytest.mark.parametrize("seen_live", [True, False])
@pytest.mark.parametrize(
    ("then", "runs"),
    [
        (lambda job: job.finish(100), [(15, 115, "Finished")]),
        (lambda job: job.admit(40).finish(60), [(15, 115, "Finished")]),
        (lambda job: job.evict(100).release(5).release(5), [(15, 115, "Preempted")]),
        (lambda job: job.evict(100).admit(5).finish(10), [(15, 115, "Preempted"), (120, 130, "Finished")]),
    ],
    ids=["never-admitted", "admitted-late", "evicted", "admitted-again"],
)
def test_a_job_that_runs_on_a_multikueue_worker_has_hours_while_another_check_is_pending(then, runs, seen_live):
    record = None
    for seen_at, obj in then(Simulated().reserve(10).start_on_a_worker(5)).versions:
        record = apply.with_version(record, decode(obj), seen_at, seen_live)
    assert [(run.admitted_at - START, run.ended_at - START, run.ended_by) for run in record.runs] == runs
    first = record.runs[0]
    assert (first.delegated_to, first.estimated, first.reserved_at, record.reservations) == (
        "east",
        True,
        START + 10,
        (),
    )


def test_such_a_job_counts_once_whether_or_not_its_worker_is_recorded(url):
    manager = applied(Simulated().reserve().start_on_a_worker().finish(HOUR))
    fill(url, [manager], recorded=[(at(0), at(100))])
    assert column(usage_of(url, "cluster"), "hours", GPU) == {"prod": 4}
    copy = replace(applied(Simulated().admit().finish(HOUR)), uid="copy", worker_copy=True)
    fill(url, [copy], "east", recorded=[(at(0), at(100))])
    assert column(usage_of(url, "cluster"), "hours", GPU) == {"east": 4}
    assert sql(url, "SELECT cluster FROM allocations") == [("east",)]


def test_a_multikueue_job_whose_checks_are_all_ready_begins_when_it_is_admitted():
    workload = Simulated().reserve(10).start_on_a_worker(5)
    ready = deepcopy(workload.object)
    ready["status"]["admissionChecks"][1]["state"] = "Ready"
    assert apply.with_version(None, decode(ready), workload.now, True).runs == ()
