"""Quota that nobody uses, jobs that nobody sees, and preemption, on real Kueue. Each next step is also carried out."""

import shlex
import subprocess

import pytest

from tests.lab import objects
from tests.lab.api import condition, ref
from tests.lab.objects import KUEUE
from tests.lab.product import environment, run
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

AT_ONCE = {"stuckAfter": "0s"}
FOUR = {"cpu": "4"}
PRIORITY = f"{KUEUE}/priority-class"
COHORT = "cohort" if objects.KUEUE_API.endswith("v1beta1") else "cohortName"


@pytest.fixture
def tenant(kueue):
    """Makes a namespace with a queue of 4 CPUs."""
    made = []

    def make(**spec):
        made.append(kueue.tenant({"cpu": 4, "memory": "100Gi"}, **spec))
        return made[-1]

    yield make
    for name in made:
        kueue.lab.purge(name)


def priority_class(kueue, name, value):
    metadata = {"name": name}
    kueue.api.apply(
        {"apiVersion": objects.KUEUE_API, "kind": "WorkloadPriorityClass", "metadata": metadata, "value": value}
    )
    return {PRIORITY: name}


def explain(kueue, namespace, name, **audit):
    config = {"audit": AT_ONCE | audit}
    return run("explain", f"{namespace}/{name}", "-o", "json", config=config, kubeconfig=kueue.lab.kubeconfig).json


def findings(kueue, namespace, **audit):
    found = run("audit", "-o", "json", config={"audit": AT_ONCE | audit}, kubeconfig=kueue.lab.kubeconfig).json
    return {
        (each["kind"], each["object"].partition("/")[2])
        for each in found["findings"]
        if each["cluster_queue"] == namespace
    }


def follow(kueue, advice, home):
    words = shlex.split(advice[advice.rindex(": kubectl ") + 2 :])[1:]
    command = [tool("kubectl"), "--kubeconfig", kueue.lab.kubeconfig, *words]
    return subprocess.run(
        command, env=environment(home), capture_output=True, text=True, timeout=120, check=True
    ).stdout


def wait_counts(kueue, queue, pending, admitted):
    def settled():
        status = kueue.api.get("ClusterQueue", None, queue)["status"]
        return (status["pendingWorkloads"], status["admittedWorkloads"]) == (pending, admitted)

    wait_for(settled, f"{pending} pending and {admitted} admitted")


