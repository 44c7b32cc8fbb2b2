"""Runs a kubeconfig's credential plugin. The library's own runner would wait for it for ever."""

import atexit
import json
import os
import subprocess
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import msgspec
from kubernetes.config.dateutil import parse_rfc3339
from kubernetes.config.exec_provider import ExecProvider

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.wire import Wire

UNATTENDED_TIMEOUT = 180.0  # seconds; enough for a login in a browser
_MARGIN = timedelta(seconds=30)
_LONGEST_LIFE = timedelta(days=365)  # some say "never" with the year 9999, to which nothing can be added
_TIME_TO_TIDY_UP = 3.0  # seconds
_EXTENSION = "client.authentication.k8s.io/exec"


class Login(Wire):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: str | None = None

    def renew_at(self, now: datetime) -> datetime | None:
        """Never at once: a plugin that hands out its cached token until the end would run for every request."""
        if not self.expiration_timestamp:
            return None
        try:
            expires: datetime = parse_rfc3339(self.expiration_timestamp)
        except (ValueError, OverflowError):
            return None  # a 401 renews it
        return min(max(expires, now + 2 * _MARGIN), now + _LONGEST_LIFE) - _MARGIN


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
    # By number, because a progress display puts streams of its own in place.
    watched = os.isatty(1) or os.isatty(2)
    interactive = watched and os.isatty(0)
    try:
        # In our process group, so that it keeps the terminal, and a signal to the group ends it too.
        child = subprocess.Popen(
            plugin.args,
            cwd=plugin.cwd,
            env={**plugin.env, "KUBERNETES_EXEC_INFO": _question(plugin, interactive)},
            shell=plugin.shell,
            stdout=subprocess.PIPE,
            stderr=None if watched else subprocess.PIPE,
        )
    except OSError as error:
        raise _failure(plugin, str(error.strerror), "install it, or correct the kubeconfig") from None
    atexit.register(child.terminate)  # this may be a daemon thread, which never reaches its `finally`
    try:
        stdout, stderr = child.communicate(timeout=None if interactive else UNATTENDED_TIMEOUT)
    except subprocess.TimeoutExpired:
        child.terminate()
        raise _failure(plugin, f"no answer in {UNATTENDED_TIMEOUT:g}s", "try it with kubectl, at a terminal") from None
    finally:
        # After Ctrl-C at its prompt, it has yet to turn the terminal's echo back on.
        with suppress(subprocess.TimeoutExpired):
            child.wait(_TIME_TO_TIDY_UP)
        child.kill()
        child.wait()
        atexit.unregister(child.terminate)
    if child.returncode:
        raise _failure(plugin, f"status {child.returncode}{_said(stderr)}")
    return stdout


def _question(plugin: ExecProvider, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.cluster:
        spec["cluster"] = cluster = dict(plugin.cluster.value)
        for each in cluster.get("extensions") or ():
            if each["name"] == _EXTENSION:
                cluster["config"] = each["extension"]
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _said(stderr: bytes | None) -> str:
    words = " ".join((stderr or b"").decode(errors="replace").split())
    return f": {words[-500:]}" if words else ""


def _failure(plugin: ExecProvider, cause: str, fix: str = "log in again") -> ClusterError:
    return ClusterError(f"the credential plugin {plugin.args[0]} failed: {cause}; {fix}")
