"""Faults that meet one Workload, in the read of its owner, its delete or its patch. The sweep goes on."""

from collections.abc import Callable
from contextlib import contextmanager
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from tests.lab.api import ref
from tests.lab.objects import FINALIZER, finished_job, job, workload
from tests.lab.proxy import Proxy
from tests.lab.proxy_rules import Rule
from tests.sweep.sweeping import DAY, HTML, WAYS, both_ways, exists, name_of, new_namespace, path_of, settings, sweep

ATTEMPTS = 4


class Fault(NamedTuple):
    method: str  # GET is the owner's
    stage: Callable[[Rule], Rule]
    attempts: int = 1  # for one that lasts
    orphan: bool = False


def answer(*args, **options):
    return lambda rule: rule.answer(*args, **options)


_PASSING = {
    "401": answer(401),
    "429": answer(429, headers={"Retry-After": "1"}),
    "500": answer(500),
    "gateway-502": answer(502, HTML),
    "login-page": answer(200, HTML),
    "hang": Rule.hang,
    "cut-body": Rule.cut_body,
    "lost-answer": Rule.lose_answer,
}
PASSING = {
    f"{method.lower()}-{name}": Fault(method, stage)
    for method in ("GET", "DELETE", "PATCH")
    for name, stage in _PASSING.items()
} | {
    # The server's message quotes the Workload's name, which must not be taken for a webhook's failure.
    "named-webhook": Fault("DELETE", answer(504, message='the delete of "job-named-webhook" timed out')),
    "empty-answer": Fault("DELETE", answer(200, {"kind": "Greeting"})),
}

LASTING = {
    "get-403": Fault("GET", answer(403)),
    "get-503": Fault("GET", answer(503), ATTEMPTS),
    # Read as "the owner is gone", each of these would confirm that the Workload is an orphan.
    "get-gateway-404": Fault("GET", answer(404, HTML), orphan=True),
    "get-404-of-no-object": Fault("GET", answer(404, details={}), orphan=True),
    "get-404-of-another-object": Fault("GET", answer(404, details={"name": "other"}), orphan=True),
    "delete-401": Fault("DELETE", answer(401), 2),
    "delete-403": Fault("DELETE", answer(403)),
    "delete-gateway-404": Fault("DELETE", answer(404, HTML)),
    "delete-denied": Fault("DELETE", answer(400, message='admission webhook "policy.example" denied the request')),
    "delete-500": Fault("DELETE", answer(500), ATTEMPTS),
    "patch-403": Fault("PATCH", answer(403)),
    "patch-gateway-404": Fault("PATCH", answer(404, HTML)),
    "patch-503": Fault("PATCH", answer(503), ATTEMPTS),
}


@contextmanager
def swept_with(lab, way, faults, times, **more):
    """One Workload for each fault, and after each a healthy one."""
    with new_namespace(lab) as namespace, Proxy(lab) as proxy:
        struck, rules, healthy, objects = {}, {}, [], []
        for index, (name, fault) in enumerate(faults.items()):
            ago = DAY - 10 * index
            owner = job(namespace, name, finished=ago)
            struck[name] = due = workload(owner, finished=ago, finalizer=fault.method == "PATCH")
            target = path_of(owner if fault.method == "GET" else due)
            rules[name] = fault.stage(proxy.on(fault.method, target, times=times))
            healthy.append(finished_job(namespace, f"healthy-{index}", ago - 5))
            objects.append([due] if fault.orphan else [owner, due])
        lab.load(objects, healthy)
        swept = sweep(way, settings(namespace, **more), proxy.kubeconfig)
        yield SimpleNamespace(swept=swept, proxy=proxy, struck=struck, rules=rules, healthy=[w for _, w in healthy])


@pytest.fixture(scope="module", params=WAYS)
def passing(request, lab):
    with swept_with(lab, request.param, PASSING, 1, pacing={"concurrency": 4}, api={"timeout": "4s"}) as run:
        yield run


