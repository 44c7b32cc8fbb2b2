"""Writes the next step for a waiting Workload, by filling in the command that its situation's advice ends with."""

import re
from collections.abc import Callable

from kueue_gc.core.records import KUEUE_GROUP
from kueue_gc.diagnosis.rules.advice import Command, HasRight, Right, has_every_right, with_command
from kueue_gc.diagnosis.rules.causes import Waiting
from kueue_gc.diagnosis.rules.findings import kubectl, kueue_gc, kueue_object, on_workload

_WORDS_AND_COMMAND = re.compile(r"(.*): \{(\w+)\}")


def _local_queue(waiting: Waiting) -> Command:
    namespace, name = waiting.workload.namespace, waiting.workload.local_queue or ""
    text = kubectl("describe", "-n", namespace, kueue_object("localqueue", name))
    return Command(text, (Right("get", "localqueues", KUEUE_GROUP, namespace, name),))


def _queue(waiting: Waiting) -> Command:
    if not (name := waiting.cluster_queue):
        return _local_queue(waiting)
    text = kubectl("describe", kueue_object("clusterqueue", name))
    return Command(text, (Right("get", "clusterqueues", KUEUE_GROUP, name=name),))


def _workload(waiting: Waiting) -> Command:
    workload = waiting.workload
    right = Right("get", "workloads", KUEUE_GROUP, workload.namespace, workload.name)
    return Command(on_workload(workload, "describe"), (right,))


def _list_in_its_namespace(waiting: Waiting, resource: str, group: str = "") -> Command:
    namespace = waiting.workload.namespace
    return Command(kubectl("get", resource, "-n", namespace), (Right("list", resource, group, namespace),))


def _events(waiting: Waiting) -> Command:
    namespace = waiting.workload.namespace
    return Command(kubectl("events", "-n", namespace, "--types=Warning"), (Right("list", "events", "", namespace),))


def _cluster_wide(text: str, group: str, *resources: str) -> Command:
    return Command(text, tuple(Right("list", each, group) for each in resources))


_COMMANDS: dict[str, Callable[[Waiting], Command]] = {
    "queue": _queue,
    "local_queue": _local_queue,
    "local_queues": lambda waiting: _list_in_its_namespace(waiting, "localqueues", KUEUE_GROUP),
    "workload": _workload,
    "pods": lambda waiting: _list_in_its_namespace(waiting, "pods"),
    "events": _events,
    "flavors": lambda _: _cluster_wide("kubectl describe resourceflavors", KUEUE_GROUP, "resourceflavors"),
    "nodes": lambda _: _cluster_wide("kubectl get nodes --show-labels", "", "nodes"),
    "devices": lambda _: _cluster_wide(
        "kubectl get deviceclasses,resourceslices", "resource.k8s.io", "deviceclasses", "resourceslices"
    ),
    "audit": lambda _: _cluster_wide("kueue-gc audit", KUEUE_GROUP, "clusterqueues", "workloads"),
    # Advice names only a Workload that its reader could see, so these two need no further right.
    "explain": lambda waiting: Command(kueue_gc("explain", waiting.workload.key)),
    "blocker": lambda waiting: Command(kueue_gc("explain", waiting.obstacle.head or "")),
}


def next_step(waiting: Waiting, has_right: HasRight = has_every_right) -> str:
    advice = waiting.obstacle.situation.advice
    if not (parts := _WORDS_AND_COMMAND.fullmatch(advice)):
        return advice
    return with_command(parts[1], _COMMANDS[parts[2]](waiting), waiting.workload, has_right)
