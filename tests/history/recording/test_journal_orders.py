"""`removed_by` is true in whatever order the answer, the watch's event, the commit, a list and a kill arrive."""

import copy
from contextlib import suppress
from functools import partial
from itertools import permutations

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from kueue_gc.cluster.gate import StaleEvidenceError
from kueue_gc.history.records.record import RemovedBy
from kueue_gc.sweep.outcome import Outcome
from tests.history.recording.sweeps import Batch
from tests.history.simulated import Simulated, raw
from tests.history.stores import START, sql

EITHER = st.sampled_from([0, 1])
LONG = 300  # No delete can land this many seconds after its intent.


class Truth(Simulated):
    """This is a finished Workload, together with what has really happened to it."""

    def __init__(self, name, has_finalizer):
        super().__init__(name)
        self.finish()
        self.has_finalizer, self.gone, self.deleted_by, self.may_be_in_doubt = has_finalizer, False, None, False


class JournalOrders(RuleBasedStateMachine):
    def __init__(self, start):
        super().__init__()
        self.start, self.workloads = start, [Truth("plain", False), Truth("held", True)]
        self.process, self.batch = start(), None
        self.events, self.answers = [], {}  # These are on their way to the process.
        self.unsaved = set()  # A kill now may leave these Workloads' intents open.
        sql(self.process.path, "delete from workloads")
        sql(self.process.path, "delete from recordings")
        self.lists()

    def delete(self, workload, by):
        workload.deleted_by = by
        if workload.has_finalizer:
            self.events.append((copy.deepcopy(workload.terminate().object), False))
        else:
            self.remove(workload)

    def remove(self, workload):
        workload.gone = True
        self.events.append((copy.deepcopy(workload.touch().object), True))

    @rule(which=EITHER, arrives=st.booleans(), answer_is_lost=st.booleans())
    def we_delete(self, which, arrives, answer_is_lost):
        workload = self.workloads[which]
        if self.batch is None:
            self.batch = Batch(self.process, *self.workloads)
        if workload.uid in self.answers or workload.uid not in self.batch.attempts or workload.deleted_by == "us":
            return
        self.unsaved |= self.batch.attempts.keys()
        self.answers[workload.uid] = (Outcome.CHANGED, {})
        judged = self.batch.attempts[workload.uid].planned.workload
        with suppress(StaleEvidenceError):
            if self.batch.begin(workload) is None:
                self.batch.check(workload)
                is_unchanged = judged.resource_version == workload.object["metadata"]["resourceVersion"]
                if arrives and is_unchanged and not workload.deleted_by:
                    self.delete(workload, by="us")
                    outcome = Outcome.DELETED if workload.gone else Outcome.TERMINATING
                    self.answers[workload.uid] = (outcome, {"confirmed": True})
                if answer_is_lost:
                    workload.may_be_in_doubt = True
                    self.answers[workload.uid] = (Outcome.FAILED, {"maybe_deleted": True})

    @precondition(lambda self: self.answers)
    @rule()
    def an_answer_arrives(self):
        uid = next(iter(self.answers))
        outcome, learnt = self.answers.pop(uid)
        self.batch.finish(next(each for each in self.workloads if each.uid == uid), outcome, **learnt)
        del self.batch.attempts[uid]

    @precondition(lambda self: self.batch and not self.answers)
    @rule()
    def the_batch_ends(self):
        self.batch.end()
        self.batch = None

    @rule(which=EITHER)
    def somebody_else_acts(self, which):
        workload = self.workloads[which]
        if not workload.deleted_by:
            self.delete(workload, by="other")
        elif not workload.gone:
            self.remove(workload)

    @precondition(lambda self: self.events)
    @rule()
    def an_event_arrives(self):
        obj, deleted = self.events.pop(0)
        self.process.now += 0.1
        (self.process.handler.deleted if deleted else self.process.handler.saw)(self.process.workloads, raw(obj))

    @rule()
    def commits(self):
        self.process.recorder.commit()
        self.unsaved &= self.batch.attempts.keys() if self.batch else set()

    @rule()
    def lists(self):
        self.events.clear()
        self.process.now += 0.1
        self.process.lists_without_commit(*(each for each in self.workloads if not each.gone))

    @rule()
    def is_killed(self):
        for each in self.workloads:
            each.may_be_in_doubt |= each.uid in self.unsaved
        self.process, self.batch, self.answers, self.unsaved = self.start(now=self.process.now + 1), None, {}, set()
        self.lists()

    @precondition(lambda self: not self.events)
    @rule()
    def a_long_time_passes(self):
        self.process.until(self.process.now - START + LONG)
        self.process.recorder.withdraw_stale_intents()
        for each in self.workloads:
            if not each.deleted_by and each.uid not in self.answers:
                each.may_be_in_doubt = False

    @invariant()
    def the_store_never_lies(self):
        for workload in self.workloads:
            record = self.process.record(workload)
            if workload.deleted_by == "us":
                assert record.removed_by in (None, RemovedBy.KUEUE_GC)
            elif record and record.removed_by is RemovedBy.KUEUE_GC:
                assert not record.removed_by_certain

    def teardown(self):
        """Once everything has arrived, each record is closed, and is in doubt only for a cause."""
        while self.answers:
            self.an_answer_arrives()
        if self.batch:
            self.the_batch_ends()
        while self.events:
            self.an_event_arrives()
        self.commits()
        self.the_store_never_lies()
        for workload in self.workloads:
            if record := self.process.record(workload):
                assert (record.removed_at is not None) == workload.gone
                assert not workload.gone or record.removed_by_certain or workload.may_be_in_doubt


def test_removed_by_is_true_in_every_order(start):
    store = start().store  # It keeps nothing in memory, so all can share it, which spares compiling its statements.
    quick = settings(max_examples=50, stateful_step_count=20, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(lambda: JournalOrders(partial(start, store=store)), settings=quick)


@pytest.mark.parametrize(
    "steps", list(permutations(["an_answer_arrives", "an_event_arrives", "commits"])), ids="-".join
)
def test_a_delete_whose_answer_was_lost_is_ours_but_in_doubt(start, steps):
    """The random orders above seldom reach this case."""
    journal = JournalOrders(start)
    journal.we_delete(which=0, arrives=True, answer_is_lost=True)
    for step in steps:
        getattr(journal, step)()
    journal.teardown()

    record = journal.process.record(journal.workloads[0])
    assert (record.removed_by, record.removed_by_certain) == (RemovedBy.KUEUE_GC, False)
