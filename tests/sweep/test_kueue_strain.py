"""Pacing by how quickly Kueue answers new Workloads, on a simulated clock and a simulated Kueue."""

import itertools
import math

import pytest

from kueue_gc.config.settings import PacingSettings
from kueue_gc.core.records import AdmissionProgress, Condition, Workload
from kueue_gc.sweep.kueue_strain import QUIET_AFTER, SAMPLES, KueueStrain
from kueue_gc.sweep.pacer import Pacer
from tests.sweep.simulation import JumpingTime

GENTLE = pytest.approx(9.26, abs=0.01)
ANSWER = AdmissionProgress((Condition("QuotaReserved", "True", "QuotaReserved", 1.0),))


class Simulation:
    def __init__(self):
        self.time, self._uids = JumpingTime(), map(str, itertools.count())
        self.strain = KueueStrain(self.time.clock.monotonic)

    @property
    def ceiling(self):
        return self.strain.ceiling(10_000)

    def submit(self, wait, count=1, deleting=True):
        for uid in itertools.islice(self._uids, count):
            new = Workload("ns", uid, uid, progress=AdmissionProgress())
            self.strain.changed(None, new)
            self.time.now += wait
            if deleting:
                self.strain.deleted()
            self.strain.changed(new, Workload("ns", uid, uid, progress=ANSWER))


def test_there_is_a_ceiling_only_while_people_submit_jobs():
    kueue = Simulation()
    assert kueue.ceiling == math.inf
    kueue.submit(0.05)
    assert kueue.ceiling == GENTLE
    assert kueue.strain.ceiling(100) == GENTLE
    assert kueue.strain.ceiling(1_000_000) > 900
    kueue.time.now += QUIET_AFTER + 1
    assert kueue.ceiling == math.inf


def test_the_ceiling_rises_while_kueue_is_calm_and_falls_back_but_no_further_when_it_slows():
    kueue = Simulation()
    kueue.submit(0.05, 20 * SAMPLES)
    assert kueue.ceiling > 100
    kueue.submit(0.08, 10 * SAMPLES)
    assert kueue.ceiling == GENTLE


def test_calm_answers_between_sweeps_do_not_raise_it():
    kueue = Simulation()
    kueue.submit(0.05, 20 * SAMPLES, deleting=False)
    assert kueue.ceiling == GENTLE


def test_an_answer_after_a_long_wait_in_the_queue_is_no_signal():
    kueue = Simulation()
    kueue.submit(600)
    assert kueue.ceiling == math.inf


@pytest.mark.parametrize(
    ("pacing", "rate"), [({}, GENTLE), ({"maxPerSecond": 3}, 3), ({"adaptive": False}, 100)], ids=str
)
def test_the_pacer_obeys_it_only_when_adaptive(pacing, rate):
    kueue = Simulation()
    kueue.submit(0.05)
    assert Pacer(PacingSettings.model_validate(pacing), kueue.time.clock, kueue.strain).per_second == rate
