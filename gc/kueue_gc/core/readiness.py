"""Holds what a Workload and its owner say about their pods. Only the audit and `explain` read it, and no decision."""

from msgspec import Struct


class ExpectedPods(Struct, frozen=True, gc=False):
    """Holds what Kueue says about an unfinished Workload's pods. Workloads that are alike share one."""

    in_spec: int = 0
    wanted: int = 0  # This many were admitted and have not yet succeeded.
    timeouts: int = 0  # It was evicted this often because its pods were not ready in time.
    delegated: bool = False  # MultiKueue has sent it to a worker cluster.
    unhealthy_nodes: tuple[str, ...] = ()


class Readiness(Struct, frozen=True, gc=False):
    """Holds an owner's own count. A Job counts its pods, a JobSet its Jobs, and a Pod itself."""

    ready: int
    active: int
    wanted: int
    has_lost_pods: bool = False  # Some of a Job's pods have ended or are being deleted.

    @property
    def is_short(self) -> bool:
        return self.ready < self.wanted
