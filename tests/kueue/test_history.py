"""History on real Kueue: nine kinds of life, staged side by side, and read back as a user would.

Each expected time is taken from the Workload's own conditions, as the test saw them along the way.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.kueue import states
from tests.kueue.effects import PATIENCE
from tests.kueue.states import name, start_job
from tests.lab import objects
from tests.lab.api import condition, ref
from tests.lab.objects import KUEUE
from tests.lab.product import Daemon, run
from tests.lab.waiting import wait_for

URGENT = {"apiVersion": objects.KUEUE_API, "kind": "WorkloadPriorityClass", "metadata": {"name": "history"}, "value": 9}
PREEMPTING = {"quota": states.ONE_CPU, "preemption": {"withinClusterQueue": "LowerPriority"}}
CASES = {}


def case(**queue):
    def register(stage):
        CASES[stage.__name__] = stage, queue
        return stage

    return register


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def since(workload, type_):
    return next(moment(c["lastTransitionTime"]) for c in workload["status"]["conditions"] if c["type"] == type_)


def let_run(seconds=2):
    """Kueue's times are whole seconds, so a shorter run could not be told from none."""
    time.sleep(seconds)


def preempt(kueue, victim, by):
    """The start and end of the run that was cut short. The victim is admitted again when this returns."""
    workload = kueue.wait_admitted(victim)
    let_run()
    labels = {f"{KUEUE}/priority-class": name(URGENT)}
    urgent, _ = start_job(kueue, victim["metadata"]["namespace"], by, labels=labels)
    evicted = kueue.api.get(*ref(workload))
    assert not condition(evicted, "Admitted")
    kueue.finish_job(urgent)
    kueue.wait_admitted(victim)
    return since(workload, "Admitted"), since(evicted, "Admitted")


def finish(kueue, job):
    """The start and end of its last run."""
    let_run()
    workload = kueue.finish_job(job)
    return since(workload, "Admitted"), since(workload, "Finished")


@case(**PREEMPTING)
def preempted_twice(kueue, namespace):
    job, _ = start_job(kueue, namespace, labels={"team": "vision"})
    return [preempt(kueue, job, "urgent-1"), preempt(kueue, job, "urgent-2"), finish(kueue, job)]


@case(quota={"cpu": 2, "memory": "100Gi"})
def partly_admitted(kueue, namespace):
    job = kueue.submit_job(namespace, "train", annotations={f"{KUEUE}/job-min-parallelism": "1"}, parallelism=8)
    kueue.wait_pods(job, 2)
    return [finish(kueue, kueue.api.get(*ref(job)))]


def shrinking(kueue, namespace, config):
    """The least and the most CPU-seconds, since a pod's end has no time but that at which it was seen."""
    job, workload = start_job(kueue, namespace, parallelism=3, completions=3)
    pods, start, earliest, latest = kueue.pods_of(job), since(workload, "Admitted"), 0, 0

    def wait_recorded(shrinks):
        def recorded():
            records = run("history", "-n", namespace, "-o", "json", config=config).json["workloads"]
            return [len(each["shrinks"]) for record in records for each in record["runs"]] == [shrinks]

        wait_for(recorded, "the daemon to record a pod's end", PATIENCE)

    for done, pod in enumerate(pods[:2], 1):
        let_run()
        earliest += int(time.time()) - start
        kueue.set_phase(pod, "Succeeded")
        wait_recorded(done)
        latest += time.time() - start
    let_run()
    kueue.set_phase(pods[2], "Succeeded")
    whole = since(kueue.wait_condition(workload, "Finished"), "Finished") - start
    return earliest + whole, latest + whole


@case()
def deleted_at_once(kueue, namespace):
    started = [start_job(kueue, namespace, f"ttl-{n}", ttlSecondsAfterFinished=0) for n in range(3)]
    let_run()
    for (job, _), phase in zip(started, ("Succeeded", "Succeeded", "Failed"), strict=True):
        kueue.set_phase(kueue.pods_of(job)[0], phase)
    wait_for(lambda: not kueue.api.list("Workload", namespace), "the Workloads to go with their Jobs")


@case()
def cancelled(kueue, namespace):
    job, workload = start_job(kueue, namespace)
    let_run()
    before = int(time.time())
    kueue.api.delete(*ref(job))
    wait_for(lambda: not kueue.api.find(*ref(workload)), "the Workload to go with its Job")
    return since(workload, "Admitted"), before, time.time()


