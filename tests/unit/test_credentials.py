"""Which cluster and which identity a kubeconfig gives. Nothing here makes a request."""

import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from kueue_gc.cluster import plugin as plugins
from kueue_gc.cluster.credentials import Credentials
from kueue_gc.cluster.errors import ClusterError
from kueue_gc.config.errors import ConfigError
from tests.lab.plugin import API_VERSION, Plugin


def kubeconfig(folder, name, port, user=None):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": user or {"token": "s3cr3t"}}],
    }
    (folder / name).write_text(yaml.safe_dump(config))
    return folder / name


def test_of_several_kubeconfigs_the_first_names_the_context_as_for_kubectl(tmp_path, monkeypatch):
    files = [tmp_path / "missing", kubeconfig(tmp_path, "staging", 1), kubeconfig(tmp_path, "prod", 2)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert Credentials().server == "https://127.0.0.1:1"
    assert Credentials(context="prod").server == "https://127.0.0.1:2"
    with pytest.raises(ConfigError, match="no context 'dev'; pass --context, one of: staging, prod"):
        Credentials(context="dev")


def test_a_running_process_never_follows_its_kubeconfig_to_another_cluster(tmp_path):
    credentials = Credentials(kubeconfig(tmp_path, "one", 1))
    kubeconfig(tmp_path, "one", 2)
    credentials.expire()
    with pytest.raises(ClusterError, match="now names another server"):
        credentials.current()


def test_a_token_file_may_end_in_a_line_break_and_impersonation_is_kept(tmp_path):
    (tmp_path / "token").write_text("abc\n")
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, {"tokenFile": "token", "as": "viewer"}))
    assert credentials.current()[1] == {"Authorization": "Bearer abc", "Impersonate-User": "viewer"}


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
    with monkeypatch.context() as unattended:
        unattended.setattr(sys, "stdin", None)
        unattended.setattr(plugins, "UNATTENDED_TIMEOUT", 3)
        with pytest.raises(ClusterError, match="no answer in 3s"):
            credentials.current()
    with pytest.raises(ProcessLookupError):
        os.kill(plugin.runs[-1]["pid"], 0)
    assert credentials.pauses == 1
    plugin.resume()
    assert credentials.current()[1] == {"Authorization": "Bearer abc"}


@pytest.mark.parametrize(("margin", "runs"), [(30, 1), (0, 4)], ids=["held", "renewed"])
def test_a_token_that_comes_already_expired_is_held_for_the_margin_and_then_renewed(
    tmp_path, monkeypatch, margin, runs
):
    monkeypatch.setattr(plugins, "_MARGIN", timedelta(seconds=margin))
    plugin = Plugin(tmp_path, token="abc", expirationTimestamp="2020-01-01T00:00:00Z")
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, plugin.user))
    assert [credentials.current()[1] for _ in range(3)] == [{"Authorization": "Bearer abc"}] * 3
    assert len(plugin.runs) == runs


@pytest.mark.parametrize(("lasts", "renewed_after"), [(3600, 3570), (240, 210), (45, 30), (-60, 30)])
def test_a_token_is_renewed_shortly_before_it_expires_but_never_at_once(lasts, renewed_after):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    login = plugins.Login(token="abc", expiration_timestamp=now + timedelta(seconds=lasts))
    assert login.renew_at(now) == now + timedelta(seconds=renewed_after)


def test_a_plugin_may_give_a_certificate(tmp_path):
    plugin = Plugin(tmp_path, clientCertificateData="the certificate", clientKeyData="the key")
    pool, headers = Credentials(kubeconfig(tmp_path, "one", 1, plugin.user)).current()
    held = [Path(pool.connection_pool_kw[name]).read_text() for name in ("cert_file", "key_file")]
    assert (held, headers) == (["the certificate", "the key"], {})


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


@pytest.mark.parametrize("text", ["users: [{token: s3cr3t", "s3cr3t", "contexts: s3cr3t"])
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    with pytest.raises(ConfigError, match="broken") as caught:
        Credentials(tmp_path / "broken")
    assert "s3cr3t" not in str(caught.value)
