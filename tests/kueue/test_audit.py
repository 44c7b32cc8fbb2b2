"""The audit on real Kueue. The cluster is shared, so each test reads only what concerns its own queue."""

from datetime import datetime

import pytest

from tests.lab import objects
from tests.lab.api import ApiError, condition, ref
from tests.lab.kueue import LEASE, NAMESPACE
from tests.lab.product import Daemon, run
from tests.lab.queues import PROVISIONING, micro_time
from tests.lab.waiting import wait_for
from tests.lab.web import WebServer

QUOTA = {"cpu": 4, "memory": "100Gi"}


def audit(kueue, queue, **settings):
    """The queue's entry, and the findings that are about it or about Kueue itself."""
    config = {"audit": {"clusterQueues": [queue], **settings}}
    found = run("audit", "-o", "json", config=config, kubeconfig=kueue.lab.kubeconfig).json
    own = (each for each in found["findings"] if each["cluster_queue"] == queue or each["kind"] == "kueue-down")
    return found["queues"][0], {each["kind"]: each for each in own}


def wait_counts(kueue, queue, pending, admitted):
    def settled():
        status = kueue.api.get("ClusterQueue", None, queue)["status"]
        return (status["pendingWorkloads"], status["admittedWorkloads"]) == (pending, admitted)

    wait_for(settled, f"{pending} pending and {admitted} admitted")


@pytest.fixture
def name(kueue):
    """Of a Namespace, and of the ClusterQueue and AdmissionCheck that a test may make. All go afterwards."""
    name = kueue.lab.namespace()
    yield name
    kueue.lab.purge(name)
    for kind in ("ClusterQueue", "AdmissionCheck"):
        if kueue.api.find(kind, None, name):
            kueue.api.delete(kind, None, name)


def create_checked_queue(kueue, name, controller):
    spec = {"controllerName": controller}
    check = {"apiVersion": objects.KUEUE_API, "kind": "AdmissionCheck", "metadata": {"name": name}, "spec": spec}
    kueue.api.create(check)
    strategy = {"admissionChecks": [{"name": name}]}
    kueue.create_queues(name, "main", name, QUOTA, wait=False, admissionChecksStrategy=strategy)


def test_a_queue_filled_past_each_threshold_alerts_and_recovers_with_one_message_for_each_change(kueue, name):
    kueue.create_queues(name, "main", name, QUOTA)
    limits = {"clusterQueues": [name], "schedule": "1s", "maxPendingWorkloads": 2, "maxAdmissionWait": "1h"}
    with WebServer() as slack:
        config = {"scope": {"namespaces": [name]}, "audit": limits, "slack": {"webhookUrl": slack.url}}
        with Daemon(config, kueue.lab.kubeconfig) as daemon:
            titles = []

            def posted():
                return [line for text in slack.messages for line in text.splitlines() if f"Queue `{name}`" in line]

            def expect(title, **fields):
                """The next change is this one, and the daemon's next audit has these figures."""
                titles.append(title)
                daemon.wait_for(lambda: len(posted()) >= len(titles), title)
                latest = daemon.wait_for_log("queue_audited", count=len(daemon.logs("queue_audited")) + 1)
                assert {key: latest[key] for key in fields} == fields
                assert [line.partition(" ")[2].replace(f" ClusterQueue `{name}`", "") for line in posted()] == titles
                return latest

            def remove(*jobs):
                for each in jobs:
                    kueue.api.delete(*ref(each))

            daemon.wait_for_log("queue_audited", status="NOMINAL")
            big = kueue.submit_job(name, "big", requests={"cpu": "4"})
            wait_counts(kueue, name, 0, 1)
            expect("*ALERT*: quota", quota_reservation_percent=100, admitted_workloads=1, pending_workloads=0)

            waiting = [kueue.submit_job(name, f"waits-{n}") for n in range(3)]
            wait_counts(kueue, name, 3, 1)
            expect("*ALERT*: pending, quota", pending_workloads=3, breaches=["pending", "quota"])

            limits["maxAdmissionWait"] = "1s"
            daemon.write_config(config)
            latest = expect("*ALERT*: pending, quota, wait", breaches=["pending", "wait", "quota"])
            created = min(kueue.workload_of(each)["metadata"]["creationTimestamp"] for each in waiting)
            age = datetime.fromisoformat(latest["audit_timestamp"]) - datetime.fromisoformat(created)
            assert latest["admission_wait_seconds"] == age.total_seconds()

            remove(waiting[0])
            expect("*ALERT*: quota, wait (cleared: pending)", pending_workloads=2)
            remove(*waiting[1:])
            wait_counts(kueue, name, 0, 1)
            expect("*ALERT*: quota (cleared: wait)", admission_wait_seconds=0)
            kueue.finish_job(big)
            expect("*Recovered* (cleared: quota)", status="NOMINAL", quota_reservation_percent=0, admitted_workloads=0)


