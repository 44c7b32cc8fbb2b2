"""A sweep with no server and no waiting: a clock that jumps, and a Remover that follows a script."""

import threading
from types import SimpleNamespace

from kueue_gc.api.errors import ApiError
from kueue_gc.config.policy import to_policy
from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.outcome import Outcome, RemovalResult
from kueue_gc.sweep.sweep import Sweep
from tests.core.planning import settings_of

DELETED = RemovalResult(Outcome.DELETED)


class JumpingTime:
    """A wait returns at once, with the time moved on."""

    def __init__(self, now=0.0):
        self.now, self.waits = now, []
        self.clock = Clock(lambda: self.now, lambda: self.now, self._wait)

    def _wait(self, event, seconds):
        if seconds and not event.is_set():
            self.waits.append(seconds)
            self.now += seconds
        return event.is_set()


def failure(status, message="", **more):
    return RemovalResult(Outcome.FAILED, f"HTTP {status}", error=ApiError(f"HTTP {status}", status, message, **more))


def simulate(namespaces, answer=lambda workload: DELETED, failed_before=frozenset(), **pacing):
    """Sweeps one due Workload for each of `namespaces`, in that order. Their names and UIDs count from 0."""
    settings = settings_of({"pacing": {"concurrency": 1, **pacing}})
    workloads = [Workload(name, str(n), str(n), finished_at=1.0) for n, name in enumerate(namespaces)]
    verdicts = [Verdict(each, Reason.EXPIRED, due_at=n) for n, each in enumerate(workloads)]
    plan = Plan(Inventory(workloads), to_policy(settings), 0, verdicts)
    time, tried, reported = JumpingTime(), [], []

    def remove(attempts):
        tried.append(int(attempts.planned.workload.name))
        return answer(attempts.planned.workload)

    pacer = SimpleNamespace(settings=settings.pacing)
    remover = SimpleNamespace(remove=remove, pacer=pacer, stop=threading.Event(), clock=time.clock, journal=Journal())
    sweep = Sweep(plan, remover, lambda _, result: reported.append(result), exiting=threading.Event())
    result = sweep.run(failed_before)
    return SimpleNamespace(result=result, counts=result.counts, tried=tried, reported=reported, waits=time.waits)
