"""One write for each request, a limit on its time, whole answers, and only clean connections used again."""

import gzip
import logging
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
import yaml

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ApiError, StoppedError, TooLargeError
from kueue_gc.api.http import WebError, request
from kueue_gc.api.resources import Resource, Target
from kueue_gc.cluster import gate
from tests.api.authorities import Certificate
from tests.api.stand_ins import HttpProxy, SocksProxy, StandIn, read_request
from tests.lab.kubeconfigs import kubeconfig
from tests.lab.waiting import wait_for

THING = Target("/thing", "a thing")
DELETE = Request("delete", THING, method="DELETE", body={})
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
HANG_UP = b""


class Scripted(StandIn):
    """Gives these answers in turn, and then OK. `seen` has the number of the connection for each request."""

    def __init__(self, *answers, certificate=None, then_closes=False):
        super().__init__(certificate)
        self._answers, self._then_closes = list(answers), then_closes
        self.seen, self.connections, self.closed = [], 0, 0

    def serve(self, client):
        number = self.connections = self.connections + 1
        while read_request(client):
            self.seen.append(number)
            answer = self._answers.pop(0) if self._answers else OK
            client.sendall(answer)
            if self._then_closes or not answer:
                break
        client.close()
        self.closed += 1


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


class Silent(StandIn):
    """Sends `first` after a request, and then nothing until the client hangs up."""

    def __init__(self, first=b"", certificate=None):
        super().__init__(certificate)
        self._first = first

    def serve(self, client):
        client.recv(1 << 16)
        client.sendall(self._first)
        while client.recv(1 << 16):
            pass


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"), "server", hosts=["127.0.0.1"])


def client_of(folder, server, timeout=60, **cluster):
    path = kubeconfig(folder, "one", 1)
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"] = {"server": server, **cluster}
    path.write_text(yaml.safe_dump(config))
    return Client(Credentials(path), timeout).without_retries()


def trusting(certificate, proxy=None):
    return {"certificate-authority": certificate.file} | ({"proxy-url": proxy.url} if proxy else {})


LONG = b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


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


@pytest.mark.parametrize(
    ("through", "untrusted"), [("https", "proxy"), ("https", "server"), ("http", "server"), ("socks5", "server")]
)
def test_an_untrusted_certificate_is_blamed_on_whoever_showed_it(tmp_path, certificate, through, untrusted):
    shown = {
        "proxy": certificate,
        "server": certificate,
        untrusted: Certificate(tmp_path, "other", hosts=["127.0.0.1"]),
    }
    with Scripted(certificate=shown["server"]) as server:
        own = shown["proxy"] if through == "https" else None
        with (
            SocksProxy(server.port) if through == "socks5" else HttpProxy(server.port, None, own) as proxy,
            pytest.raises(ApiError, match="not trusted") as failure,
        ):
            client_of(tmp_path, server.url, **trusting(certificate, proxy)).send(DELETE, dict)
    assert (failure.value.may_have_applied, f":{proxy.port} " in str(failure.value)) == (False, untrusted == "proxy")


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


@pytest.mark.parametrize("through", [None, "http", "https", "socks5"])
def test_a_delete_whose_connection_breaks_is_not_sent_again_and_may_have_applied(tmp_path, certificate, through):
    with Scripted(OK, HANG_UP, certificate=certificate) as server:
        own = certificate if through == "https" else None
        with SocksProxy(server.port) if through == "socks5" else HttpProxy(server.port, None, own) as proxy:
            client = client_of(tmp_path, server.url, **trusting(certificate, through and proxy))
            client.get(THING, dict)
            with pytest.raises(ApiError, match="broke") as failure:
                client.send(DELETE, dict)
    assert (server.seen, failure.value.may_have_applied) == ([1, 1], True)


def test_a_delete_is_not_taken_for_unsent_because_an_earlier_request_was(tmp_path):
    with Scripted() as gone:
        pass
    with Scripted(HANG_UP) as server:
        try:
            client_of(tmp_path, gone.url).get(THING, dict)
        except ApiError as earlier:
            with pytest.raises(ApiError) as failure:
                client_of(tmp_path, server.url).send(DELETE, dict)
            applied = earlier.may_have_applied, failure.value.may_have_applied
    assert applied == (False, True)


@pytest.mark.parametrize("status", [301, 303, 307, 308, 429, 503])
@pytest.mark.parametrize("method", ["GET", "DELETE", "PATCH", "PUT", "POST"])
def test_no_answer_makes_a_request_go_out_a_second_time(tmp_path, method, status):
    answer = b"HTTP/1.1 %d -\r\nLocation: /other\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n" % status
    with Scripted(answer) as server, pytest.raises(ApiError) as failure:
        client_of(tmp_path, server.url).send(Request("any", THING, method=method), dict)
    assert (failure.value.status, server.seen) == (status, [1])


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


