"""The HTTP server, in this process."""

import socket
from types import SimpleNamespace

import pytest
import urllib3
from prometheus_client import CollectorRegistry, Gauge
from structlog.testing import capture_logs

from kueue_gc.daemon import server as module


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr(module._Handler, "timeout", 0.2)
    registry, probes = CollectorRegistry(), SimpleNamespace(healthy=lambda: None)
    gauge = Gauge("things", "Things.", registry=registry)
    with (
        capture_logs() as logs,
        module.serve("127.0.0.1:0", registry, lambda: probes.healthy(), lambda: "not yet") as server,
    ):
        address = server.socket.getsockname()

        def get(path):
            answer = urllib3.request("GET", f"http://127.0.0.1:{address[1]}{path}", retries=False)
            return answer.status, answer.data.decode()

        yield SimpleNamespace(get=get, gauge=gauge, probes=probes, logs=logs, address=address)
        server.shutdown()


def test_a_broken_route_answers_500_and_is_logged_and_the_others_carry_on(served, capsys):
    assert "things 0.0" in served.get("/metrics?x=1")[1]
    served.gauge.set_function(lambda: 1 / 0)
    assert (served.get("/metrics")[0], served.get("/healthz"), served.get("/readyz")) == (
        500,
        (200, "ok\n"),
        (503, "not yet\n"),
    )
    served.probes.healthy = lambda: 1 / 0
    assert served.get("/healthz")[0] == 500
    assert [(each["event"], each["path"], each["exc_info"]) for each in served.logs] == [
        ("http_request_failed", path, True) for path in ("/metrics", "/healthz")
    ]
    assert capsys.readouterr().err == ""


def test_a_client_that_stalls_blocks_nobody_and_is_dropped_without_a_word(served):
    with socket.create_connection(served.address, timeout=30) as stalled:
        stalled.sendall(b"GET /metr")
        assert served.get("/nothing")[0] == 404
        assert stalled.recv(1) == b""
    assert served.logs == []
