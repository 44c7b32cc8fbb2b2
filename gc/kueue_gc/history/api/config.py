"""`serve` starts whatever is wrong with its config, because no namespace can be deleted while its API is down."""

import os
import time
from contextlib import suppress
from dataclasses import replace

import structlog

from kueue_gc.config.environment import PREFIX
from kueue_gc.config.load import load_settings, resolve_settings
from kueue_gc.config.reload import WatchedConfig
from kueue_gc.config.serve import ServeSettings
from kueue_gc.config.settings import LogSettings, Settings
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.logs import configure_logs
from kueue_gc.core.errors import ConfigError, OperationError

log = structlog.get_logger()


class FollowedConfig:
    """`settings` is None until a config has been accepted. After that, a refused change leaves the last good one."""

    def __init__(self, source: ConfigSource | None) -> None:
        self._source = source
        self._watched: WatchedConfig | None = None
        self._refusal = ""
        self.settings: Settings | None = None
        configure_logs(LogSettings())
        self.poll()
        self.serve = self.settings.serve if self.settings else _serve_section(source)

    def poll(self) -> None:
        before = self.settings
        try:
            if self._watched:
                self.settings = self._watched.poll(time.monotonic()) or self.settings
            elif self._source and (not self._refusal or self._can_be_read_again()):
                self._watched = WatchedConfig(self._source, lambda file: resolve_settings(file, os.environ))
                self.settings = self._watched.settings
            elif not (self._source or self.settings):
                self.settings = load_settings(None, os.environ)
        except (ConfigError, OperationError) as error:
            if str(error) != self._refusal:
                self._refusal = str(error)
                log.error("config_refused", error=self._refusal)
        if self.settings and self.settings is not before:
            self._refusal = ""
            configure_logs(self.settings.log)

    def _can_be_read_again(self) -> bool:
        """A pipe is empty the second time, which must not pass for a config that has been mended."""
        return self._source is not None and not self._source.path.is_fifo()


def _serve_section(source: ConfigSource | None) -> ServeSettings:
    """Takes the address and the certificate from as much of a refused config as can be read."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(f"{PREFIX}SERVE__")}
    with suppress(ConfigError, OperationError):
        if source and "serve" in (file := source.parse(source.read())).values:
            only_serve = replace(file, values={"serve": file.values["serve"]}, blanks=[])
            return resolve_settings(only_serve, variables).serve
    with suppress(ConfigError):
        return resolve_settings(None, variables).serve
    return ServeSettings()
