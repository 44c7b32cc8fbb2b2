"""Accepts connections in bounded memory, so that neither strangers nor a burst can crowd out the API server.

From the start of its handshake, asyncio spends 0.3 MB on a TLS connection. So a new one first waits as a bare socket,
which costs nearly nothing, until its peer has spoken and one of a few handshakes is free. Only the handshake shows who
the peer is. Until then, an address from which the API server has come before has handshakes of its own.
A stranger who stalls handshakes from that very address can still delay the API server's new connections.
"""

import asyncio
import socket
import ssl
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web

from kueue_gc.history.api.front_proxy import Peer
from kueue_gc.history.api.objects import StatusError
from kueue_gc.history.api.routes import Routes, status_response
from kueue_gc.history.api.turns import MOST_QUERIES

_MOST_WAITING = 768  # With the other connections, this fits the usual limit of 1,024 open files.
_HANDSHAKES = 16  # The API server's addresses share this many, and all other addresses as many again.
_HANDSHAKES_OF_A_STRANGER = 2
_MOST_OF_STRANGERS = 16  # The kubelet's probes are among these.
_MOST_KEPT_ALIVE = 32
_MOST_OF_API_SERVER = MOST_QUERIES + _MOST_KEPT_ALIVE + _HANDSHAKES  # The last are for new ones that have yet to ask.

# These are in seconds.
_LONGEST_WAIT = 10.0  # The API server itself gives up on a handshake then.
_LONGEST_HANDSHAKE_OF_A_STRANGER = 3.0
_LONGEST_STAY_OF_A_STRANGER = 10.0
_LONGEST_IDLE = 60.0  # The API server checks every 30 that this API is available, and so never needs a new handshake.
_LONGEST_CLOSE = 15.0

_MOST_HEADERS = 512  # Each of a user's groups comes in a header of its own.
_LONGEST_HEADER = 64 << 10
_LONGEST_REQUEST = 128 << 10
_BUFFER = 64 << 10


@dataclass
class _Waiting:
    address: str
    is_silent: bool = True


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, sock: socket.socket, authority: str) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]  # This is how aiohttp's manual turns it off.
            keepalive_timeout=_LONGEST_IDLE,
            max_headers=_MOST_HEADERS,
            max_field_size=_LONGEST_HEADER,
            read_bufsize=_BUFFER,
            auto_decompress=False,
        )
        self.socket, self.peer = sock, Peer(authority, None)
        self.is_api_servers = self.is_kept_alive = self.is_answering = self.is_dropped = False
        self.received = 0  # This many bytes have come since the last request began to be answered.
        self.lost = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        transport.set_write_buffer_limits(_BUFFER)
        # Python gives the peer's certificate only if the handshake verified it.
        if certificate := transport.get_extra_info("peercert"):
            names = [value for part in certificate.get("subject", ()) for name, value in part if name == "commonName"]
            self.peer = self.peer._replace(common_names=names)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        """aiohttp limits each header and their number, but not their sum. No header may have a NUL, so it refuses."""
        room, self.received = _LONGEST_REQUEST - self.received, self.received + len(data)
        if room >= 0:
            super().data_received(data if len(data) <= room else data[:room] + b"\0")

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.lost.set()

    def handle_error(self, request: web.BaseRequest, *_: Any, **__: Any) -> web.StreamResponse:
        """`Routes` catches its own failures, so this is a request that aiohttp could not parse."""
        message = f"the request is malformed, or has too long an address or header, or over {_MOST_HEADERS} headers"
        response = status_response(StatusError(HTTPStatus.BAD_REQUEST, message))
        response.force_close()
        return response

    def drop(self) -> None:
        """Ends the connection without waiting for the peer, as an orderly close of TLS would."""
        self.is_dropped = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        if self.transport and not self.transport.is_closing():
            self.transport.abort()


