"""The daemon's connection to its cluster has one set of watches, and a client for each task."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ClusterError
from kueue_gc.api.lists import Lists
from kueue_gc.api.resources import Target
from kueue_gc.api.watch import Watches
from kueue_gc.cluster.connection import Cluster, KueueDiscovery
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.daemon.server import Probes
from kueue_gc.sweep.kueue_strain import KueueStrain

log = structlog.get_logger()

_RECONNECT = 5.0


def wait_for_credentials(kubeconfig: Path | None, context: str | None, probes: Probes) -> Credentials:
    while True:
        try:
            return Credentials(kubeconfig, context)
        except ClusterError as error:
            log.error("no_credentials", error=str(error))
        probes.tick()
        time.sleep(_RECONNECT)


class Connection:
    """Makes the clients. A request shows that its own thread is not stuck, and a shared list shows that of all."""

    def __init__(
        self, credentials: Credentials, timeout: float, stop: threading.Event, metrics: Metrics, probes: Probes
    ) -> None:
        self._metrics, self._probes = metrics, probes
        self.kueue_strain = KueueStrain(time.monotonic)
        # This client is for the Lease, and other routine requests.
        self.client = Client(credentials, timeout, stop, self._count)
        self._open()

    def close(self) -> None:
        self._watches.close()

    def set_timeout(self, timeout: float) -> None:
        if timeout != self.client.timeout:
            self._watches.close()
            self.client = replace(self.client, timeout=timeout)
            self._open()

    def when_reachable(self, was_away: Callable[[], None]) -> None:
        """Waits for the API server's first answer, and calls `was_away` unless it came at once."""
        away = False
        while True:
            try:
                self.client.without_retries().get(Target("/apis", "the API groups"), dict[str, Any])
                break
            except ClusterError:
                away = True
            if self.client.stop.wait(_RECONNECT / 2):
                return
        if away:
            was_away()

    def _open(self) -> None:
        shared_client = replace(self.client, on_request=self._count_shared)
        self._watches = Watches(Lists(shared_client), on_change=self.kueue_strain.changed)
        self.cluster = Cluster(self.client, KueueDiscovery(self.client), self._watches)

    def _count(self, request: Request, seconds: float, status: int) -> None:
        self._metrics.requests.labels(request.verb).observe(seconds)
        self._probes.answered |= 200 <= status < 300
        self._probes.progress(threading.current_thread().name)

    def _count_shared(self, request: Request, seconds: float, status: int) -> None:
        self._count(request, seconds, status)
        if request.verb == "list":
            self._probes.progress_for_all()
