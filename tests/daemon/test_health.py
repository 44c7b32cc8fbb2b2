"""When the daemon calls itself wedged, on a simulated clock."""

from types import SimpleNamespace

import pytest

from kueue_gc.daemon.server import Probes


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
    health.progress("sweep")
    health.tick()
    assert health.wedged() == problem


def test_the_sweeps_requests_do_not_hide_an_audit_that_hangs_but_a_list_that_both_wait_for_counts_for_both():
    now = 0
    tasks = [SimpleNamespace(name=name, alive=True, running_since=0) for name in ("sweep", "audit")]
    health = Probes(tasks, lambda: now)
    now = 5000
    health.tick()
    health.progress("sweep")
    assert health.wedged() == "the audit is stuck"
    health.progress_for_all()
    assert health.wedged() is None
