"""The safety matrix's rows for JobSets, against the real operator. Only `make test-versions` runs these."""

from types import SimpleNamespace

import pytest

from tests.kueue.effects import POD_REPLACED, WORKLOAD_RECREATED, Tenants, harm
from tests.kueue.feeds import sweep_once
from tests.kueue.states import name
from tests.lab import objects
from tests.lab.api import ref
from tests.lab.control_plane import Lab
from tests.lab.jobset import jobset_operator
from tests.lab.kueue import Kueue
from tests.lab.waiting import wait_for

FRAMEWORKS = ["batch/job", "pod", "deployment", "statefulset", "jobset.x-k8s.io/jobset"]


def live_pods(kueue, namespace):
    def found():
        pods = kueue.api.list("Pod", namespace)
        return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]

    return wait_for(found, f"a pod in {namespace}")


def start(kueue, namespace, phase, **spec):
    job = {"backoffLimit": 0, "parallelism": 1, "completions": 1, "template": {"spec": objects.pod_spec()}}
    spec = {"replicatedJobs": [{"name": "workers", "template": {"spec": job}}], **spec}
    labels = {f"{objects.KUEUE}/queue-name": "main"}
    jobset = objects.custom("jobset.x-k8s.io/v1alpha2", "JobSet", namespace, "train", spec=spec, labels=labels)
    jobset = kueue.api.create(jobset)
    workload = kueue.wait_admitted(jobset)
    kueue.set_phase(live_pods(kueue, namespace)[0], phase)
    return jobset, workload


def ended(phase):
    def make(kueue, namespace):
        return kueue.wait_condition(start(kueue, namespace, phase)[1], "Finished")

    return make


def running(kueue, namespace):
    return start(kueue, namespace, "Running")[1]


def restarted_after_a_failure(kueue, namespace):
    jobset, workload = start(kueue, namespace, "Failed", failurePolicy={"maxRestarts": 3})
    wait_for(lambda: kueue.api.get(*ref(jobset)).get("status", {}).get("restarts"), "the JobSet to restart")
    kueue.set_phase(live_pods(kueue, namespace)[0], "Running")
    return workload


def running_but_finished(kueue, namespace):
    workload = running(kueue, namespace)
    finished = objects.status_condition("Finished", reason="FailedToStart")
    return kueue.api.patch(*ref(workload), [{"op": "add", "path": "/status/conditions/-", "value": finished}], "status")


def ended_and_deleted_leaving_orphans(kueue, namespace):
    workload = ended("Succeeded")(kueue, namespace)
    kueue.api.delete("JobSet", namespace, "train", propagation="Orphan")
    wait_for(lambda: not kueue.api.find("JobSet", namespace, "train"), "the JobSet to go", 120)
    return workload


ROWS = {
    "succeeded": (ended("Succeeded"), ("expired", "deleted")),
    "failed": (ended("Failed"), ("expired", "deleted")),
    "running": (running, ("active", None)),
    "restarted": (restarted_after_a_failure, ("active", None)),
    "orphan": (ended_and_deleted_leaving_orphans, ("orphaned", "deleted")),
}


@pytest.fixture(scope="module")
def seen():
    config = {"integrations": {"frameworks": FRAMEWORKS}}
    with Lab(kueue_versions=()) as lab, jobset_operator(lab), Kueue(lab, config) as kueue:
        lab.start_controllers()
        with Tenants(kueue) as tenants:
            namespaces = {row: tenants.add(f"once-{row}") for row in ROWS}
            workloads = {row: make(kueue, namespaces[row]) for row, (make, _) in ROWS.items()}
            control = running(kueue, tenants.add("hand"))
            before = tenants.settled()
            jobsets = {each["metadata"]["namespace"]: each for each in lab.api.list("JobSet")}
            verdicts = sweep_once(tenants)
            lab.api.delete(*ref(control))
            after = tenants.settled()
            changed = {each["metadata"]["namespace"] for each in lab.api.list("JobSet") if each not in jobsets.values()}
            # Last, since it never settles: Kueue keeps suspending the child Job, and the operator keeps resuming it.
            needed = running_but_finished(kueue, tenants.add("once-finished"))
            of_needed = sweep_once(tenants)[needed["metadata"]["namespace"]][name(needed)]
    return SimpleNamespace(
        rows={row: (name(workloads[row]), namespace) for row, namespace in namespaces.items()},
        verdicts=verdicts,
        of_needed=of_needed,
        harm={namespace: harm(before[namespace], after[namespace]) for namespace in before},
        changed=changed,
        control=control["metadata"]["namespace"],
    )


@pytest.mark.parametrize("row", ROWS)
def test_only_what_is_due_goes_and_no_jobset_is_disturbed(seen, row):
    workload, namespace = seen.rows[row]
    assert seen.verdicts[namespace] == {workload: ROWS[row][1]}
    assert seen.harm[namespace] == set()
    assert namespace not in seen.changed


def test_a_finished_workload_whose_jobset_still_runs_is_kept(seen):
    assert seen.of_needed == ("owner-running", None)


def test_the_same_checks_see_the_harm_of_a_delete_by_hand(seen):
    assert {POD_REPLACED, WORKLOAD_RECREATED} <= seen.harm[seen.control]
    assert seen.control in seen.changed
