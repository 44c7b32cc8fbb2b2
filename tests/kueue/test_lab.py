"""The lab's Kueue is the real thing, webhooks and all."""

import pytest

from tests.kueue import states
from tests.lab import objects
from tests.lab.api import ApiError, condition, ref
from tests.lab.kueue import LEASE, NAMESPACE
from tests.lab.waiting import wait_for


def test_a_job_waits_for_quota_until_another_finishes(kueue):
    namespace = kueue.tenant({"cpu": 1, "memory": "1Gi"})
    first = kueue.submit_job(namespace, "first")
    kueue.wait_admitted(first)
    second = kueue.submit_job(namespace, "second")
    assert not condition(kueue.workload_of(second), "Admitted")
    assert condition(kueue.finish_job(first), "Finished")["reason"] == "Succeeded"
    assert condition(kueue.finish_job(second, "Failed"), "Finished")["reason"] == "Failed"


def test_a_pod_group_finishes_with_its_pods(kueue):
    pods = kueue.submit_pod_group(kueue.tenant(), "group")
    kueue.wait_admitted(pods[0])
    for pod in pods:
        kueue.set_phase(pod, "Succeeded")
    assert kueue.workload_of(pods[0], "Finished")["metadata"]["name"] == "group"


def test_scaling_an_elastic_job_replaces_its_workload(kueue):
    elastic = {f"{objects.KUEUE}/elastic-job": "true"}
    job = kueue.submit_job(kueue.tenant(), "elastic", annotations=elastic, completions=5)
    kueue.wait_pods(job)
    kueue.api.patch(*ref(job), {"spec": {"parallelism": 2}})
    assert condition(kueue.workload_of(job, "Finished"), "Finished")["reason"] == "WorkloadSliceReplaced"


def test_a_stateful_set_at_zero_takes_its_quota_again_once_its_queue_has_been_unusable(kueue):
    """No collector runs here. A Kueue that is starting does the same if it reads the Workload before the queue."""
    namespace = kueue.tenant()
    stateful_set, name = states.start_stateful_set(kueue, namespace)

    def wait_reason(reason):
        def reasons():
            conditions = kueue.api.get("Workload", namespace, name)["status"]["conditions"]
            return [each["reason"] for each in conditions if each["type"] == "QuotaReserved"]

        wait_for(lambda: reasons() == [reason], f"QuotaReserved to have the reason {reason}")

    states.scale_to_zero(kueue, stateful_set)
    wait_reason("OnHold")
    kueue.api.patch("LocalQueue", namespace, "main", {"spec": {"stopPolicy": "Hold"}})
    wait_reason("Inadmissible")
    kueue.api.patch("LocalQueue", namespace, "main", {"spec": {"stopPolicy": "None"}})
    wait_reason("QuotaReserved")
    assert kueue.pods_of(stateful_set) == []


def test_the_garbage_collector_takes_a_deleted_jobs_workload(kueue):
    job = kueue.submit_job(kueue.tenant(), "train")
    kueue.finish_job(job)
    kueue.api.delete(*ref(job))
    wait_for(lambda: not kueue.workloads_of(job), "the Workload to go")


def test_the_webhooks_are_down_while_kueue_is(kueue):
    namespace = kueue.tenant()
    job, workload = objects.finished_job(namespace, "loaded", ago=3600, cluster_queue=namespace)
    kueue.lab.load(job, workload)
    label = {"metadata": {"labels": {"changed": "yes"}}}
    with kueue.stopped():
        assert kueue.api.list("Workload", namespace)
        with pytest.raises(ApiError, match="webhook"):
            kueue.api.patch(*ref(workload), label)
    assert kueue.api.patch(*ref(workload), label)["metadata"]["uid"] == workload["metadata"]["uid"]
    assert kueue.api.get(f"{objects.KUEUE}/v1beta1/Workload", *ref(workload)[1:])
    assert kueue.api.get("Lease", NAMESPACE, LEASE)["spec"]["holderIdentity"]
