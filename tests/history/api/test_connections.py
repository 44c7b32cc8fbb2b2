"""However many connections are opened and left, few stay open, and the API server and the probes get through."""

import asyncio
import gc
import socket
import ssl
import threading
import tracemalloc
from contextlib import ExitStack, suppress

import pytest

from kueue_gc.config.load import load_settings
from kueue_gc.history.api import connections, routes, tls
from kueue_gc.history.api.front_proxy import FrontProxy
from kueue_gc.history.api.objects import Part
from kueue_gc.history.api.routes import Routes
from kueue_gc.history.api.turns import MOST_QUERIES
from tests.api.authorities import Certificate
from tests.history.api.scene import ROOT, client_context

RECORDS = f"{ROOT}/workloadrecords"


class Listener:
    """Serves in this process. The API server comes from 127.0.0.1, and a stranger may come from 127.0.0.2."""

    def __init__(self, folder):
        self.ca = Certificate(folder, "ca", is_ca=True)
        self.api_server = Certificate(folder, "front-proxy", self.ca)
        self._own = tls.make_certificate()
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = self._socket.getsockname()
        self._cleanup = ExitStack()

    def run(self, scene):
        async def serving():
            self.routes = Routes(None, None)
            self._connections = connections.Connections(self.routes)
            self.trust(self.ca.pem)
            accepting = asyncio.create_task(self._connections.accept(self._socket))
            try:
                with self._cleanup:
                    return await asyncio.wait_for(scene(), 60)
            finally:
                accepting.cancel()
                await asyncio.sleep(0.05)
                await self._connections.close()

        with self._socket:
            return asyncio.run(serving())

    def trust(self, authority):
        self.routes.front_proxy = FrontProxy(authority, ["front-proxy"], ["X-Remote-User"], [], [], [])
        self._connections.use(tls.server_context(self._own, authority), authority)

    async def connect(self, certificate=None, with_tls=True, source="127.0.0.1"):
        context = client_context(certificate) if with_tls else None
        reader, writer = await asyncio.open_connection(*self.address, ssl=context, local_addr=(source, 0))
        self._cleanup.callback(writer.transport.abort)
        return reader, writer


async def head_of(connection, path, user="sam"):
    reader, writer = connection
    writer.write(f"GET {path} HTTP/1.1\r\nHost: here\r\nX-Remote-User: {user}\r\n\r\n".encode())
    return (await reader.readuntil(b"\r\n\r\n")).decode()


async def status(connection, path, user="sam"):
    head = await head_of(connection, path, user)
    await connection[0].readexactly(int(head.split("Content-Length: ")[1].split()[0]))
    return int(head.split()[1])


async def until_open(opened, most):
    """Waits until the server has closed all but so many, and gives the places of those."""

    async def closed(reader):
        with suppress(ConnectionError, ssl.SSLError):
            await reader.read()

    closing = [asyncio.create_task(closed(reader)) for reader, _ in opened]
    while len(still := [place for place, each in enumerate(closing) if not each.done()]) > most:
        await asyncio.sleep(0.01)
    return still


@pytest.fixture
def listener(tmp_path):
    return Listener(tmp_path)


@pytest.fixture
def patient(monkeypatch):
    """No connection is closed merely because time has passed."""
    for limit in ("_LONGEST_WAIT", "_LONGEST_HANDSHAKE_OF_A_STRANGER", "_LONGEST_STAY_OF_A_STRANGER", "_LONGEST_IDLE"):
        monkeypatch.setattr(connections, limit, 600)


@pytest.mark.parametrize("kind", ["silent", "stalled in the handshake", "without a certificate"])
def test_strangers_keep_few_connections_and_hold_up_neither_the_api_server_nor_a_probe(
    listener, patient, monkeypatch, kind
):
    monkeypatch.setattr(connections, "_MOST_WAITING", 10)

    async def scene():
        kept, strangers = await listener.connect(listener.api_server), []
        for _ in range(60):
            source = "127.0.0.2" if kind == "stalled in the handshake" else "127.0.0.1"
            strangers.append(await listener.connect(with_tls=kind == "without a certificate", source=source))
            if kind == "stalled in the handshake":
                strangers[-1][1].write(b"\x16\x03\x01")
        await until_open(strangers, 16)
        new, probe = await listener.connect(listener.api_server), await listener.connect(source="127.0.0.3")
        return [await status(kept, ROOT), await status(new, ROOT), await status(probe, "/healthz")]

    assert listener.run(scene) == [200, 200, 200]


def test_a_burst_is_answered_in_full_and_spares_the_connections_that_came_before_it(listener, patient):
    async def ask():
        connection = await listener.connect(listener.api_server)
        return connection, await status(connection, ROOT)

    async def scene():
        earlier, _ = await ask()
        opened, statuses = zip(*await asyncio.gather(*(ask() for _ in range(150))), strict=True)
        return set(statuses), len(await until_open(opened, 31)), await status(earlier, ROOT)

    assert listener.run(scene) == ({200}, 31, 200)


