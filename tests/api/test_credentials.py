"""Which cluster and which identity a kubeconfig gives. Nothing here makes a request."""

import io
import os
import time
from base64 import urlsafe_b64encode
from pathlib import Path

import pytest
import yaml

from kueue_gc.api.credentials import TOKEN_FILE_AGE, Credentials
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.login import oidc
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
    assert dict(credentials.current()[1]) == {"Authorization": "Bearer abc", "Impersonate-User": "viewer"}


@pytest.mark.parametrize("text", ["users: [{token: s3cr3t", "s3cr3t", "contexts: s3cr3t"])
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    with pytest.raises(ConfigError, match="broken") as caught:
        Credentials(tmp_path / "broken")
    assert "s3cr3t" not in str(caught.value)


def test_a_key_that_was_put_where_its_path_belongs_is_not_quoted(tmp_path):
    user = {"client-certificate-data": "AAAA", "client-key": "s3cr3t"}
    with pytest.raises(ConfigError, match="client-key") as caught:
        Credentials(kubeconfig(tmp_path, "one", 1, user))
    assert "s3cr3t" not in str(caught.value)


def test_an_id_token_that_is_still_good_may_come_through_a_pipe_which_can_be_read_only_once(tmp_path):
    token = "e30." + urlsafe_b64encode(b'{"exp": 99999999999}').decode() + ".x"
    file = kubeconfig(tmp_path, "one", 1, {"auth-provider": {"name": "oidc", "config": {"id-token": token}}})
    out, into = os.pipe()
    with os.fdopen(out), os.fdopen(into, "w") as pipe:
        pipe.write(file.read_text())
        pipe.close()
        assert dict(Credentials(Path(f"/dev/fd/{out}")).current()[1]) == {"Authorization": f"Bearer {token}"}


def test_a_process_that_dies_while_it_saves_shorter_tokens_leaves_a_whole_kubeconfig(tmp_path, monkeypatch):
    class NeverCut(io.FileIO):
        def truncate(self, *_):
            raise SystemExit

    def user(token):
        return {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}

    expected = yaml.safe_load(kubeconfig(tmp_path, "one", 1, user("new")).read_text())
    file = kubeconfig(tmp_path, "one", 1, user("old" * 50))
    with monkeypatch.context() as dying:
        dying.setattr(Path, "open", lambda path, mode: NeverCut(path, mode))
        with pytest.raises(SystemExit):
            oidc._save(file, expected["users"][0]["name"], {"id-token": "new"})
    assert yaml.safe_load(file.read_text()) == expected


def test_a_token_file_is_read_again_each_minute_and_a_gap_in_it_keeps_the_last_token(tmp_path, monkeypatch):
    file, now = tmp_path / "token", time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    file.write_text("first")
    credentials = Credentials(kubeconfig(tmp_path, "one", 1, {"tokenFile": "token"}))
    endpoint, seen = credentials.current()[0], []
    for text, seconds in (("second", 1), ("second", TOKEN_FILE_AGE), ("", TOKEN_FILE_AGE), ("third", TOKEN_FILE_AGE)):
        file.write_text(text)
        now += seconds
        seen.append(dict(credentials.current()[1])["Authorization"])
    assert seen == ["Bearer first", "Bearer second", "Bearer second", "Bearer third"]
    assert credentials.current()[0] is endpoint  # and with it the open connections
