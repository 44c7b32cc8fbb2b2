"""Finds credentials as kubectl does, or else in the pod, and keeps them fresh."""

import math
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from kueue_gc.api.addresses import basic_auth
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.http import tls_context
from kueue_gc.api.login.kubeconfig import Profile, find_kubeconfigs, pem_file, read_kubeconfigs, read_pod
from kueue_gc.api.login.oidc import id_token
from kueue_gc.api.login.plugin import log_in
from kueue_gc.api.transport import Headers, Transport
from kueue_gc.core.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_FILE_AGE = 60.0  # A token file is rotated in place, so it is read again after this many seconds.


class _Identity(NamedTuple):
    """Holds what proves our identity to the API server, and when it has to be renewed."""

    authorization: str = ""
    certificate: tuple[str, str] | None = None
    renew_at: float = math.inf


class Credentials:
    """`server`, `context` and `namespace` are fixed at the start, so a running process never changes cluster."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._files = find_kubeconfigs(kubeconfig)
        if context and not self._files:
            raise ConfigError(f"--context {context} needs a kubeconfig; pass --kubeconfig or set KUBECONFIG")
        self._profile = profile = self._read(context)
        self.server, self.context, self.namespace = profile.url, profile.context, profile.namespace
        self.path_prefix = profile.path_prefix
        self.compression = not profile.cluster.disable_compression
        # The seconds for which logins and reloads have kept requests waiting. The gate refuses a write if this grows.
        self.login_wait = 0.0
        self._lock = threading.Lock()
        self._expired = self._certificates_in_doubt = False
        self._identity = _identify(profile)
        self._transport = _transport(profile, self._identity)
        self._headers = _headers(profile, self._identity)

    def expire(self) -> None:
        """Makes the next request log in afresh. After a 401, the token's file or the plugin may have a new token."""
        self._expired = True

    def doubt_certificates(self) -> None:
        """Makes the next request read the CA and the client's certificate again, as either may have been rotated."""
        self._certificates_in_doubt = True

    def current(self) -> tuple[Transport, Headers]:
        """Returns where to send a request, and the headers that say who we are."""
        with self._lock:
            must_renew = self._expired or time.time() >= self._identity.renew_at
            if must_renew or self._certificates_in_doubt:
                started = time.monotonic()
                try:
                    self._refresh(must_renew)
                finally:
                    self.login_wait += time.monotonic() - started
            return self._transport, self._headers

    def _refresh(self, must_renew: bool) -> None:
        if self._certificates_in_doubt:
            self._certificates_in_doubt = False
            # If the files are of no use now, the request fails as before, and the next one reads them again.
            with suppress(ClusterError, ConfigError, OSError):
                self._reload_certificates()
        if must_renew:
            try:
                self._renew()
            except (ConfigError, OSError) as error:
                raise ClusterError(f"cannot refresh the credentials: {error}") from None

    def _reload_certificates(self) -> None:
        """Keeps the login, since a plugin may ask a person for another, and TLS can fail for many other reasons."""
        can_be_read_again = all(file.is_file() for file in self._files)  # A pipe can be read only once.
        profile = self._read_again() if can_be_read_again else self._profile
        identity = self._identity
        if identity.certificate and profile.certificate:
            identity = identity._replace(certificate=profile.certificate)
        self._replace_transport(profile, identity)
        self._profile, self._identity = profile, identity

    def _renew(self) -> None:
        """Logs in again, and changes nothing unless every step works. It rereads the kubeconfig only after trouble."""
        afresh, self._expired = self._expired, True
        profile = self._read_again() if afresh else self._profile
        identity = _identify(profile, "" if afresh else self._identity.authorization)
        if afresh or identity.certificate != self._identity.certificate:
            self._replace_transport(profile, identity)
        self._profile, self._identity, self._headers = profile, identity, _headers(profile, identity)
        self._expired = False

    def _replace_transport(self, profile: Profile, identity: _Identity) -> None:
        old, self._transport = self._transport, _transport(profile, identity)
        old.drop_idle_connections()

    def _read_again(self) -> Profile:
        profile = self._read(self.context)
        if profile.url != self.server:
            raise ClusterError(f"the kubeconfig now names another server than {self.server}; restart to use it")
        return profile

    def _read(self, context: str | None) -> Profile:
        return read_kubeconfigs(self._files, context) if self._files else read_pod(SERVICE_ACCOUNT)


def _identify(profile: Profile, previous: str = "") -> _Identity:
    """Tries the ways to log in, in kubectl's order. `previous` is the authorization that has worked so far."""
    user, certificate = profile.user, profile.certificate
    if profile.server.scheme == "http" and (profile.proxy or not profile.server.is_loopback):
        return _Identity()  # No secret may leave this machine in the clear.
    if user.token_file:
        authorization = _from_file(user.token_file, previous or _bearer(user.token))
        return _Identity(authorization, certificate, time.time() + TOKEN_FILE_AGE)
    if user.token:
        return _Identity(_bearer(user.token), certificate)
    if user.username:
        return _Identity(basic_auth(user.username, user.password), certificate)
    if user.auth_provider and profile.user_file:
        token, renew_at = id_token(profile.user_file, profile.user_name, user.auth_provider.config.id_token)
        return _Identity(_bearer(token), certificate, renew_at)
    if user.exec and not certificate:
        login = log_in(user.exec, profile)
        if login.client_certificate_data and login.client_key_data:
            certificate = pem_file(login.client_certificate_data.encode()), pem_file(login.client_key_data.encode())
        due = login.renew_at(datetime.now(UTC))
        return _Identity(_bearer(login.token or ""), certificate, due.timestamp() if due else math.inf)
    return _Identity(basic_auth(*profile.server.login) if profile.server.login else "", certificate)


def _from_file(path: str, otherwise: str) -> str:
    try:
        authorization, problem = _bearer(Path(path).read_text("ascii", "replace")), "it is empty"
    except (OSError, ValueError) as error:
        authorization, problem = "", getattr(error, "strerror", "it is not a path")
    if not (authorization or otherwise):
        raise ConfigError(f"cannot use the token file {path}: {problem}")
    return authorization or otherwise


def _bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ClusterError("the token holds a line break or another odd character; check its file")
    return token and f"Bearer {token}"


def _headers(profile: Profile, identity: _Identity) -> Headers:
    authorization = [("Authorization", identity.authorization)] if identity.authorization else []
    headers = (*authorization, *profile.user.impersonation())
    # Go reads a header as UTF-8, and Python writes Latin-1.
    return tuple((name, value.encode().decode("latin-1")) for name, value in headers)


def _transport(profile: Profile, identity: _Identity) -> Transport:
    problem = "the cluster's certificate-authority holds no certificate in PEM"
    try:
        tls = tls_context(profile.ca_file, not profile.cluster.insecure_skip_tls_verify)
        if identity.certificate:
            problem = "the client's certificate and key are not a matching pair in PEM, without a passphrase"
            tls.load_cert_chain(*identity.certificate, password="")  # With no password, OpenSSL would prompt for one.
    except OSError:
        raise ConfigError(f"cannot connect to {profile.url}: {problem}") from None
    return Transport(profile.server, tls, profile.proxy, profile.cluster.tls_server_name)
