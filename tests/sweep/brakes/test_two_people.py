"""Two people work the brakes at once, through the real commands and a Lease in memory."""

import threading
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from kueue_gc.app.cli import cli
from kueue_gc.app.options import Options
from kueue_gc.sweep.brakes import remote as remotes
from kueue_gc.sweep.brakes.lease_state import APPROVAL, BREAKER, PAUSE, Pause
from kueue_gc.sweep.brakes.remote import RemoteBrakes
from kueue_gc.sweep.clock import Clock
from tests.sweep.brakes.plans import approval_of
from tests.sweep.brakes.replicas import Scene, moment

FOR_EVER = "Paused until `kueue-gc resume`."


class People(Scene):
    """The leader looks at the Lease whenever a command waits, after `while_waiting` has happened once."""

    def __init__(self):
        super().__init__()
        self.while_waiting = []

    def remote(self):
        def wait(stop, seconds):
            while self.while_waiting:
                self.while_waiting.pop()()
            self.time.now += seconds
            self.leader.look()

        client = SimpleNamespace(clock=SimpleNamespace(ahead_by=0), stop=threading.Event())
        client.without_retries = lambda: client
        client.credentials = SimpleNamespace(context="lab")
        self.lease.client = client
        return RemoteBrakes(self.lease, Clock(monotonic=lambda: self.time.now, wait=wait))

    def run(self, command, *args):
        remote = self.remote()
        with patch("kueue_gc.app.commands.brakes.RemoteBrakes", return_value=remote), patch.object(Options, "connect"):
            result = CliRunner().invoke(cli, [command, "--lease", "a/b", *args])
        return result.exit_code, result.output + str(result.exception or "")

    def before_next_write(self, happen):
        def once():
            self.lease.before_save = lambda: None
            happen()

        self.lease.before_save = once

    @property
    def pause(self):
        return PAUSE.read(self.lease.annotations)


@pytest.fixture
def people():
    people = People()
    with (
        patch.object(remotes, "who_am_i", return_value="someone"),
        patch.object(remotes, "time", SimpleNamespace(time=lambda: people.time.now)),
    ):
        yield people


def test_of_two_pauses_at_once_the_last_write_wins_and_says_what_it_replaced(people):
    people.before_next_write(lambda: people.remote().pause(None, "the first"))
    status, text = people.run("pause", "--for", "8s")
    assert (status, "(the first)" in text, people.pause.reason, bool(people.pause.until)) == (0, True, None, True)


def test_whoever_is_overtaken_by_a_longer_pause_is_told_its_end(people):
    people.while_waiting.append(lambda: people.remote().pause(None, None))
    status, text = people.run("pause", "--for", "8s")
    assert (status, FOR_EVER in text) == (0, True)


def test_a_pause_fails_if_a_shorter_one_has_replaced_it_before_it_returns(people):
    people.while_waiting.append(lambda: people.write(PAUSE, Pause("theirs", "bo", moment(), None, moment(8))))
    status, text = people.run("pause")
    assert (status, FOR_EVER in text, "a shorter pause has replaced this one: paused by bo" in text) == (1, False, True)


def test_a_pause_fails_if_it_is_removed_by_hand_before_it_returns(people):
    def remove_once_confirmed():
        people.leader.look()
        people.write(PAUSE, None)
        people.leader.look = lambda: None

    people.while_waiting.append(remove_once_confirmed)
    status, text = people.run("pause")
    assert (status, "removed meanwhile" in text) == (1, True)


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_later_pause_replaces_a_longer_one_and_says_so(people, confirmed):
    people.remote().pause(None, "the first")
    if confirmed:
        people.leader.look()
    status, text = people.run("pause", "--for", "8s")
    assert (status, "This replaces: paused by someone" in text, FOR_EVER in text) == (0, True, False)
    assert people.pause.until


@pytest.mark.parametrize("leader_looks_between", [False, True])
def test_the_second_of_two_approvals_changes_nothing_and_says_so(people, leader_looks_between):
    people.leader.judge(50)
    people.look()
    trip = people.remote().status().trip
    people.before_next_write(lambda: (people.remote().approve(trip), leader_looks_between and people.leader.look()))
    status, text = people.run("approve", "--yes")
    people.look()
    assert (status, "has been approved meanwhile" in text, people.leader.judge(50)) == (0, True, None)


def test_a_second_approval_that_overtakes_the_leaders_answer_to_the_first_does_not_cancel_it(people):
    people.leader.judge(50)
    people.look()
    trip = BREAKER.read(people.lease.annotations).trip
    people.write(APPROVAL, approval_of(trip, "first"))
    people.before_next_write(lambda: people.write(APPROVAL, approval_of(trip, "second")))
    people.look()
    assert people.leader.judge(50) is None
    assert people.leader.judge(61) == "tripped", "the two do not add up"
