"""Serves /metrics, /healthz and /readyz. An API server that is down is no reason for a restart."""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from kueue_gc.config.values import split_address
from kueue_gc.console.listening import listen
from kueue_gc.console.watched_thread import WatchedThread
from kueue_gc.daemon.schedule import Task

WEDGED_AFTER = 900.0


class Probes:
    """A thread is stuck when it has been at work for long, and neither it nor what it waits for has made progress."""

    def __init__(self, tasks: Sequence[Task], clock: Callable[[], float] = time.monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._ticked_at = self._all_progressed_at = clock()
        self._progressed_at: dict[str, float] = {}  # The key is a thread's name, which a task's workers share.
        self.threads: Callable[[], Sequence[WatchedThread]] = list  # These come and go with the lead.
        self.answered = False
        self.longest_wait = 0.0  # The settings may ask a task to wait this many seconds.

    def tick(self) -> None:
        """Records that the main loop is still turning."""
        self._ticked_at = self._clock()

    def progress(self, thread_name: str) -> None:
        """Records that a request of this thread has ended, well or badly."""
        self._progressed_at[thread_name] = self._clock()

    def progress_for_all(self) -> None:
        """Records progress in what any thread may be waiting for: a shared list, or a migration."""
        self._all_progressed_at = self._clock()

    def not_ready(self) -> str | None:
        return None if self.answered else "the API server has not answered yet"

    def wedged(self) -> str | None:
        now = self._clock()
        if now - self._ticked_at > WEDGED_AFTER:
            return "the main loop has stopped"
        for thread in self.threads():
            if thread.crashed:
                return f"the {thread.name} thread has died"
            if self._is_stuck(thread, now):
                return f"the {thread.name} thread is stuck"
        for task in self._tasks:
            if not task.alive or self._is_stuck(task, now):
                return f"the {task.name} is stuck"
        return None

    def _is_stuck(self, worker: Task | WatchedThread, now: float) -> bool:
        if (running_since := worker.running_since) is None:
            return False
        last_sign = max(running_since, self._progressed_at.get(worker.name, running_since), self._all_progressed_at)
        return now - last_sign > WEDGED_AFTER + self.longest_wait


log = structlog.get_logger()

Probe = Callable[[], str | None]  # A probe returns what is wrong, or None.


class _Handler(WSGIRequestHandler):
    timeout = 10  # A client that stalls is dropped after this many seconds.

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, because probes and scrapes would drown the log."""

    def get_stderr(self) -> io.StringIO:
        """Discards the traceback that wsgiref would write among the logs when a client stops reading."""
        return io.StringIO()


class _Server(ThreadingWSGIServer):
    def server_bind(self) -> None:
        self.server_name, self.server_port = host, port = str(self.server_address[0]), self.server_address[1]
        self.socket.close()
        self.socket = listen(host, port)
        self.setup_environ()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that hangs up or stalls is no fault of ours.
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            log.exception("http_request_failed")


def serve(address: str, registry: CollectorRegistry, healthy: Probe, ready: Probe) -> ThreadingWSGIServer:
    """Starts serving in the background. Raises OSError if the address cannot be had."""
    metrics: Callable[..., Iterable[bytes]] = make_wsgi_app(registry)
    probes = {"/healthz": healthy, "/readyz": ready}

    def route(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return metrics(request, respond)
        status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        if path in probes:
            status, text = ("503 Service Unavailable", problem) if (problem := probes[path]()) else ("200 OK", "ok")
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    def answer(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            return route(request, respond)
        except Exception:
            log.exception("http_request_failed", path=request["PATH_INFO"])
            raise  # wsgiref then answers 500.

    server = _Server(split_address(address), _Handler)
    server.set_app(answer)
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
