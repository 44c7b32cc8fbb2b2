"""The reloader holds the settings in force, and follows the config file."""

import os
import time
from collections.abc import Mapping
from typing import Any

import structlog

from kueue_gc.config.load import load_settings, resolve_settings
from kueue_gc.config.reload import WatchedConfig, changed_keys
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.logs import configure_logs
from kueue_gc.core.errors import ConfigError
from kueue_gc.daemon.metrics import Metrics

log = structlog.get_logger()

_NEED_RESTART = ("metrics", "leader_election")


class Reloader:
    def __init__(self, source: ConfigSource | None, flags: Mapping[str, Any], metrics: Metrics) -> None:
        self._metrics = metrics
        self._file = WatchedConfig(source, lambda file: resolve_settings(file, os.environ, flags)) if source else None
        self.settings = self._file.settings if self._file else load_settings(None, os.environ, flags)
        self._previous = self.settings
        configure_logs(self.settings.log)

    def poll(self) -> bool:
        """Returns True if `settings` has changed. Call `applied` once the change is in force."""
        try:
            settings = self._file.poll(time.monotonic()) if self._file else None
        except ConfigError as error:
            log.error("config_refused", error=str(error), note="the previous config stays in force")
            self._metrics.reloads.labels("error").inc()
            return False
        if settings is None:
            return False
        fixed = {name: getattr(self.settings, name) for name in _NEED_RESTART}
        if any(getattr(settings, name) != value for name, value in fixed.items()):
            log.warning("restart_needed", note="changes to metrics and leaderElection apply after a restart")
        configure_logs(settings.log)
        self._previous, self.settings = self.settings, settings.model_copy(update=fixed)
        return True

    def applied(self) -> None:
        log.info(
            "config_reloaded", dry_run=self.settings.dry_run, changed=list(changed_keys(self._previous, self.settings))
        )
        self._metrics.reloads.labels("success").inc()
