"""These are the lives on real Kueue whose figures are easy to get wrong: stops, moves, retries and late preemptions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.history.stores import sql
from tests.kueue import states
from tests.kueue.states import name, start_job
from tests.kueue.test_history import PREEMPTING, URGENT, finish, let_run, moment, since
from tests.lab import objects, queues
from tests.lab.api import ApiError, condition, ref
from tests.lab.objects import KUEUE
from tests.lab.product import Daemon, run
from tests.lab.tools import KUEUE_MINOR
from tests.lab.waiting import wait_for


def wait_unreserved(kueue, workload):
    return wait_for(
        lambda: not condition(fresh := kueue.api.get(*ref(workload)), "QuotaReserved") and fresh, "its quota to go"
    )


def time_limit(kueue, namespace):
    job = kueue.submit_job(namespace, "train", labels={f"{KUEUE}/max-exec-time-seconds": "3"})
    workload = kueue.workload_of(job, "Evicted")
    stopped_at = since(wait_unreserved(kueue, workload), "Admitted")
    let_run()
    return stopped_at


def scaled_down(kueue, namespace):
    if KUEUE_MINOR <= 14:
        return None
    owner = kueue.submit_stateful_set(namespace, "serve")
    workload = kueue.wait_admitted(owner)
    let_run()
    kueue.api.patch(*ref(owner), {"spec": {"replicas": 0}})
    down_at = since(wait_unreserved(kueue, workload), "Admitted")
    states.wait_no_pods(kueue, owner)
    let_run(5)
    kueue.api.patch(*ref(owner), {"spec": {"replicas": 1}})
    return down_at, since(kueue.wait_admitted(owner), "Admitted")


def moved(kueue, namespace):
    kueue.create_queues(namespace, "night", f"{namespace}-night")
    job, workload = start_job(kueue, namespace)
    let_run()
    urgent = kueue.submit_job(namespace, "urgent", labels={f"{KUEUE}/priority-class": name(URGENT)})
    first = since(workload, "Admitted"), since(wait_unreserved(kueue, workload), "Admitted")
    states.wait_no_pods(kueue, job)
    kueue.api.patch(*ref(job), {"metadata": {"labels": {f"{KUEUE}/queue-name": "night"}}})
    # Kueue does not pass the Job's new queue on to a Workload that is evicted, so a user must change that too.
    kueue.api.patch(*ref(workload), {"spec": {"queueName": "night"}})
    kueue.wait_admitted(job)
    return first, finish(kueue, job), finish(kueue, urgent)


def retried(kueue, namespace):
    """The test plays the check's controller, which says Retry three times and then Ready."""
    kueue.api.create({key: value for key, value in queues.admission_check(namespace).items() if key != "status"})
    kueue.api.patch_status("AdmissionCheck", None, namespace, {"conditions": [objects.status_condition("Active")]})
    checks = {"admissionChecksStrategy": {"admissionChecks": [{"name": namespace}]}}
    kueue.create_queues(namespace, "checked", f"{namespace}-checked", **checks)
    job = kueue.submit_job(namespace, "train", queue="checked")
    workload = kueue.workload_of(job, "QuotaReserved")

    def answer():
        fresh = kueue.api.get(*ref(workload))
        status = fresh["status"]
        retries = sum(each["count"] for each in status.get("schedulingStats", {}).get("evictions", []))
        is_asked = condition(fresh, "QuotaReserved") and not condition(fresh, "Evicted")
        for check in status.get("admissionChecks", []) if is_asked else ():
            if check["state"] == "Pending":
                let_run(1)
                patch = {"status": {"admissionChecks": [check | {"state": "Retry" if retries < 3 else "Ready"}]}}
                patch["metadata"] = {"resourceVersion": fresh["metadata"]["resourceVersion"]}
                with suppress(ApiError):  # Kueue wrote meanwhile, so the next look answers.
                    kueue.api.patch(*ref(fresh), patch, "status")
        return condition(fresh, "Admitted")

    wait_for(answer, "three retries and an admission", 180)
    return finish(kueue, job)


def preempted_late(kueue, namespace):
    """Kueue takes a pod's quota back only once the pod has ended, and a finalizer keeps this one until it succeeds."""
    pod = kueue.submit_pod(namespace, "victim")
    workload = kueue.wait_admitted(pod)
    wait_for(lambda: not kueue.api.get(*ref(pod))["spec"].get("schedulingGates"), "the pod to start")
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "victim"}, "target": {"name": "node"}}
    kueue.api.request("POST", f"/api/v1/namespaces/{namespace}/pods/victim/binding", binding)
    kueue.set_phase(pod, "Running")
    let_run()
    kueue.submit_job(namespace, "urgent", labels={f"{KUEUE}/priority-class": name(URGENT)})
    evicted_at = since(kueue.wait_condition(workload, "Evicted"), "Evicted")
    let_run()
    kueue.set_phase(pod, "Succeeded")
    kueue.wait_condition(workload, "Finished")
    return evicted_at


CASES = (time_limit, scaled_down, moved, retried, preempted_late)


