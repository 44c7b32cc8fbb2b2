"""When the daemon calls itself wedged, on a simulated clock."""

from types import SimpleNamespace

import pytest

from kueue_gc.daemon.health import Probes


@pytest.mark.parametrize(
    ("task", "last_request", "last_tick", "longest_wait", "problem"),
    [
        ({"running_since": None}, 0, 5000, 0, None),
        ({"running_since": 0}, 4500, 5000, 0, None),
        ({"running_since": 4500}, 0, 5000, 0, None),
        ({"running_since": 0}, 4000, 5000, 3600, None),
        ({"running_since": 0}, 4000, 5000, 0, "the sweep is stuck"),
        ({"running_since": None, "alive": False}, 5000, 5000, 0, "the sweep is stuck"),
        ({"running_since": None}, 5000, 4000, 0, "the main loop has stopped"),
    ],
)
def test_only_a_long_silence_in_the_middle_of_work_is_a_wedge(task, last_request, last_tick, longest_wait, problem):
    times = iter([0, last_request, last_tick, 5000])
    health = Probes([SimpleNamespace(**{"name": "sweep", "alive": True, **task})], lambda: next(times))
    health.longest_wait = longest_wait
    health.progress()
    health.tick()
    assert health.wedged() == problem
