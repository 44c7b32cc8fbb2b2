"""Deletes go by the earlier of this machine's clock and the API server's."""

from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from kueue_gc.api.clock import ServerClock
from tests.lab.objects import finished_job
from tests.lab.product import run
from tests.sweep.sweeping import DAY, exists, load_due, settings, sweep

START = 1_800_000_000
HOUR = 3600


def machine(ahead):
    """A clock, and the state that moves it. `true` is the API server's time."""
    world = SimpleNamespace(true=START, ahead=ahead)
    return ServerClock(lambda: world.true + world.ahead, lambda: world.true - START), world


def date(seconds):
    return formatdate(int(seconds), usegmt=True)


@given(st.integers(-DAY, DAY), st.floats(0, 5), st.floats(0, 30), st.floats(0, DAY))
def test_it_is_never_a_second_past_either_clock_and_late_only_by_the_answers_way_back(ahead, start, way_back, later):
    clock, world = machine(ahead)
    world.true += start
    sent = date(world.true)
    world.true += way_back
    clock.observe(sent)
    world.true += later
    earlier = world.true + min(ahead, 0)
    assert earlier - way_back - 1e-3 <= clock.now() <= min(world.true + ahead, world.true + 1) + 1e-3


def test_a_jump_of_this_machines_clock_between_answers_does_not_move_it():
    clock, world = machine(0)
    clock.observe(date(START))
    world.ahead = DAY
    assert clock.now() == START + 1


@pytest.mark.parametrize("text", [None, "", "soon", "Mon, 01 Jan 99999999999999999999 00:00:00 GMT"])
def test_an_answer_without_a_readable_date_changes_nothing(text):
    clock, _ = machine(HOUR)
    clock.observe(text)
    assert (clock.now(), clock.ahead_by) == (START + HOUR, None)
    clock.observe(date(START))
    clock.observe(text)
    assert clock.now() == START + 1


@pytest.mark.parametrize(("ahead", "words"), [(3 * HOUR, "3h ahead of"), (-300, "5m behind"), (20, None), (0, None)])
def test_only_a_large_difference_is_warned_of(ahead, words):
    clock, _ = machine(ahead)
    clock.observe(date(START))
    assert words in clock.warning if words else clock.warning is None


def test_a_difference_is_logged_when_it_begins_and_not_in_every_sweep():
    clock, world = machine(0)
    with capture_logs() as logs:
        for ahead in (0, HOUR, HOUR, 0, -HOUR, -HOUR):
            world.ahead = ahead
            clock.observe(date(START))
            clock.log_if_newly_apart()
    assert [round(each["ahead_seconds"], -1) for each in logs] == [HOUR, -HOUR]


def test_a_machine_that_runs_ahead_deletes_only_what_is_due_by_the_server_and_says_so(lab, proxy, namespace):
    proxy.clock_offset = -3 * HOUR
    old, recent = finished_job(namespace, "old", 5 * HOUR), finished_job(namespace, "recent", 2 * HOUR)
    lab.load(old, recent)
    due, early, config = old[1], recent[1], settings(namespace)
    swept = sweep("once", config, proxy.kubeconfig)
    assert (swept.error, swept.outcome(early), exists(lab, early)) == (None, None, True)
    assert swept.outcome(due) == "deleted"
    (warning,) = [each for each in swept.logs if each["event"] == "clock_skew"]
    assert (warning["level"], round(warning["ahead_seconds"], -2)) == ("warning", 3 * HOUR)

    report = run("report", "-o", "json", config=config, kubeconfig=proxy.kubeconfig)
    assert (report.json["summary"]["delete"], "3h ahead of" in report.stderr) == (0, True)
    checks = run("doctor", "-o", "json", config=config, kubeconfig=proxy.kubeconfig).json["checks"]
    (check,) = [each for each in checks if each["check"] == "clock"]
    assert (check["status"], "3h ahead of" in check["detail"]) == ("warning", True)


def test_the_check_before_a_delete_asks_the_servers_clock_again(lab, proxy, namespace):
    (early,) = load_due(lab, namespace, 1, 2 * HOUR)
    proxy.on("GET", "/jobs/due-0$").before(lambda _: setattr(proxy, "clock_offset", -3 * HOUR))
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert (swept.outcome(early), exists(lab, early)) == ("changed", True)
