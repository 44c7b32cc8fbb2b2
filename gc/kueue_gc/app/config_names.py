"""This works out what the name of a config stands for: FILE, helm:FILE or configmap:NAMESPACE/NAME."""

import re
from pathlib import Path

from kueue_gc.config.settings import ApiSettings
from kueue_gc.config.source import ConfigSource, HelmValues
from kueue_gc.core.errors import ConfigError


def config_source(name: str, kubeconfig: Path | None, context: str | None) -> ConfigSource:
    """Gives the source that the name stands for, without reading it yet."""
    scheme, colon, rest = name.partition(":")
    if colon and scheme == "helm":
        if not rest.strip():
            raise ConfigError(f"{name} names no file; write it like helm:values.yaml")
        return HelmValues(Path(rest).expanduser())
    if colon and scheme == "configmap":
        from kueue_gc.cluster.connection import connect
        from kueue_gc.cluster.deployed_config import DeployedConfig

        if not (match := re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9.]*)", rest)):
            raise ConfigError(f"{name} names no ConfigMap; write it like configmap:kueue-gc/kueue-gc")
        return DeployedConfig(
            Path(name), match[1], match[2], lambda: connect(kubeconfig, context, ApiSettings().timeout).client
        )
    return ConfigSource(Path(name).expanduser())