def test_a_cancelled_and_a_restored_pod_group_are_leaks_which_their_next_steps_end(kueue, tenant, tmp_path):
    team = tenant()
    pods = kueue.submit_pod_group(team, "cancelled")
    group = kueue.wait_admitted(pods[0])
    for pod in pods:
        wait_for(lambda pod=pod: not kueue.api.get(*ref(pod))["spec"].get("schedulingGates"), "Kueue's gate to go")
        kueue.set_phase(pod, "Running")
    for pod in pods:
        kueue.api.delete(*ref(pod))
        kueue.set_phase(pod, "Failed")
    metadata = {key: group["metadata"][key] for key in ("namespace", "annotations", "finalizers")} | {
        "name": "restored"
    }
    restored = kueue.api.create({key: group[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata})
    kueue.wait_condition(restored, "Admitted")
    wait_counts(kueue, team, 0, 2)

    assert findings(kueue, team) == {("quota-leak", "cancelled"), ("quota-leak", "restored")}
    for name in ("cancelled", "restored"):
        (finding,) = explain(kueue, team, name)["findings"]
        follow(kueue, finding["advice"], tmp_path)
    wait_counts(kueue, team, 0, 0)
    wait_for(lambda: not kueue.api.list("Pod", team), "the pods to go")


def test_a_missing_priority_class_and_a_missing_pod_leave_jobs_with_no_workload(kueue, tenant, tmp_path):
    team = tenant()
    job = kueue.submit_job(team, "train", labels={PRIORITY: f"{team}-low"})
    grouped = {"labels": {f"{KUEUE}/pod-group-name": "grp"}, "annotations": {f"{KUEUE}/pod-group-total-count": "3"}}
    pod = kueue.submit_pod(team, "grp-0", **grouped)
    wait_for(
        lambda: [each for each in kueue.api.list("Event", team) if each["involvedObject"]["name"] == "grp-0"],
        "an Event",
    )

    assert findings(kueue, team) == {("no-workload", "train"), ("no-workload", "grp-0")}
    (of_job,), (of_group,) = (explain(kueue, team, name)["findings"] for name in ("train", "grp-0"))
    assert f"{team}-low" in of_job["detail"] + of_job["advice"]
    follow(kueue, of_job["advice"], tmp_path)
    assert ("1 of its 3 pods" in of_group["detail"], "ErrWorkloadCompose" in of_group["detail"]) == (True, True)
    assert "ErrWorkloadCompose" in follow(kueue, of_group["advice"], tmp_path)

    priority_class(kueue, f"{team}-low", 1)
    for n in (1, 2):
        kueue.submit_pod(team, f"grp-{n}", **grouped)
    kueue.wait_admitted(pod), kueue.wait_admitted(job, 180)
    assert "no-workload" not in {kind for kind, _ in findings(kueue, team)}


def test_a_job_that_keeps_being_preempted_is_told_so_and_is_a_finding_past_the_limit(kueue, tenant):
    team = tenant(preemption={"withinClusterQueue": "LowerPriority"})
    urgent, victim = priority_class(kueue, f"{team}-urgent", 100), kueue.submit_job(team, "victim", requests=FOUR)
    rival = None
    for turn in range(2):
        if rival:
            kueue.finish_job(rival)
        kueue.wait_admitted(victim)
        kueue.wait_pods(victim)
        rivals = kueue.wait_admitted(rival := kueue.submit_job(team, f"rival-{turn}", requests=FOUR, labels=urgent))
    wait_counts(kueue, team, 1, 1)

    explained = explain(kueue, team, "victim", maxPreemptions=1)
    (finding,), waiting = explained["findings"], explained["evidence"]["waiting"]
    assert (finding["kind"], "preempted 2 times" in finding["detail"]) == ("preemption-loop", True)
    assert f"to make room for {team}/{rivals['metadata']['name']}" in waiting["message"]
    assert "With a higher priority" in waiting["advice"]
    assert explain(kueue, team, "victim", maxPreemptions=2)["findings"] == []

    kueue.finish_job(rival)
    name = kueue.wait_admitted(victim)["metadata"]["name"]
    assert ("preemption-loop", name) in findings(kueue, team, maxPreemptions=1)


def test_no_priority_is_suggested_where_the_highest_does_not_help(kueue, tenant):
    never, cohort = tenant(), {COHORT: kueue.lab.namespace()}
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    borrower, owner = tenant(preemption=preemption, **cohort), tenant(**cohort)
    highest = priority_class(kueue, f"{never}-highest", 1_000_000)
    holders = [kueue.wait_admitted(kueue.submit_job(each, "low", requests=FOUR)) for each in (never, owner)]
    kueue.submit_job(never, "high", requests=FOUR, labels=highest)
    kueue.submit_job(borrower, "high", requests={"cpu": "6"}, labels=highest)
    for queue, counts in {never: (1, 1), borrower: (1, 0), owner: (0, 1)}.items():
        wait_counts(kueue, queue, *counts)

    for team, holder, why in zip((never, borrower), holders, ("never preempts", "within its own quota"), strict=True):
        waiting = explain(kueue, team, "high")["evidence"]["waiting"]
        assert [each["object"] for each in waiting["held_by"]] == ["/".join(ref(holder)[1:])]
        assert (why in waiting["advice"], "higher priority" in waiting["advice"]) == (True, False)
        assert not condition(kueue.api.get(*ref(holder)), "Evicted")
