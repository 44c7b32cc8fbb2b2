"""This runs the process: it listens, and follows changes of the config, the certificate and the front proxy's CA."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import structlog
from aiohttp import web

from kueue_gc.api.client import Client
from kueue_gc.config.values import split_address
from kueue_gc.console.listening import listen
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.api.config import FollowedConfig
from kueue_gc.history.api.front_proxy import read_front_proxy
from kueue_gc.history.api.routes import Routes
from kueue_gc.history.api.tls import make_certificate, read_certificate, server_context

T = TypeVar("T")

log = structlog.get_logger()

_LOOK_EVERY = 2.0  # The files and the front proxy's ConfigMap are read this many seconds apart.
_MOST_HEADERS = 512  # Each of a user's groups comes in a header of its own.


class _Listener(NamedTuple):
    certificate: bytes
    authority: str
    runner: web.ServerRunner


async def _retire(runner: web.ServerRunner) -> None:
    """Takes no new connection, and gives those that were just made a moment to send their requests."""
    for site in runner.sites:
        await site.stop()
    await asyncio.sleep(_LOOK_EVERY)
    await runner.cleanup()


class Server:
    def __init__(self, config: FollowedConfig, client: Client) -> None:
        self._config, self._client = config, client
        self._routes = Routes(client, config.settings)
        self._own_certificate = make_certificate()
        self._listener: _Listener | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._failures: dict[str, str] = {}

    async def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C."""
        # A stranger's malformed request is no fault of ours, and aiohttp would log a traceback for each.
        logging.getLogger("aiohttp.server").disabled = True
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        try:
            listening = listen(*split_address(self._config.serve.address))
        except OSError as error:
            raise OperationError(
                f"serve.address: cannot listen on {self._config.serve.address}: {error.strerror}"
            ) from None
        with listening:
            log.info("serving", address=self._config.serve.address)
            while not stop.is_set():
                await self._follow(listening)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _LOOK_EVERY)
            if self._listener:
                await self._listener.runner.cleanup()

    async def _follow(self, listening: socket.socket) -> None:
        await asyncio.to_thread(self._config.poll)
        self._routes.settings = self._config.settings
        # While the API server cannot be asked, what it last said stays in force.
        front_proxy = await self._attempt("front proxy", lambda: read_front_proxy(self._client))
        front_proxy = front_proxy or self._routes.front_proxy
        if front_proxy and not front_proxy.authority:
            self._report("authority", "the API server has no --requestheader-client-ca-file, so nobody can be trusted")
        await self._follow_certificates(listening, front_proxy.authority if front_proxy else "")
        self._routes.front_proxy = front_proxy

    async def _follow_certificates(self, listening: socket.socket, authority: str) -> None:
        """A TLS context cannot be changed, so a change starts a new listener on the same socket, and ends the old."""
        old, serve = self._listener, self._config.settings.serve if self._config.settings else self._config.serve
        working = old.certificate if old else self._own_certificate
        configured = await self._attempt("certificate", lambda: read_certificate(serve)) or working
        # A certificate that cannot be used must not keep a new authority from being followed.
        # If the authority cannot be used, the probes still get their answers, and nobody is trusted.
        for place, (certificate, trusted) in enumerate(((configured, authority), (working, authority), (working, ""))):
            if old and (certificate, trusted) == (old.certificate, old.authority):
                return
            if context := await self._attempt(f"TLS {place}", partial(server_context, certificate, trusted)):
                handle = partial(self._routes.handle, trusted)
                runner = web.ServerRunner(web.Server(handle, access_log=None, max_headers=_MOST_HEADERS))
                await runner.setup()
                await web.SockSite(runner, listening.dup(), ssl_context=context).start()
                self._listener = _Listener(certificate, trusted, runner)
                if old:
                    self._closing.add(task := asyncio.create_task(_retire(old.runner)))
                    task.add_done_callback(self._closing.discard)
                return

    async def _attempt(self, step: str, work: Callable[[], T]) -> T | None:
        try:
            result = await asyncio.to_thread(work)
        except (ConfigError, OperationError) as error:
            self._report(step, str(error))
            return None
        self._failures.pop(step, None)
        return result

    def _report(self, step: str, failure: str) -> None:
        """Logs a failure once, and not again each time that the step is tried."""
        if self._failures.get(step) != failure:
            self._failures[step] = failure
            log.error("serve_failed", error=failure)