def test_a_healthy_busy_queue_gives_no_finding_and_a_stopped_kueue_does(kueue, name):
    kueue.create_queues(name, "main", name, QUOTA)
    kueue.finish_job(kueue.submit_job(name, "done"))
    kueue.wait_admitted(runs := kueue.submit_job(name, "runs"))
    kueue.wait_admitted((group := kueue.submit_pod_group(name, "group"))[0])
    for pod in (*kueue.wait_pods(runs), *group):
        wait_for(lambda pod=pod: not kueue.api.get(*ref(pod))["spec"].get("schedulingGates"), "Kueue's gate to go")
        kueue.set_phase(pod, "Running")
    for n in range(2):
        kueue.submit_job(name, f"waits-{n}", requests={"cpu": "2"})
    wait_counts(kueue, name, 2, 2)
    queue, findings = audit(kueue, name, stuckAfter="0s")
    assert (queue["status"], queue["quota_reservation_percent"], findings) == ("NOMINAL", 75, {})

    with kueue.stopped():
        # In place of waiting for over a minute.
        kueue.api.patch("Lease", NAMESPACE, LEASE, {"spec": {"renewTime": micro_time(120)}})
        queue, findings = audit(kueue, name)
        assert (list(findings), queue["pending_workloads"]) == (["kueue-down"], 2)
        assert queue["admission_wait_seconds"] is not None
    assert audit(kueue, name)[1] == {}


def test_a_queue_that_lacks_the_provisioning_api_is_diagnosed(kueue, name):
    create_checked_queue(kueue, name, PROVISIONING)
    kueue.submit_job(name, "needs-nodes")
    wait_for(lambda: kueue.api.get("ClusterQueue", None, name).get("status", {}).get("pendingWorkloads"), "a wait")
    queue, findings = audit(kueue, name)
    assert (queue["status"], list(findings)) == ("ALERT", ["provisioning-api-missing", "queue-inactive"])
    assert "kubectl rollout restart" in findings["provisioning-api-missing"]["advice"]


def test_a_check_that_keeps_saying_retry_is_diagnosed(kueue, name):
    create_checked_queue(kueue, name, "example.com/capacity")
    kueue.api.patch_status("AdmissionCheck", None, name, {"conditions": [objects.status_condition("Active")]})
    # Kueue schedules from a queue up to a second before its status says so, and the audit reads the status.
    kueue.wait_condition(kueue.api.get("ClusterQueue", None, name), "Active")
    its_workload = kueue.workload_of(kueue.submit_job(name, "flaps"), "QuotaReserved")

    def retry_until(count):
        """Plays the check's controller, which refuses each time that Kueue asks."""
        fresh = kueue.api.get(*ref(its_workload))
        if not fresh["status"].get("admissionChecks"):  # Kueue may list them a moment after it reserves quota
            return False
        (check,) = fresh["status"]["admissionChecks"]
        if check.get("retryCount", 0) >= count:
            return True
        if check["state"] == "Pending" and condition(fresh, "QuotaReserved") and not condition(fresh, "Evicted"):
            patch = {"status": {"admissionChecks": [check | {"state": "Retry"}]}}
            patch["metadata"] = {"resourceVersion": fresh["metadata"]["resourceVersion"]}
            try:
                kueue.api.patch(*ref(fresh), patch, "status")
            except ApiError as error:
                if error.status != 409:
                    raise
        return False

    wait_for(lambda: retry_until(2), "two retries")
    assert audit(kueue, name, maxCheckRetries=2)[1] == {}
    wait_for(lambda: retry_until(3), "a third")
    findings = audit(kueue, name, maxCheckRetries=2)[1]
    assert list(findings) == ["check-flapping"]
    assert findings["check-flapping"]["object"] == f"{name}/{its_workload['metadata']['name']}"
    assert f"check {name} has said Retry 3 times" in findings["check-flapping"]["detail"]
