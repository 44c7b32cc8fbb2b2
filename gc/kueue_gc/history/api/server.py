"""Runs the process: it listens, and follows changes of the config, the certificate and the front proxy's CA.

It starts whatever is wrong with any of those, because no namespace can be deleted while its API is down.
"""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import structlog

from kueue_gc.api.client import Client
from kueue_gc.config.load import PREFIX, load_settings, resolve_settings
from kueue_gc.config.reload import WatchedConfig
from kueue_gc.config.settings import LogSettings, ServeSettings, Settings
from kueue_gc.config.source import ConfigSource
from kueue_gc.config.values import split_address
from kueue_gc.console.listening import listen
from kueue_gc.console.logs import configure_logs
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.api.connections import Connections
from kueue_gc.history.api.front_proxy import read_front_proxy
from kueue_gc.history.api.routes import Routes
from kueue_gc.history.api.tls import make_certificate, read_certificate, server_context

T = TypeVar("T")

log = structlog.get_logger()

_LOOK_EVERY = 2.0  # The files and the front proxy's ConfigMap are read this many seconds apart.


class Server:
    def __init__(self, source: ConfigSource | None, client: Client) -> None:
        self._config, self._client = _FollowedConfig(source), client
        self._routes = Routes(client, self._config.settings)
        self._own_certificate = make_certificate()
        self._tls: tuple[bytes, str] | None = None  # This certificate and this authority are in use.
        self._failures: dict[str, str] = {}

    async def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C."""
        # A stranger's malformed request is no fault of ours, and aiohttp would log a traceback for each.
        logging.getLogger("aiohttp.server").disabled = True
        stop, address = asyncio.Event(), self._config.serve.address
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        try:
            listening = listen(*split_address(address))
        except OSError as error:
            raise OperationError(f"serve.address: cannot listen on {address}: {error.strerror}") from None
        connections = Connections(self._routes)
        with listening:
            log.info("serving", address=address)
            async with asyncio.TaskGroup() as tasks:
                accepting = tasks.create_task(connections.accept(listening))
                while not stop.is_set():
                    await self._follow(connections)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(stop.wait(), _LOOK_EVERY)
                accepting.cancel()
        await connections.close()

    async def _follow(self, connections: Connections) -> None:
        await asyncio.to_thread(self._config.poll)
        self._routes.settings = self._config.settings
        # While the API server cannot be asked, what it last said stays in force.
        front_proxy = await self._attempt("front proxy", lambda: read_front_proxy(self._client))
        front_proxy = front_proxy or self._routes.front_proxy
        if front_proxy and not front_proxy.authority:
            self._report("authority", "the API server has no --requestheader-client-ca-file, so nobody can be trusted")
        await self._follow_certificates(connections, front_proxy.authority if front_proxy else "")
        self._routes.front_proxy = front_proxy

    async def _follow_certificates(self, connections: Connections, authority: str) -> None:
        serve = self._config.settings.serve if self._config.settings else self._config.serve
        working = self._tls[0] if self._tls else self._own_certificate
        configured = await self._attempt("certificate", lambda: read_certificate(serve)) or working
        # A certificate that cannot be used must not keep a new authority from being followed.
        # If the authority cannot be used, the probes still get their answers, and nobody is trusted.
        for place, (certificate, trusted) in enumerate(((configured, authority), (working, authority), (working, ""))):
            if (certificate, trusted) == self._tls:
                return
            if context := await self._attempt(f"TLS {place}", partial(server_context, certificate, trusted)):
                self._tls = (certificate, trusted)
                connections.use(context, trusted)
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


class _FollowedConfig:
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
        """A pipe is empty the second time, which must not pass for a config that has been fixed."""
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
