"""Reads what a kubeconfig or a pod says about a server and a user. It runs no plugin and makes no request.

The Kubernetes library merges the files, loads certificates and reads a pod's surroundings, through its public names
only. Where it would choose otherwise than kubectl, the choice is made here first.
"""

import os
from base64 import b64decode
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from kueue_gc.api.addresses import Address, proxy_from_environment
from kueue_gc.api.errors import ClusterError
from kueue_gc.core.errors import ConfigError

E = TypeVar("E")

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_REPLACEMENTS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


class _Entry(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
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
        """Finds a combination that kubectl refuses too, as the other entries' `problem` does."""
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
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: ExecEntry | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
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


@dataclass(frozen=True)
class Profile:
    """Describes one context, with every path made absolute and every certificate in a file."""

    server: Address
    proxy: Address | None
    cluster: ClusterEntry = field(repr=False)
    user: UserEntry = field(repr=False)
    ca_file: str | None
    certificate: tuple[str, str] | None = None  # These files hold the client's certificate and its key.
    namespace: str = "default"
    context: str | None = None
    user_name: str = ""
    user_file: Path | None = None  # The kubeconfig that defines the user.

    @property
    def url(self) -> str:
        return self.server.origin + self.path_prefix

    @property
    def path_prefix(self) -> str:
        return self.server.path.partition("?")[0].rstrip("/")


def find_kubeconfigs(named: Path | None) -> list[Path]:
    if named:
        if not named.exists():
            raise ConfigError(f"--kubeconfig {named}: no such file")
        return [named.absolute()]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (Path(os.path.expanduser(each)) for each in listed.split(os.pathsep) if each)  # noqa: PTH111
    return [path.absolute() for path in paths if os.path.isfile(path) and path.stat().st_size]  # noqa: PTH113


def read_kubeconfigs(files: Sequence[Path], context: str | None) -> Profile:
    where = os.pathsep.join(map(str, files))
    try:
        merger = _merged(files)
        # kubectl takes the first file's current context. The library takes the last one's, which
        # would aim deletes at another cluster than the one that the operator is looking at.
        current = (each.get("current-context") for each in merger.config_files.values())
        context = context or next(filter(None, current), None)
        names = [each.value["name"] for each in merger.config.value["contexts"]] if merger.config_files else []
        if not context or context not in names:
            problem = f"has no context {context!r}" if context else "has no current context"
            raise ConfigError(f"{where} {problem}; pass --context, one of: {', '.join(names) or 'none'}")
        return _profile(merger, context)
    except (ConfigException, msgspec.ValidationError, OSError) as error:
        raise ConfigError(f"{where}: cannot use this kubeconfig: {error}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{where}: a kubeconfig that is not in UTF-8 is not supported; save it as UTF-8") from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError):
        # The text of these errors may quote the file, and with it a token.
        raise ConfigError(f"{where}: not a valid kubeconfig; check it with `kubectl config view`") from None


def read_pod(service_account: Path) -> Profile:
    if not os.environ.get("KUBERNETES_SERVICE_HOST"):
        raise ClusterError(
            "no cluster: there is no kubeconfig, and this is not a pod; pass --kubeconfig or set KUBECONFIG"
        )
    token, namespace, found = service_account / "token", service_account / "namespace", Configuration()
    try:
        InClusterConfigLoader(str(token), str(service_account / "ca.crt")).load_and_set(found)
    except (ConfigException, OSError) as error:
        raise ClusterError(
            f"no in-cluster credentials in {service_account}: {error} Is automountServiceAccountToken off?"
        ) from None
    cluster, user = ClusterEntry(found.host), UserEntry(token_file=str(token))
    try:
        server, proxy = _addresses(cluster)
    except ConfigException as error:
        raise ConfigError(f"cannot use this pod's environment: {error}") from None
    name = namespace.read_text().strip() if namespace.is_file() else "default"
    return Profile(server, proxy, cluster, user, found.ssl_ca_cert, namespace=name)


