"""A request goes out at most once, directly or through a proxy, and no secret leaks from it."""

import logging
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kueue_gc.api.client import Client, Request
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ApiError, StoppedError
from kueue_gc.api.http import WebError, request
from kueue_gc.api.resources import Resource
from kueue_gc.cluster import gate
from tests.api.authorities import Certificate
from tests.api.scripted import DELETE, HANG_UP, OK, THING, Scripted, client_of, trusting
from tests.api.stand_ins import HttpProxy, SocksProxy, StandIn
from tests.lab.kubeconfigs import kubeconfig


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


class HeadKeeper(StandIn):
    def serve(self, client):
        self.head = client.recv(1 << 16)
        client.sendall(OK)


def test_each_impersonated_group_gets_a_header_of_its_own_in_utf_8(tmp_path):
    with HeadKeeper() as server:
        path = kubeconfig(tmp_path, "one", 1, {"token": "abc", "as": "jo", "as-groups": ["a,b", "\u56e2\u961f"]})
        path.write_text(path.read_text().replace("https://127.0.0.1:1", server.url))
        Client(Credentials(path), 60).get(THING, dict)
    groups = [line for line in server.head.decode().splitlines() if line.startswith("Impersonate-Group")]
    assert groups == ["Impersonate-Group: a,b", "Impersonate-Group: \u56e2\u961f"]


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
