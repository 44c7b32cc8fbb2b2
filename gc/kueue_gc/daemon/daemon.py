"""`kueue-gc run`: the tasks, their schedules, the Lease, reloads and the HTTP endpoints."""

import os
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from kueue_gc import __version__
from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.discovery import Discovery
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.lists import Lists
from kueue_gc.api.resources import LEASES, Target
from kueue_gc.api.watch import Watches
from kueue_gc.app.options import Options
from kueue_gc.app.signals import on_signals
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.lease import Elector
from kueue_gc.config.errors import ConfigError
from kueue_gc.config.load import resolve_settings
from kueue_gc.config.reload import WatchedConfig
from kueue_gc.config.schedule import Cron, parse_schedule
from kueue_gc.config.settings import Settings
from kueue_gc.console.logs import configure_logs
from kueue_gc.daemon import sweeping
from kueue_gc.daemon.auditing import Auditing
from kueue_gc.daemon.health import Probes
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.schedule import Task, trigger_for
from kueue_gc.daemon.server import serve
from kueue_gc.sweep.collector import Collector, elector_for
from kueue_gc.sweep.sweep import EXIT_GRACE

log = structlog.get_logger()

_TICK = 0.25
_RECONNECT = 5.0
_NEED_RESTART = ("metrics", "leader_election")


