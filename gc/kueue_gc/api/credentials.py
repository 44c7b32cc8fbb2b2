"""Finds credentials as kubectl does, then in-cluster, and builds the connection pool for them."""

import os
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import (
    EXPIRY_SKEW_PREVENTION_DELAY,
    FileOrData,
    KubeConfigLoader,
    KubeConfigMerger,
    _is_expired,
)

from kueue_gc.api.errors import ClusterError
from kueue_gc.api.plugin import log_in
from kueue_gc.core.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_POOL_SIZE = 128  # connections are opened on demand; this only bounds how many are kept


class Credentials:
    """`server`, `context` and `namespace` are fixed at the start, so a running process never changes cluster."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._files = _kubeconfig_files(kubeconfig)
        if context and not self._files:
            raise ConfigError(f"--context {context} needs a kubeconfig; pass --kubeconfig or set KUBECONFIG")
        self.context = context
        self.namespace = "default"
        self.login_wait = 0.0  # the seconds for which renewals have kept every request waiting, in all
        self._lock = threading.Lock()
        self._impersonate: dict[str, str] = {}
        self._loader: _Loader | None = None
        self._configuration = self._load()
        self._pool = self._connect()
        self._expired = False
        self.server: str = self._configuration.host

    def expire(self) -> None:
        """After a 401: the token may have been rotated on disk, or the plugin may have a new one."""
        self._expired = True

    def current(self) -> tuple[urllib3.PoolManager, dict[str, str]]:
        """The pool, and the headers that say who we are."""
        with self._lock:
            try:
                if self._expired or (self._loader and self._loader.is_due()):
                    self._renew()
                token = self._configuration.get_api_key_with_prefix("BearerToken")
            except (ConfigError, ConfigException, OSError) as error:
                raise ClusterError(f"cannot refresh the credentials: {error}") from None
            if not token:
                return self._pool, self._impersonate
            token = token.strip()
            if not (token.isascii() and token.isprintable()):
                # Sent on, it would come back quoted in an exception.
                raise ClusterError("the token holds a line break or another odd character; check its file")
            return self._pool, {"Authorization": token, **self._impersonate}

    def _renew(self) -> None:
        started = time.monotonic()
        try:
            # While expired, the loader may be that of a reload which was refused for naming another server.
            if self._loader and not self._expired:
                self._loader.renew(self._configuration)
            else:
                self._reload()
        finally:
            self.login_wait += time.monotonic() - started

    def _reload(self) -> None:
        configuration = self._load()
        if configuration.host != self.server:
            raise ClusterError(f"the kubeconfig now names another server than {self.server}; restart to use it")
        self._configuration, self._expired = configuration, False
        self._pool = self._connect()

    def _connect(self) -> urllib3.PoolManager:
        self._configuration.connection_pool_maxsize = _POOL_SIZE
        pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager
        return pool

    def _load(self) -> Any:
        configuration = Configuration()
        if self._files:
            self._load_kubeconfig(configuration)
        else:
            self._load_in_cluster(configuration)
        return configuration

    def _load_kubeconfig(self, configuration: Any) -> None:
        where = os.pathsep.join(map(str, self._files))
        try:
            merger = KubeConfigMerger(where)
            # kubectl takes the first file's current context. The library takes the last one's, which
            # would aim deletes at another cluster than the one that the operator is looking at.
            current = (each.get("current-context") for each in merger.config_files.values())
            self.context = self.context or next(filter(None, current), None)
            names = [each["name"] for each in merger.config.value["contexts"]]
            if self.context not in names:
                problem = f"has no context {self.context!r}" if self.context else "has no current context"
                raise ConfigError(f"{where} {problem}; pass --context, one of: {', '.join(names) or 'none'}")
            loader = _Loader(merger.config, self.context, config_base_path=None)
            loader.load_and_set(configuration)
            self._loader, self._impersonate = loader, loader.impersonation()
            self.namespace = loader.current_context["context"].get("namespace") or "default"
        except (ConfigException, OSError) as error:
            raise ConfigError(f"{where}: cannot use this kubeconfig: {error}") from None
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
            # Their text may quote the file, and with it a token.
            raise ConfigError(f"{where}: not a valid kubeconfig; check it with `kubectl config view`") from None

    def _load_in_cluster(self, configuration: Any) -> None:
        if not os.environ.get("KUBERNETES_SERVICE_HOST"):
            raise ClusterError(
                "no cluster: there is no kubeconfig, and this is not a pod; pass --kubeconfig or set KUBECONFIG"
            )
        try:
            loader = InClusterConfigLoader(str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt"))
            loader.load_and_set(configuration)
        except (ConfigException, OSError) as error:
            raise ClusterError(
                f"no in-cluster credentials in {SERVICE_ACCOUNT}: {error} Is automountServiceAccountToken off?"
            ) from None
        if (namespace := SERVICE_ACCOUNT / "namespace").is_file():
            self.namespace = namespace.read_text().strip()


def _kubeconfig_files(named: Path | None) -> list[Path]:
    if named:
        if not named.exists():
            raise ConfigError(f"--kubeconfig {named}: no such file")
        return [named]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (Path(os.path.expanduser(each)) for each in listed.split(os.pathsep) if each)  # noqa: PTH111
    return [path for path in paths if os.path.isfile(path) and path.stat().st_size]  # noqa: PTH113


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    def impersonation(self) -> dict[str, str]:
        """The library ignores `as`, and would act with more rights than kubectl does in that context."""
        user = self._user.value if self._user else {}
        if user.get("as-groups") or user.get("as-uid") or user.get("as-user-extra"):
            raise ConfigException("as-groups, as-uid and as-user-extra are not supported; use another user")
        return {"Impersonate-User": user["as"]} if user.get("as") else {}

    def is_due(self) -> bool:
        return "token" in self.__dict__ and "expiry" in self.__dict__ and bool(_is_expired(self.expiry))

    def renew(self, configuration: Any) -> None:
        self._load_authentication()
        self._set_config(configuration)

    def _set_config(self, configuration: Any) -> None:
        """Without the library's hook, which would renew unseen, and scans the environment for every request."""
        super()._set_config(configuration)
        configuration.refresh_api_key_hook = None

    def _load_from_exec_plugin(self) -> bool:
        """The library only logs a plugin's failure, and carries on as nobody."""
        if "exec" not in self._user:
            return False
        login = log_in(ExecProvider(self._user["exec"], self._get_base_path(self._cluster.path), self._cluster))
        if login.token:
            self.token = f"Bearer {login.token}"
        else:
            self.cert_file, self.key_file = (
                FileOrData({"pem": pem}, None, "pem", base64_file_content=False).as_file()
                for pem in (login.client_certificate_data, login.client_key_data)
            )
        if renew_at := login.renew_at(datetime.now(UTC)):
            self.expiry = renew_at + EXPIRY_SKEW_PREVENTION_DELAY  # which the library takes off again
        else:
            self.__dict__.pop("expiry", None)
        return True
