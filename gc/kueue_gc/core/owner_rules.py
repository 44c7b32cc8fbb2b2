"""When an owner is done. A kind is one row of data, and `ownerKinds` adds rows of the same form."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, assert_never

from kueue_gc.core.records import JOB, POD, Kind, State


@dataclass(frozen=True, slots=True)
class HasCondition:
    type: str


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


Test = HasCondition | FieldIn | AllOf | AnyOf | Not


def lookup(document: Any, path: str) -> Any:
    """The value at a dotted path, or None where the document has another shape."""
    for step in path.split("."):
        if not isinstance(document, dict):
            return None
        document = document.get(step)
    return document


def holds(test: Test, document: Mapping[str, Any]) -> bool:
    match test:
        case HasCondition(wanted):
            conditions = lookup(document, "status.conditions")
            return isinstance(conditions, list) and any(
                isinstance(each, dict) and each.get("type") == wanted and each.get("status") == "True"
                for each in conditions
            )
        case FieldIn(path, values):
            value = lookup(document, path)
            if isinstance(value, int):  # a number or a boolean, which the config gives as text in any case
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
        case FieldIn(path):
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
        """The top-level fields that its tests look at."""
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
    JOB: _conditions("Complete"),
    Kind("jobset.x-k8s.io", "JobSet"): _conditions("Completed"),
    Kind("kubeflow.org", "TFJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "PyTorchJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "PaddleJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "XGBoostJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "JAXJob"): _conditions("Succeeded"),
    Kind("kubeflow.org", "MPIJob"): _conditions("Succeeded"),
    Kind("trainer.kubeflow.org", "TrainJob"): _conditions("Complete"),
    Kind("ray.io", "RayJob"): OwnerRule(
        AllOf((_RAY_COMPLETE, _RAY_SUCCEEDED)),
        AnyOf((FieldIn("status.jobDeploymentStatus", ("Failed",)), AllOf((_RAY_COMPLETE, Not(_RAY_SUCCEEDED))))),
    ),
    Kind("workload.codeflare.dev", "AppWrapper"): OwnerRule(
        FieldIn("status.phase", ("Succeeded",)),
        AllOf((FieldIn("status.phase", ("Failed",)), Not(HasCondition("ResourcesDeployed")))),
    ),
    Kind("sparkoperator.k8s.io", "SparkApplication"): OwnerRule(
        FieldIn("status.applicationState.state", ("COMPLETED",)),
        FieldIn("status.applicationState.state", ("FAILED", "SUBMISSION_FAILED")),
    ),
    POD: OwnerRule(FieldIn("status.phase", ("Succeeded",)), FieldIn("status.phase", ("Failed",))),
    Kind("ray.io", "RayCluster"): OwnerRule(),
    Kind("ray.io", "RayService"): OwnerRule(),
    Kind("apps", "StatefulSet"): OwnerRule(),
    Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): OwnerRule(),
}
