"""Adaptive pacing, on a simulated clock and a simulated API server."""

import pytest

from kueue_gc.sweep.pacer import FLOOR, after_answer, after_strain, starting_rate


class Simulation:
    def __init__(self, ceiling=100):
        self.now = 0.0
        self.rate = starting_rate(ceiling, self.now)

    def run(self, seconds, latency, most=float("inf")):
        """Gives the rates that were used. `latency` takes the rate, and gives None for a 429."""
        rates, end = [], self.now + seconds
        while self.now < end:
            rates.append(self.rate.per_second)
            self.now += 1 / min(rates[-1], most)
            answer = latency(rates[-1])
            self.rate = after_answer(self.rate, answer, self.now) if answer else after_strain(self.rate, self.now)
        return rates


def calm(_):
    return 0.005


@pytest.mark.parametrize("ceiling", [0.5, 10, 100, 5000])
def test_starts_gently_and_rises_to_the_ceiling_but_never_past_it(ceiling):
    rates = Simulation(ceiling).run(8, calm)
    assert rates[0] == min(ceiling, 20)
    assert rates == sorted(rates)
    assert rates[-1] == ceiling


@pytest.mark.parametrize("trouble", [0.2, None], ids=["slow", "refusing"])
def test_cuts_back_hard_never_stops_and_recovers(trouble):
    simulation = Simulation()
    simulation.run(5, calm)
    assert simulation.run(1.5, lambda _: trouble)[-1] <= 25
    assert min(simulation.run(60, lambda _: trouble)) == FLOOR
    assert simulation.run(20, calm)[-1] == 100


def test_settles_around_what_the_server_can_take():
    simulation = Simulation(1000)

    def queueing(per_second):
        return 0.005 / max(0.02, 1 - per_second / 200)

    simulation.run(10, queueing)
    rates = simulation.run(60, queueing)
    assert 80 < len(rates) / 60 < 180


def test_one_slow_answer_or_a_small_rise_is_no_reason_to_cut():
    simulation = Simulation()
    simulation.run(5, lambda _: 0.001)
    answers = iter([5.0])
    assert set(simulation.run(5, lambda _: next(answers, 0.004))) == {100}


def test_errors_that_were_in_flight_together_cut_once():
    state = starting_rate(100, 0)
    for _ in range(8):
        state = after_strain(state, 1.0)
    assert state.per_second == 10


def test_a_server_that_stays_slower_becomes_the_new_calm():
    simulation = Simulation()
    simulation.run(5, calm)
    assert simulation.run(600, lambda _: 0.05)[-1] == 100


def test_does_not_run_far_ahead_of_the_rate_that_is_really_reached():
    assert Simulation(100_000).run(60, calm, most=150)[-1] <= 450
