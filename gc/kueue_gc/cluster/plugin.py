"""Runs a kubeconfig's credential plugin. The library's own runner would wait for it for ever."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from typing import Any, TextIO

import msgspec
from kubernetes.config.exec_provider import ExecProvider

from kueue_gc.cluster.errors import ClusterError
from kueue_gc.cluster.metadata import Wire

UNATTENDED_TIMEOUT = 180.0  # seconds; enough for a login in a browser
_MARGIN = timedelta(seconds=30)
_EXTENSION = "client.authentication.k8s.io/exec"


class Login(Wire):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    def renew_at(self, now: datetime) -> datetime | None:
        """Never at once: a plugin that hands out its cached token until the end would run for every request."""
        if self.expiration_timestamp is None:
            return None
        expires = self.expiration_timestamp.replace(tzinfo=self.expiration_timestamp.tzinfo or UTC)
        return max(expires, now + 2 * _MARGIN) - _MARGIN


class _Answer(Wire):
    api_version: str
    status: Login


def log_in(plugin: ExecProvider) -> Login:
    try:
        answer = msgspec.json.decode(_run(plugin), type=_Answer)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise _failure(plugin, "what it printed is no ExecCredential") from None  # not quoted, as it may hold a token
    if answer.api_version != plugin.api_version:
        raise _failure(plugin, f"it does not answer in {plugin.api_version}, as the kubeconfig expects")
    login = answer.status
    if not (login.token or (login.client_certificate_data and login.client_key_data)):
        raise _failure(plugin, "it gave neither a token nor a certificate with its key")
    return login


def _run(plugin: ExecProvider) -> bytes:
    interactive, seen = _is_terminal(sys.stdin), _is_terminal(sys.stderr)
    try:
        done = subprocess.run(
            plugin.args,
            cwd=plugin.cwd,
            env={**plugin.env, "KUBERNETES_EXEC_INFO": _question(plugin, interactive)},
            shell=plugin.shell,
            stdout=subprocess.PIPE,
            stderr=None if seen else subprocess.PIPE,
            timeout=None if interactive and seen else UNATTENDED_TIMEOUT,  # a person can press Ctrl-C
        )
    except OSError as error:
        raise _failure(plugin, str(error.strerror), "install it, or correct the kubeconfig") from None
    except subprocess.TimeoutExpired as error:
        raise _failure(plugin, f"no answer in {error.timeout:g}s{_said(error.stderr)}") from None
    if done.returncode:
        raise _failure(plugin, f"status {done.returncode}{_said(done.stderr)}")
    return done.stdout


def _question(plugin: ExecProvider, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.cluster:
        spec["cluster"] = cluster = dict(plugin.cluster.value)
        for each in cluster.get("extensions") or ():
            if each["name"] == _EXTENSION:
                cluster["config"] = each["extension"]
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty())


def _said(stderr: bytes | None) -> str:
    words = " ".join((stderr or b"").decode(errors="replace").split())
    return f": {words[-500:]}" if words else ""


def _failure(plugin: ExecProvider, cause: str, fix: str = "log in again") -> ClusterError:
    return ClusterError(f"the credential plugin {plugin.args[0]} failed: {cause}; {fix}")
