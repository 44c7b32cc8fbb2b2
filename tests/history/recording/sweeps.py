"""A test takes the remover's steps through the real journal one at a time."""

from contextlib import ExitStack

from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.history.recording import journal as history
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.outcome import Attempts, Outcome, RemovalResult
from tests.history.simulated import raw


class Batch:
    """This is one batch of a sweep, with the Workloads as they were when it was made."""

    def __init__(self, process, *due):
        self.journal = Journal(history.Journal(lambda: process.recorder, lambda: process.now))
        judged = (process.workloads.record(raw(each.object)) for each in due)
        self.attempts = {each.uid: Attempts(Verdict(each, Reason.EXPIRED)) for each in judged}
        self._stack = ExitStack()
        self._stack.enter_context(self.journal.batch(each.planned for each in self.attempts.values()))

    def begin(self, workload, per_second=100):
        return self.journal.begin(self.attempts[workload.uid], per_second)

    def check(self, workload):
        self.journal.check(self.attempts[workload.uid].planned.workload)

    def finish(self, workload, outcome=Outcome.DELETED, **learnt):
        attempts = self.attempts[workload.uid]
        vars(attempts).update(learnt)
        self.journal.finish(attempts, RemovalResult(outcome))

    def end(self):
        self._stack.close()