def test_the_last_check_can_stop_the_request(tmp_path):
    def refuse():
        raise StoppedError("no")

    with Scripted() as server:
        client = client_of(tmp_path, server.url)
        with pytest.raises(StoppedError):
            client.send(Request("delete", THING, method="DELETE", last_check=refuse), dict)
        client.get(THING, dict)
    assert len(server.seen) == 1


def test_a_delete_is_not_sent_on_evidence_from_before_a_slow_connection(tmp_path, certificate, monkeypatch):
    class SlowToGreet(Scripted):
        def _handle(self, client):
            time.sleep(0.5)
            super()._handle(client)

    monkeypatch.setattr(gate, "CONNECT_TIMEOUT", 0.05)
    workload = SimpleNamespace(namespace="a", name="b", uid="c", resource_version="1")
    with SlowToGreet(certificate=certificate) as server:
        client = client_of(tmp_path, server.url, **trusting(certificate))
        with pytest.raises(ApiError) as failure:
            gate.Gate(client, Resource("kueue.x-k8s.io", "v1beta2", "workloads"), dry_run=False).delete(workload)
    assert (server.seen, failure.value.may_have_applied) == ([], False)


@pytest.mark.parametrize(
    ("first", "seen"),
    [
        (OK, [1, 1]),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\n{}", [1, 1]),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.1 204 No Content\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n", [1, 2]),
    ],
    ids=["whole", "chunked", "a refusal", "closing", "HTTP/1.0", "no body", "only a hint so far"],
)
def test_a_connection_is_used_again_only_after_a_whole_answer(tmp_path, first, seen):
    with Scripted(first) as server:
        client = client_of(tmp_path, server.url)
        with suppress(ApiError):
            client.get(THING, dict)
        assert (client.get(THING, dict), server.seen) == ({}, seen)


def test_one_request_never_gets_what_is_left_of_anothers_answer(tmp_path):
    with Scripted(LONG + b"half") as server:
        client = client_of(tmp_path, server.url)
        with client.open(Request("get", THING), 60) as response:
            assert next(iter(response)) == b"half"
        assert (client.get(THING, dict), server.seen) == ({}, [1, 2])


@pytest.mark.parametrize("dead", [HANG_UP, b"HTTP"], ids=["reset", "silent"])
def test_once_a_kept_connection_proves_dead_the_next_request_gets_a_new_one(tmp_path, dead):
    """They die together, when a load balancer forgets them or the machine behind it goes."""
    with Scripted(OK, OK, OK, dead) as server:
        client = client_of(tmp_path, server.url)
        with ExitStack() as at_once:
            for response in [at_once.enter_context(client.open(Request("get", THING), 60)) for _ in range(3)]:
                list(response)
        with pytest.raises(ApiError), client.open(Request("get", THING), 0.1):
            pass
        wait_for(lambda: len(server.seen) == 4, "the request that failed")
        assert (client.get(THING, dict), server.seen[-1]) == ({}, 4)


def test_of_a_refusal_only_the_beginning_is_read(tmp_path):
    endless = b"HTTP/1.1 503 No\r\nContent-Encoding: gzip\r\nContent-Length: 999999\r\n\r\n"
    with (
        Scripted(endless + gzip.compress(bytes(4 << 20)), then_closes=True) as server,
        pytest.raises(ApiError, match="answered 503"),
    ):
        client_of(tmp_path, server.url).get(THING, dict)


def test_a_connection_that_the_server_closed_costs_no_request(tmp_path):
    with Scripted(then_closes=True) as server:
        client = client_of(tmp_path, server.url)
        client.get(THING, dict)
        wait_for(lambda: server.closed, "the server to close it")
        assert (client.get(THING, dict), server.seen) == ({}, [1, 2])


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 3\r\n\r\n{}",
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n0\r\n\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 22\r\n\r\n" + gzip.compress(b"{}")[:-4],
        b"Content-Encoding: gzip\r\n\r\n{}",
        b"A: b\r\n" * 100_000 + b"\r\n{}",
    ],
    ids=["short", "two lengths", "no last chunk", "long chunk", "short gzip", "no gzip", "headers"],
)
def test_an_answer_that_is_not_whole_is_an_error_even_if_it_is_json(tmp_path, rest):
    with Scripted(b"HTTP/1.1 200 OK\r\n" + rest, then_closes=True) as server, pytest.raises(ApiError, match="broke"):
        client_of(tmp_path, server.url).get(THING, dict)


