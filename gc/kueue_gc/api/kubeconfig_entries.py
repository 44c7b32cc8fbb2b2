"""These structs describe the entries of a kubeconfig, and find the combinations that kubectl refuses."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_REPLACEMENTS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


class _Entry(Struct, frozen=True, rename="kebab", omit_defaults=True):
    pass


class ContextEntry(_Entry, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Extension(_Entry, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterEntry(_Entry, frozen=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()

    @property
    def has_authority(self) -> bool:
        return bool(self.certificate_authority or self.certificate_authority_data)

    def problem(self) -> str | None:
        if self.certificate_authority and self.certificate_authority_data:
            return "it has both certificate-authority and certificate-authority-data; remove one"
        if self.has_authority and self.insecure_skip_tls_verify:
            return "it has both a certificate-authority and insecure-skip-tls-verify; remove one"
        if self.proxy_url and not self.proxy_url.lower().startswith(("http://", "https://", "socks5://")):
            return "proxy-url must begin with http://, https:// or socks5://"
        return None


class _Variable(_Entry, frozen=True):
    name: str
    value: str | None = None


class ExecEntry(_Entry, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"

    def problem(self) -> str | None:
        if self.api_version not in _PLUGIN_VERSIONS:
            return f"a credential plugin at {self.api_version} is not supported; use {_PLUGIN_VERSIONS[0]}"
        if self.interactive_mode not in ("Never", "IfAvailable", "Always"):
            return "interactiveMode must be Never, IfAvailable or Always"
        return None


class _OidcConfig(_Entry, frozen=True):
    id_token: str = ""


class _AuthProvider(_Entry, frozen=True):
    name: str = ""
    config: _OidcConfig = _OidcConfig()


class UserEntry(_Entry, frozen=True):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: ExecEntry | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = {}

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    def impersonation(self) -> list[tuple[str, str]]:
        """Returns the impersonation headers. The library ignores `as`, and so would have more rights than kubectl."""
        headers = [("Impersonate-User", self.as_user), ("Impersonate-Uid", self.as_uid)]
        headers += [("Impersonate-Group", group) for group in self.as_groups]
        for key, values in self.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        return [(name, value) for name, value in headers if value]

    def problem(self) -> str | None:
        for one, other, both in (
            ("client-certificate", "client-certificate-data", self.client_certificate and self.client_certificate_data),
            ("client-key", "client-key-data", self.client_key and self.client_key_data),
            ("a token", "a username or password", self.token and (self.username or self.password)),
            ("exec", "auth-provider", self.exec and self.auth_provider),
        ):
            if both:
                return f"its user has both {one} and {other}; remove one"
        if self.has_certificate and not (self.client_key or self.client_key_data):
            return "its user has a client-certificate, but no client-key"
        if self.impersonation() and not self.as_user:
            return "as-groups, as-uid and as-user-extra need `as`"
        if not all(value.isprintable() for _, value in self.impersonation()):
            return "whom to impersonate holds a line break or another odd character"
        if self.auth_provider and (name := self.auth_provider.name) != "oidc":
            return f"the auth-provider {name} is not supported; use {_REPLACEMENTS.get(name, 'a plugin')} under `exec`"
        return self.exec.problem() if self.exec else None
