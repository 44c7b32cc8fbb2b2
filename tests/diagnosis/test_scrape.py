"""Kueue's metrics: what is read from them, and where the token goes."""

from pathlib import Path

import pytest

from kueue_gc.api.http import WebError
from kueue_gc.config.audit import AuditSettings
from kueue_gc.diagnosis.audit.scrape import admissions, parse_scrape, scrape
from kueue_gc.diagnosis.rules.snapshot import Admissions
from tests.lab.certificates import write_certificates
from tests.lab.web import WebServer

DATA = Path(__file__).parents[1] / "data"
CAPTURE = (DATA / "kueue-metrics.txt").read_text()


def lines(count, seconds, labels=""):
    values = {"admitted_workloads_total": count}
    values |= {"admission_wait_time_seconds_count": count, "admission_wait_time_seconds_sum": seconds}
    return [f'kueue_{name}{{cluster_queue="q"{labels}}} {value}'.encode() for name, value in values.items()]


def fetch(url, timeout=30, **settings):
    return scrape(AuditSettings.model_validate({"metricsUrl": url, **settings}), timeout)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    write_certificates(folder)
    return folder


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (None, lines(4, 10), Admissions(4, 2.5, False)),
        (lines(4, 10), lines(6, 210), Admissions(6, 100, True)),
        (lines(4, 10), lines(4, 10), Admissions(4, None, True)),
        (lines(40, 100), lines(2, 8), Admissions(2, 4, True)),
        (lines(2, 1000), lines(5, 10), Admissions(5, 2, True)),
        (lines(1, 1, ',priority_class="low"'), lines(5, 10, ',priority_class="high"'), Admissions(5, 2, True)),
        (None, lines(1, 9, ',priority_class="low"') + lines(3, 3, ',priority_class="high"'), Admissions(4, 3, False)),
        (
            None,
            lines(4, 8, ',replica_role="leader"') + lines(4, 8, ',replica_role="follower"'),
            Admissions(4, 2, False),
        ),
        (None, lines(4, 8) * 2, Admissions(4, 2, False)),
        (None, lines(4, "NaN"), Admissions(4, None, False)),
    ],
)
def test_the_mean_wait_survives_resets_and_repeated_series(before, now, expected):
    assert admissions(parse_scrape(now), before and parse_scrape(before)) == {"q": expected}


@pytest.mark.parametrize(
    ("text", "follower"),
    [
        ((DATA / "cases" / "scrape-follower.txt").read_text(), True),
        ((DATA / "cases" / "scrape-leader.txt").read_text(), False),
        ('kueue_pending_workloads{cluster_queue="q",status="active"} 0', True),
        ('kueue_admission_attempts_total{result="inadmissible"} 3', False),
        ('kueue_pending_workloads{cluster_queue="q",replica_role="leader"} 0', False),
        ('kueue_admitted_workloads_total{cluster_queue="q",replica_role="follower"} 0', True),
    ],
    ids=["follower", "leader", "old follower", "old leader, none admitted", "leader, none admitted", "counted zero"],
)
def test_a_followers_answer_is_told_from_that_of_a_leader_that_has_admitted_nothing(text, follower):
    assert (parse_scrape(text.encode().splitlines()) is None) is follower


@pytest.mark.parametrize("path", ["", "/", "/metrics", "/metrics/"])
def test_the_captured_scrape_gives_seconds_and_not_counts_with_or_without_the_path(path):
    with WebServer() as server:
        server.answer(200, CAPTURE)
        found = admissions(fetch(server.url + path), None)
    assert server.requests[0].path == "/metrics"
    assert {name: (each.total, round(each.mean_wait, 2)) for name, each in found.items()} == {
        "batch-ai-training-queue": (2, 0.86),
        "general": (10, 0.42),
    }


def test_the_token_is_read_afresh_and_follows_no_redirect(certificates, tmp_path):
    token = tmp_path / "token"
    settings = {"metricsTokenFile": str(token), "metricsCaFile": str(certificates / "ca.crt")}
    with WebServer(certificates) as server, WebServer(certificates) as elsewhere:
        server.answer(200, CAPTURE)
        for text in ("first\n", "second"):
            token.write_text(text)
            fetch(server.url, **settings)
        assert [each.headers["Authorization"] for each in server.requests] == ["Bearer first", "Bearer second"]
        server.answer(302, headers={"Location": f"{elsewhere.url}/metrics"})
        with pytest.raises(WebError, match="redirects are not followed"):
            fetch(server.url, **settings)
        assert not elsewhere.requests


def test_the_token_goes_neither_over_plain_http_nor_to_an_untrusted_server(certificates, tmp_path):
    (tmp_path / "token").write_text("secret")
    with WebServer() as plain, WebServer(certificates) as untrusted:
        with pytest.raises(ValueError, match="never sent over plain HTTP"):
            fetch(plain.url, metricsTokenFile=str(tmp_path / "token"))
        with pytest.raises(WebError, match="certificate is not trusted"):
            fetch(untrusted.url, metricsTokenFile=str(tmp_path / "token"))
        assert not plain.requests + untrusted.requests


@pytest.mark.filterwarnings("error")
def test_the_opt_out_takes_any_certificate_and_cannot_stand_beside_a_ca_file(certificates):
    with WebServer(certificates) as server:
        server.answer(200, CAPTURE)
        assert "general" in fetch(server.url, metricsInsecureSkipVerify=True)
        with pytest.raises(ValueError, match="both set"):
            fetch(server.url, metricsInsecureSkipVerify=True, metricsCaFile=str(certificates / "ca.crt"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, "<html>Sign in</html>"), "none of Kueue's metrics"),
        ((200, "kueue_gc_leader 1\n"), "none of Kueue's metrics"),
        ((200, 'kueue_admitted_workloads_total{cluster_queue="q"} many\n'), "not in Prometheus' text format"),
        ((200, CAPTURE[:5000], {"Content-Length": len(CAPTURE)}), "the request failed"),
        ((403, ""), "kueue-metrics-reader"),
        ((None,), "no full answer"),
    ],
    ids=["a page", "its own metrics", "a bad value", "cut short", "forbidden", "silent"],
)
def test_a_scrape_that_is_not_whole_fails_with_its_cause(answer, cause):
    with WebServer() as server:
        server.answer(*answer)
        with pytest.raises(WebError, match=cause):
            fetch(server.url, timeout=30 if answer[0] else 0.2)
