"""The guards that others hide in a whole run, each by itself against the real API server."""

import msgspec
import pytest

from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.errors import ApiError, WriteRefusedError
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.decode.metadata import Metadata
from kueue_gc.cluster.decode.workload import WorkloadDecoder
from kueue_gc.cluster.gate import Gate
from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import KUEUE, finished_job, job, workload
from tests.sweep.sweeping import DAY, exists, settings, sweep


@pytest.fixture
def stored(lab, namespace):
    held = workload(job(namespace, "train"), finished=DAY, finalizer=True)
    lab.load(held)
    return lab.api.get(*ref(held))


def gate(lab, dry_run=False, leader=True):
    workloads = Resource(KUEUE, "v1beta2", "workloads")
    return Gate(Client(Credentials(lab.kubeconfig), 60), workloads, dry_run, lambda: leader)


def record(obj, **changes):
    decoded = WorkloadDecoder(frozenset(), ())(msgspec.Raw(msgspec.json.encode(obj)))
    return msgspec.structs.replace(decoded, **changes)


def test_an_open_gate_deletes_and_releases(lab, stored):
    held = gate(lab).delete(record(stored))
    assert gate(lab).release(record(stored), held)
    assert not exists(lab, stored)


def test_a_delete_fails_for_another_uid_at_the_same_version(lab, stored):
    """Versions can come round again, after etcd is restored from a backup."""
    with pytest.raises(ApiError, match="409"):
        gate(lab).delete(record(stored, uid="another"))
    assert lab.api.get(*ref(stored)) == stored


@pytest.mark.parametrize("changed", ["uid", "resource_version"])
def test_the_preconditions_hold_through_a_proxy_that_drops_the_body_of_a_delete(lab, proxy, stored, changed):
    def drop_body(request):
        request.body = b""
        del request.headers["Content-Length"]

    dropping = proxy.on("DELETE", times=None).before(drop_body)
    with pytest.raises(ApiError, match="409"):
        gate(proxy).delete(record(stored, **{changed: "1"}))
    assert lab.api.get(*ref(stored)) == stored
    assert gate(proxy).delete(record(stored)).deletion_timestamp
    assert len(dropping.hits) == 2


@pytest.mark.parametrize("shut", [{"dry_run": True}, {"leader": False}], ids=["dry_run", "standby"])
def test_a_shut_gate_writes_nothing(lab, stored, shut):
    with pytest.raises(WriteRefusedError):
        gate(lab, **shut).delete(record(stored))
    with pytest.raises(WriteRefusedError):
        gate(lab, **shut).release(record(stored), msgspec.convert(stored["metadata"], Metadata))
    assert lab.api.get(*ref(stored)) == stored


@pytest.mark.parametrize("missing", ["namespace", "name", "uid", "resource_version"])
def test_a_workload_that_is_not_fully_identified_is_not_deleted(lab, stored, missing):
    with pytest.raises(WriteRefusedError):
        gate(lab).delete(record(stored, **{missing: ""}))
    assert lab.api.get(*ref(stored)) == stored


def test_by_default_a_run_does_not_even_try_to_delete(lab, proxy, namespace):
    lab.load(finished_job(namespace, "train", 2 * DAY))
    result = product.run("run", "--once", "-o", "json", "-n", namespace, kubeconfig=proxy.kubeconfig)
    assert (result.status, result.json["dry_run"]) == (0, True)
    assert [(each["action"], each["outcome"]) for each in result.json["workloads"]] == [("delete", None)]
    assert {request.method for request in proxy.requests} == {"GET"}


def test_keeps_a_finished_workload_whose_job_still_runs(lab, namespace):
    owner = job(namespace, "train", "running")
    needed = workload(owner, finished=DAY, reason="FailedToStart")
    lab.load(owner, needed, finished_job(namespace, "done", DAY))
    assert sweep("once", settings(namespace), lab.kubeconfig).counts == {"deleted": 1}
    assert exists(lab, needed)
