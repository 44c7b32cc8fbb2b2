"""The audit in the daemon: its schedule, gauges and Slack messages. These tests have a cluster of their own."""

from pathlib import Path

import pytest

from kueue_gc.cluster.connection import connect
from kueue_gc.diagnosis.audit.auditor import Auditor, OutageCheck
from tests.core.planning import settings_of
from tests.lab.api import ref
from tests.lab.control_plane import Lab
from tests.lab.objects import finished_job, workload
from tests.lab.product import Daemon
from tests.lab.queues import cluster_queue, kueue_lease, local_queue, micro_time
from tests.lab.web import WebServer

pytestmark = pytest.mark.e2e

SECRET = "/services/T000/B000/s3cr3t"


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def slack():
    with WebServer() as server:
        yield server


@pytest.fixture
def set_pending(lab):
    """Makes the ClusterQueue "gpu", with 60 pending and 5 of 10 CPUs reserved."""
    lab.load(cluster_queue("gpu", pending=60, reserved={"cpu": 5}))
    yield lambda count: lab.api.patch_status("ClusterQueue", None, "gpu", {"pendingWorkloads": count})
    if lab.api.find("ClusterQueue", None, "gpu"):
        lab.api.delete("ClusterQueue", None, "gpu")


def config(slack=None, audit=None, **more):
    webhook = {"slack": {"webhookUrl": slack.url + SECRET}} if slack else {}
    return {"audit": {"schedule": "1s", **(audit or {})}, **webhook, **more}


def more_audits(daemon, count=2):
    daemon.wait_for_log("queue_audited", count=len(daemon.logs("queue_audited")) + count)


def audit_series(daemon):
    return [line for line in daemon.get("/metrics")[1].splitlines() if "audit" in line and not line.startswith("#")]


def test_gauges_follow_the_queue_and_a_quiet_audit_lists_nothing(lab, proxy, namespace, set_pending):
    waiting = workload(namespace=namespace, name="w", pending=True, created=100)
    lab.load(local_queue(namespace, "main", "gpu"), waiting, (finished_job(namespace, f"j{n}") for n in range(200)))
    override = {"clusterQueues": ["gpu"], "maxAdmissionWait": "1h"}
    with Daemon(config(audit={"overrides": [override]}), proxy.kubeconfig) as daemon:
        daemon.wait_for_log("queue_audited")
        daemon.wait_for_log("sweep_finished")

        def checks(name):
            return [daemon.metric(name, cluster_queue="gpu", check=check) for check in ("pending", "wait", "quota")]

        assert (checks("audit_breach"), checks("audit_threshold")) == ([1, 0, 0], [50, 3600, 0.98])
        assert daemon.metric("audit_pending_workloads", cluster_queue="gpu") == 60
        assert daemon.metric("audit_admission_wait_seconds", cluster_queue="gpu") >= 100
        assert daemon.metric("audit_quota_reservation_ratio", cluster_queue="gpu") == 0.5
        assert daemon.metric("audit_findings", kind="quota-leak") == 0
        assert daemon.metric("last_success_timestamp_seconds", task="audit")
        first_pages = [each for each in proxy.seen("GET", "/workloads$") if "continue" not in each.query]
        assert len(first_pages) == 1, "the sweep and the audit share one list"

        start = len(proxy.requests)
        more_audits(daemon)
        assert {each.name for each in proxy.requests[start:] if not each.is_watch} == {"c1f6bfd2.kueue.x-k8s.io"}

        daemon.write_config(config(audit={"alertOnQuotaExhaustion": False}))
        daemon.wait_for(lambda: checks("audit_threshold") == [50, 600, None], "the new thresholds")
        lab.api.delete("ClusterQueue", None, "gpu")
        daemon.wait_for(lambda: "gpu" not in "".join(audit_series(daemon)), "its series to go")


def test_neither_a_reload_nor_an_outage_repeats_a_post_or_fakes_a_recovery(proxy, slack, set_pending):
    with Daemon(config(slack), proxy.kubeconfig) as daemon:
        daemon.wait_for_log("notification_sent")
        daemon.write_config(config(slack, {"enabled": False}))
        daemon.wait_for(lambda: not audit_series(daemon), "the gauges to be withdrawn")
        daemon.write_config(config(slack, clusterName="prod"))
        more_audits(daemon, 1)

        proxy.cut_off()
        daemon.wait_for_log("audit_incomplete", status="UNKNOWN")
        daemon.wait_for(lambda: len(audit_series(daemon)) == 1, "nothing but the time of the last success")
        proxy.restore()
        more_audits(daemon)
        assert len(slack.messages) == 1

        set_pending(0)
        daemon.wait_for_log("notification_sent", count=2)
        assert ["Recovered" in text and "prod" in text for text in slack.messages] == [False, True]


