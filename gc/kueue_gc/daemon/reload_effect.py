"""This module logs how many Workloads a reload makes newly due, before any of them is deleted."""

import threading

import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.inventory import gather
from kueue_gc.core.plan import make_plan
from kueue_gc.core.policy import Policy

log = structlog.get_logger()


class ReloadEffect:
    """Counting may have to list, so the main loop only calls `remember`, and a task calls `report`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._change: tuple[Policy, Policy] | None = None

    def remember(self, before: Policy, after: Policy) -> None:
        """Reloads that follow each other before they are counted are counted as one."""
        with self._lock:
            self._change = self._change[0] if self._change else before, after

    def report(self, cluster: Cluster, leading: bool) -> None:
        """Returns once the remembered change has been logged, by whichever thread. A standby reads nothing."""
        with self._counting:
            with self._lock:
                change, self._change = self._change, None
            if not (change and leading):
                return
            try:
                newly_due, spared = _count(cluster, *change)
            except StoppedError:
                return
            except ClusterError as error:
                log.warning("reload_effect", newly_due=None, newly_spared=None, error=str(error))
                return
            (log.warning if newly_due else log.info)("reload_effect", newly_due=newly_due, newly_spared=spared)


def _count(cluster: Cluster, before: Policy, after: Policy) -> tuple[int, int]:
    if before == after:
        return 0, 0
    now = cluster.client.clock.now()

    def due_under(policy: Policy) -> set[str]:
        inventory = gather(cluster, policy)[0]
        if inventory.degraded:
            raise ClusterError(f"some evidence could not be read. {inventory.warnings[-1]}")
        return {verdict.workload.uid for verdict in make_plan(inventory, policy, now).due()}

    # The old policy goes first, because the watches hold what it reads, and the next sweep needs what the new one does.
    was_due, is_due = due_under(before), due_under(after)
    return len(is_due - was_due), len(was_due - is_due)