@pytest.fixture(scope="module", params=WAYS)
def lasting(request, lab):
    with swept_with(lab, request.param, LASTING, None, pacing={"concurrency": 3}) as run:
        yield run


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_ends_in_one_delete_and_one_record(lab, passing, fault):
    due = passing.struck[fault]
    assert len(passing.rules[fault].hits) == 1
    assert not exists(lab, due)
    (record,) = passing.swept.records(due)
    assert (record["outcome"], record["reason"], record["owner"]) == ("deleted", "expired", f"Job/{fault}")
    assert record["finalizer_released"] == (PASSING[fault].method == "PATCH")


def test_passing_faults_are_no_error(passing):
    assert passing.swept.error is None
    assert passing.swept.counts == {"deleted": 2 * len(PASSING)}


@pytest.mark.parametrize("fault", ["delete-lost-answer", "delete-cut-body", "patch-lost-answer", "patch-500"])
def test_a_delete_that_went_through_is_not_sent_again(passing, fault):
    assert len(passing.proxy.seen("DELETE", path_of(passing.struck[fault]))) == 1


@pytest.mark.parametrize("fault", ["delete-401", "delete-429", "delete-500", "delete-hang", "patch-500"])
def test_the_owner_is_read_again_before_each_retry(passing, fault):
    requests = passing.proxy.seen(path=f"/jobs/{fault}$|{path_of(passing.struck[fault])}")
    writes = [index for index, request in enumerate(requests) if request.method != "GET"]
    assert len(writes) >= 2
    assert requests[writes[-1] - 1].name == fault


@pytest.mark.parametrize("fault", LASTING)
def test_a_lasting_fault_fails_its_workload_after_bounded_retries(lab, lasting, fault):
    due, hits = lasting.struck[fault], lasting.rules[fault].hits
    assert lasting.swept.outcome(due) == "failed"
    assert len(hits) == LASTING[fault].attempts
    left = lab.api.get(*ref(due))["metadata"]
    accepted = LASTING[fault].method == "PATCH"
    assert ("deletionTimestamp" in left) == accepted
    assert len(lasting.swept.records(due)) == accepted


def test_retries_back_off(lasting):
    gaps = [after.started - before.started for before, after in pairwise(lasting.rules["delete-500"].hits)]
    assert all(gap >= least for gap, least in zip(gaps, (0.25, 0.5, 1), strict=True))


def test_failing_workloads_do_not_stop_the_sweep_but_make_it_an_error(lab, lasting):
    assert lasting.swept.counts == {"deleted": len(LASTING), "failed": len(LASTING)}
    assert not [name_of(each) for each in lasting.healthy if exists(lab, each)]
    assert f"{len(LASTING)} delete(s) failed" in lasting.swept.error


def test_a_refusal_names_the_permission_that_is_missing(lasting):
    for fault, verb in (("get-403", "get"), ("delete-403", "delete"), ("patch-403", "patch")):
        assert f"grant `{verb}`" in lasting.swept.entry(lasting.struck[fault])["note"]


@both_ways
def test_a_conflict_leaves_the_workload_for_the_next_sweep(lab, proxy, namespace, way):
    owner = job(namespace, "train", finished=DAY)
    plain, held = (workload(owner, name=f"w{n}", finished=DAY, finalizer=bool(n)) for n in range(2))
    lab.load(owner, plain, held)
    rules = [proxy.on(m, path_of(w), times=None).answer(409) for m, w in (("DELETE", plain), ("PATCH", held))]
    swept = sweep(way, settings(namespace), proxy.kubeconfig)
    assert (swept.outcome(plain), swept.outcome(held), swept.error) == ("changed", "terminating", None)
    assert [len(rule.hits) for rule in rules] == [1, 1]
    assert exists(lab, plain)
    assert lab.api.get(*ref(held))["metadata"]["finalizers"] == [FINALIZER]


def test_a_delete_that_can_never_be_confirmed_still_leaves_the_workloads_particulars(lab, proxy, namespace):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    proxy.on("DELETE").lose_answer()
    proxy.on("GET", path_of(due), times=None).answer(503)
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert not exists(lab, due)
    entry = swept.entry(due)
    assert (entry["event"], entry["outcome"]) == ("delete_failed", "failed")
    assert "may have gone through" in entry["note"]
    assert (entry["cluster_queue"], entry["requests"]) == ("general", {"cpu": "1", "memory": "1Gi"})
