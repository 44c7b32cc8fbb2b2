"""A next step is some advice and one command. Each command says what it is for, so no advice can promise more of it."""

import shlex
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.core.records import KUEUE_GROUP, WORKLOAD, Kind, Workload

CLUSTER_QUEUE = Kind(KUEUE_GROUP, "ClusterQueue")
LOCAL_QUEUE = Kind(KUEUE_GROUP, "LocalQueue")
ADMISSION_CHECK = Kind(KUEUE_GROUP, "AdmissionCheck")
NODE = Kind("", "Node")


class Who(StrEnum):
    SUBMITTER = "submitter"
    ADMIN = "admin"


class Right(NamedTuple):
    verb: str
    resource: str  # This is the plural, as RBAC spells it: `pods` or `pods/log`.
    group: str = ""
    namespace: str = ""
    name: str = ""


HasRight = Callable[[Right], bool]


class Command(NamedTuple):
    purpose: str
    text: str
    needs: tuple[Right, ...] = ()


class NextStep(NamedTuple):
    advice: str
    command: Command | None = None
    by: Who | None = None  # This is None if nothing is wrong, or the evidence does not show who can fix it.

    def __str__(self) -> str:
        return f"{self.advice}. {self.command.purpose}: {self.command.text}" if self.command else self.advice

    def for_reader(self, has_right: HasRight, job: str) -> str:
        """Leaves out a command that its reader may not run. `job` is what an admin would have to explain."""
        if self.command and not all(map(has_right, self.command.needs)):
            return f"{self.advice}. To learn more, ask an admin to run: {kueue_gc('explain', job)}"
        return str(self)


def kubectl(*words: str) -> str:
    """Writes a command to paste. Names come from the cluster, so each word is quoted for a shell."""
    return shlex.join(("kubectl", *words))


def kueue_gc(*words: str) -> str:
    return shlex.join(("kueue-gc", *words))


def on_object(purpose: str, verb: str, kind: Kind, namespace: str, name: str, *flags: str) -> Command:
    """With its kind in front, no name can pass for a flag. A kind that another group may share gets its group."""
    resource = kind.name.lower()
    target = f"{resource if kind in BUILT_IN else str(kind).lower()}/{name}"
    text = kubectl(verb, *(("-n", namespace) if namespace else ()), target, *flags)
    right = Right("get" if verb in ("describe", "logs") else verb, _plural(resource), kind.group, namespace, name)
    return Command(purpose, text, (right,))


def _plural(resource: str) -> str:
    return f"{resource}es" if resource.endswith("s") else f"{resource}s"


def on_workload(purpose: str, verb: str, workload: Workload, *flags: str) -> Command:
    return on_object(purpose, verb, WORKLOAD, workload.namespace, workload.name, *flags)


def describe_workload(workload: Workload) -> Command:
    return on_workload("See its Workload's requests and conditions", "describe", workload)


def describe_queue(name: str) -> Command:
    return on_object("See the queue's quota, settings and state", "describe", CLUSTER_QUEUE, "", name)


def describe_with_events(kind: Kind, namespace: str, name: str) -> Command:
    """`describe` silently leaves the Events out if it may not read them."""
    command = on_object(f"See the {kind.name} and its Events", "describe", kind, namespace, name)
    return command._replace(needs=(*command.needs, Right("list", "events", "", namespace)))


def list_pods(namespace: str, purpose: str = "List the pods of its namespace") -> Command:
    return Command(
        purpose, kubectl("get", "pods", "-n", namespace, "-o", "wide"), (Right("list", "pods", "", namespace),)
    )


def restart_kueue(namespace: str) -> Command:
    name = "kueue-controller-manager"
    text = kubectl("rollout", "restart", "-n", namespace, f"deployment/{name}")
    return Command("Restart Kueue, which stops no job", text, (Right("patch", "deployments", "apps", namespace, name),))
