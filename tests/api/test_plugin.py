"""A kubeconfig's credential plugin: what it is told, what it may answer, and when it runs."""

import itertools
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml

from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.login import plugin as plugins
from tests.api.authorities import Certificate
from tests.lab.kubeconfigs import kubeconfig
from tests.lab.plugin import API_VERSION, Plugin
from tests.lab.waiting import wait_for


@pytest.fixture(autouse=True)
def _nobody_at_a_terminal(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)


def printing(text):
    return [sys.executable, "-c", f"print({text!r})"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([sys.executable, "-c", "raise SystemExit('your login has lapsed')"], "status 1: your login has lapsed"),
        (["./no-such-plugin"], "No such file or directory; install it"),
        (printing("s3cr3t"), "is no ExecCredential"),
        (printing(f'{{"apiVersion": "{API_VERSION}", "status": "s3cr3t"}}'), "is no ExecCredential"),
        (printing('{"apiVersion": "s3cr3t", "status": {"token": "s3cr3t"}}'), f"does not answer in {API_VERSION}"),
        (printing(f'{{"apiVersion": "{API_VERSION}", "status": {{"clientKeyData": "s3cr3t"}}}}'), "neither a token"),
    ],
)
def test_a_failing_credential_plugin_is_an_error_that_does_not_quote_its_answer(tmp_path, command, words):
    plugin = {"apiVersion": API_VERSION, "command": command[0], "args": command[1:]}
    with pytest.raises(ClusterError, match=f"credential plugin .*{words}") as caught:
        Credentials(kubeconfig(tmp_path, "one", 1, {"exec": plugin}))
    assert "s3cr3t" not in str(caught.value)


def test_a_plugin_that_hangs_is_ended_and_the_next_request_logs_in_afresh(tmp_path, monkeypatch):
    plugin = Plugin(tmp_path, token="abc")
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, plugin.user))
    credentials.expire()
    plugin.stall()
    with monkeypatch.context() as impatient:
        impatient.setattr(plugins, "UNATTENDED_TIMEOUT", 3)
        with pytest.raises(ClusterError, match="no answer in 3s"):
            credentials.current()
    _, hung = plugin.runs
    with pytest.raises(ProcessLookupError):
        os.kill(hung["pid"], 0)
    assert credentials.login_wait >= 3
    plugin.resume()
    assert dict(credentials.current()[1]) == {"Authorization": "Bearer abc"}


EXIT_DURING_A_LOGIN = """
import pathlib, sys, threading, time
from kueue_gc.api.credentials import Credentials
threading.Thread(target=Credentials, args=(pathlib.Path("one"),), daemon=True).start()
while not pathlib.Path("asked").exists():
    time.sleep(0.05)
"""


def test_a_plugin_is_ended_when_the_process_exits(tmp_path):
    script = "trap 'touch ended; exit' TERM; touch asked; for n in $(seq 600); do sleep 0.1; done"
    kubeconfig(tmp_path, "one", 1, {"exec": {"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script]}})
    subprocess.run([sys.executable, "-c", EXIT_DURING_A_LOGIN], cwd=tmp_path, check=True, timeout=60)
    assert wait_for((tmp_path / "ended").exists, "the plugin to be ended")


def test_renewals_add_up_to_the_pause_and_nothing_else_does(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count().__next__, time=time.time)
    monkeypatch.setattr("kueue_gc.api.credentials.time", clock)
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, Plugin(tmp_path, token="abc").user))
    for renewals in range(3):
        for _ in range(100):
            credentials.current()
        assert credentials.login_wait == renewals
        credentials.expire()


@pytest.mark.parametrize(("margin", "runs"), [(30, 1), (0, 4)], ids=["held", "renewed"])
def test_a_token_that_comes_already_expired_is_held_for_the_margin_and_then_renewed(
    tmp_path, monkeypatch, margin, runs
):
    monkeypatch.setattr(plugins, "_MARGIN", timedelta(seconds=margin))
    plugin = Plugin(tmp_path, token="abc", expirationTimestamp="2020-01-01T00:00:00Z")
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, plugin.user))
    assert [dict(credentials.current()[1]) for _ in range(3)] == [{"Authorization": "Bearer abc"}] * 3
    assert len(plugin.runs) == runs


@pytest.mark.parametrize(
    ("expires", "seconds"),
    [
        ("2026-01-01T01:00:00Z", 3570),
        ("2026-01-01T03:00:00,000+02:00 ", 3570),
        ("2026-01-01T00:04:00Z", 210),
        ("2026-01-01T00:00:45Z", 30),
        ("0001-01-01T00:00:00Z", 30),
        ("9999-12-31T23:59:59.999999999Z", 365 * 86400 - 30),
        ("soon", None),
        (None, None),
    ],
)
def test_a_token_is_renewed_shortly_before_it_expires_but_never_at_once(expires, seconds):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    assert plugins.Login("abc", expiration_timestamp=expires).renew_at(now) == (seconds and now + timedelta(0, seconds))


def test_a_plugins_certificate_is_renewed_when_it_expires_and_new_connections_show_it(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_MARGIN", timedelta(0))

    def hand_out(name):
        held = Certificate(tmp_path, name)
        pair = {"clientCertificateData": held.pem, "clientKeyData": held.key_pem}
        return Plugin(tmp_path, **pair, expirationTimestamp="2020-01-01T00:00:00Z")

    credentials = Credentials(kubeconfig(tmp_path, "one", 1, hand_out("first").user))
    first, headers = credentials.current()
    assert (credentials.current()[0], headers) == (first, ())
    hand_out("second")
    assert credentials.current()[0] is not first


@pytest.mark.parametrize(("mode", "told"), [("Never", False), ("IfAvailable", True), ("Always", True)])
def test_at_a_terminal_a_plugin_may_ask_unless_its_mode_forbids_it(tmp_path, monkeypatch, mode, told):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    plugin = Plugin(tmp_path, token="abc")
    Credentials(kubeconfig(tmp_path, "one", 1, {"exec": plugin.user["exec"] | {"interactiveMode": mode}}))
    assert plugin.runs[0]["spec"]["interactive"] is told


@pytest.mark.parametrize("asks", [True, False])
def test_a_plugin_is_told_of_the_cluster_only_if_it_asks(tmp_path, asks):
    plugin = Plugin(tmp_path, token="abc")
    path = kubeconfig(tmp_path, "one", 1, {"exec": plugin.user["exec"] | {"provideClusterInfo": asks}})
    config = yaml.safe_load(path.read_text())
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "batch"}}
    config["clusters"][0]["cluster"]["extensions"] = [extension]
    path.write_text(yaml.safe_dump(config))
    Credentials(path)
    told = plugin.runs[0]["spec"].get("cluster", {})
    expected = ("https://127.0.0.1:1", {"audience": "batch"}) if asks else (None, None)
    assert (told.get("server"), told.get("config")) == expected