class Connections:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._context: ssl.SSLContext  # Nothing is accepted until `use` has set this.
        self._authority, self._has_context = "", asyncio.Event()
        self._server = web.Server(self._handle)
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: dict[asyncio.Task[None], _Waiting] = {}  # The oldest is first, here and in `_open`.
        self._open: list[_Connection] = []
        self._addresses_of_api_server: set[str] = set()
        self._handshakes_of_api_server = asyncio.Semaphore(_HANDSHAKES)
        self._handshakes_of_strangers = asyncio.Semaphore(_HANDSHAKES)
        self._handshakes_by_address: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def use(self, context: ssl.SSLContext, authority: str) -> None:
        """New connections get this context, which checks a client's certificate against `authority`."""
        self._context, self._authority = context, authority
        self._has_context.set()
        for each in self._open:
            if each.peer.verified_by != authority and not each.is_answering:
                each.drop()

    async def accept(self, listening: socket.socket) -> None:
        """Runs until it is cancelled."""
        listening.setblocking(False)
        listening.listen(socket.SOMAXCONN)
        await self._has_context.wait()
        while True:
            try:
                sock, (address, *_) = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:  # The peer has gone again, or there are too many open files for now.
                await asyncio.sleep(0.1)
                continue
            waiting = _Waiting(address)
            self._tasks.add(task := asyncio.create_task(self._run(sock, waiting)))
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # The task starts here, and the other connections get their turn.
            if len(self._waiting) > _MOST_WAITING:
                self._drop_one_waiting()

    async def close(self) -> None:
        """Lets the answers that are under way finish."""
        for task in self._waiting:
            task.cancel()
        self._server.pre_shutdown()
        await self._server.shutdown(_LONGEST_CLOSE)

    def _drop_one_waiting(self) -> None:
        """Picks the address that has the most waiting, and of those the oldest, a silent one first."""
        counts = Counter(each.address for each in self._waiting.values())
        task, _ = max(self._waiting.items(), key=lambda item: (counts[item[1].address], item[1].is_silent))
        task.cancel()

    async def _run(self, sock: socket.socket, waiting: _Waiting) -> None:
        try:
            connection = await self._handshake(sock, waiting)
        except OSError as error:  # A timeout and a failure of TLS are of this kind too.
            error.__traceback__ = None  # It is in a cycle with the connection's buffer, which would then linger.
            return
        connection.is_api_servers = self._routes.is_api_server(connection.peer)
        if connection.is_api_servers:
            self._addresses_of_api_server.add(waiting.address)
            # It opens one for each request that it has under way, and would keep using them all.
            connection.is_kept_alive = sum(each.is_kept_alive for each in self._open) < _MOST_KEPT_ALIVE
        self._open.append(connection)
        alike = [
            each for each in self._open if each.is_api_servers == connection.is_api_servers and not each.is_dropped
        ]
        if len(alike) > (_MOST_OF_API_SERVER if connection.is_api_servers else _MOST_OF_STRANGERS):
            min(alike, key=lambda each: (each.is_answering, each.is_kept_alive)).drop()
        try:
            async with asyncio.timeout(None if connection.is_api_servers else _LONGEST_STAY_OF_A_STRANGER):
                await connection.lost.wait()
        except TimeoutError:
            connection.drop()
        self._open.remove(connection)

    async def _handshake(self, sock: socket.socket, waiting: _Waiting) -> _Connection:
        task = asyncio.current_task()
        assert task
        async with AsyncExitStack() as held:
            self._waiting[task] = waiting
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    await _readable(sock)
                    waiting.is_silent = False
                    semaphores, longest = self._handshakes_for(waiting.address)
                    for semaphore in semaphores:
                        await held.enter_async_context(semaphore)
            except BaseException:
                sock.close()
                raise
            finally:
                del self._waiting[task]
            connection = _Connection(self._server, sock, self._authority)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection,
                sock,
                ssl=self._context,
                ssl_handshake_timeout=longest,
                ssl_shutdown_timeout=_LONGEST_CLOSE,
            )
            return connection

    def _handshakes_for(self, address: str) -> tuple[list[asyncio.Semaphore], float]:
        """Gives what a handshake from this address must hold, and how many seconds it may take."""
        if address in self._addresses_of_api_server:
            return [self._handshakes_of_api_server], _LONGEST_WAIT
        own = self._handshakes_by_address.setdefault(address, asyncio.Semaphore(_HANDSHAKES_OF_A_STRANGER))
        return [own, self._handshakes_of_strangers], _LONGEST_HANDSHAKE_OF_A_STRANGER

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = request.protocol
        assert isinstance(connection, _Connection)
        connection.is_answering = True
        if connection.received <= _LONGEST_REQUEST:  # Nothing is parsed after bytes that were left out.
            connection.received = 0
        is_last = request.body_exists or not (connection.is_kept_alive and self._routes.is_api_server(connection.peer))
        try:
            response = await self._routes.handle(connection.peer, request, is_last)
        finally:
            connection.is_answering = False
        if is_last or not self._routes.is_api_server(connection.peer):  # The authority may have changed meanwhile.
            response.force_close()
        return response


async def _readable(sock: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sock)