class Daemon:
    def __init__(self, options: Options, flags: Mapping[str, Any]) -> None:
        self._options = options
        self._config = None
        if options.config:
            self._config = WatchedConfig(options.config, lambda file: resolve_settings(file, os.environ, flags))
        self._settings = self._config.settings if self._config else options.settings(flags)
        self._metrics = Metrics()
        self._scheduler = BackgroundScheduler(timezone="UTC")
        self._stop = threading.Event()
        self._elector: Elector | None = None
        self._watches: Watches | None = None
        self._collector: Collector
        self._sweeps = Task("sweep", self._sweep)
        self._audits = Task("audit", self._audit)
        self._auditing = Auditing(self._metrics, self._is_leader)
        self._tasks = [self._sweeps, self._audits, self._auditing.posts]
        self._health = Probes(self._tasks)

    def run(self) -> None:
        settings = self._settings
        configure_logs(settings.log)
        self._metrics.dry_run.set_function(lambda: self._settings.dry_run)
        self._metrics.leader.set_function(self._is_leader)
        try:
            serve(settings.metrics.address, self._metrics.registry, self._health.wedged, self._health.not_ready)
        except OSError as error:
            raise ClusterError(
                f"cannot listen on {settings.metrics.address}: {error.strerror}; change metrics.address"
            ) from None
        client = Client(self._credentials(), settings.api.timeout, self._stop, self._count_request)
        log.info(
            "started",
            version=__version__,
            server=client.credentials.server,
            dry_run=settings.dry_run,
            schedule=settings.schedule,
            address=settings.metrics.address,
        )
        signals: list[int] = []
        on_signals(signals.append)  # no more than this, since a handler can interrupt the holder of any lock
        self._elector = elector_for(client, settings)
        self._apply(settings, client)
        self._trigger_all()
        self._scheduler.start()
        if self._elector:
            self._elector.start(self._change_role)
        threading.Thread(target=self._await_cluster, args=(client,), name="ready", daemon=True).start()
        while not signals:
            time.sleep(_TICK)
            self._health.tick()
            self._reload()
        self._shut_down()

    def _credentials(self) -> Credentials:
        while True:
            try:
                return Credentials(self._options.kubeconfig, self._options.context)
            except ClusterError as error:
                log.error("no_credentials", error=str(error))
            self._health.tick()
            time.sleep(_RECONNECT)

    def _await_cluster(self, client: Client) -> None:
        """If the cluster was away at the start, the first runs should not wait for their schedules."""
        away = False
        while True:
            try:
                client.without_retries().get(Target("/apis", "the API groups"), dict[str, Any])
                break
            except ClusterError:
                away = True
            if self._stop.wait(_RECONNECT / 2):
                return
        if away:
            self._trigger_all()

    def _apply(self, settings: Settings, client: Client) -> None:
        if self._watches and client.timeout == settings.api.timeout:
            cluster = self._collector.cluster
        else:
            if self._watches:
                self._watches.close()
            client = replace(client, timeout=settings.api.timeout)
            self._watches = Watches(Lists(client))
            cluster = Cluster(client, Discovery(client), self._watches)
        self._settings = settings
        self._health.longest_wait = settings.pacing.cooldown + settings.api.timeout
        self._collector = Collector(cluster, settings, self._options.namespaces)
        self._metrics.rate.set_function(lambda: self._collector.pacer.per_second)
        self._scheduler.remove_all_jobs()
        self._schedule(self._sweeps, settings.schedule)
        if settings.audit.enabled:
            self._schedule(self._audits, settings.audit.schedule)

    def _schedule(self, task: Task, schedule: str) -> None:
        trigger = trigger_for(schedule, self._settings.time_zone)
        self._scheduler.add_job(task.trigger, trigger, coalesce=True, misfire_grace_time=None)

    def _trigger_all(self) -> None:
        self._sweeps.trigger()
        self._audits.trigger()

    def _reload(self) -> None:
        try:
            settings = self._config.poll(time.monotonic()) if self._config else None
        except ConfigError as error:
            log.error("config_refused", error=str(error), note="the previous config stays in force")
            self._metrics.reloads.labels("error").inc()
            return
        if settings is None:
            return
        fixed = {name: getattr(self._settings, name) for name in _NEED_RESTART}
        if any(getattr(settings, name) != value for name, value in fixed.items()):
            log.warning("restart_needed", note="changes to metrics and leaderElection apply after a restart")
        configure_logs(settings.log)
        self._apply(settings.model_copy(update=fixed), self._collector.cluster.client)
        # A cron line may be a maintenance window, so a reload starts no sweep but for one that it cuts short.
        cut_short = self._sweeps.running_since is not None
        self._sweeps.end_run()
        if cut_short or not isinstance(parse_schedule(settings.schedule), Cron):
            self._sweeps.trigger()
        self._audits.trigger()
        log.info("config_reloaded", dry_run=settings.dry_run)
        self._metrics.reloads.labels("success").inc()

    def _sweep(self, stop: threading.Event) -> None:
        if self._is_leader():
            sweeping.sweep(self._collector, self._metrics, stop, self._is_leader)
        if not self._is_leader():
            self._metrics.show_plan(None)
            self._metrics.forget_success("sweep")

    def _audit(self, stop: threading.Event) -> None:
        collector = self._collector
        self._auditing.run(collector.cluster, collector.settings)

    def _is_leader(self) -> bool:
        return self._elector.is_leader() if self._elector else not self._settings.leader_election.enabled

    def _change_role(self, leading: bool) -> None:
        """A new leader starts at once. On a standby, a run only withdraws the task's figures."""
        if not leading:
            for task in self._tasks:
                task.end_run()
        self._trigger_all()

    def _count_request(self, request: Request, seconds: float, status: int) -> None:
        self._metrics.requests.labels(request.verb).observe(seconds)
        self._health.answered |= 200 <= status < 300
        # The audit's routine requests must not hide a sweep that is stuck. A list may be what the sweep waits for.
        routine = threading.current_thread().name == self._audits.name and request.verb != "list"
        if not routine and LEASES.group not in request.target.path:
            self._health.progress()

    def _shut_down(self) -> None:
        log.info("stopping")
        self._scheduler.shutdown(wait=False)
        for task in self._tasks:
            task.close()
        self._stop.set()
        deadline = time.monotonic() + EXIT_GRACE + 1
        for task in self._tasks:
            task.join(deadline - time.monotonic())
        if self._elector:
            self._elector.resign()
        log.info("stopped")