@case()
def cron_job(kueue, namespace):
    owner = objects.cron_job(namespace, "nightly")
    owner["spec"]["successfulJobsHistoryLimit"] = 3
    owner = kueue.api.create(owner)
    for n in range(6):  # as `kubectl create job --from=cronjob/nightly` makes them
        options = {"spec": owner["spec"]["jobTemplate"]["spec"], "labels": {f"{KUEUE}/queue-name": "main"}}
        job = objects.custom("batch/v1", "Job", namespace, f"nightly-{n}", owners=[owner], **options)
        kueue.finish_job(kueue.api.create(job))
        let_run(1)  # the CronJob tells the oldest by whole seconds
    wait_for(lambda: len(kueue.api.list("Workload", namespace)) == 3, "the CronJob to remove its oldest Jobs")


@case()
def elastic(kueue, namespace):
    job, first = start_job(kueue, namespace, annotations={f"{KUEUE}/elastic-job": "true"}, completions=2)
    let_run()
    job = kueue.api.patch(*ref(job), {"spec": {"parallelism": 2}})
    first_finished = since(kueue.wait_condition(first, "Finished"), "Finished")
    pods = kueue.wait_pods(job, 2)
    let_run()
    for pod in pods:
        kueue.set_phase(pod, "Succeeded")
    (second,) = (
        kueue.wait_condition(each, "Finished") for each in kueue.workloads_of(job) if name(each) != name(first)
    )
    # Kueue 0.14 finishes the old slice just before it admits the new one, and later versions just after.
    scaled = since(second, "Admitted")
    return (since(first, "Admitted"), min(first_finished, scaled)), (scaled, since(second, "Finished"))


@case()
def pod_group(kueue, namespace):
    pods = kueue.submit_pod_group(namespace, "group", annotations={f"{KUEUE}/retriable-in-group": "false"})
    wait_for(lambda: not any(kueue.api.get(*ref(pod))["spec"].get("schedulingGates") for pod in pods), "pods to start")
    let_run()
    for pod, phase in zip(pods, ("Failed", "Succeeded"), strict=True):
        kueue.set_phase(pod, phase)
    workload = kueue.workload_of(pods[0], "Finished")
    return [(since(workload, "Admitted"), since(workload, "Finished"))]


def while_down(kueue, namespace):
    job, _ = start_job(kueue, namespace)
    return [preempt(kueue, job, "urgent"), finish(kueue, job)]


@pytest.fixture(scope="module")
def scene(kueue, tmp_path_factory):
    kueue.api.apply(URGENT)
    tenants = {key: kueue.tenant(**queue) for key, (_, queue) in CASES.items()}
    tenants["while_down"] = kueue.tenant(**PREEMPTING)
    tenants["shrinking"] = kueue.tenant()
    config = {
        "dryRun": False,
        "scope": {"namespaces": list(tenants.values())},
        "retention": {"afterFinished": "never"},
        "orphans": {"after": "never"},
        "history": {"url": str(tmp_path_factory.mktemp("history") / "history.db"), "labels": ["team"]},
        "audit": {"enabled": False},
    }
    with ThreadPoolExecutor(len(tenants)) as pool:
        seen = {"while_down": while_down(kueue, tenants["while_down"])}
        with Daemon(config, kueue.lab.kubeconfig) as daemon:
            daemon.wait_for(lambda: daemon.metric("history_records_total"), "it to record")
            staged = {key: pool.submit(stage, kueue, tenants[key]) for key, (stage, _) in CASES.items()}
            staged["shrinking"] = pool.submit(shrinking, kueue, tenants["shrinking"], config)
            seen |= {key: each.result() for key, each in staged.items()}
            # Collect it all, so that history is all that is left.
            daemon.write_config(config | {"schedule": "1s", "retention": {"afterFinished": "0s"}})
            daemon.wait_for(lambda: not any(kueue.api.list("Workload", each) for each in tenants.values()), "a sweep")
            assert daemon.terminate() == 0
            deleted = daemon.logs("workload_deleted")

    def ask(*args):
        result = run(*args, "-o", "json", config=config)
        assert result.status == 0, result.stderr
        return result.json

    records = sorted(
        ask("history", "--limit", "100")["workloads"], key=lambda each: (each["owner"], each["created_at"])
    )
    hours = {row["key"]["namespace"]: row["hours"]["cpu"] for row in ask("usage")["rows"]}
    return {
        key: SimpleNamespace(
            seen=seen[key],
            records=[each for each in records if each["namespace"] == namespace],
            deleted={each["owner"]: each for each in deleted if each["namespace"] == namespace},
            cpu_seconds=3600 * hours.get(namespace, 0),
        )
        for key, namespace in tenants.items()
    }


