"""A request's time is limited however its server stalls, and a watch can be ended early."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kueue_gc.api.client import Request
from kueue_gc.api.errors import ApiError, StoppedError
from kueue_gc.api.http import WebError, request
from tests.api.scripted import CHUNKED, DELETE, LONG, OK, THING, Scripted, Silent, client_of, trusting
from tests.api.stand_ins import StandIn, read_request


class Trickling(StandIn):
    """Sends `first`, and then a byte well within any timeout. `gave_all` shows that the client never gave up."""

    def __init__(self, first, certificate=None):
        super().__init__(certificate)
        self._first, self.gave_all = first, False

    def serve(self, client):
        client.recv(1 << 16)
        client.sendall(self._first)
        for _ in range(250):
            time.sleep(0.02)
            client.sendall(b"0")
        self.gave_all = True


@pytest.mark.parametrize(
    "first", [LONG, CHUNKED + b"ffff\r\n", LONG.replace(b"200", b"503")], ids=["a body", "a chunk", "a refusal"]
)
def test_a_body_that_trickles_does_not_outlast_the_timeout(tmp_path, certificate, first):
    with Trickling(first, certificate) as server:
        with pytest.raises(ApiError, match=r"no full answer|timed out"):
            client_of(tmp_path, server.url, 0.1, **trusting(certificate)).get(THING, dict)
        assert not server.gave_all


@pytest.mark.parametrize("body", [None, b"{}"], ids=["a scrape", "a post to Slack"])
def test_nor_does_that_of_any_other_server(body):
    with Trickling(LONG) as server:
        with pytest.raises(WebError, match=r"no full answer|timed out"), request(server.url, 0.1, {}, body) as response:
            response.short_body()
        assert not server.gave_all


@pytest.mark.parametrize("first", [b"", b"HTTP/1.1 200 OK\r\nX-Slow: ", LONG], ids=["at once", "in a header", "later"])
def test_a_delete_whose_server_falls_silent_times_out_and_may_have_applied(tmp_path, first):
    with Silent(first) as server, pytest.raises(ApiError, match=r"api\.timeout") as failure:
        client_of(tmp_path, server.url, 0.1).send(DELETE, dict)
    assert failure.value.may_have_applied


@pytest.mark.parametrize("scheme", [None, "http", "https", "socks5"])
def test_a_delete_that_times_out_in_a_handshake_or_at_a_proxy_was_not_sent(tmp_path, scheme):
    with Silent() as silent:
        address = f"127.0.0.1:{silent.port}"
        proxy = {"proxy-url": f"{scheme}://{address}"} if scheme else {}
        with pytest.raises(ApiError, match="timed out") as failure:
            client_of(tmp_path, f"https://{address}", 0.1, **proxy).send(DELETE, dict)
    assert (failure.value.may_have_applied, "the proxy" in str(failure.value)) == (False, bool(scheme))


@pytest.mark.parametrize("to", ["the API server", "another server"])
def test_a_silent_address_does_not_hide_the_next_one_of_the_same_name(tmp_path, monkeypatch, only_loopback, to):
    with (
        Scripted(CHUNKED + b"2\r\n{}\r\n0\r\n\r\n") as server,
        socket.create_server(("127.0.0.1", 0), backlog=0) as silent,
        socket.create_connection(silent.getsockname()),  # This fills its queue, so it ignores the next connection.
    ):
        addresses = [silent.getsockname(), ("127.0.0.1", server.port)]
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", each) for each in addresses]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
        if to == "the API server":
            assert client_of(tmp_path, server.url, 1).get(THING, dict) == {}
        else:
            with request(server.url, 1, {}) as response:
                assert response.short_body() == b"{}"


def test_the_time_that_a_watch_was_queued_is_not_taken_from_its_stream(tmp_path):
    class Slow(StandIn):
        def serve(self, client):
            read_request(client)
            for part in (OK[:-2], b"{", b"}"):
                time.sleep(0.6)
                client.sendall(part)

    with Slow() as server, client_of(tmp_path, server.url).open(Request("watch", THING), 1, 60) as response:
        assert b"".join(response) == b"{}"


def test_another_thread_can_end_a_quiet_watch_at_once(tmp_path, certificate):
    with Silent(CHUNKED, certificate) as server, ThreadPoolExecutor(1) as other:
        client = client_of(tmp_path, server.url, **trusting(certificate))
        with pytest.raises(StoppedError), client.open(Request("watch", THING), 60, 60) as response:  # noqa: PT012
            reading = other.submit(list, response)
            time.sleep(0.05)
            response.abort()
            reading.result(timeout=30)


def test_ending_a_watch_that_has_already_ended_harms_no_later_request(tmp_path):
    with Scripted() as server:
        client = client_of(tmp_path, server.url)
        with client.open(Request("watch", THING), 60, 60) as response:
            list(response)
            response.abort()
        response.abort()
        assert (client.get(THING, dict), server.seen) == ({}, [1, 1])
