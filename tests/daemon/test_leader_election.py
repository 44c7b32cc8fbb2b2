"""Two daemons and one Lease. Each has a proxy of its own, which shows who deleted, and when."""

import signal
import time
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.lab import product
from tests.lab.objects import finished_job
from tests.lab.proxy import Proxy
from tests.lab.waiting import wait_for

pytestmark = pytest.mark.e2e

SHORT = 4
LONG = 3600  # no test outwaits this one


class Replica(NamedTuple):
    daemon: product.Daemon
    proxy: Proxy

    @property
    def deletes(self):
        return self.proxy.seen("DELETE")

    @property
    def claims(self):
        """Its writes of the Lease that the server accepted."""
        return [each for each in self.proxy.seen(None, "/leases") if each.method != "GET" and each.status in (200, 201)]

    def polls(self, times):
        """Waits until it has looked at the Lease so many more times."""
        wanted = len(self.proxy.seen("GET", "/leases/")) + times
        self.daemon.wait_for(lambda: len(self.proxy.seen("GET", "/leases/")) >= wanted, "it to read the Lease")


def config(namespace, lease):
    return {
        "dryRun": False,
        "schedule": "1h",  # so a sweep after the first one is due to a change of leader
        "scope": {"namespaces": [namespace]},
        "pacing": {"maxPerSecond": 4, "concurrency": 1},
        "leaderElection": {"enabled": True, "namespace": namespace, "leaseDuration": f"{lease}s"},
    }


@pytest.fixture
def start(lab, namespace):
    with ExitStack() as stack:

        def start(role, lease=SHORT, **settings):
            proxy = stack.enter_context(Proxy(lab))
            daemon = stack.enter_context(product.Daemon(config(namespace, lease) | settings, proxy.kubeconfig))
            daemon.wait_for_log(role)
            return Replica(daemon, proxy)

        yield start


@pytest.fixture
def backlog(lab, namespace):
    """More than a test gets through at this pace, so that a leader always has a delete to start."""
    lab.load(finished_job(namespace, f"old-{n}", ago=2 * 86400) for n in range(300))


@pytest.fixture
def pair(start, backlog):
    leader, standby = start("leading"), start("standing_by")
    wait_for(lambda: leader.deletes, "the leader to delete")
    return leader, standby


def assert_took_over(standby, leader):
    """It waited out the whole Lease, and the old leader had stopped deleting before that."""
    standby.daemon.wait_for(lambda: standby.deletes, "the standby to delete")
    taken_at = standby.claims[0].started
    assert taken_at - leader.claims[-1].started >= SHORT
    assert leader.deletes[-1].started < taken_at < standby.deletes[0].started


def holder(lab, namespace):
    return lab.api.get("Lease", namespace, "kueue-gc")["spec"].get("holderIdentity")


def test_a_standby_is_ready_but_neither_sweeps_nor_audits_until_sigterm_hands_it_the_lease(start, backlog):
    leader = start("leading", LONG)
    standby = start("standing_by", schedule="1s", audit={"schedule": "1s"})
    standby.polls(4)
    wait_for(lambda: leader.deletes, "the leader to delete")

    assert standby.daemon.get("/readyz")[0] == standby.daemon.get("/healthz")[0] == 200
    assert (leader.daemon.metric("leader"), standby.daemon.metric("leader")) == (1, 0)
    assert not standby.proxy.seen(None, "/(workloads|clusterqueues)")
    assert not standby.claims

    assert leader.daemon.terminate() == 0
    standby.daemon.wait_for(lambda: standby.deletes, "the standby to delete")
    assert leader.deletes[-1].started < leader.claims[-1].started < standby.claims[0].started


def test_the_standby_takes_over_after_kill_9(pair):
    leader, standby = pair
    leader.daemon.kill()
    assert_took_over(standby, leader)


def test_a_frozen_leader_wakes_to_start_no_delete(pair):
    leader, standby = pair
    # Frozen while it reads an owner, so that the next thing it would do is the delete.
    freeze = leader.proxy.on("GET", "/jobs/old-").before(lambda _: leader.daemon.signal(signal.SIGSTOP))
    wait_for(lambda: freeze.hits, "the freeze")
    standby.daemon.wait_for_log("leading")
    # It cannot ask who leads, so only its own clock can stop it.
    leader.proxy.on(None, "/leases", times=None).hang()
    leader.daemon.signal(signal.SIGCONT)

    leader.daemon.wait_for_log("sweep_finished")
    assert leader.deletes[-1].started < freeze.hits[0].started
    assert_took_over(standby, leader)