def test_a_failing_or_silent_slack_is_retried_and_counted_and_blocks_nothing(lab, slack, set_pending):
    slack.answer(500, SECRET, times=1)
    slack.answer(403, SECRET, times=1)
    with Daemon(config(slack, log={"level": "debug"}), lab.kubeconfig) as daemon:
        daemon.wait_for_log("notification_sent")
        assert len(daemon.logs("notification_failed")) == 1
        assert [daemon.metric("notifications_total", result=each) for each in ("error", "success")] == [2, 1]

        slack.answer(None)
        set_pending(0)
        daemon.wait_for(lambda: len(slack.requests) >= 4, "a post that hangs")
        more_audits(daemon)
        assert "s3cr3t" not in daemon.get("/metrics")[1]
        assert daemon.terminate() == 0
        assert "s3cr3t" not in daemon.stderr + daemon.stdout


def test_a_breach_is_posted_only_after_audit_for_and_again_after_repeat_after(lab, slack, set_pending):
    settings = config(slack, {"for": "2s"})
    settings["slack"]["repeatAfter"] = "2s"
    with Daemon(settings, lab.kubeconfig) as daemon:
        daemon.wait_for_log("notification_sent", count=2)
        events = [each["event"] for each in daemon.logs()]
    assert events[: events.index("notification_sent")].count("queue_audited") >= 2
    assert ["Still" in text for text in slack.messages[:2]] == [False, True]


def test_a_route_that_fails_holds_up_no_other_and_is_told_once_it_works(lab, slack, set_pending, tmp_path):
    lab.load(cluster_queue("cpu", pending=70))
    routes = [{"clusterQueues": [f"{name}*"], "webhookUrlFile": str(tmp_path / name)} for name in ("gpu", "cpu")]
    (tmp_path / "cpu").write_text(slack.url)
    settings = config(audit={"clearAfter": "1h"}) | {"slack": {"routes": routes}}
    with WebServer() as gpu_team, Daemon(settings, lab.kubeconfig) as daemon:
        assert "slack.routes[0]" in daemon.wait_for_log("notification_failed")["error"]
        daemon.wait_for_log("notification_sent", about={"cpu": ["pending"]})
        (tmp_path / "gpu").write_text(gpu_team.url)
        daemon.wait_for_log("notification_sent", count=2)
        lab.api.delete("ClusterQueue", None, "cpu")
        more_audits(daemon, 3)
    assert [["`gpu`" in text, "`cpu`" in text] for text in gpu_team.messages] == [[True, False]]
    assert [["`gpu`" in text, "`cpu`" in text] for text in slack.messages] == [[False, True]]


def test_an_outage_of_kueue_is_told_without_waiting_for_the_next_audit(lab, namespace, slack, set_pending):
    set_pending(0)
    lease = kueue_lease(renewed=0)
    lease["metadata"]["namespace"] = namespace
    lab.load(lease)
    rarely = {"schedule": "1h", "for": "15m", "kueueNamespace": namespace}
    with Daemon(config(slack, rarely), lab.kubeconfig) as daemon:
        daemon.wait_for_log("queue_audited")
        assert daemon.metric("audit_findings", kind="kueue-down") == 0
        lab.api.patch(*ref(lease), {"spec": {"renewTime": micro_time(80)}})  # in place of waiting that long
        daemon.wait_for_log("notification_sent", about={"Kueue": ["kueue-down"]})
        assert daemon.metric("audit_findings", kind="kueue-down") == 1
        assert [len(daemon.logs(event)) for event in ("audit_finding", "queue_audited")] == [1, 2]
    assert ["kueue-down" in text for text in slack.messages] == [True]


