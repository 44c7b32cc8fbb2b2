"""A finding names something that is wrong, with the evidence for it and what to do next."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple, Protocol

from msgspec import Struct

from kueue_gc.diagnosis.rules.next_steps import NextStep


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
    PREEMPTION_LOOP = "preemption-loop"
    NEVER_ADMISSIBLE = "never-admissible"
    LOCAL_QUEUE_MISSING = "local-queue-missing"
    NO_WORKLOAD = "no-workload"
    METRICS_UNREACHABLE = "metrics-unreachable"


class Finding(Struct, frozen=True):
    kind: FindingKind
    object: str
    cluster_queue: str | None
    detail: str
    step: NextStep
    weight: float = 0  # Among findings of one kind, the heaviest is the worst.
    cause: str | None = None  # Only `never-admissible` and `admitted-not-running` have one.

    @property
    def advice(self) -> str:
        return str(self.step)


class Fault(NamedTuple):
    """A rule about one Workload returns this part of a finding."""

    detail: str
    step: NextStep
    weight: float
    cause: str | None = None


class Limits(Protocol):
    """These are the settings under `audit` that decide when something is a finding."""

    @property
    def stuck_after(self) -> float: ...
    @property
    def max_check_retries(self) -> int: ...
    @property
    def max_preemptions(self) -> int: ...
    @property
    def kueue_namespace(self) -> str: ...


def by_kind(findings: Iterable[Finding]) -> Mapping[FindingKind, list[Finding]]:
    """Groups the findings by kind, with the worst of each kind first."""
    groups: dict[FindingKind, list[Finding]] = {kind: [] for kind in FindingKind}
    for finding in sorted(findings, key=lambda each: (-each.weight, each.object, each.cluster_queue or "")):
        groups[finding.kind].append(finding)
    return {kind: group for kind, group in groups.items() if group}
