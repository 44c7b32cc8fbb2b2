"""Checks which pods and Events are asked of a real API server, and what happens when they cannot be had."""

import pytest

from kueue_gc.cluster.connection import connect
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.audit.auditor import Auditor
from kueue_gc.diagnosis.reading import cluster
from kueue_gc.diagnosis.rules.findings import FindingKind
from tests.diagnosis.admitted import SHORT, admitted, container, event, job_pod, running, unready, unready_job, waiting
from tests.lab.control_plane import Lab, allow
from tests.lab.product import Daemon, run
from tests.lab.queues import cluster_queue, local_queue

NOT_RUNNING = FindingKind.ADMITTED_NOT_RUNNING
CAUSES = {"volume": "volume", "refused": "not-created", "manual": "image-pull"}


def jobs():
    """Yields one Job for each namespace, with what belongs to it."""
    healthy = unready_job(namespace="healthy", ready=1)
    yield healthy, admitted(healthy), job_pod(healthy, "Running", container(running(), ready=True), ready=True)
    young = unready_job(namespace="young")
    yield (
        young,
        admitted(young, unready(SHORT), ago=SHORT),
        job_pod(young, "Pending", container(waiting("ErrImagePull"))),
    )
    volume = unready_job(namespace="volume")
    pod = job_pod(volume, "Pending", container(waiting("ContainerCreating")))
    pod["spec"]["volumes"] = [{"name": "data", "configMap": {"name": "dataset"}}]
    yield volume, admitted(volume, unready()), pod, event(pod, "FailedMount", "no dataset")
    refused = unready_job(namespace="refused", active=0)
    yield refused, admitted(refused), event(refused, "FailedCreate", "no such account")
    manual = unready_job(namespace="manual")
    pod = job_pod(manual, "Pending", container(waiting("ErrImagePull")))
    pod["metadata"]["labels"] = {"own": "selector"}
    yield manual, admitted(manual), pod


@pytest.fixture(scope="module")
def lab():
    """An audit sees a whole cluster, so these tests have their own."""
    with Lab() as lab:
        names = [lab.namespace(name) for name in ("healthy", "young", *CAUSES)]
        lab.load(jobs(), cluster_queue("general"), map(local_queue, names))
        yield lab


def audit(kubeconfig):
    return Auditor().audit(connect(kubeconfig, None, 30), Settings())


def causes(result):
    return {each.object.partition("/")[0]: each.cause for each in result.findings if each.kind is NOT_RUNNING}


def looked_at(proxy, kinds="pods|events"):
    """Gives the namespace of each request for the pods or Events of one."""
    return [each.path.split("/")[-2] for each in proxy.seen(None, f"/namespaces/[^/]+/({kinds})$")]


def test_only_the_namespaces_of_suspects_are_read(lab, proxy):
    result = audit(proxy.kubeconfig)
    assert (causes(result), NOT_RUNNING in result.unchecked) == (CAUSES, False)
    assert set(looked_at(proxy, "pods")) == set(looked_at(proxy, "events")) == CAUSES.keys()


def test_the_daemon_counts_the_findings_and_watches_no_event_and_only_queued_pods_that_are_pending(lab, proxy):
    with Daemon({}, proxy.kubeconfig) as daemon:
        daemon.wait_for_log("audit_finding", kind=NOT_RUNNING.value, of_this_kind=3)
        watches = daemon.wait_for(lambda: proxy.seen("WATCH", "/(pods|events)$"), "the watch of pods")
    asked = {(each.path, each.query["labelSelector"], each.query["fieldSelector"]) for each in watches}
    assert asked == {("/api/v1/pods", "kueue.x-k8s.io/queue-name", "status.phase=Pending")}


def test_past_the_cap_nothing_more_is_asked_and_no_recovery_is_assumed(lab, proxy, monkeypatch):
    monkeypatch.setattr(cluster, "MOST_REQUESTS", 2)
    result = audit(proxy.kubeconfig)
    assert len(looked_at(proxy)) == 2
    assert NOT_RUNNING in result.unchecked
    assert any("over the cap of 2 requests" in each for each in result.warnings)


def test_a_failing_server_is_not_asked_again_for_each_namespace(lab, proxy):
    proxy.on("GET", "/namespaces/.*/pods$", times=None).answer(500)
    result = audit(proxy.kubeconfig)
    assert len(looked_at(proxy)) == 1
    assert causes(result) == {"volume": "unknown", "refused": "not-created"}


def test_without_the_right_to_events_the_audit_says_what_it_could_not_see(lab):
    user = lab.user([allow("get list", "workloads clusterqueues localqueues admissionchecks jobs pods leases")])
    result = audit(user.kubeconfig)
    assert causes(result) == CAUSES | {"volume": "unknown"}
    assert "for 3 admitted Workload(s), admitted-not-running could not see their Events (forbidden)" in result.warnings


@pytest.mark.parametrize(
    ("namespace", "readable", "cause", "not_seen"),
    [
        ("young", "pods events", "image-pull", []),
        ("volume", "pods events", "volume", []),
        ("refused", "pods", "not-created", ["its Events (forbidden)"]),
        ("manual", "", "unknown", ["its pods (forbidden)"]),
        ("healthy", "", None, None),
    ],
)
def test_explain_always_looks_as_far_as_a_tenant_may(lab, namespace, readable, cause, not_seen):
    user = lab.user([allow("get list", f"workloads jobs {readable}")], namespace)
    pods = run("explain", f"{namespace}/train", "-o", "json", kubeconfig=user.kubeconfig).json["evidence"]["pods"]
    assert (pods and pods["cause"], pods and pods["not_seen"]) == (cause, not_seen)
