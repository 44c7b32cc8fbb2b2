"""Runs a kubeconfig's credential plugin. The library's own runner would wait for it for ever."""

import atexit
import json
import os
import shutil
import subprocess
from base64 import b64encode
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
from kubernetes.config.dateutil import parse_rfc3339
from msgspec.structs import replace

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.login.kubeconfig import ExecEntry, Profile
from kueue_gc.api.wire import Wire

UNATTENDED_TIMEOUT = 180.0  # This many seconds are enough for a login in a browser.
_MARGIN = timedelta(seconds=30)
_LONGEST_LIFE = timedelta(days=365)  # Some plugins say "never" with the year 9999, which would overflow.
_SECONDS_TO_EXIT = 3.0
_EXTENSION = "client.authentication.k8s.io/exec"


class Login(Wire):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: str | None = None

    def renew_at(self, now: datetime) -> datetime | None:
        """Returns when to run the plugin again. That is never at once, as it may repeat a token until it expires."""
        if not self.expiration_timestamp:
            return None
        try:
            expires: datetime = parse_rfc3339(self.expiration_timestamp)
        except (ValueError, OverflowError):
            return None  # The token is then renewed after a 401.
        return min(max(expires, now + 2 * _MARGIN), now + _LONGEST_LIFE) - _MARGIN


class _Answer(Wire):
    api_version: str
    status: Login


def log_in(plugin: ExecEntry, profile: Profile) -> Login:
    try:
        answer = msgspec.json.decode(_run(plugin, profile), type=_Answer)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # The output is not quoted, as it may hold a token.
        raise _failure(plugin, "what it printed is no ExecCredential") from None
    if answer.api_version != plugin.api_version:
        raise _failure(plugin, f"it does not answer in {plugin.api_version}, as the kubeconfig expects")
    login = answer.status
    if not (login.token or (login.client_certificate_data and login.client_key_data)):
        raise _failure(plugin, "it gave neither a token nor a certificate with its key")
    return login


def _run(plugin: ExecEntry, profile: Profile) -> bytes:
    # The streams are named by number, because a progress display replaces sys.stdout and sys.stderr.
    watched = os.isatty(1) or os.isatty(2)
    interactive = os.isatty(0) and {"Always": True, "IfAvailable": watched, "Never": False}[plugin.interactive_mode]
    if plugin.interactive_mode == "Always" and not interactive:
        raise _failure(plugin, "its interactiveMode is Always, and stdin is no terminal", "run this at a terminal")
    variables = {each.name: each.value or "" for each in plugin.env}
    try:
        # The plugin stays in our process group, so that it keeps the terminal, and a signal to the group ends it too.
        child = subprocess.Popen(
            [shutil.which(plugin.command) or plugin.command, *plugin.args],  # Our PATH comes before its own.
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": _exec_info(plugin, profile, interactive)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if watched else subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "its arguments or variables are not valid"
        fix = " ".join(plugin.install_hint.split()) or "install it, or correct the kubeconfig"
        raise _failure(plugin, cause, fix) from None
    atexit.register(child.terminate)  # This may be a daemon thread, which never reaches its `finally`.
    try:
        stdout, stderr = child.communicate(timeout=None if interactive else UNATTENDED_TIMEOUT)
    except subprocess.TimeoutExpired:
        child.terminate()
        raise _failure(plugin, f"no answer in {UNATTENDED_TIMEOUT:g}s", "try it with kubectl, at a terminal") from None
    finally:
        # After Ctrl-C at its prompt, the plugin has yet to turn the terminal's echo back on.
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_EXIT)
        child.kill()
        child.wait()
        atexit.unregister(child.terminate)
    if child.returncode:
        raise _failure(plugin, f"status {child.returncode}{_end_of(stderr)}")
    return stdout


def _exec_info(plugin: ExecEntry, profile: Profile, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        entry = profile.cluster
        # The CA comes as data, even where the kubeconfig names a file.
        authority = b64encode(Path(profile.ca_file).read_bytes()).decode() if profile.ca_file else ""
        cluster = replace(entry, certificate_authority="", certificate_authority_data=authority, extensions=())
        config = next((each.extension for each in entry.extensions if each.name == _EXTENSION), None)
        spec["cluster"] = msgspec.to_builtins(cluster) | {"config": config}
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _end_of(stderr: bytes | None) -> str:
    words = " ".join((stderr or b"").decode(errors="replace").split())
    return f": {words[-500:]}" if words else ""


def _failure(plugin: ExecEntry, cause: str, fix: str = "log in again") -> ClusterError:
    return ClusterError(f"the credential plugin {plugin.command} failed: {cause}; {fix}")
