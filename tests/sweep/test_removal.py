"""The Remover's retries and its second decision, with no server."""

import threading
from types import SimpleNamespace

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.gate import StaleEvidenceError
from kueue_gc.sweep.outcome import Attempts
from kueue_gc.sweep.pacer import Pacer
from kueue_gc.sweep.removal import Remover
from tests.core.planning import ago, plan_of, settings_of
from tests.lab.objects import finished_job, pod_group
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


class TwoGroups:
    """Two pod groups that have taken their turns together. It stands in for their evidence and for the gate."""

    def __init__(self, errors=()):
        plan = plan_of([pod_group("a", name, finished=ago("2d")) for name in "xy"])
        self.inventory, self.due, self.errors = plan.inventory, plan.due(), list(errors)
        self.logins, self.lists_used = 0, []
        clock = JumpingTime(plan.at).clock
        self.remover = Remover(self, self, Pacer(settings_of({}).pacing, clock), plan.policy, threading.Event(), clock)
        assert self.remover.take_turns_together([each.workload for each in self.due]) == 2

    def remove(self, index):
        return self.remover.remove(Attempts(self.due[index])).outcome

    def group_pods(self, workloads):
        return "shared"

    def read(self, workload, group_pods):
        self.lists_used.append(group_pods or "its own")
        return self.inventory

    def for_evidence_read_from_now(self):
        logins = self.logins

        def delete(_):
            if self.logins > logins:
                raise StaleEvidenceError("the credentials were renewed")
            if self.errors:
                raise self.errors.pop(0)

        return SimpleNamespace(delete=delete)


def test_a_retry_lists_the_pods_of_its_group_anew():
    groups = TwoGroups([ApiError("slow down", 429)])
    assert (groups.remove(0), groups.remove(1)) == ("deleted", "deleted")
    assert groups.lists_used == ["shared", "its own", "shared"]


def test_a_shared_list_of_pods_that_a_login_held_up_serves_no_other_group():
    groups = TwoGroups()
    groups.remove(0)
    groups.logins += 1  # as if between the two requests of the list, of which the first is then minutes old
    assert groups.remove(1) == "deleted"
    assert groups.lists_used[-1] == "its own"
