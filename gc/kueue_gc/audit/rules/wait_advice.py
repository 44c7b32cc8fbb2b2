"""Writes the next step for a waiting Workload, by filling in the commands that its situation's advice names."""

from collections.abc import Callable

from kueue_gc.audit.rules.causes import Waiting
from kueue_gc.audit.rules.findings import kubectl, kueue_gc, kueue_object, on_workload


def _local_queue(waiting: Waiting) -> str:
    workload = waiting.workload
    return kubectl("describe", "-n", workload.namespace, kueue_object("localqueue", workload.local_queue or ""))


def _queue(waiting: Waiting) -> str:
    if not waiting.cluster_queue:
        return _local_queue(waiting)
    return kubectl("describe", kueue_object("clusterqueue", waiting.cluster_queue))


_COMMANDS: dict[str, Callable[[Waiting], str]] = {
    "queue": _queue,
    "local_queue": _local_queue,
    "local_queues": lambda waiting: kubectl("get", "localqueues", "-n", waiting.workload.namespace),
    "workload": lambda waiting: on_workload(waiting.workload, "describe"),
    "pods": lambda waiting: kubectl("get", "pods", "-n", waiting.workload.namespace),
    "events": lambda waiting: kubectl("events", "-n", waiting.workload.namespace, "--types=Warning"),
    "explain": lambda waiting: kueue_gc("explain", waiting.workload.key),
    "blocker": lambda waiting: kueue_gc("explain", waiting.obstacle.head or ""),
}


def next_step(waiting: Waiting) -> str:
    advice = waiting.obstacle.situation.advice
    return advice.format_map({name: write(waiting) for name, write in _COMMANDS.items() if f"{{{name}}}" in advice})
