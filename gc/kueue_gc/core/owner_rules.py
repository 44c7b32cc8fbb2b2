"""These rules say when an owner is done. A kind is one row of data, and `ownerKinds` adds more rows.

Done means that the kind's own operator will not run it again. Kueue's test for "finished" is sometimes looser.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, assert_never

from kueue_gc.core.records import JOB, POD, Kind, State


@dataclass(frozen=True, slots=True)
class HasCondition:
    type: str
    reason: str | None = None  # None matches any reason.


@dataclass(frozen=True, slots=True)
class FieldIsSet:
    path: str


@dataclass(frozen=True, slots=True)
class FieldIn:
    path: str
    values: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AllOf:
    tests: tuple["Test", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    tests: tuple["Test", ...]


@dataclass(frozen=True, slots=True)
class Not:
    test: "Test"


Test = HasCondition | FieldIsSet | FieldIn | AllOf | AnyOf | Not


def lookup(document: Any, path: str) -> Any:
    """Gives the value at a dotted path, or None where the document has another shape."""
    for step in path.split("."):
        if not isinstance(document, dict):
            return None
        document = document.get(step)
    return document


def holds(test: Test, document: Mapping[str, Any]) -> bool:
    match test:
        case HasCondition(wanted, reason):
            conditions = lookup(document, "status.conditions")
            return isinstance(conditions, list) and any(
                isinstance(each, dict)
                and each.get("type") == wanted
                and each.get("status") == "True"
                and reason in (None, each.get("reason"))
                for each in conditions
            )
        case FieldIsSet(path):
            return lookup(document, path) not in (None, "")
        case FieldIn(path, values):
            value = lookup(document, path)
            if isinstance(value, int):  # The config gives a number or a boolean as text, so that is how it is compared.
                return str(value).lower() in map(str.lower, values)
            return value in values
        case AllOf(tests):
            return all(holds(each, document) for each in tests)
        case AnyOf(tests):
            return any(holds(each, document) for each in tests)
        case Not(inner):
            return not holds(inner, document)
        case _:
            assert_never(test)


def _reads(test: Test | None) -> frozenset[str]:
    match test:
        case None:
            return frozenset()
        case HasCondition():
            return frozenset({"status"})
        case FieldIn(path) | FieldIsSet(path):
            return frozenset({path.partition(".")[0]})
        case AllOf(tests) | AnyOf(tests):
            return frozenset().union(*map(_reads, tests))
        case Not(inner):
            return _reads(inner)
        case _:
            assert_never(test)


@dataclass(frozen=True)
class OwnerRule:
    """With neither test, the kind serves until it is deleted and is never done."""

    succeeded: Test | None = None
    failed: Test | None = None

    @cached_property
    def reads(self) -> frozenset[str]:
        """Gives the top-level fields that its tests look at."""
        return _reads(self.succeeded) | _reads(self.failed)

    def state(self, document: Mapping[str, Any]) -> State:
        if self.failed and holds(self.failed, document):
            return State.FAILED
        if self.succeeded and holds(self.succeeded, document):
            return State.SUCCEEDED
        return State.RUNNING


def _conditions(succeeded: str) -> OwnerRule:
    return OwnerRule(HasCondition(succeeded), HasCondition("Failed"))


_RAY_COMPLETE = FieldIn("status.jobDeploymentStatus", ("Complete",))
_RAY_SUCCEEDED = FieldIn("status.jobStatus", ("SUCCEEDED",))

BUILT_IN: Mapping[Kind, OwnerRule] = {
    # The API server lets neither condition be taken back. SuccessCriteriaMet and FailureTarget come while pods run.
    JOB: _conditions("Complete"),
    # Restarts come before either condition. With one, the controller only cleans up.
    Kind("jobset.x-k8s.io", "JobSet"): _conditions("Completed"),
    # The training operator marks a retry as Restarting. After Succeeded or Failed it only cleans up.
    Kind("kubeflow.org", "TFJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "PyTorchJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "PaddleJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "XGBoostJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "JAXJob"): _conditions("Succeeded"),
    # An evicted worker sets Failed while the launcher runs on, and may yet succeed. Its end sets completionTime.
    Kind("kubeflow.org", "MPIJob"): OwnerRule(
        HasCondition("Succeeded"),
        AllOf((HasCondition("Failed"), FieldIsSet("status.completionTime"), Not(HasCondition("Succeeded")))),
    ),
    # Both are copied from its JobSet, or set by its deadline. But a runtime that the controller does not support
    # also sets Failed, which it takes back, starting the job, once it does.
    Kind("trainer.kubeflow.org", "TrainJob"): OwnerRule(
        HasCondition("Complete"),
        AllOf((HasCondition("Failed"), Not(HasCondition("Failed", "TrainingRuntimeNotSupported")))),
    ),
    # A failure with retries left is saved as Retrying, never as Failed, so jobStatus alone is no end.
    # Nor is ValidationFailed: an edit makes it run.
    Kind("ray.io", "RayJob"): OwnerRule(
        AllOf((_RAY_COMPLETE, _RAY_SUCCEEDED)),
        AnyOf((FieldIn("status.jobDeploymentStatus", ("Failed",)), AllOf((_RAY_COMPLETE, Not(_RAY_SUCCEEDED))))),
    ),
    # A retry goes through Resetting, and no phase follows these two. A failed one's pods may be left up for debugging.
    Kind("workload.codeflare.dev", "AppWrapper"): OwnerRule(
        FieldIn("status.phase", ("Succeeded",)),
        AllOf((FieldIn("status.phase", ("Failed",)), Not(HasCondition("ResourcesDeployed")))),
    ),
    # The restart policy is applied at SUCCEEDING, FAILING and SUBMISSION_FAILED, which lead here once it is spent.
    Kind("sparkoperator.k8s.io", "SparkApplication"): OwnerRule(
        FieldIn("status.applicationState.state", ("COMPLETED",)),
        FieldIn("status.applicationState.state", ("FAILED",)),
    ),
    # Containers restart within the phase Running. A pod never leaves these two.
    POD: OwnerRule(FieldIn("status.phase", ("Succeeded",)), FieldIn("status.phase", ("Failed",))),
    # These serve until they are deleted, and come back from a failure or from zero replicas.
    Kind("ray.io", "RayCluster"): OwnerRule(),
    Kind("ray.io", "RayService"): OwnerRule(),
    Kind("apps", "StatefulSet"): OwnerRule(),
    Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): OwnerRule(),
}
