from unittest.mock import patch

import pytest
from click.testing import CliRunner

from kueue_gc.app.cli import approve, pause, resume, status
from kueue_gc.app.options import Options
from kueue_gc.core.errors import ConfigError
from kueue_gc.sweep.brakes.lease_state import LeaderStatus, LeaseState
from kueue_gc.sweep.brakes.remote import DaemonStatus, RemoteBrakes


def status_of(dry_run=False, last_sweep=None):
    published = LeaderStatus("pod", "1", dry_run, last_sweep=last_sweep)
    return DaemonStatus(LeaseState("a", "b", holder="pod", status=published), 0)


def test_the_last_sweep_names_the_brake_that_deferred_its_deletes_after_that_has_let_go():
    sweep = {"at": "noon", "result": "success", "due": 5, "outcomes": {"deferred": 5}, "held_back": "paused"}
    rows = dict(status_of(last_sweep=sweep).rows())
    assert (rows["Held back"], rows["Last sweep"]) == ("no", "noon, success, 5 due, 5 deferred (paused)")


def test_approve_says_why_a_dry_run_has_no_trip_to_sign():
    with patch.object(Options, "connect"), patch.object(RemoteBrakes, "status", return_value=status_of(dry_run=True)):
        result = CliRunner().invoke(approve, ["--lease", "a/b"])
    assert (result.exit_code, "Arm it first" in result.output) == (0, True)


@pytest.mark.parametrize("command", [status, pause, resume, approve])
def test_a_command_on_a_whole_daemon_does_not_offer_a_namespace_and_points_from_one_to_the_lease(command):
    assert "--namespace" not in CliRunner().invoke(command, ["--help"]).output
    refusal = CliRunner().invoke(command, ["-n", "kueue-system"]).exception
    assert (type(refusal), "--lease" in str(refusal)) == (ConfigError, True)
