"""A credential plugin makes the collector wait in the middle of a sweep."""

import threading

import pytest

from tests.cluster.sweeping import DAY, both_ways, exists, load_due, path_of, settings, sweep
from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import finished_job, job, workload
from tests.lab.plugin import Plugin
from tests.lab.waiting import wait_for


@pytest.fixture
def plugin(lab, tmp_path):
    plugin = Plugin(tmp_path, token=lab.token)
    yield plugin
    plugin.resume()


def stage_a_login_after_the_read_of(owner, meanwhile, lab, proxy, plugin):
    """One worker has just read `owner` when a 401 sends the other to the plugin, for which both then wait."""
    other, its_workload = finished_job(owner["metadata"]["namespace"], "other", DAY)
    lab.load(other, its_workload)
    read = threading.Event()

    def hold_the_answer(_):
        plugin.stall()
        read.set()
        wait_for(lambda: len(plugin.runs) == 2, "the second login")
        meanwhile()
        threading.Timer(1, plugin.resume).start()

    proxy.on("GET", path_of(owner)).after(hold_the_answer)
    proxy.on("GET", path_of(other)).before(lambda _: read.wait(60)).answer(401)


@both_ways
@pytest.mark.parametrize("state", [{}, {"finalizer": True, "terminating": 3600}], ids=["delete", "patch"])
def test_an_owner_that_runs_again_during_a_login_keeps_its_workload(lab, proxy, namespace, plugin, way, state):
    owner = job(namespace, "train", finished=DAY)
    needed = workload(owner, finished=DAY, **state)
    lab.load(owner, needed)
    before = lab.api.get(*ref(needed))
    stage_a_login_after_the_read_of(owner, lambda: lab.load(owner | {"status": {"active": 1}}), lab, proxy, plugin)
    swept = sweep(way, settings(namespace, pacing={"concurrency": 2}), plugin.put_into(proxy.kubeconfig))
    assert lab.api.find(*ref(needed)) == before
    assert "now owner-running" in swept.entry(needed)["note"]
    assert (swept.error, swept.counts) == (None, {"changed": 1, "deleted": 1})


def test_a_login_costs_a_due_workload_only_another_read_of_its_owner(lab, proxy, namespace, plugin):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    stage_a_login_after_the_read_of(owner, lambda: None, lab, proxy, plugin)
    swept = sweep("once", settings(namespace, pacing={"concurrency": 2}), plugin.put_into(proxy.kubeconfig))
    assert (swept.error, swept.counts) == (None, {"deleted": 2})
    assert not exists(lab, due)
    assert [each.method for each in proxy.seen(path=f"{path_of(owner)}|{path_of(due)}")] == ["GET", "GET", "DELETE"]


def test_sigterm_ends_a_leader_with_status_0_while_a_login_hangs(lab, proxy, namespace, plugin):
    (due,) = load_due(lab, namespace, 1)
    proxy.on("DELETE").before(lambda _: plugin.stall()).answer(401)
    # So long a Lease that no renewal is under way, and handing it back is the first to wait for the login.
    election = {"enabled": True, "namespace": namespace, "leaseDuration": "10m"}
    with product.Daemon(settings(namespace, leaderElection=election), plugin.put_into(proxy.kubeconfig)) as daemon:
        daemon.wait_for(lambda: len(plugin.runs) == 2, "the second login")
        assert daemon.terminate() == 0
        assert daemon.logs("lease_not_released")
        assert "Traceback" not in daemon.stderr
    assert exists(lab, due)