@pytest.mark.parametrize(
    "answer",
    [b"SSH-2.0-OpenSSH\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"],
    ids=["no HTTP", "another encoding"],
)
def test_an_answer_that_cannot_be_read_is_an_error(tmp_path, answer):
    with Scripted(answer, then_closes=True) as server, pytest.raises(ApiError) as failure:
        client_of(tmp_path, server.url).get(THING, dict)
    assert not failure.value.was_answered


@pytest.mark.parametrize(
    "whole",
    [b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n{}\r\n", CHUNKED + b"2;a=b\r\n{}\r\n1\r\n \r\n0"],
    ids=["with a length", "in chunks"],
)
def test_no_beginning_of_an_answer_passes_for_the_whole(tmp_path, whole):
    """The size of the last chunk ends a body, and only trailers can follow it."""
    with Scripted(*(whole[:length] for length in range(len(whole) + 1)), then_closes=True) as server:
        client = client_of(tmp_path, server.url)
        for _ in whole:
            with pytest.raises(ApiError):
                client.get(THING, dict)
        assert (client.get(THING, dict), len(server.seen)) == ({}, len(whole) + 1)


PIECE = 1 << 18


@pytest.mark.parametrize("sizes", [[], [0], [1], [PIECE], [PIECE + 1], [PIECE, 0, 3 * PIECE, 1]], ids=str)
def test_gzip_is_unpacked_whole_in_bounded_pieces(sizes):
    packed = b"".join(gzip.compress(b"x" * size) for size in sizes)
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    with Scripted(head + packed) as server, request(server.url, 60, {}) as response:
        pieces = list(response)
    assert b"".join(pieces) == b"x" * sum(sizes)
    assert all(0 < len(piece) <= PIECE for piece in pieces)


def test_the_limit_on_an_answer_counts_what_it_unpacks_to(tmp_path):
    packed = gzip.compress(b" " * (8 << 20) + b"{}")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(packed)
    with Scripted(head + packed) as server, pytest.raises(TooLargeError):
        client_of(tmp_path, server.url).read(Request("list", THING), dict, 1 << 20)


def test_a_plain_request_reaches_an_http_proxy_with_its_whole_url_and_the_proxys_password(monkeypatch, only_loopback):
    url = "http://hooks.lab.test/hook?a=b"
    with HttpProxy(None, ("jo", "s3cr3t")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("://", "://jo:s3cr3t@"))
        with request(url, 60, {}) as response:
            assert (response.status, proxy.asked_for) == (502, [url])


def test_a_plain_request_goes_through_a_socks_proxy_too(monkeypatch, only_loopback):
    with Scripted() as server, SocksProxy(server.port, ("jo", "s3cr3t@")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("://", "://jo:s3cr3t%40@"))
        with request("http://hooks.lab.test/hook", 60, {}) as response:
            assert (response.short_body(), proxy.asked_for) == (b"{}", ["hooks.lab.test:80"])


def test_a_header_cannot_begin_another_and_is_not_quoted(tmp_path):
    forged = Request("get", THING, headers={"Impersonate-User": "s3cr3t\r\nImpersonate-Group: system:masters"})
    with Scripted() as server, pytest.raises(ApiError) as failure:
        client_of(tmp_path, server.url).send(forged, dict)
    assert (server.seen, "s3cr3t" in str(failure.value)) == ([], False)


@pytest.mark.parametrize(
    "answer", [OK, HANG_UP, b"HTTP/1.1 200 OK\r\nno header\r\n\r\n", b"Cannot POST /s3cr3t\r\n"], ids=repr
)
def test_no_secret_reaches_a_librarys_log_or_an_error(tmp_path, answer):
    said = []
    handler = logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    with ExitStack() as stack:
        root = logging.getLogger()
        stack.callback(root.setLevel, root.level)
        stack.callback(root.removeHandler, handler)
        root.setLevel(logging.DEBUG)
        root.addHandler(handler)
        server = stack.enter_context(Scripted(answer, answer, then_closes=True))
        try:
            with request(f"{server.url}/s3cr3t", 60, {"Authorization": "s3cr3t"}, b"{}") as response:
                response.short_body()
        except WebError as error:
            said.append(repr(error))
        try:
            client_of(tmp_path, server.url.replace("://", "://jo:s3cr3t@")).get(THING, dict)
        except ApiError as error:
            said.append(repr(error))
    assert (len(server.seen), [each for each in said if "s3cr3t" in each]) == (2, [])