def test_of_too_many_idle_connections_of_the_api_server_the_newest_stay(listener, patient, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_OF_API_SERVER", 3)

    async def scene():
        return await until_open([await listener.connect(listener.api_server) for _ in range(6)], 3)

    assert listener.run(scene) == [3, 4, 5]


def test_discovery_gets_a_new_connection_while_every_place_for_a_query_is_taken(listener, patient, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(routes, "_first_part", lambda *_: release.wait(60) and Part(b"{}"))

    async def discover():
        return await status(await listener.connect(listener.api_server), ROOT)

    async def scene():
        """The connections that are kept alive are idle, as when they belong to another API server."""
        count = connections._MOST_KEPT_ALIVE + MOST_QUERIES
        opened = [await listener.connect(listener.api_server) for _ in range(count)]
        busy = opened[-MOST_QUERIES:]
        queries = asyncio.gather(*(status(each, RECORDS, f"user-{n}") for n, each in enumerate(busy)))
        try:
            await asyncio.sleep(0.2)
            meanwhile = await asyncio.gather(*(discover() for _ in range(8)))
        finally:
            release.set()
        return set(meanwhile), set(await queries)

    assert listener.run(scene) == ({200}, {200})


@pytest.mark.parametrize("path", [ROOT, RECORDS])
def test_an_answer_says_if_its_connection_will_be_closed(listener, patient, monkeypatch, path):
    monkeypatch.setattr(connections, "_MOST_KEPT_ALIVE", 1)
    monkeypatch.setattr(routes, "_first_part", lambda *_: Part(b"{}"))

    async def scene():
        opened = [await listener.connect(listener.api_server) for _ in range(2)]
        return ["Connection: close" in await head_of(each, path) for each in opened], await until_open(opened, 1)

    assert listener.run(scene) == ([False, True], [0])


def test_a_tenant_who_leaves_in_the_middle_of_a_list_gets_their_turn_back(listener, patient, monkeypatch):
    endless = Part(b" " * 100_000, rest=lambda reader: endless)
    first_parts = iter([endless, Part(b"{}")])
    monkeypatch.setattr(routes, "_first_part", lambda *_: next(first_parts))
    monkeypatch.setattr(routes, "_from_store", lambda settings, read: read(None))
    monkeypatch.setattr(routes, "_LONGEST_SEND", 600)

    async def scene():
        listener.routes.settings = load_settings(None, {})
        leaving = await listener.connect(listener.api_server)
        await head_of(leaving, RECORDS)
        await leaving[0].readexactly(300_000)
        leaving[1].transport.abort()
        return await status(await listener.connect(listener.api_server), RECORDS)

    assert listener.run(scene) == 200


def test_an_idle_connection_is_closed_at_every_stage(listener, monkeypatch):
    async def scene():
        stranger, used = await listener.connect(), await listener.connect(listener.api_server)
        assert await status(used, ROOT) == 200
        for limit in ("_LONGEST_WAIT", "_LONGEST_HANDSHAKE_OF_A_STRANGER"):
            monkeypatch.setattr(connections, limit, 0.2)
        silent, stalled = [await listener.connect(with_tls=False, source="127.0.0.2") for _ in range(2)]
        stalled[1].write(b"\x16\x03\x01")
        return await until_open([stranger, used, silent, stalled], 0)

    monkeypatch.setattr(connections, "_LONGEST_IDLE", 2)
    monkeypatch.setattr(connections, "_LONGEST_STAY_OF_A_STRANGER", 0.2)
    assert listener.run(scene) == []


def test_a_change_of_authority_closes_the_connections_that_the_old_one_verified(listener, patient, tmp_path):
    async def scene():
        old = await listener.connect(listener.api_server)
        assert await status(old, ROOT) == 200
        listener.trust(listener.ca.pem + Certificate(tmp_path, "second-ca", is_ca=True).pem)
        await until_open([old], 0)
        return await status(await listener.connect(listener.api_server), ROOT)

    assert listener.run(scene) == 200


@pytest.mark.parametrize("kind", ["garbage", "hung up", "idle", "answered"])
def test_a_connection_that_has_ended_leaves_no_buffer_for_the_garbage_collector(listener, kind):
    def come_and_go():
        with socket.create_connection(listener.address, 30) as sock:
            if kind in ("garbage", "hung up"):
                sock.send(b"this is no TLS" if kind == "garbage" else b"\x16\x03\x01")
                return
            with context.wrap_socket(sock) as secured:
                if kind == "answered":
                    secured.send(b"GET /healthz HTTP/1.1\r\nHost: here\r\n\r\n")
                    secured.recv(1000)

    async def scene():
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(30):
            await asyncio.to_thread(come_and_go)
        assert await status(await listener.connect(), "/healthz") == 200
        return tracemalloc.get_traced_memory()[0] - before

    context = client_context()
    gc.disable()
    tracemalloc.start()
    try:
        assert listener.run(scene) < 4_000_000  # The 30 buffers take 8 MB.
    finally:
        tracemalloc.stop()
        gc.enable()