def test_a_leader_that_cannot_renew_stops_deleting_although_deletes_would_work(pair):
    leader, standby = pair
    leader.proxy.on(None, "/leases", times=None).hang()
    leader.daemon.wait_for_log("sweep_finished")
    assert_took_over(standby, leader)
    assert leader.daemon.metric("leader") == 0


def test_a_leader_that_was_cut_off_comes_back_as_a_standby(pair):
    leader, standby = pair
    leader.proxy.cut_off(silently=True)
    standby.daemon.wait_for_log("leading")
    assert leader.daemon.metric("leader") == 0
    assert leader.daemon.get("/healthz")[0] == 200

    leader.proxy.restore()
    leader.polls(3)
    assert_took_over(standby, leader)


def test_a_lone_leader_whose_lease_ran_out_takes_up_its_sweep_again(start, backlog):
    leader = start("leading")
    freeze = leader.proxy.on("GET", "/jobs/old-").before(lambda _: leader.daemon.signal(signal.SIGSTOP))
    wait_for(lambda: freeze.hits, "the freeze")
    time.sleep(SHORT)
    # Its first renewal succeeds, but only once the sweep has found the gate shut.
    leader.proxy.on("PUT", "/leases/").before(lambda _: leader.daemon.wait_for_log("sweep_finished"))
    leader.daemon.signal(signal.SIGCONT)

    leader.daemon.wait_for_log("sweep_finished")
    deleted = len(leader.deletes)
    leader.daemon.wait_for(lambda: len(leader.deletes) > deleted, "it to delete again")


def test_deleting_the_lease_does_not_make_a_second_leader(lab, namespace, start):
    leader, standby = start("leading", LONG), start("standing_by")
    leader.proxy.cut_off()
    lab.api.delete("Lease", namespace, "kueue-gc")
    standby.polls(10)  # longer than its own leaseDuration; it is the holder's that counts
    assert not standby.claims


def test_of_two_that_claim_at_once_the_slower_does_not_lead(lab, namespace, proxy, backlog):
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": namespace}}
    lease["metadata"]["name"] = "kueue-gc"
    lab.api.create(lease)
    rival = {"spec": {"holderIdentity": "rival", "leaseDurationSeconds": LONG}}
    proxy.on("PUT", "/leases/").before(lambda _: lab.api.patch("Lease", namespace, "kueue-gc", rival))

    with product.Daemon(config(namespace, SHORT), proxy.kubeconfig) as daemon:
        Replica(daemon, proxy).polls(3)
        assert not daemon.logs("leading")
    assert holder(lab, namespace) == "rival"
    assert not proxy.seen("DELETE")


@pytest.mark.parametrize("lease", [15, LONG])
def test_run_once_exits_1_while_a_daemon_holds_the_lease(lab, namespace, proxy, start, lease):
    leader = start("leading", lease, dryRun=True)
    lab.load(finished_job(namespace, "old", ago=2 * 86400))
    # With a long lease its next renewal is not awaited, so it is made never to come.
    if lease == LONG:
        leader.daemon.signal(signal.SIGSTOP)

    result = product.run("run", "--once", config=config(namespace, 15), kubeconfig=proxy.kubeconfig)

    assert result.status == 1
    assert f"{holder(lab, namespace)} holds the Lease {namespace}/kueue-gc" in result.stderr
    assert {each.method for each in proxy.requests} == {"GET"}


def test_run_once_outwaits_a_dead_leader_sweeps_and_hands_the_lease_back(lab, namespace, start):
    start("leading", dryRun=True).daemon.kill()
    lab.load(finished_job(namespace, "old", ago=2 * 86400))

    result = product.run("run", "--once", config=config(namespace, 15), kubeconfig=lab.kubeconfig)

    assert result.status == 0, result.stderr
    assert not lab.api.names("Workload", namespace)
    assert not holder(lab, namespace)
