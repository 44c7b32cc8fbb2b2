"""This module counts deletes by namespace. Where namespaces come and go, as in CI, their series must go too."""

import threading
import time
from collections.abc import Callable

from prometheus_client import Counter

from kueue_gc.core.decision import Reason
from kueue_gc.core.plan import Plan

FORGET_AFTER = 86400.0


class DeletionCounter:
    def __init__(self, counter: Counter, clock: Callable[[], float] = time.monotonic) -> None:
        self._counter, self._clock = counter, clock
        self._lock = threading.Lock()
        self._seen_at: dict[tuple[str, Reason], float] = {}  # This says when each series' namespace was last seen.

    def count(self, namespace: str, reason: Reason) -> None:
        with self._lock:
            self._counter.labels(namespace, reason.value).inc()
            self._seen_at[namespace, reason] = self._clock()

    def forget_gone(self, plan: Plan) -> None:
        """Drops the series of namespaces that are long gone. Where Namespaces are not read, it goes by Workloads."""
        present = {name for name, namespace in plan.inventory.namespaces.items() if not namespace.unreadable}
        present.update(verdict.workload.namespace for verdict in plan.verdicts)
        now = self._clock()
        with self._lock:
            for (namespace, reason), seen_at in list(self._seen_at.items()):
                if namespace in present:
                    self._seen_at[namespace, reason] = now
                elif now - seen_at >= FORGET_AFTER:
                    self._counter.remove(namespace, reason.value)
                    del self._seen_at[namespace, reason]
