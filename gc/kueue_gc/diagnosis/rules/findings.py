"""A finding names something that is wrong, with the evidence for it and what to do next."""

import shlex
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from kueue_gc.core.records import KUEUE_GROUP, Workload
from kueue_gc.diagnosis.rules.causes import WaitCause
from kueue_gc.diagnosis.rules.pods import PodCause


class FindingKind(StrEnum):
    """The kinds are listed in the order in which they are shown, with causes before their effects."""

    KUEUE_DOWN = "kueue-down"
    PROVISIONING_API_MISSING = "provisioning-api-missing"
    CHECK_INACTIVE = "check-inactive"
    QUEUE_TERMINATING = "queue-terminating"
    QUEUE_INACTIVE = "queue-inactive"
    QUOTA_MISMATCH = "quota-mismatch"
    QUOTA_LEAK = "quota-leak"
    ADMITTED_NOT_STARTED = "admitted-not-started"
    ADMITTED_NOT_RUNNING = "admitted-not-running"
    EVICTION_HOLDS_QUOTA = "eviction-holds-quota"
    STUCK_EVICTION = "stuck-eviction"
    CHECK_STALLED = "check-stalled"
    CHECK_FLAPPING = "check-flapping"
    NEVER_ADMISSIBLE = "never-admissible"
    LOCAL_QUEUE_MISSING = "local-queue-missing"
    METRICS_UNREACHABLE = "metrics-unreachable"


class Finding(Struct, frozen=True):
    kind: FindingKind
    object: str
    cluster_queue: str | None
    detail: str
    advice: str
    weight: float = 0  # Among findings of one kind, the heaviest is the worst.
    cause: WaitCause | PodCause | None = None  # Only `never-admissible` and `admitted-not-running` have one.


def by_kind(findings: Iterable[Finding]) -> Mapping[FindingKind, list[Finding]]:
    """Groups the findings by kind, with the worst of each kind first."""
    groups: dict[FindingKind, list[Finding]] = {kind: [] for kind in FindingKind}
    for finding in sorted(findings, key=lambda each: (-each.weight, each.object, each.cluster_queue or "")):
        groups[finding.kind].append(finding)
    return {kind: group for kind, group in groups.items() if group}


def kubectl(*words: str) -> str:
    """Writes a command to paste. Names come from the cluster, so each word is quoted for a shell."""
    return shlex.join(("kubectl", *words))


def kueue_object(kind: str, name: str) -> str:
    """Names an object for kubectl. With the kind in front, no name can pass for a flag."""
    return f"{kind}.{KUEUE_GROUP}/{name}"


def on_workload(workload: Workload, verb: str, *rest: str) -> str:
    return kubectl(verb, "-n", workload.namespace, kueue_object("workload", workload.name), *rest)


def restart_kueue(namespace: str) -> str:
    return kubectl("rollout", "restart", "-n", namespace, "deployment/kueue-controller-manager")


def kueue_gc(*words: str) -> str:
    return shlex.join(("kueue-gc", *words))