def test_between_audits_only_a_change_in_kueues_lease_asks_for_another(lab, proxy, namespace):
    lease = kueue_lease(renewed=80)
    lease["metadata"]["namespace"] = namespace
    lab.load(lease)
    settings = settings_of(f"audit: {{kueueNamespace: {namespace}}}")
    cluster = connect(proxy.kubeconfig, None, 30)
    proxy.on("GET", "/clusterqueues$").answer(403)
    audit = Auditor().audit(cluster, settings)
    assert (audit.blind, [each.kind for each in audit.findings]) == (True, ["kueue-down"])

    check = OutageCheck(audit)
    assert not check.changed(cluster, settings)
    lab.api.patch(*ref(lease), {"spec": {"renewTime": micro_time(0)}})
    assert check.changed(cluster, settings)

    proxy.on("GET", "/leases/").answer(403)
    before = len(proxy.seen("GET", "/leases/"))
    assert [check.changed(cluster, settings) for _ in range(3)] == [False] * 3
    assert len(proxy.seen("GET", "/leases/")) == before + 1, "a refusal is not repeated"


def test_a_long_sweep_does_not_delay_the_audit(lab, namespace, set_pending):
    lab.load(finished_job(namespace, f"j{n}", 2 * 86400) for n in range(3))
    with Daemon(config(dryRun=False, pacing={"batchSize": 1, "cooldown": "10m"}), lab.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted")
        more_audits(daemon)
        assert not daemon.logs("sweep_finished")


def test_the_mean_wait_since_the_previous_audit_can_breach(lab, set_pending):
    def scrape(count, seconds):
        series = 'kueue_admission_wait_time_seconds_{}{{cluster_queue="gpu"}} {}\n'
        return series.format("count", count) + series.format("sum", seconds)

    set_pending(0)
    with WebServer() as metrics:
        metrics.answer(200, scrape(10, 9000), times=1)
        metrics.answer(200, scrape(12, 10400))
        with Daemon(config(audit={"metricsUrl": metrics.url}), lab.kubeconfig) as daemon:
            daemon.wait_for_log("queue_audited", count=3)
            seen = [(each["mean_admission_wait_seconds"], each["breaches"]) for each in daemon.logs("queue_audited")]
    assert seen[:3] == [(900, []), (700, ["wait"]), (None, [])]


def test_a_scrape_that_a_follower_answered_is_no_restart_and_no_breach(lab):
    cases = Path(__file__).parents[1] / "data" / "cases"
    queue = cluster_queue("general")
    lab.load(queue)
    with WebServer() as metrics:
        for role in ("follower", "leader", "follower", "leader"):
            metrics.answer(200, (cases / f"scrape-{role}.txt").read_text(), times=1)
        with Daemon(config(audit={"metricsUrl": metrics.url}), lab.kubeconfig) as daemon:
            daemon.wait_for_log("queue_audited", count=4)
            seen = [(each["status"], each["admitted_workloads_total"]) for each in daemon.logs("queue_audited")]
    lab.api.delete("ClusterQueue", None, "general")
    assert seen[:4] == [("NOMINAL", None), ("NOMINAL", 10)] * 2


def test_a_daemon_that_loses_the_lease_stops_auditing_and_withdraws_its_gauges(lab, namespace, set_pending):
    election = {"enabled": True, "namespace": namespace, "leaseDuration": "6s"}
    with Daemon(config(leaderElection=election), lab.kubeconfig) as daemon:
        daemon.wait_for(lambda: audit_series(daemon), "the leader's gauges")
        taken = {"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": micro_time(0)}
        lab.api.patch("Lease", namespace, "kueue-gc", {"spec": taken})
        daemon.wait_for(lambda: not audit_series(daemon), "the gauges to be withdrawn")
        audits, mark = len(daemon.logs("queue_audited")), lab.audit.mark()
        daemon.wait_for(lambda: len(lab.audit.requests(since=mark, name="kueue-gc")) >= 3, "some time to pass")
        assert (len(daemon.logs("queue_audited")), audit_series(daemon)) == (audits, [])


def test_a_reload_audits_at_once_but_starts_no_sweep_outside_its_cron_window(lab, set_pending):
    rarely = config(audit={"schedule": "1h"}, schedule="0 3 29 2 *")
    with Daemon(rarely, lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        daemon.wait_for_log("queue_audited")
        daemon.write_config(rarely | {"clusterName": "prod"})
        daemon.wait_for_log("queue_audited", count=2)
        daemon.terminate()
        assert len(daemon.logs("sweep_finished")) == 1
