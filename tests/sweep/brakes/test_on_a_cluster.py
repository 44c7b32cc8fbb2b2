"""Daemons, the commands and a laptop, on the real API server."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from kueue_gc import __version__
from kueue_gc.api.client import Client
from kueue_gc.api.credentials import Credentials
from kueue_gc.cluster.lease import LeaseClient
from kueue_gc.core.errors import OperationError
from kueue_gc.sweep.brakes.remote import RemoteBrakes
from tests.lab import product
from tests.lab.control_plane import allow
from tests.lab.objects import finished_job
from tests.lab.waiting import wait_for
from tests.lab.web import WebServer
from tests.sweep.simulation import JumpingTime
from tests.sweep.sweeping import DAY, load_due, new_namespace, settings

pytestmark = pytest.mark.e2e


def elected(*namespaces, **more):
    election = {"enabled": True, "namespace": namespaces[0], "leaseDuration": "6s"}
    return settings(*namespaces, leaderElection=election, **more)


@pytest.fixture
def start(lab):
    with ExitStack() as stack:
        yield lambda config, kubeconfig=lab.kubeconfig: stack.enter_context(product.Daemon(config, kubeconfig))


@pytest.fixture
def command(lab, namespace):
    def command(*args, kubeconfig=lab.kubeconfig, **options):
        return product.run(*args, "--lease", f"{namespace}/kueue-gc", kubeconfig=kubeconfig, **options)

    return command


@pytest.fixture
def remote(lab, namespace):
    """What the commands use, without a process for each look."""
    return RemoteBrakes(LeaseClient(Client(Credentials(lab.kubeconfig), 60), namespace, "kueue-gc"))


def writes(lab, namespace, since):
    return [each for each in lab.audit.requests(since, resource="workloads", namespace=namespace) if each.is_write]


def next_sweep(daemon, **fields):
    return daemon.wait_for_log("sweep_finished", count=len(daemon.logs("sweep_finished", **fields)) + 1, **fields)


def test_a_slip_deletes_nothing_through_reload_restart_and_failover_until_it_is_taken_back(
    lab, namespace, proxy, start, command, remote
):
    load_due(lab, namespace, 20)
    mark = lab.audit.mark()
    with WebServer() as slack:
        good = elected(
            namespace, brakes={"maxDue": 5}, slack={"webhookUrl": slack.url}, retention={"afterFinished": "7d"}
        )
        slip = good | {"retention": {"afterFinished": "1m"}}
        first = start(good)
        first.wait_for_log("sweep_finished", held_back=None)
        first.write_config(slip)
        held = first.wait_for_log("sweep_finished", held_back="tripped")
        assert (held["result"], held["outcomes"]) == ("success", {"deferred": 20})
        assert [first.metric("held_back", cause=cause) for cause in ("tripped", "paused")] == [1, 0]
        first.wait_for_log("notification_sent")
        assert first.terminate() == 0

        restarted = start(slip)
        restarted.wait_for_log("sweep_finished", held_back="tripped")
        # Its account may not read Jobs, so it finds nothing due, under the bad policy or the good one.
        forbidden = proxy.on("GET", "/jobs", times=None).answer(403)
        standby = start(slip, proxy.kubeconfig)
        standby.wait_for_log("standing_by")
        laptop = command("run", "--once", "-o", "json", config=settings(namespace, retention=slip["retention"]))
        assert (laptop.status, laptop.json["held_back"]) == (1, "tripped")
        restarted.kill()
        assert standby.wait_for_log("sweep_finished", due=0)["held_back"] == "tripped"

        forbidden.remove()
        standby.write_config(slip | {"schedule": "1s"})
        standby.wait_for_log("sweep_finished", due=20, held_back="tripped")
        assert remote.status().document()["trip"]["namespaces"] == {namespace: 20}
        standby.write_config(good | {"schedule": "0 0 1 1 *"})
        standby.wait_for_log("breaker_cleared")
        standby.wait_for_log("notification_sent")
        wait_for(lambda: remote.status().document()["held_back"] is None, "the Lease to show it")

    assert [("has tripped" in text, "has cleared" in text) for text in slack.messages] == [(True, False), (False, True)]
    assert not writes(lab, namespace, mark)


def test_an_approval_drains_what_was_shown_across_a_restart_and_an_unpinned_namespace_trips_it_again(
    lab, namespace, start, command, remote
):
    def pin(value):
        lab.api.patch("Namespace", None, pinned, {"metadata": {"annotations": {"kueue-gc/keep": value}}})

    with new_namespace(lab) as pinned:
        load_due(lab, namespace, 30)
        load_due(lab, pinned, 10, ago=2 * DAY)
        pin("true")
        config = elected(namespace, pinned, brakes={"maxDue": 5}, pacing={"maxPerSweep": 10})
        daemon = start(config)
        wait_for(lambda: daemon.logs("breaker_tripped") and remote.status().trip, "the trip")

        declined = command("approve")
        assert (declined.status, f"30 in {namespace}" in declined.stdout) == (1, True)
        assert remote.status().trip
        assert command("approve", stdin="y\n").status == 0
        daemon.wait_for_log("sweep_finished", outcomes={"deleted": 10, "deferred": 20})
        assert daemon.logs("breaker_approved", allowed=30)
        assert daemon.terminate() == 0

        # As many are due as were approved, but ten of those have gone.
        pin(None)
        daemon = start(config | {"schedule": "1s"})
        daemon.wait_for_log("sweep_finished", due=30, held_back="tripped")
        assert wait_for(lambda: remote.status().trip, "the trip").unapproved == 10
        pin("true")
        daemon.wait_for(lambda: not lab.api.names("Workload", namespace), "the rest of what was approved to go")
        assert len(lab.api.names("Workload", pinned)) == 10


def test_nothing_is_written_after_pause_returns_through_kill_9_failover_and_a_laptop(
    lab, namespace, proxy, start, command, remote
):
    lab.load(finished_job(namespace, f"old-{n}", DAY) for n in range(400))
    config = elected(namespace, pacing={"concurrency": 8, "maxPerSecond": 10000})
    mark = lab.audit.mark()

    # Deletes are in flight when the pause is written, and reach the server only a while later.
    def hold_until_paused(_):
        wait_for(lambda: remote.status().lease.pause, "the pause")
        time.sleep(1.5)

    slow = proxy.on("DELETE", "/workloads/", skip=40, times=None).before(hold_until_paused)
    leader = start(config, proxy.kubeconfig)
    wait_for(lambda: slow.hits, "the sweep to be under way")
    standby = start(config)
    on_call = lab.user([allow("get update", "leases", "coordination.k8s.io")], namespace)
    paused = command("pause", "--reason", "a drill", kubeconfig=on_call.kubeconfig)
    returned = time.time()
    assert paused.status == 0, paused.stderr
    assert leader.wait_for_log("sweep_finished")["held_back"] == "paused"
    assert leader.logs("paused", by=on_call.name, reason="a drill")
    assert not leader.logs("standing_by")

    leader.kill()
    laptop = product.run(
        "run",
        "--once",
        "-o",
        "json",
        config=config | {"leaderElection": {"namespace": namespace}},
        kubeconfig=lab.kubeconfig,
    )
    assert (laptop.status, laptop.json["held_back"]) == (0, "paused")
    standby.wait_for_log("sweep_finished", held_back="paused")
    lab.api.delete("Lease", namespace, "kueue-gc")
    wait_for(lambda: lab.api.find("Lease", namespace, "kueue-gc"), "a new Lease")
    status = command("status", "-o", "json").json
    assert (status["held_back"], status["version"], status["dry_run"]) == ("paused", __version__, False)
    assert status["leader"] == lab.api.get("Lease", namespace, "kueue-gc")["spec"]["holderIdentity"]
    assert (status["pause"]["by"], status["last_sweep"]["held_back"]) == (on_call.name, "paused")
    before = writes(lab, namespace, mark)
    assert 40 < len(before) < 400
    assert max(each.answered for each in before) < returned

    assert command("resume", "--reason", "it is over").stdout == "Resumed.\n"
    standby.wait_for_log("workload_deleted")
    assert standby.logs("resumed", reason="it is over")


def test_deleting_starts_when_a_window_opens_and_stops_when_it_closes(lab, namespace, proxy, start, remote):
    load_due(lab, namespace, 200)
    # Deletes go by the API server's clock where that is behind, which lets the proxy move the time.
    now = time.time()
    opens = (now // 60 - 60) * 60
    proxy.clock_offset = opens - now - 600
    window = {"schedule": datetime.fromtimestamp(opens, UTC).strftime("%M %H * * *"), "duration": "5m"}
    daemon = start(elected(namespace, brakes={"windows": [window]}, pacing={"maxPerSecond": 5}), proxy.kubeconfig)

    assert daemon.wait_for_log("sweep_finished", held_back="outside-window")["outcomes"] == {"deferred": 200}
    next_window = wait_for(lambda: remote.status().document()["next_window"], "the status")
    assert datetime.fromisoformat(next_window).timestamp() == opens
    assert not proxy.seen("DELETE")

    proxy.clock_offset = opens - time.time()
    daemon.wait_for_log("workload_deleted")
    proxy.clock_offset += 300
    stopped = daemon.wait_for(
        lambda: [each for each in daemon.logs("sweep_finished") if "deleted" in each["outcomes"]], "its end"
    )
    assert (stopped[0]["held_back"], stopped[0]["result"]) == ("outside-window", "success")
    assert stopped[0]["outcomes"]["deferred"] > 0


def test_a_report_and_a_dry_run_say_what_would_hold_and_a_single_sweep_needs_approve(lab, namespace):
    def command(*args, config):
        return product.run(*args, config=config, kubeconfig=lab.kubeconfig)

    load_due(lab, namespace, 3)
    config = settings(namespace, brakes={"maxDue": 2})
    shut = {"maxDue": 2, "windows": [{"schedule": "0 0 1 1 *", "duration": "1s"}]}

    report = command("report", "-o", "json", config=config | {"brakes": shut}).json
    assert (report["held_back"], report["next_window"][4:]) == ("tripped", "-01-01T00:00:00Z")
    dry = command("run", "--once", "--dry-run", config=config)
    assert (dry.status, "the breaker would trip: 3 of 3" in dry.stdout) == (0, True)
    refused = command("run", "--once", config=config)
    assert (refused.status, "run --once --approve" in refused.stderr) == (1, True)
    assert len(lab.api.names("Workload", namespace)) == 3
    assert command("run", "--once", "--approve", config=config).status == 0
    assert not lab.api.names("Workload", namespace)


def test_a_pause_that_cannot_work_says_what_is_missing(lab, namespace, command, remote):
    with pytest.raises(OperationError, match=f"there is no Lease {namespace}/kueue-gc"):
        remote.pause(None, None)
    lab.api.create(remote.lease.blank())

    reader = lab.user([allow("get", "leases", "coordination.k8s.io")], namespace)
    refused = command("pause", kubeconfig=reader.kubeconfig)
    assert refused.status == 1
    assert "resources: [leases], resourceNames: [kueue-gc], verbs: [get, update]" in refused.stderr

    clock = JumpingTime()
    impatient = RemoteBrakes(remote.lease, clock.clock)
    with pytest.raises(OperationError, match=r"no leader confirmed in 20s\. The pause stays written"):
        impatient.wait_until_confirmed(impatient.pause(7200, None)[0])
    status = remote.status().document()
    assert (status["leader"], status["held_back"]) == (None, "paused")
    assert datetime.fromisoformat(status["pause"]["until"]).timestamp() == pytest.approx(time.time() + 7200, abs=120)
