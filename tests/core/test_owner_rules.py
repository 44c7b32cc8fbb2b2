"""Owners whose status looks like an end, and which their operators may or may not run again."""

import pytest

from tests.core.planning import ago, plan_of
from tests.lab.objects import custom, status_condition, timestamp, workload

MPI, TRAIN = "kubeflow.org/v2beta1/MPIJob", "trainer.kubeflow.org/v1alpha1/TrainJob"
SPARK = "sparkoperator.k8s.io/v1beta2/SparkApplication"
ENDED = {"completionTime": timestamp(ago("3d"))}


def conditions(**reasons):
    return {"conditions": [status_condition(name, True, reason) for name, reason in reasons.items()]}


CASES = {
    "Spark may submit again": (SPARK, {"applicationState": {"state": "SUBMISSION_FAILED"}}, "running"),
    "Spark gave up": (SPARK, {"applicationState": {"state": "FAILED"}}, "failed"),
    "an MPI worker was evicted": (MPI, conditions(Failed="MPIJobEvicted"), "running"),
    "an MPI completionTime of null": (MPI, conditions(Failed="MPIJobEvicted") | {"completionTime": None}, "running"),
    "the MPI launcher failed": (MPI, conditions(Failed="BackoffLimitExceeded") | ENDED, "failed"),
    "MPI outlived an eviction": (MPI, conditions(Failed="MPIJobEvicted", Succeeded="") | ENDED, "succeeded"),
    "a TrainJob waits for its runtime": (TRAIN, conditions(Failed="TrainingRuntimeNotSupported"), "running"),
    "a TrainJob ran out of time": (TRAIN, conditions(Failed="DeadlineExceeded"), "failed"),
    "a RayJob can be corrected": ("ray.io/v1/RayJob", {"jobDeploymentStatus": "ValidationFailed"}, "running"),
}  # fmt: skip


@pytest.mark.parametrize(("kind", "status", "state"), CASES.values(), ids=CASES)
def test_an_owner_is_done_only_when_its_operator_will_not_run_it_again(kind, status, state):
    owner = custom(*kind.rsplit("/", 1), "a", "x", status=status)
    plan = plan_of([owner, workload(owner, finished=ago("3d"), reason="Failed")])
    (verdict,) = plan.verdicts
    assert plan.facts(verdict).owners[0].state == state
    assert verdict.reason == ("owner-running" if state == "running" else "expired")
