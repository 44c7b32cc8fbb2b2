"""The reloader holds the settings in force, follows the config file, and logs what a reload makes newly due."""

import os
import threading
import time
from collections.abc import Mapping
from typing import Any

import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.config.load import load_settings, resolve_settings
from kueue_gc.config.reload import WatchedConfig, changed_keys
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.logs import configure_logs
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy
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


class ReloadEffect:
    """Counting may have to list, so the main loop only calls `remember`, and a task calls `report`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._change: tuple[Policy, Policy] | None = None

    def remember(self, before: Policy, after: Policy) -> None:
        """Reloads that follow each other before they are counted are counted as one."""
        with self._lock:
            self._change = self._change[0] if self._change else before, after

    def report(self, cluster: Cluster, leading: bool) -> None:
        """Returns once the remembered change has been logged, by whichever thread. A standby reads nothing."""
        with self._counting:
            with self._lock:
                change, self._change = self._change, None
            if not (change and leading):
                return
            try:
                newly_due, spared = _count(cluster, *change)
            except StoppedError:
                return
            except ClusterError as error:
                log.warning("reload_effect", newly_due=None, newly_spared=None, error=str(error))
                return
            (log.warning if newly_due else log.info)("reload_effect", newly_due=newly_due, newly_spared=spared)


def _count(cluster: Cluster, before: Policy, after: Policy) -> tuple[int, int]:
    if before == after:
        return 0, 0
    now = cluster.client.clock.now()

    def due_under(policy: Policy) -> set[str]:
        inventory = gather(cluster, policy)[0]
        if inventory.degraded:
            raise ClusterError(f"some evidence could not be read. {inventory.warnings[-1]}")
        return {verdict.workload.uid for verdict in make_plan(inventory, policy, now).due()}

    # The old policy goes first, because the watches hold what it reads, and the next sweep needs what the new one does.
    was_due, is_due = due_under(before), due_under(after)
    return len(is_due - was_due), len(was_due - is_due)