@pytest.fixture(scope="module")
def scene(kueue, tmp_path_factory):
    kueue.api.apply(URGENT)
    tenants = {stage: kueue.tenant(**PREEMPTING) for stage in CASES}
    config = {
        "scope": {"namespaces": list(tenants.values())},
        "history": {"url": str(tmp_path_factory.mktemp("history") / "history.db")},
        "audit": {"enabled": False},
    }

    def ask(*args):
        result = run(*args, config=config)
        assert result.status == 0, result.stderr
        return result

    def is_recorded():
        live = {each["metadata"]["uid"]: each for ns in tenants.values() for each in kueue.api.list("Workload", ns)}
        recorded = dict(sql(config["history"]["url"], "SELECT uid, resource_version FROM workloads"))
        return all(recorded.get(uid) == each["metadata"]["resourceVersion"] for uid, each in live.items())

    with Daemon(config, kueue.lab.kubeconfig) as daemon, ThreadPoolExecutor(len(CASES)) as pool:
        daemon.wait_for_log("sweep_finished")
        staged = {stage: pool.submit(stage, kueue, tenants[stage]) for stage in CASES}
        seen = {stage: each.result() for stage, each in staged.items()}
        daemon.wait_for(is_recorded, "the last changes to be recorded")
        assert daemon.terminate() == 0
    records = ask("history", "-o", "json").json["workloads"]
    rows = ask("usage", "--by", "namespace,localQueue", "-o", "json").json["rows"]
    yield {
        stage: SimpleNamespace(
            seen=seen[stage],
            records={each["owner"]: each for each in records if each["namespace"] == namespace},
            usage={row["key"]["localQueue"]: row for row in rows if row["key"]["namespace"] == namespace},
            text=lambda job, namespace=namespace: ask("history", f"{namespace}/{job}").stdout,
        )
        for stage, namespace in tenants.items()
    }
    for namespace in tenants.values():
        kueue.lab.purge(namespace)


def test_a_job_that_reached_its_time_limit_is_stopped_and_says_why(scene):
    case = scene[time_limit]
    record = case.records["Job/train"]
    assert (record["outcome"], moment(record["runs"][0]["ended_at"])) == ("stopped", case.seen)
    assert "maximum execution time" in record["message"]
    first_wait = moment(record["runs"][0]["admitted_at"]) - moment(record["created_at"])
    assert record["wait_seconds"] - record["stopped_seconds"] == pytest.approx(first_wait, abs=0.01)


@pytest.mark.skipif(KUEUE_MINOR <= 14, reason="This Kueue puts no Workload on hold.")
def test_a_stateful_set_at_zero_was_scaled_down_and_did_not_wait(scene):
    case = scene[scaled_down]
    (down_at, up_at), record = case.seen, case.records["StatefulSet/serve"]
    # At the scale-up, Kueue sometimes admits it, takes that back and admits it again, all within one second.
    lasting = [run for run in record["runs"] if run["ended_at"] != run["admitted_at"] or run["estimated"]]
    assert [run["ended_by"] for run in lasting] == ["OnHold", None]
    assert 5 <= record["stopped_seconds"] <= up_at - down_at
    assert "scaled down" in case.text("serve")
    longest_wait = max(up_at - down_at - 5, moment(record["runs"][0]["admitted_at"]) - moment(record["created_at"]))
    assert (case.usage["main"]["evictions"], case.usage["main"]["wait_p95_seconds"] <= longest_wait) == (0, True)


def test_a_job_that_changed_its_queue_is_billed_to_each_for_its_own_run(scene):
    case = scene[moved]
    assert [run["local_queue"] for run in case.records["Job/train"]["runs"]] == ["main", "night"]
    first, second, urgent = (end - start for start, end in case.seen)
    seconds = {queue: 3600 * row["hours"]["cpu"] for queue, row in case.usage.items()}
    assert seconds == pytest.approx({"main": first + urgent, "night": second}, abs=0.01)


def test_three_retries_of_a_check_are_no_evictions(scene):
    case = scene[retried]
    record, row = case.records["Job/train"], case.usage["checked"]
    assert (record["evictions"], record["check_retries"], len(record["runs"])) == ({"AdmissionCheck": 3}, 3, 1)
    assert (row["evictions"], row["check_retries"]) == (0, 3)
    assert moment(record["runs"][0]["reserved_at"]) < moment(record["runs"][0]["admitted_at"])


def test_a_preemption_and_its_preemptor_stay_when_the_victim_finishes_before_it_is_released(scene):
    case = scene[preempted_late]
    record, urgent = case.records["Pod/victim"], case.records["Job/urgent"]
    (only,) = record["runs"]
    assert (record["outcome"], only["ended_by"], only["preemption_reason"]) == (
        "succeeded",
        "Preempted",
        "InClusterQueue",
    )
    assert (moment(only["evicted_at"]), only["preempted_by"]) == (case.seen, f"{urgent['namespace']}/{urgent['name']}")
    assert "for priority" in case.text("victim")
