"""When the pacer gives turns, on a clock that jumps."""

import threading

import pytest

from kueue_gc.sweep.pacer import IDLE, START, Pacer
from tests.core.planning import settings_of
from tests.sweep.simulation import JumpingTime


def paced(**pacing):
    time = JumpingTime()
    pacer = Pacer(settings_of({"pacing": pacing}).pacing, time.clock)

    def turns(count):
        moments = []
        for _ in range(count):
            assert pacer.wait_for_turn(threading.Event())
            pacer.answered(0.005)
            moments.append(time.now)
        return moments

    return pacer, time, turns


def test_turns_are_evenly_spaced_and_unused_ones_are_not_saved_up():
    _, time, turns = paced(maxPerSecond=4, adaptive=False)
    assert turns(3) == [0, 0.25, 0.5]
    time.now = 30
    assert turns(3) == [30, 30.25, 30.5]


def test_the_longest_retry_after_holds_the_next_turn_whoever_asks():
    pacer, _, turns = paced(maxPerSecond=4, adaptive=False)
    pacer.strained(hold_for=9)
    pacer.strained(hold_for=2)
    assert turns(2) == [9, 9.25]


@pytest.mark.parametrize(("idle", "per_second"), [(IDLE - 1, 100), (IDLE + 1, START)])
def test_the_rate_that_was_reached_lasts_until_a_long_pause(idle, per_second):
    pacer, time, turns = paced(maxPerSecond=100)
    turns(200)
    time.now += idle
    turns(1)
    assert pacer.per_second == per_second


def test_a_stop_gives_no_turn_and_does_not_wait():
    pacer, time, _ = paced()
    pacer.strained(hold_for=60)
    stop = threading.Event()
    stop.set()
    assert (pacer.wait_for_turn(stop), time.now) == (False, 0)