def spans(record):
    return [(moment(each["admitted_at"]), moment(each["ended_at"])) for each in record["runs"]]


def cpus(record):
    return [each["amount"] for run in record["runs"] for each in run["usage"] if each["resource"] == "cpu"]


def test_a_job_that_was_preempted_twice(scene):
    found = scene["preempted_twice"]
    victim, *preemptors = found.records
    ran = sum(end - start for start, end in found.seen)

    assert spans(victim) == found.seen
    assert [each["preempted_by"] for each in victim["runs"]] == [
        *(f"{p['namespace']}/{p['name']}" for p in preemptors),
        None,
    ]
    assert (victim["outcome"], victim["evictions"], victim["labels"]) == (
        "succeeded",
        {"Preempted": 2},
        {"team": "vision"},
    )
    assert (victim["run_seconds"], victim["wait_seconds"]) == (
        ran,
        found.seen[-1][1] - moment(victim["created_at"]) - ran,
    )
    assert (victim["removed_by"], victim["reason"]) == ("kueue-gc", "expired")
    assert found.deleted["Job/train"]["run_seconds"] == pytest.approx(ran, abs=2)  # Kueue rounds each of its two runs


def test_a_job_that_was_partly_admitted(scene):
    found = scene["partly_admitted"]
    (record,) = found.records

    assert (spans(record), cpus(record)) == (found.seen, [2])
    assert [found.deleted["Job/train"][field]["cpu"] for field in ("requests", "granted")] == ["8", "2"]


def test_a_job_whose_pods_finish_early(scene):
    found = scene["shrinking"]
    least, most = found.seen

    assert cpus(found.records[0]) == [3]
    assert least - 0.01 <= found.cpu_seconds <= most < 3 * found.records[0]["run_seconds"]


def test_jobs_that_are_deleted_as_they_finish(scene):
    records = scene["deleted_at_once"].records

    assert [each["outcome"] for each in records] == ["succeeded", "succeeded", "failed"]
    assert all(each["run_seconds"] >= 2 and each["removed_by"] == "other" for each in records)


def test_a_job_that_is_deleted_while_it_runs(scene):
    (record,), (admitted, earliest, latest) = scene["cancelled"].records, scene["cancelled"].seen
    ((start, end),) = spans(record)

    assert (record["outcome"], record["removed_by"], start) == ("cancelled", "other", admitted)
    assert earliest <= end <= latest


def test_six_runs_of_a_cron_job_that_keeps_three(scene):
    assert [(each["owner"], each["outcome"], each["removed_by"]) for each in scene["cron_job"].records] == [
        (f"Job/nightly-{n}", "succeeded", "other" if n < 3 else "kueue-gc") for n in range(6)
    ]


def test_an_elastic_job(scene):
    found = scene["elastic"]
    before, after = found.seen

    assert [(each["outcome"], spans(each), cpus(each)) for each in found.records] == [
        ("replaced", [before], [1]),
        ("succeeded", [after], [2]),
    ]


def test_a_pod_group_with_a_pod_that_failed(scene):
    (record,) = scene["pod_group"].records
    assert (record["outcome"], spans(record), cpus(record)) == ("failed", scene["pod_group"].seen, [2])


def test_a_job_that_ran_while_the_daemon_was_down(scene):
    (start, end), last = scene["while_down"].seen
    record = scene["while_down"].records[0]
    guessed, known = spans(record)

    assert [each["estimated"] for each in record["runs"]] == [True, False]
    assert (guessed[1] - guessed[0], known) == (pytest.approx(end - start, abs=1), last)
    assert (record["outcome"], record["evictions"]) == ("succeeded", {"Preempted": 1})


def test_nothing_that_the_daemon_watched_is_estimated(scene):
    watched = scene.keys() - {"while_down"}
    assert not [key for key in watched for record in scene[key].records for run in record["runs"] if run["estimated"]]
