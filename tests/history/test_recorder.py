"""The recorder on a real SQLite store, told by hand what lists and watches bring. It has no thread here."""

import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.queries import NAMESPACE_QUERY, Queries
from kueue_gc.config.load import load_settings
from kueue_gc.config.policy import to_policy
from kueue_gc.core.decision import Reason
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.records import JOB
from kueue_gc.history.lives.life import LifeOutcome, RemovedBy
from kueue_gc.history.recording.keeper import WatchKeeper
from kueue_gc.history.recording.news import Backlog, DeleteAccepted
from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.writer import StoreLedger
from kueue_gc.sweep.brakes.brake import Brakes, HeldBackError, SupersededError
from kueue_gc.sweep.brakes.history import HistoryBrake
from tests.history.simulated import KUEUE, Simulated, gpu_seconds, raw
from tests.history.stores import DAY, START, sql
from tests.lab import objects

WORKLOADS = Resource(KUEUE, "v1beta2", "workloads", True)
JOBS = Resource("batch", "v1", "jobs", True)


class Process:
    """One life of a daemon."""

    def __init__(self, path, now=START, capacity=1000, only=(), leader=True, watching=True, **config):
        self.path, self.now, self.written, self.leader = path, now, 0, leader
        history = {"url": str(path), "labels": config.pop("labels", []), "keep": "30d"}
        settings = load_settings(None, {}, {"history": history, **config})
        policy = to_policy(settings, only)
        self.queries = Queries(SimpleNamespace(resource=lambda kind: JOBS), policy)
        self.workloads, self.jobs = self.queries.workloads(WORKLOADS, ""), self.queries.owners(JOB, "")
        self.store = StoreLedger(Database(lambda: str(path), writer=True), None)
        client = SimpleNamespace(clock=SimpleNamespace(now=lambda: self.now), without_retries=lambda: None)
        hooks = RecorderHooks(lambda: self.leader, self._count)
        self.backlog = Backlog(capacity)
        self.recorder = Recorder(lambda: self.store, settings, policy, client, hooks, watching, self.backlog)
        self.intake = self.recorder.intake

    def _count(self, records):
        self.written += records

    def lists(self, *found, query=None, complete=True):
        query = query or self.workloads
        self.intake.list_began(query)
        for each in found:
            self.intake.saw(query, raw(getattr(each, "object", each)))
        if complete:
            self.intake.list_ended(query)
        self.recorder.commit()

    def watches(self, workload, since=-1, deleted=False):
        for at, obj in workload.versions[since:]:
            self.now = max(self.now, at)
            (self.intake.deleted if deleted else self.intake.saw)(self.workloads, raw(obj))
        self.recorder.commit()

    def until(self, seconds):
        self.now = START + seconds
        self.recorder.commit()

    def life(self, workload):
        return self.store.load([workload.uid]).get(workload.uid)

    def break_store(self):
        sql(self.path, "alter table runs rename to away")

    def mend_store(self):
        sql(self.path, "alter table away rename to runs")

    def periods(self):
        rows = sql(self.path, "select started_at, ended_at from recordings order by 1")
        return [(since - START, until - START) for since, until in rows]


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "history.db"
    with closing(StoreLedger(Database(lambda: str(path), writer=True), None)) as store:
        store.recorded_until()
    return path


@pytest.fixture
def start(tmp_path, empty_store):
    with closing(sqlite3.connect(empty_store)) as source, closing(sqlite3.connect(tmp_path / "history.db")) as copy:
        source.backup(copy)
    started = []

    def start(**options):
        started.append(Process(tmp_path / "history.db", **options))
        return started[-1]

    yield start
    for each in started:
        each.store.close()


def job_of(workload, state="succeeded", **options):
    job = objects.job("ml", "job", state, **options)
    job["metadata"]["uid"] = workload.job_uid
    return job


def keeper_of(process, *workloads):
    """A keeper whose reads list these once it has asked for that, and the list of its requests."""
    asked = []

    def read():
        if asked:
            process.lists(*workloads)
        return Inventory([])

    return WatchKeeper(process.recorder, read, lambda: asked.append("list again")), asked


def test_a_list_with_nothing_new_writes_nothing_even_after_a_restart(start):
    workloads = [Simulated("done").admit().finish(5), Simulated("running").admit(), Simulated("waiting")]
    first = start()
    first.lists(*workloads)
    first.lists(job_of(workloads[0]), query=first.jobs)
    first.lists(*workloads)
    second = start(now=START + 500)
    second.lists(*workloads)

    assert (first.written, second.written) == (3, 0)


