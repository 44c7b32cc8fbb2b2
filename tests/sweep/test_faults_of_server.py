"""Faults of lists, of credentials and of the whole server."""

from itertools import pairwise

import pytest

from tests.lab import product
from tests.lab.control_plane import allow
from tests.lab.objects import finished_job, workload
from tests.lab.proxy_rules import Rule
from tests.sweep.sweeping import DAY, HTML, both_ways, load_due, load_held, new_namespace, settings, sweep

pytestmark = pytest.mark.e2e


def load_two_pages(lab, namespace):
    """Three that are due, on the first page, and enough that are not for a second."""
    due = load_due(lab, namespace, 3)
    lab.load(workload(namespace=namespace, name=f"waiting-{n}", pending=True) for n in range(110))
    return due


def later_page(request):
    return "continue" in request.query


@both_ways
def test_a_list_survives_passing_faults_and_starts_over_after_410(lab, proxy, namespace, way):
    load_two_pages(lab, namespace)
    expired = proxy.on("GET", "/workloads$", when=later_page).answer(410)
    cut = proxy.on("GET", "/workloads$", when=later_page).cut_body()
    throttled = proxy.on("GET", "/jobs$").answer(429, headers={"Retry-After": "1"})
    hung = proxy.on("GET", "/jobs$").hang()
    swept = sweep(way, settings(namespace, api={"timeout": "3s"}), proxy.kubeconfig, warm=False)
    assert (swept.error, swept.counts) == (None, {"deleted": 3})
    assert swept.logs[-1]["examined"] == 113
    pages = proxy.seen("GET", "/workloads$")
    assert not later_page(pages[pages.index(expired.hits[0]) + 1])
    assert cut.hits
    assert hung.hits[0].started - throttled.hits[0].started >= 1


@pytest.mark.parametrize(
    ("way", "stage", "attempts"),
    [
        pytest.param("once", lambda rule: rule.answer(403), 1, id="403"),
        pytest.param("once", lambda rule: rule.answer(404, HTML), 1, id="gateway-404"),
        pytest.param("once", lambda rule: rule.answer(410), 3, id="410"),
        pytest.param("once", lambda rule: rule.answer(429, headers={"Retry-After": "3600"}), 1, id="429-for-an-hour"),
        pytest.param("once", lambda rule: rule.answer(200, {"metadata": {"resourceVersion": "1"}}), 4, id="no-items"),
        pytest.param("once", Rule.cut_body, 4, id="cut-body"),
        pytest.param("daemon", lambda rule: rule.answer(410), 3, id="daemon-410"),
        pytest.param("daemon", lambda rule: rule.answer(500), 4, id="daemon-500"),
    ],
)
def test_an_incomplete_listing_is_never_planned_from(lab, proxy, namespace, way, stage, attempts):
    load_two_pages(lab, namespace)
    rule = stage(proxy.on("GET", "/workloads$", when=later_page, times=None))
    swept = sweep(way, settings(namespace), proxy.kubeconfig, warm=False)
    assert "cannot list workloads" in swept.error
    assert len(rule.hits) == attempts
    assert not proxy.seen("DELETE")


@pytest.mark.parametrize(
    ("way", "status", "body", "is_error"),
    [("once", 403, None, False), ("once", 404, HTML, True), ("once", 500, None, True), ("daemon", 404, HTML, True)],
    ids=["403", "gateway-404", "500", "daemon-gateway-404"],
)
def test_owners_that_cannot_be_listed_are_not_taken_for_gone(lab, proxy, namespace, way, status, body, is_error):
    (owned,) = load_due(lab, namespace, 1)
    by_hand = workload(namespace=namespace, name="by-hand", finished=DAY)
    lab.load(by_hand)
    proxy.on("GET", "/jobs$", times=None).answer(status, body)
    swept = sweep(way, settings(namespace), proxy.kubeconfig, warm=False)
    assert (swept.outcome(owned), swept.outcome(by_hand)) == (None, "deleted")
    assert bool(swept.error) == is_error


@both_ways
def test_a_token_that_is_rotated_on_disk_is_picked_up_after_a_401(lab, proxy, namespace, tmp_path, way):
    load_due(lab, namespace, 6)
    token_file = tmp_path / "token"
    old = lab.user([allow("*", "*")]).token
    token_file.write_text(old)

    def rotate(_):
        token_file.write_text(lab.token)
        proxy.on(when=lambda request: request.headers["Authorization"] == f"Bearer {old}", times=None).answer(401)

    # The 401 then meets a retry, and not a first attempt.
    proxy.on("DELETE", skip=2).answer(503).after(rotate)
    swept = sweep(way, settings(namespace), lab.write_kubeconfig(token_file=token_file, server=proxy.url))
    assert (swept.error, swept.counts) == (None, {"deleted": 6})
    assert 401 in [request.status for request in proxy.requests]
    assert old not in str(swept.logs)


