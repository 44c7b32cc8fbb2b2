"""One write for each request, one deadline for all of it, and connections that are used again only when clean."""

import gzip
import ssl
import time
from contextlib import ExitStack, closing
from http.client import HTTPException
from types import SimpleNamespace

import pytest
import yaml

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ApiError, StoppedError
from kueue_gc.api.resources import Resource, Target
from kueue_gc.cluster import gate
from kueue_gc.web import connection, transport
from kueue_gc.web.addresses import Address
from kueue_gc.web.request import WebError, request
from kueue_gc.web.tls import tls_context
from tests.api.authorities import Certificate
from tests.api.stand_ins import HttpProxy, StandIn, read_request
from tests.lab.kubeconfigs import kubeconfig
from tests.lab.waiting import wait_for

THING = Target("/thing", "a thing")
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


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"), "server", hosts=["127.0.0.1"])


def client_of(folder, server, timeout=60, **cluster):
    path = kubeconfig(folder, "one", 1)
    config = yaml.safe_load(path.read_text())
    config["clusters"][0]["cluster"] = {"server": server, **cluster}
    path.write_text(yaml.safe_dump(config))
    return Client(Credentials(path), timeout).without_retries()


HEADERS = b"HTTP/1.1 200 OK\r\nX-Slow: "
TRICKLES = {
    "the status line": b"HTTP/1.1 200 ",
    "the headers": HEADERS,
    "the body": b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n",
    "a chunk's size": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    "a gzip header": b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n\x1f\x8b\x08\x08" + bytes(6),
    "a refusal": b"HTTP/1.1 503 No\r\nContent-Length: 9999\r\n\r\n",
}


@pytest.mark.parametrize("part", TRICKLES)
def test_a_server_that_trickles_does_not_outlast_the_timeout(tmp_path, certificate, part):
    with Trickling(TRICKLES[part], certificate) as server:
        client = client_of(tmp_path, server.url, 0.1, **{"certificate-authority": certificate.file})
        with pytest.raises(ApiError, match=r"no full answer|timed out"):
            client.get(THING, dict)
        assert not server.gave_all


@pytest.mark.parametrize(
    ("scheme", "first"),
    [("http", HEADERS), ("socks5", b"\5\0\5\0\0\3\xff"), ("https", b"\x16\3\3\x10\0")],
    ids=["a tunnel", "SOCKS", "a TLS handshake"],
)
def test_nor_does_a_proxy_and_then_nothing_was_sent(tmp_path, scheme, first):
    with Trickling(first) as proxy:
        address = f"127.0.0.1:{proxy.port}"
        client = client_of(tmp_path, f"https://{address}", 0.1, **{"proxy-url": f"{scheme}://{address}"})
        with pytest.raises(ApiError, match=r"the proxy .* timed out") as failure:
            client.get(THING, dict)
        assert (proxy.gave_all, failure.value.may_have_applied) == (False, False)


@pytest.mark.parametrize("body", [None, b"{}"], ids=["a scrape", "a post to Slack"])
def test_nor_does_any_other_server(body):
    with Trickling(HEADERS) as server:
        with pytest.raises(WebError, match=r"no full answer|timed out"), request(server.url, 0.1, {}, body):
            pass
        assert not server.gave_all


def test_a_delete_whose_connection_breaks_is_not_sent_again(tmp_path):
    with Scripted(OK, HANG_UP) as server:
        client = client_of(tmp_path, server.url)
        client.get(THING, dict)
        with pytest.raises(ApiError, match="broke") as failure:
            client.send(Request("delete", THING, method="DELETE", body=b"{}"), dict)
    assert (server.seen, failure.value.may_have_applied) == ([1, 1], True)


def test_the_time_that_a_watch_was_queued_is_not_taken_from_its_stream(tmp_path):
    class Slow(StandIn):
        def serve(self, client):
            read_request(client)
            client.sendall(OK[:-2])
            time.sleep(1.2)
            client.sendall(OK[-2:])

    with Slow() as server, client_of(tmp_path, server.url).open(Request("watch", THING), 1, 60) as chunks:
        assert b"".join(chunks) == b"{}"


def test_a_redirect_is_not_followed(tmp_path):
    with Scripted(b"HTTP/1.1 307 Go\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n") as server:
        with pytest.raises(ApiError, match="answered 307"):
            client_of(tmp_path, server.url).get(THING, dict)
        assert server.seen == [1]


def test_the_last_check_comes_after_connecting_and_can_stop_the_request(tmp_path):
    def refuse():
        wait_for(lambda: server.connections, "the connection", 10)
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
            time.sleep(0.1)
            super()._handle(client)

    monkeypatch.setattr(gate, "LONGEST_CONNECTION_WAIT", 0.05)
    workload = SimpleNamespace(namespace="a", name="b", uid="c", resource_version="1")
    with SlowToGreet(certificate=certificate) as server:
        client = client_of(tmp_path, server.url, **{"certificate-authority": certificate.file})
        with pytest.raises(gate.StaleEvidenceError):
            gate.Gate(client, Resource("kueue.x-k8s.io", "v1beta2", "workloads"), dry_run=False).delete(workload)
    assert server.seen == []


@pytest.mark.parametrize(
    ("first", "seen"),
    [
        (OK, [1, 1]),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\n{}", [1, 1]),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}", [1, 2]),
        (b"HTTP/1.1 204 No Content\r\n\r\n", [1, 1]),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, [1, 1]),
    ],
    ids=["whole", "chunked", "a refusal", "closing", "HTTP/1.0", "no body", "after a hint"],
)
def test_a_connection_is_used_again_after_a_whole_answer(first, seen):
    with Scripted(first) as server, endpoint_of(server) as endpoint:
        fetch(endpoint)
        assert (fetch(endpoint), server.seen) == (b"{}", seen)


