"""A credential plugin makes the collector wait in the middle of a sweep."""

import threading
from datetime import timedelta

import pytest

from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.api.lists import Lists
from kueue_gc.api.login import plugin as plugins
from kueue_gc.cluster import gate
from kueue_gc.cluster.connection import Cluster, KueueDiscovery
from kueue_gc.config.settings import Settings
from kueue_gc.sweep.collector import Collector
from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import finished_job, job, workload
from tests.lab.plugin import Plugin
from tests.lab.waiting import wait_for
from tests.sweep.sweeping import DAY, both_ways, exists, load_due, load_held, path_of, settings, sweep

pytestmark = pytest.mark.e2e


@pytest.fixture
def plugin(lab, tmp_path):
    plugin = Plugin(tmp_path, token=lab.token)
    yield plugin
    plugin.resume()


def stage_a_login_after(method, obj, meanwhile, lab, proxy, plugin):
    """One worker has just made that request when a 401 sends the other to the plugin, for which both then wait."""
    other, its_workload = finished_job(obj["metadata"]["namespace"], "other", DAY)
    lab.load(other, its_workload)
    read = threading.Event()

    def hold_the_answer(_):
        plugin.stall()
        read.set()
        wait_for(lambda: len(plugin.runs) == 2, "the second login")
        meanwhile()
        threading.Timer(1, plugin.resume).start()

    proxy.on(method, path_of(obj)).after(hold_the_answer)
    proxy.on("GET", path_of(other)).before(lambda _: read.wait(60)).answer(401)


@both_ways
@pytest.mark.parametrize("state", [{}, {"finalizer": True, "terminating": 3600}], ids=["delete", "patch"])
def test_an_owner_that_runs_again_during_a_login_keeps_its_workload(lab, proxy, namespace, plugin, way, state):
    owner = job(namespace, "train", finished=DAY)
    needed = workload(owner, finished=DAY, **state)
    lab.load(owner, needed)
    before = lab.api.get(*ref(needed))
    stage_a_login_after("GET", owner, lambda: lab.load(owner | {"status": {"active": 1}}), lab, proxy, plugin)
    swept = sweep(way, settings(namespace, pacing={"concurrency": 2}), plugin.put_into(proxy.kubeconfig))
    assert lab.api.find(*ref(needed)) == before
    assert "now owner-running" in swept.entry(needed)["note"]
    assert (swept.error, swept.counts) == (None, {"changed": 1, "deleted": 1})


def test_a_login_costs_a_due_workload_only_another_read_of_its_owner(lab, proxy, namespace, plugin):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    stage_a_login_after("GET", owner, lambda: None, lab, proxy, plugin)
    swept = sweep("once", settings(namespace, pacing={"concurrency": 2}), plugin.put_into(proxy.kubeconfig))
    assert (swept.error, swept.counts) == (None, {"deleted": 2})
    assert not exists(lab, due)
    assert [each.method for each in proxy.seen(path=f"{path_of(owner)}|{path_of(due)}")] == ["GET", "GET", "DELETE"]


def test_a_login_between_a_delete_and_its_patch_ends_in_one_delete_and_one_record(lab, proxy, namespace, plugin):
    (held,) = load_held(lab, namespace, 1)
    stage_a_login_after("DELETE", held, lambda: None, lab, proxy, plugin)
    swept = sweep("once", settings(namespace, pacing={"concurrency": 2}), plugin.put_into(proxy.kubeconfig))
    assert [(each["outcome"], each["finalizer_released"]) for each in swept.records(held)] == [("deleted", True)]
    assert [each.method for each in proxy.seen(path=path_of(held))] == ["DELETE", "GET", "PATCH"]


def test_a_login_before_every_write_fails_the_workload_after_four_attempts(
    lab, proxy, namespace, tmp_path, monkeypatch
):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    monkeypatch.setattr(plugins, "_MARGIN", timedelta(0))
    monkeypatch.setattr(gate, "LONGEST_LOGIN_WAIT", 0.001)
    plugin = Plugin(tmp_path, token=lab.token, expirationTimestamp="2020-01-01T00:00:00Z")
    client = Client(Credentials(plugin.put_into(proxy.kubeconfig)), 60)
    collector = Collector(
        Cluster(client, KueueDiscovery(client), Lists(client)), Settings.model_validate(settings(namespace))
    )
    result = collector.sweep(collector.plan(), threading.Event(), lambda: True, lambda *_: None)
    assert "renewed between the check and the write, 4 times in a row" in result.failure
    assert (len(proxy.seen("GET", path_of(owner))), proxy.seen("DELETE")) == (4, [])


def test_sigterm_ends_a_leader_with_status_0_while_a_login_hangs(lab, proxy, namespace, plugin):
    (due,) = load_due(lab, namespace, 1)
    proxy.on("DELETE").before(lambda _: plugin.stall()).answer(401)
    # So long a Lease that renewals are rare, and handing it back is the first to wait for the login.
    election = {"enabled": True, "namespace": namespace, "leaseDuration": "10m"}
    with product.Daemon(settings(namespace, leaderElection=election), plugin.put_into(proxy.kubeconfig)) as daemon:
        daemon.wait_for(lambda: len(plugin.runs) == 2, "the second login")
        assert daemon.terminate() == 0
        assert daemon.logs("lease_not_released")
        assert "Traceback" not in daemon.stderr
    assert exists(lab, due)
