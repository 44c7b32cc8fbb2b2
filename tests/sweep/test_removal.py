"""The Remover's retries and its second decision, with no server."""

import threading
from types import SimpleNamespace

from kueue_gc.api.errors import ApiError
from kueue_gc.sweep.attempts import Attempts
from kueue_gc.sweep.pacer import Pacer
from kueue_gc.sweep.removal import Remover
from tests.core.planning import ago, plan_of, settings_of
from tests.lab.objects import finished_job
from tests.sweep.simulation import JumpingTime


def remove(errors=(), clock_set_back=0):
    """Removes a Workload that fell due a minute before its plan. Gives the outcome, and each step with its time."""
    plan = plan_of(finished_job("a", "x", ago("24h1m")))
    time, errors, steps = JumpingTime(plan.at - clock_set_back), list(errors), []

    def read(*_):
        steps.append(("read", time.now - plan.at))
        return plan.inventory

    def delete(_):
        steps.append(("delete", time.now - plan.at))
        if errors:
            raise errors.pop(0)

    gate = SimpleNamespace(delete=delete, for_evidence_read_from_now=lambda: gate)
    pacer = Pacer(settings_of({}).pacing, time.clock)
    remover = Remover(SimpleNamespace(read=read), gate, pacer, plan.policy, threading.Event(), time.clock)
    return remover.remove(Attempts(plan.due()[0])).outcome, steps


def test_the_owner_is_read_after_the_wait_for_a_retry_and_not_before():
    outcome, steps = remove([ApiError("slow down", 429, retry_after=30)])
    assert (outcome, steps) == ("deleted", [("read", 0), ("delete", 0), ("read", 30), ("delete", 30)])


def test_retries_come_to_an_end():
    outcome, steps = remove([ApiError("slow down", 429)] * 9)
    assert (outcome, [step for step, _ in steps]) == ("failed", ["read", "delete"] * 4)


def test_the_second_decision_asks_the_clock_again():
    assert remove(clock_set_back=61) == ("changed", [("read", -61)])