@both_ways
def test_retry_after_is_honoured_even_once_its_workload_is_given_up(lab, proxy, namespace, way):
    load_due(lab, namespace, 2)
    refusals = proxy.on("DELETE", times=4).answer(429, headers={"Retry-After": "1"})
    swept = sweep(way, settings(namespace), proxy.kubeconfig)
    assert swept.counts == {"failed": 1, "deleted": 1}
    requests = [request for request in proxy.requests if not request.is_watch]
    gaps = [after.started - before.started for before, after in pairwise(requests) if before in refusals.hits]
    assert len(gaps) == 4
    assert min(gaps) >= 1


def test_a_retry_after_too_long_to_wait_for_ends_the_sweep(lab, proxy, namespace):
    load_due(lab, namespace, 5)
    proxy.on("DELETE").answer(429, headers={"Retry-After": "3600"})
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert swept.counts == {"failed": 1, "deferred": 4}
    assert "ended early" in swept.error


@pytest.mark.parametrize(("way", "fault"), [("once", "503"), ("once", "cut off"), ("daemon", "503")])
def test_a_failing_server_ends_the_sweep(lab, proxy, namespace, way, fault):
    load_due(lab, namespace, 60)
    fail = proxy.cut_off if fault == "cut off" else lambda: proxy.on(times=None).answer(503)
    proxy.on("DELETE").before(lambda _: fail())
    swept = sweep(way, settings(namespace, pacing={"concurrency": 10}), proxy.kubeconfig)
    assert "ended early" in swept.error
    assert swept.counts["deferred"] >= 20
    assert swept.counts.total() == 60


def test_a_missing_permission_in_one_namespace_does_not_hold_up_another(lab, proxy, namespace):
    with new_namespace(lab) as locked:
        load_due(lab, locked, 30, 2 * DAY)
        load_due(lab, namespace, 3)
        proxy.on("DELETE", f"/{locked}/", times=None).answer(403)
        swept = sweep("once", settings(namespace, locked), proxy.kubeconfig)
    assert swept.counts == {"failed": 10, "deferred": 20, "deleted": 3}
    assert "grant `delete`" in swept.error


@pytest.mark.parametrize(
    ("method", "path", "status", "message"),
    [
        ("GET", "/jobs/", 403, "forbidden"),
        ("PATCH", "/workloads/", 403, 'workloads "job-webhook-test" is forbidden'),
        ("DELETE", "/workloads/job-", 500, 'failed calling webhook "policy.example": context deadline exceeded'),
    ],
    ids=["no-get", "no-patch", "webhook-down"],
)
def test_workloads_that_are_blocked_alike_do_not_starve_others(lab, proxy, namespace, method, path, status, message):
    load_held(lab, namespace, 25)
    lab.load(workload(namespace=namespace, name=f"by-hand-{n}", finished=DAY) for n in range(3))
    proxy.on(method, path, times=None).answer(status, message=message)
    swept = sweep("once", settings(namespace, pacing={"maxPerSweep": 13}), proxy.kubeconfig)
    assert swept.counts == {"failed": 10, "deferred": 15, "deleted": 3}
    assert [each["namespace"] for each in swept.logs if each["event"] == "deletes_set_aside"] == [namespace]


def test_workloads_that_fail_in_every_sweep_do_not_starve_those_behind_them(lab, proxy, namespace):
    lab.load(finished_job(namespace, f"bad-{n}", 2 * DAY) for n in range(20))
    load_due(lab, namespace, 3)
    proxy.on("DELETE", "/job-bad-", times=None).answer(403)
    with product.Daemon(settings(namespace, schedule="1s"), proxy.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted", count=3)
        assert daemon.logs("sweep_finished")[0]["outcomes"] == {"failed": 10, "deferred": 13}
    assert len(lab.api.names("Workload", namespace)) == 20


@pytest.mark.parametrize("status", [429, 503])
def test_adaptive_pacing_cuts_back_under_strain_and_recovers(lab, proxy, namespace, status):
    load_due(lab, namespace, 150)
    rates = []
    config = settings(namespace, pacing={"adaptive": True, "maxPerSecond": 16, "concurrency": 1})
    daemon = product.Daemon(config, proxy.kubeconfig)
    proxy.on("DELETE", times=2).answer(status)
    # A steady delay, beside which the machine's own unevenness is small.
    proxy.on("DELETE", times=None).delay(0.05).before(lambda _: rates.append(daemon.metric("delete_rate_limit")))
    with daemon:
        daemon.wait_for(lambda: rates and rates[-1] >= 8, "the rate to recover")
        proxy.clear_rules()
        assert daemon.terminate() == 0
    assert rates[0] == 4
