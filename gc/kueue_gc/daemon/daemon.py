"""`kueue-gc run` joins the daemon's parts, starts them, and stops them in order."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog

from kueue_gc import __version__
from kueue_gc.config.schedule import Cron, parse_schedule
from kueue_gc.config.source import ConfigSource
from kueue_gc.console.memory import share_freed_memory
from kueue_gc.core.errors import OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.daemon.audit_task import AuditTask
from kueue_gc.daemon.connection import Connection, wait_for_credentials
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.reloader import ReloadEffect, Reloader
from kueue_gc.daemon.schedule import Task, Timetable
from kueue_gc.daemon.server import Probes, serve
from kueue_gc.daemon.sweep_task import BrakeMonitor, run_sweep
from kueue_gc.diagnosis.audit.auditor import OUTAGE_CHECK_EVERY
from kueue_gc.diagnosis.reading.queues import read_nominal_quota
from kueue_gc.history.recording.service import EventSource, check_history
from kueue_gc.sweep.assembly import Assembly, RunFlags
from kueue_gc.sweep.collector import Collector
from kueue_gc.sweep.sweep import EXIT_GRACE

log = structlog.get_logger()

_TICK = 0.25


class Daemon:
    def __init__(self, config: ConfigSource | None, flags: Mapping[str, Any], run_flags: RunFlags) -> None:
        share_freed_memory()
        self._run_flags = run_flags
        self._metrics = Metrics()
        self._config = Reloader(config, flags, self._metrics)
        check_history(self._config.settings)
        self._timetable = Timetable()
        self._stop = threading.Event()
        self._is_connected = False  # `connect` makes the next three, and then sets this.
        self._connection: Connection
        self._assembly: Assembly
        self._brakes: BrakeMonitor
        # A reload replaces the collector while tasks read it, in one assignment.
        self._collector: Collector
        self._sweeps = Task("sweep", self._sweep)
        self._audits = Task("audit", self._audit)
        self._audit_task = AuditTask(self._metrics, self._is_leader)
        self._outage_checks = Task("outage check", self._check_for_outage)
        self._reload_effect = ReloadEffect()
        self._reload_counts = Task("reload count", self._count_reload)
        self._tasks = [self._sweeps, self._audits, self._outage_checks, self._audit_task.posts, self._reload_counts]
        self._probes = Probes(self._tasks)

    def connect(self, kubeconfig: Path | None, context: str | None) -> None:
        """Serves the probes, then waits for credentials. Nothing is written yet, so a signal may simply end it."""
        settings, metrics = self._config.settings, self._metrics
        metrics.dry_run.set_function(lambda: self._config.settings.dry_run)
        metrics.leader.set_function(self._is_leader)
        try:
            serve(settings.metrics.address, metrics.registry, self._probes.wedged, self._probes.not_ready)
        except OSError as error:
            raise OperationError(
                f"cannot listen on {settings.metrics.address}: {error.strerror}; change metrics.address"
            ) from None
        credentials = wait_for_credentials(kubeconfig, context, self._probes)
        connection = self._connection = Connection(credentials, settings.api.timeout, self._stop, metrics, self._probes)
        events = EventSource(
            lambda: connection.cluster,
            read_nominal_quota,
            on_written=metrics.history_records.inc,
            on_error=metrics.history_errors.inc,
        )
        self._assembly = Assembly(connection.client, settings, self._run_flags, events, is_daemon=True)
        metrics.history_lag.set_function(lambda: self._assembly.recording.lag)
        self._brakes = BrakeMonitor(self._assembly, metrics)
        self._tasks.append(self._brakes.posts)
        self._probes.threads = lambda: self._assembly.threads
        self._is_connected = True

    def run(self, until: Callable[[], bool]) -> None:
        settings = self._config.settings
        log.info(
            "started",
            version=__version__,
            server=self._connection.client.credentials.server,
            dry_run=settings.dry_run,
            schedule=settings.schedule,
            address=settings.metrics.address,
        )
        self._apply_settings()
        self._trigger_all()
        if elector := self._assembly.elector:
            elector.start(self._change_role)
        # If the cluster is away at the start, the first runs should not then wait for their schedules.
        ready = threading.Thread(target=self._connection.when_reachable, args=(self._trigger_all,), name="ready")
        ready.daemon = True
        ready.start()
        while not until():
            time.sleep(_TICK)
            self._probes.tick()
            if self._assembly.recording.is_migrating:  # The tasks wait for it, and a restart would only begin it anew.
                self._probes.progress_for_all()
            if self._config.poll():
                self._reload()
            if self._brakes.has_let_go():
                self._sweeps.trigger()
        self._shut_down()

    def _apply_settings(self, before: Policy | None = None) -> None:
        settings = self._config.settings
        self._connection.set_timeout(settings.api.timeout)
        self._probes.longest_wait = settings.pacing.cooldown + settings.api.timeout
        collector = self._assembly.configure(self._connection.cluster, settings, self._connection.kueue_strain)
        if before:
            # This comes before the new collector is in force, or a sweep could delete what is not yet counted.
            self._reload_effect.remember(before, collector.policy)
        self._collector = collector
        self._brakes.follow(self._collector)
        self._metrics.rate.set_function(lambda: self._collector.pacer.per_second)
        schedules = {self._sweeps: settings.schedule}
        if settings.audit.enabled:
            schedules[self._audits] = settings.audit.schedule
            schedules[self._outage_checks] = OUTAGE_CHECK_EVERY
        self._timetable.replace(schedules, settings.time_zone)

    def _is_leader(self) -> bool:
        """The metrics ask this even before there are credentials, and so before there is an elector."""
        return self._assembly.is_leader() if self._is_connected else not self._config.settings.leader_election.enabled

    def _reload(self) -> None:
        self._apply_settings(before=self._collector.policy)
        # A cron line may be a maintenance window. So under one, a reload starts a sweep only in place of one that it
        # cuts short, or that the breaker held back.
        follows_cron = isinstance(parse_schedule(self._config.settings.schedule), Cron)
        cut_short = self._sweeps.running_since is not None
        self._sweeps.end_run()
        if cut_short or self._brakes.is_tripped or not follows_cron:
            self._sweeps.trigger()
        self._audits.trigger()
        self._config.applied()
        self._reload_counts.trigger()

    def _count_reload(self, stop: threading.Event) -> None:
        self._reload_effect.report(self._connection.cluster, self._is_leader())

    def _trigger_all(self) -> None:
        self._sweeps.trigger()
        self._audits.trigger()

    def _sweep(self, stop: threading.Event) -> None:
        is_leader, collector = self._is_leader, self._collector
        self._count_reload(stop)
        if is_leader() and (summary := run_sweep(collector, self._metrics, stop, is_leader)):
            self._brakes.after_sweep(summary)
        if not self._is_leader():
            self._metrics.show_plan(None)
            self._metrics.forget_success("sweep")

    def _audit(self, stop: threading.Event) -> None:
        self._audit_task.run(self._connection.cluster, self._config.settings)

    def _check_for_outage(self, stop: threading.Event) -> None:
        if self._audit_task.kueue_changed(self._connection.cluster, self._config.settings):
            self._audits.trigger()

    def _change_role(self, leading: bool) -> None:
        """A new leader starts at once. On a standby, a run only withdraws the task's figures."""
        if not leading:
            for task in self._tasks:
                task.end_run()
        self._assembly.recording.change_role(leading)
        self._trigger_all()

    def _shut_down(self) -> None:
        log.info("stopping")
        self._timetable.close()
        for task in self._tasks:
            task.close()
        self._stop.set()
        deadline = time.monotonic() + EXIT_GRACE + 1
        for task in self._tasks:
            task.join(deadline - time.monotonic())
        self._assembly.close()
        self._connection.close()
        log.info("stopped")