def test_what_a_complete_list_lacks_ends_when_recording_last_did(start):
    workload, first = Simulated().admit(), start()
    first.lists(workload)
    first.until(60)

    second = start(now=START + 900)
    second.lists(complete=False)
    assert second.life(workload).removed_at is None
    second.lists()

    life = second.life(workload)
    assert (life.outcome, life.run_seconds(0), life.runs[0].estimated) == (LifeOutcome.UNKNOWN, 60, True)
    second.until(950)
    second.lists(workload)
    assert (second.life(workload).outcome, second.life(workload).removed_at) == (LifeOutcome.RUNNING, None)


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

    life = second.life(workload)
    assert (life.removed_at, life.unwatched_since) == (None, unwatched_since)


def test_a_workload_that_cannot_be_read_is_not_taken_for_gone(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    workload.status["conditions"] *= 2
    process.lists(workload.touch())

    assert process.life(workload).removed_at is None


def test_an_older_version_is_ignored_from_a_watch_and_believed_from_a_fresh_list(start):
    workload, process = Simulated().admit().finish(5), start(now=START + 10)
    (_, running) = workload.versions[1]
    process.lists(workload)

    process.intake.saw(process.workloads, raw(running))
    process.until(20)
    assert process.life(workload).outcome is LifeOutcome.SUCCEEDED
    process.lists(running)
    assert process.life(workload).outcome is LifeOutcome.RUNNING


def test_only_time_with_a_healthy_watch_counts_as_recorded(start):
    process = start()
    process.lists()
    process.until(60)
    process.intake.watch_broke(process.workloads)
    process.until(200)
    process.intake.watch_alive(process.workloads)
    process.until(300)

    assert process.periods() == [(0, 60), (200, 300)]


def test_a_scope_of_two_namespaces_is_recorded_only_while_both_are_watched(start):
    process = start(scope={"namespaces": ["a", "b"]})
    process.lists(query=process.queries.workloads(WORKLOADS, "a"))
    process.lists()  # the audit's
    process.until(60)
    process.lists(query=process.queries.workloads(WORKLOADS, "b"))
    process.until(100)

    assert process.periods() == [(60, 100)]


def test_a_short_outage_of_the_store_loses_nothing(start):
    process = start()
    process.lists()
    process.break_store()
    workload = Simulated().admit(1).evict(10).admit(5).finish(20)
    process.watches(workload, since=0)
    assert process.recorder.failure

    process.mend_store()
    process.until(100)

    assert [(run.seconds(0), run.estimated) for run in process.life(workload).runs] == [(10, False), (20, False)]
    assert (process.recorder.failure, process.periods()) == (None, [(0, 100)])


def test_in_a_long_outage_the_backlog_stays_bounded_and_a_list_makes_up_for_it_once_the_store_is_back(start):
    process = start(capacity=2)
    workload = Simulated().admit(1).evict(10).admit(5).finish(20)
    keeper, asked = keeper_of(process, workload)
    brake = HistoryBrake(lambda: process.recorder)
    process.lists()
    process.break_store()
    process.watches(workload, since=0)
    keeper.step(lambda: 0)
    assert (len(process.backlog), asked) == (2, [])

    process.mend_store()
    process.until(100)
    assert "catching up" in brake.holding().detail
    keeper.step(lambda: 10)

    assert [(run.seconds(0), run.estimated) for run in process.life(workload).runs] == [(10, True), (20, False)]
    assert (brake.holding(), process.periods()) == (None, [(0, 0), (100, 100)])


def test_a_list_longer_than_the_backlog_waits_for_the_store_instead_of_overflowing(start):
    process, done = start(capacity=3), threading.Event()

    def write():
        while not done.wait(0.001):
            process.recorder.commit()

    writer = threading.Thread(target=write)
    writer.start()
    process.intake.list_began(process.workloads)
    for n in range(20):
        process.intake.saw(process.workloads, raw(Simulated(f"run-{n}").object))
    done.set()
    writer.join()
    process.recorder.commit()

    assert (process.written, process.intake.overflowed.is_set()) == (20, False)


def test_watches_that_keep_breaking_are_mended_ever_more_slowly(start):
    process, reads = start(), []

    def refuse():
        reads.append(second)
        raise ApiError("forbidden", 403)

    keeper = WatchKeeper(process.recorder, refuse, lambda: None)
    for second in range(200):
        keeper.step(lambda: second)  # noqa: B023

    assert reads == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_owners_that_could_not_be_read_are_tried_again_until_they_can(start):
    process, answers = start(), [Inventory([], degraded=True), Inventory([]), Inventory([])]
    process.lists()

    keeper = WatchKeeper(process.recorder, lambda: answers.pop(0), lambda: None)
    for second in range(30):
        keeper.step(lambda: second)  # noqa: B023

    assert len(answers) == 1


@pytest.mark.parametrize("owner_first", [True, False])
def test_the_word_and_labels_of_an_owner_that_is_deleted_at_once_count_whichever_watch_is_faster(start, owner_first):
    workload, process = Simulated().admit(), start(labels=["team"])
    process.lists(objects.namespace("ml", labels={"team": "other"}), query=NAMESPACE_QUERY)
    process.lists(workload)
    process.lists(query=process.jobs)
    job = job_of(workload, labels={"team": "vision"}, terminating=0)

    def owner_goes():
        process.intake.deleted(process.jobs, raw(job))
        process.recorder.commit()

    def workload_goes():
        process.watches(workload.finish(10, "OwnerNotFound"), deleted=True)

    for step in (owner_goes, workload_goes) if owner_first else (workload_goes, owner_goes):
        step()

    assert (process.life(workload).outcome, process.life(workload).labels) == (
        LifeOutcome.SUCCEEDED,
        {"team": "vision"},
    )


def test_a_label_that_a_finished_owner_is_given_later_is_recorded(start):
    workload, process = Simulated().admit().finish(5), start(labels=["team"])
    process.lists(objects.namespace("ml"), query=NAMESPACE_QUERY)
    process.lists(workload)
    process.lists(job_of(workload, "failed"), query=process.jobs)
    process.lists(workload.touch())
    assert process.life(workload).outcome is LifeOutcome.FAILED

    process.intake.saw(process.jobs, raw(job_of(workload, "failed", labels={"team": "vision"})))
    process.recorder.commit()

    assert process.life(workload).labels == {"team": "vision"}


def test_a_namespace_is_recorded_from_when_the_selector_takes_it_in(start):
    workload, process = Simulated().admit(), start(scope={"namespaceSelector": "tier=batch"})
    process.lists(objects.namespace("ml"), query=NAMESPACE_QUERY)
    process.lists(workload)
    assert process.life(workload) is None

    process.intake.saw(NAMESPACE_QUERY, raw(objects.namespace("ml", labels={"tier": "batch"})))
    keeper_of(process, workload)[0].step(lambda: 0)

    assert process.life(workload).outcome is LifeOutcome.RUNNING


def test_a_preemptor_is_named(start):
    victim, urgent, process = Simulated("victim").admit().evict(5), Simulated("urgent"), start()
    process.lists(urgent)
    process.watches(victim, since=0)

    assert process.life(victim).runs[0].preempted_by == "ml/urgent"


@pytest.mark.parametrize("order", [1, -1], ids=["old one first", "new one first"])
@pytest.mark.parametrize("end", [(30, "WorkloadSliceReplaced"), (20, "OutOfSync")], ids=["today", "Kueue 0.17"])
def test_slices_that_overlap_are_counted_once(start, order, end):
    old = Simulated("old", pods=2).admit().finish(*end)
    new = Simulated("new", annotations={f"{KUEUE}/workload-slice-replacement-for": "ml/old"}).admit(20).finish(40)
    process = start(now=START + 100)
    process.lists(complete=False)
    for each in [old, new][::order]:
        process.watches(each)

    assert [gpu_seconds(process.life(each).runs[0]) for each in (old, new)] == [2 * 20, 4 * 40]
    assert process.life(old).outcome is LifeOutcome.REPLACED


def test_only_records_of_workloads_that_went_long_ago_are_pruned(start):
    gone, stays, process = Simulated("gone").finish(), Simulated("stays").finish(), start()
    process.lists(gone, stays)
    process.watches(gone.touch(), deleted=True)

    process.until(29 * DAY)
    assert not process.recorder.prune()
    process.until(31 * DAY)
    assert process.recorder.prune()
    assert (process.life(gone), bool(process.life(stays))) == (None, True)


def test_a_process_that_has_lost_the_lease_writes_nothing(start):
    workload, process = Simulated(), start(leader=False)
    process.lists(workload)
    assert (process.life(workload), process.periods()) == (None, [])


def test_a_process_that_loses_the_lease_does_not_write_the_rest_of_its_backlog(start, monkeypatch):
    monkeypatch.setattr("kueue_gc.history.recording.recorder.BATCH", 1)
    first, second, process = Simulated("first"), Simulated("second"), start()
    before_next_save(process, lambda: setattr(process, "leader", False))
    process.lists(first, second)

    assert (process.life(second), process.periods(), process.recorder.failure) == (None, [], None)


def before_next_save(process, happen):
    def save(*arguments):
        del process.store.save
        happen()
        return process.store.save(*arguments)

    process.store.save = save


@pytest.mark.parametrize("known", [True, False])
def test_a_writer_that_was_held_up_does_not_overwrite_the_record_of_a_deleted_workload(start, known):
    workload, old, new = Simulated(), start(), start(now=START + 100)
    old.lists(*[workload] * known)

    def new_leader_collects_it():
        new.lists(workload.finish(50))
        new.watches(workload.touch(), deleted=True)

    before_next_save(old, new_leader_collects_it)
    old.watches(workload.admit(1))

    life = new.life(workload)
    assert (life.outcome, life.removed_at, old.recorder.failure) == (LifeOutcome.SUCCEEDED, START + 100, None)


def test_a_list_neither_closes_nor_takes_back_what_another_writer_saw_a_moment_after_it_began(start):
    changed, created = Simulated("changed").admit(), Simulated("created")
    daemon, once = start(), start(now=START + 10.2, watching=False)
    daemon.lists(changed)
    once.lists(changed, complete=False)
    once.intake.saw(once.workloads, raw(changed.object))
    daemon.now = START + 10.6
    daemon.watches(changed.finish(10))
    daemon.watches(created)

    once.intake.list_ended(once.workloads)
    once.recorder.commit()

    assert (once.life(changed).outcome, once.life(created).outcome) == (LifeOutcome.SUCCEEDED, LifeOutcome.WAITING)


def test_a_list_does_not_close_a_workload_that_its_watch_brings_before_the_next_commit(start):
    workload, process = Simulated().admit(), start()
    process.intake.list_began(process.workloads)
    process.intake.list_ended(process.workloads)
    process.watches(workload)

    assert (process.life(workload).outcome, process.life(workload).removed_at) == (LifeOutcome.RUNNING, None)


def test_a_store_that_comes_back_from_a_backup_does_not_claim_the_time_that_it_lost(start):
    lost, process = Simulated().admit(), start()
    process.lists(lost)
    process.until(500)
    process.break_store()
    process.watches(Simulated("other"))
    process.mend_store()
    sql(process.path, f"update recordings set ended_at = {START + 60}")

    process.until(600)
    keeper_of(process)[0].step(lambda: 0)
    process.until(700)

    assert (process.periods(), process.life(lost).run_seconds(0)) == ([(0, 60), (600, 700)], 60)


def test_a_record_is_not_pruned_while_the_list_that_reopens_it_waits_in_the_backlog(start):
    workload, first = Simulated().admit().evict(5).admit(5).finish(5), start()
    first.lists()
    first.watches(workload, since=0)
    first.lists()

    second = start(now=START + 31 * DAY)
    second.intake.list_began(second.workloads)
    second.intake.saw(second.workloads, raw(workload.object))
    second.intake.list_ended(second.workloads)
    second.recorder.prune()
    second.recorder.commit()

    assert [run.estimated for run in second.life(workload).runs] == [False, False]


def test_a_slice_is_still_counted_once_if_the_store_refused_it_at_first(start):
    old = Simulated("old", pods=2).admit().finish(30, "WorkloadSliceReplaced")
    new = Simulated("new", annotations={f"{KUEUE}/workload-slice-replacement-for": "ml/old"}).admit(20).finish(40)
    process = start(now=START + 100)
    process.lists(new, complete=False)
    before_next_save(process, process.break_store)
    process.watches(old)
    process.mend_store()
    process.recorder.commit()

    assert process.life(old).run_seconds(0) == 20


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
    assert process.recorder.wants_list.is_set()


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
    process.intake.put(DeleteAccepted("done", "expired", START, gone=True))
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