def test_one_request_never_gets_what_is_left_of_anothers_answer():
    with Scripted(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf") as server, endpoint_of(server) as endpoint:
        with endpoint.request("GET", "/", (), None, 60) as response:
            assert next(response.chunks()) == b"half"
        assert (fetch(endpoint), server.seen) == (b"{}", [1, 2])


@pytest.mark.parametrize("inside_tls", [False, True], ids=["directly", "through an HTTPS proxy"])
def test_nor_an_answer_that_nobody_asked_for_and_that_tls_has_already_taken_in(certificate, inside_tls):
    body = b"x" * 20_000  # so that its end shares a TLS record with what follows, and not with the headers
    twice = b"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + body + b"HTTP/1.1 204 Unasked\r\n\r\n"
    with Scripted(twice, certificate=certificate) as server, HttpProxy(server.port, None, certificate) as proxy:
        through = Address.parse(proxy.url) if inside_tls else None
        with closing(transport.Endpoint(Address.parse(server.url), tls_context(certificate.file), through)) as endpoint:
            assert (fetch(endpoint), fetch(endpoint), server.seen) == (body, b"{}", [1, 2])


@pytest.mark.parametrize("dead", [HANG_UP, b"HTTP"], ids=["reset", "silent"])
def test_once_a_kept_connection_proves_dead_the_next_request_gets_a_new_one(dead):
    """They die together, when a load balancer forgets them or the machine behind it goes."""
    with Scripted(OK, OK, OK, dead) as server, endpoint_of(server) as endpoint:
        with ExitStack() as at_once:
            for response in [at_once.enter_context(endpoint.request("GET", "/", (), None, 60)) for _ in range(3)]:
                list(response.chunks())
        with pytest.raises(transport.FAILURES), endpoint.request("GET", "/", (), None, 0.1):
            pass
        wait_for(lambda: len(server.seen) == 4, "the request that failed")
        assert (fetch(endpoint), server.seen[-1]) == (b"{}", 4)


def test_of_a_refusal_only_the_beginning_is_read(tmp_path):
    endless = b"HTTP/1.1 503 No\r\nContent-Encoding: gzip\r\nContent-Length: 999999\r\n\r\n"
    with (
        Scripted(endless + gzip.compress(bytes(4 << 20)), then_closes=True) as server,
        pytest.raises(ApiError, match="answered 503"),
    ):
        client_of(tmp_path, server.url).get(THING, dict)


def test_a_connection_that_the_server_closed_or_that_sat_idle_costs_no_request(monkeypatch):
    with Scripted(then_closes=True) as server, endpoint_of(server) as endpoint:
        fetch(endpoint)
        wait_for(lambda: server.closed, "the server to close it")
        assert (fetch(endpoint), server.seen) == (b"{}", [1, 2])
    monkeypatch.setattr(connection, "LONGEST_IDLE", -1)
    with Scripted() as server, endpoint_of(server) as endpoint:
        assert (fetch(endpoint), fetch(endpoint), server.seen) == (b"{}", b"{}", [1, 2])


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"{}")[:-4],
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n{}",
        b"SSH-2.0-OpenSSH\r\n",
    ],
    ids=["short", "no last chunk", "short gzip", "no gzip", "no HTTP"],
)
def test_an_answer_that_is_not_whole_is_an_error_even_if_it_is_json(tmp_path, answer):
    with Scripted(answer, then_closes=True) as server, pytest.raises(ApiError, match="broke"):
        client_of(tmp_path, server.url).get(THING, dict)


def test_a_request_keeps_its_own_deadline_while_its_thread_makes_another():
    with Trickling(TRICKLES["the body"]) as slow, Scripted() as other, endpoint_of(slow) as endpoint:
        with pytest.raises(TimeoutError), endpoint.request("GET", "/", (), None, 0.5) as response:  # noqa: PT012
            with request(other.url, 60, {}):
                pass
            response.short_body()
        assert not slow.gave_all


def test_a_handshake_that_trickles_inside_a_proxys_tls_does_not_outlast_the_timeout(tmp_path, certificate):
    with Trickling(b"\x16\3\3\x10\0") as server, HttpProxy(server.port, None, certificate) as proxy:
        cluster = {"proxy-url": proxy.url, "certificate-authority": certificate.file}
        with pytest.raises(ApiError, match="timed out"):
            client_of(tmp_path, f"https://127.0.0.1:{server.port}", 0.5, **cluster).get(THING, dict)
        assert not server.gave_all


def test_a_plain_request_reaches_an_http_proxy_with_its_whole_url_and_the_proxys_password():
    with HttpProxy(None, ("jo", "s3cr3t")) as proxy:
        url = f"http://127.0.0.1:{proxy.port}/hook?a=b"
        with request(url, 60, {}, proxy=proxy.url.replace("://", "://jo:s3cr3t@")) as (response, _):
            assert (response.status, proxy.asked_for) == (502, [url])


def test_a_header_cannot_begin_another():
    with Scripted() as server, endpoint_of(server) as endpoint, pytest.raises(HTTPException):
        fetch(endpoint, [("Impersonate-User", "jo\r\nImpersonate-Group: system:masters")])
    assert server.seen == []


def endpoint_of(server):
    return closing(transport.Endpoint(Address.parse(server.url), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))


def fetch(endpoint, headers=()):
    with endpoint.request("GET", "/", headers, None, 60) as response:
        return b"".join(response.chunks())