@cache
def pem_file(pem: bytes) -> str:
    """Puts a certificate or a key in a private file, since TLS loads only files. It goes when the process ends."""
    # A pod may have no folder that can be written, so the file is in memory. Some builds of Python cannot make one.
    if hasattr(os, "memfd_create"):
        in_memory = Path(f"/proc/self/fd/{os.memfd_create('pem')}")
        in_memory.write_bytes(pem)
        return str(in_memory)
    path: str = FileOrData({"pem": pem.decode()}, None, "pem", base64_file_content=False).as_file()
    return path


def _merged(files: Sequence[Path]) -> Any:
    merger = KubeConfigMerger("")
    for path in files:
        with suppress(ConfigException):  # The library raises this for a file that holds only comments.
            merger.load_config(str(path))
    for config in merger.config_files.values():
        for section in ("clusters", "contexts", "users"):
            for name, count in Counter(each["name"] for each in config.get(section) or ()).items():
                if count > 1:
                    raise ConfigException(f"{count} of its {section} are called {name!r}")
    return merger


def _profile(merger: Any, name: str) -> Profile:
    context = _entry(merger, "context", name, ContextEntry)[0]
    cluster, cluster_file = _entry(merger, "cluster", context.cluster, ClusterEntry)
    user, user_file = _entry(merger, "user", context.user, UserEntry)
    if not (cluster_file and cluster.server):
        raise ConfigException(f"the context {name!r} names no cluster that has a server")
    if problem := cluster.problem() or user.problem():
        raise ConfigException(problem)
    server, proxy = _addresses(cluster)
    found = _certificates(server, cluster, user)
    certificate = (found.cert_file, found.key_file) if found.cert_file else None
    namespace = context.namespace or "default"
    return Profile(
        server, proxy, cluster, user, found.ssl_ca_cert, certificate, namespace, name, context.user, user_file
    )


def _entry(merger: Any, kind: str, name: str, shape: type[E]) -> tuple[E, Path | None]:
    """Returns an entry and the file that has it. The library's own look-ups would quote its token in their errors."""
    node = next((each for each in merger.config.value[f"{kind}s"] if each.value["name"] == name), None)
    if node is None:
        return shape(), None
    file, entry = Path(node.path), _without_blanks(node.value.get(kind) or {})
    entry |= {key: str(file.parent / entry[key]) for key in _PATHS if key in entry}
    if os.sep in entry.get("exec", {}).get("command", ""):  # A bare name is looked for in PATH instead.
        entry["exec"]["command"] = str(file.parent / entry["exec"]["command"])
    return msgspec.convert(entry, shape), file


def _without_blanks(entry: dict[str, Any]) -> dict[str, Any]:
    """Drops each null and each empty string, which Go takes for a key that was left out."""
    kept = ((key, value) for key, value in entry.items() if value not in (None, ""))
    return {key: _without_blanks(value) if isinstance(value, dict) else value for key, value in kept}


def _addresses(cluster: ClusterEntry) -> tuple[Address, Address | None]:
    try:
        server = Address.parse(cluster.server, "the server")
        if server.is_socks:
            raise ValueError(f"the server has the scheme {server.scheme}, which is not supported")
        proxy = Address.parse(cluster.proxy_url, "proxy-url") if cluster.proxy_url else proxy_from_environment(server)
    except ValueError as error:
        raise ConfigException(str(error)) from None
    return server, proxy


def _certificates(server: Address, cluster: ClusterEntry, user: UserEntry) -> Any:
    """Has the library load only the certificates. If it logged in, it could wait for ever or lose a rotated token."""
    if server.scheme == "https" and user.client_key and not os.path.isfile(user.client_key):  # noqa: PTH113
        # The message leaves out the path, in case the key itself was put there.
        raise ConfigException("its client-key names a file that does not exist; a key itself goes in client-key-data")
    ours = {key: value for key, value in msgspec.to_builtins(user).items() if key.startswith("client-")}
    theirs = msgspec.to_builtins(cluster) | {"server": server.origin}
    for entry in (ours, theirs):  # The library would write what is embedded to the temporary folder.
        for key in [key for key in entry if key.endswith("-data")]:
            entry[key.removesuffix("-data")] = pem_file(b64decode(entry.pop(key)))
    config = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": theirs}],
        "users": [{"name": "it", "user": ours}],
    }
    found = Configuration()
    KubeConfigLoader(config, "it").load_and_set(found)
    return found
