"""A clock that is wrong for a while changes neither the hours nor the time that counts as recorded."""

import pytest

from tests.history.simulated import Simulated
from tests.history.stores import HOUR

WRONG = [{"wall": -2 * HOUR}, {"wall": 2 * HOUR}, {"server": -2 * HOUR}, {"server": 2 * HOUR}, {"wall": -20}]


@pytest.mark.parametrize("wrong", WRONG, ids=str)
def test_one_wrong_clock_is_outvoted(start, wrong):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(HOUR)

    process.set_clocks(**wrong)
    process.lists(workload)
    process.watches(workload.touch(), deleted=True)
    process.set_clocks()
    process.until(HOUR + 100)

    (run,) = process.record(workload).runs
    assert (run.seconds(0), run.estimated) == (pytest.approx(HOUR, abs=1), False)
    assert [each for period in process.periods() for each in period] == pytest.approx(
        [0, HOUR, HOUR, HOUR + 100], abs=1
    )


def test_a_process_that_starts_with_its_clock_behind_goes_by_the_api_servers(start):
    process = start()
    process.set_clocks(wall=-2 * HOUR)
    process.lists()
    process.set_clocks()
    process.until(100)

    assert process.periods() == [pytest.approx((0, 100), abs=1)]


def test_when_both_clocks_jump_the_time_between_is_not_recorded_and_the_run_is_an_estimate(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(HOUR)

    process.set_clocks(wall=-2 * HOUR, server=-2 * HOUR)
    process.recorder.commit()
    process.lists(workload)
    process.watches(workload.touch(), deleted=True)
    process.set_clocks()
    process.until(HOUR + 100)

    assert process.periods() == [(0, HOUR), (HOUR, HOUR)]
    assert [(run.seconds(0), run.estimated) for run in process.record(workload).runs] == [(HOUR, True)]


def test_a_clock_that_steps_back_a_little_does_not_keep_a_vanished_workload_running(start):
    workload, process = Simulated().admit(), start()
    process.lists(workload)
    process.until(60)
    process.watches(workload.touch())

    process.set_clocks(wall=-2)
    process.lists()

    assert process.record(workload).outcome == "unknown"
