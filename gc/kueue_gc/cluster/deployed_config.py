"""Reads the config that is deployed in a cluster from its ConfigMap."""

from collections.abc import Callable
from dataclasses import dataclass

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError
from kueue_gc.api.resources import Resource
from kueue_gc.api.wire import Wire
from kueue_gc.config.source import ConfigFile, ConfigSource
from kueue_gc.core.errors import ConfigError

_CONFIG_MAPS = Resource("", "v1", "configmaps")
_KEY = "config.yaml"  # The chart stores the config under this key.


class _ConfigMap(Wire):
    data: dict[str, str] | None = None


@dataclass(frozen=True)
class DeployedConfig(ConfigSource):
    """This source is a ConfigMap and not a file, so its `path` only names it in messages."""

    is_deployed = True

    namespace: str
    name: str
    connect: Callable[[], Client]

    @property
    def can_be_followed(self) -> bool:
        return False

    def read(self) -> bytes:
        client = self.connect()
        try:
            files = client.get(_CONFIG_MAPS.at(self.namespace, self.name), _ConfigMap).data or {}
        except ApiError as error:
            if error.says_gone(self.name) or error.says_gone(self.namespace):
                raise ConfigError(
                    f"{self}: {client.credentials.server} has no such ConfigMap; "
                    f"see: kubectl get configmaps -n {self.namespace}"
                ) from None
            raise
        if _KEY not in files and len(files) != 1:
            raise ConfigError(f"{self}: needs the key {_KEY}, or only one key; it has {', '.join(files) or 'none'}")
        return files.get(_KEY, next(iter(files.values()))).encode()

    def parse(self, content: bytes) -> ConfigFile:
        """Fills in the Lease's namespace where the config has none, so that a command finds the daemon's Lease.

        The daemon itself defaults to the namespace of its pod, which is that of the ConfigMap.
        """
        file = super().parse(content)
        election = file.values.get("leaderElection")
        if isinstance(election, dict) and election.get("namespace") is None:
            election["namespace"] = self.namespace
        return file
