"""Which cluster and which identity a kubeconfig gives. Nothing here makes a request."""

import os

import pytest

from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ClusterError
from kueue_gc.core.errors import ConfigError
from tests.lab.kubeconfigs import kubeconfig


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


@pytest.mark.parametrize("text", ["users: [{token: s3cr3t", "s3cr3t", "contexts: s3cr3t"])
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    with pytest.raises(ConfigError, match="broken") as caught:
        Credentials(tmp_path / "broken")
    assert "s3cr3t" not in str(caught.value)
