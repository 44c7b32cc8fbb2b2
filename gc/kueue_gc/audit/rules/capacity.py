"""Works out what each queue has free, and who holds the rest. It indexes once, so that a question costs little."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache

from kueue_gc.audit.rules.causes import Holder
from kueue_gc.audit.rules.queues import ClusterQueue, QueueSnapshot, Quota, scheduling
from kueue_gc.core.quantities import format_quantity

_NAMED_HOLDERS = 3
_Key = tuple[str, str, str]  # A key is a ClusterQueue or a cohort, a flavor and a resource.


class Capacity:
    """Only the ClusterQueues of one cohort are seen to share. A Cohort's own quota, and its parent's, are not read."""

    def __init__(self, snapshot: QueueSnapshot) -> None:
        self._queues, self._every_queue = snapshot.cluster_queues or {}, snapshot.every_queue
        self._holders: defaultdict[_Key, list[Holder]] = defaultdict(list)
        for workload in snapshot.unfinished or ():
            for flavor, resource, amount in scheduling(workload).granted:
                if amount and (name := workload.cluster_queue):
                    self._holders[name, flavor, resource].append(Holder(workload, flavor, resource, amount))
        self._pool: defaultdict[_Key, Decimal] = defaultdict(Decimal)
        self._borrowers: defaultdict[_Key, list[str]] = defaultdict(list)
        for queue in self._queues.values():
            for quota in (queue.quotas or ()) if queue.cohort else ():
                key, reserved = (queue.cohort, quota.flavor, quota.resource), quota.reserved or 0
                self._pool[key] += quota.nominal - max(reserved, quota.never_lent)
                if reserved > quota.nominal:
                    self._borrowers[key].append(queue.name)
        self._largest_in_queue = cache(lambda key: _largest(self._holders.get(key, ())))
        self._largest_borrowers = cache(self._find_largest_borrowers)
        self.shortage = cache(self._shortage)

    def free(self, queue: ClusterQueue, quota: Quota) -> Decimal:
        """Returns how much more the queue could reserve now, or infinity if that is not known."""
        if quota.reserved is None:
            return Decimal("inf")
        free = quota.ceiling - quota.reserved
        if queue.cohort and self._every_queue:
            own = max(quota.never_lent - quota.reserved, Decimal(0))
            free = min(free, own + max(self._pool[queue.cohort, quota.flavor, quota.resource], Decimal(0)))
        return max(free, Decimal(0))

    def _shortage(self, name: str, flavor: str, resource: str) -> tuple[str, tuple[Holder, ...]]:
        """Describes a quota that is short, and returns its largest holders too."""
        queue, key = self._queues.get(name), (name, flavor, resource)
        quota = queue and queue.quota(flavor, resource)
        own, parts = self._largest_in_queue(key), []
        if quota and quota.reserved is not None:
            parts.append(
                f"{name} has reserved {format_quantity(quota.reserved)} of its {format_quantity(quota.nominal)}"
            )
        if own:
            parts.append(f"held by {_names(own, len(self._holders[key]))}")
        borrowed: Sequence[Holder] = ()
        if queue and quota and queue.cohort and (quota.reserved or 0) <= quota.nominal:
            borrowers = self._borrowers.get((queue.cohort, flavor, resource), [])
            borrowed, count = self._largest_borrowers((queue.cohort, flavor, resource))
            if borrowers:
                more = f" and {len(borrowers) - 3:,} more" if len(borrowers) > 3 else ""
                parts.append(f"cohort {queue.cohort} has lent some to {', '.join(borrowers[:3])}{more}")
            if borrowed:
                parts.append(f"where it is held by {_names(borrowed, count)}")
        return f"flavor {flavor} is short of {resource}{': ' if parts else ''}{', '.join(parts)}", (*own, *borrowed)

    def _find_largest_borrowers(self, key: _Key) -> tuple[list[Holder], int]:
        _, flavor, resource = key
        names = self._borrowers.get(key, ())
        holders = [each for name in names for each in self._holders.get((name, flavor, resource), ())]
        return _largest(holders), len(holders)


def _largest(holders: Iterable[Holder]) -> list[Holder]:
    return heapq.nsmallest(_NAMED_HOLDERS, holders, key=lambda each: (-each.amount, each.workload.key))


def _names(largest: Sequence[Holder], count: int) -> str:
    names = ", ".join(f"{each.workload.key} ({format_quantity(each.amount)})" for each in largest)
    return f"{names} and {count - len(largest):,} more" if count > len(largest) else names
