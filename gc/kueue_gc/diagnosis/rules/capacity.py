"""Works out what each queue has free, and who holds the rest. It indexes once, so that a question costs little."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from kueue_gc.core.quantities import format_quantity
from kueue_gc.diagnosis.rules.causes import Holder
from kueue_gc.diagnosis.rules.cohorts import CohortTree
from kueue_gc.diagnosis.rules.queues import ClusterQueue, QueueSnapshot, Quota, scheduling

_NAMED = 3  # A shortage names this many holders, and this many borrowers.
_Key = tuple[str, str, str]  # A key is a ClusterQueue or a cohort, a flavor and a resource.


class Shortage(NamedTuple):
    words: str
    holders: tuple[Holder, ...]
    is_lent: bool  # Other queues have borrowed some of it.


class _Borrowers(NamedTuple):
    names: list[str]
    largest: list[Holder]
    holder_count: int


class Capacity:
    def __init__(self, snapshot: QueueSnapshot) -> None:
        self._queues = snapshot.cluster_queues or {}
        self.tree = CohortTree(self._queues, snapshot.cohorts or {})
        self._tree_was_seen = snapshot.every_queue and snapshot.cohorts is not None
        self._holders: defaultdict[_Key, list[Holder]] = defaultdict(list)
        for workload in snapshot.unfinished or ():
            for flavor, resource, amount in scheduling(workload).granted:
                if amount and (name := workload.cluster_queue):
                    self._holders[name, flavor, resource].append(Holder(workload, flavor, resource, amount))
        self._largest_in_queue = cache(lambda key: _largest(self._holders.get(key, ())))
        self._borrowers = cache(self._find_borrowers)
        self._is_readable = cache(self.tree.is_readable)
        self.shortage = cache(self._shortage)

    def knows_pool(self, queue: ClusterQueue) -> bool:
        """Says whether the queue is in a cohort, and everything that could lend to it has been read."""
        root = self.tree.root(queue.cohort)
        return root is not None and self._tree_was_seen and self._is_readable(root)

    def free(self, queue: ClusterQueue, quota: Quota) -> Decimal:
        """Returns how much more the queue could reserve now. Where that is not known, it returns an upper bound."""
        if quota.reserved is None:
            return Decimal("inf")
        if self.knows_pool(queue):
            return self.tree.free_and_most(queue, quota)[0]
        return max(quota.ceiling - quota.reserved, Decimal(0))

    def most(self, queue: ClusterQueue, quota: Quota) -> Decimal:
        """Returns the most that the queue could ever reserve. Where that is not known, it returns an upper bound."""
        return self.tree.free_and_most(queue, quota)[1] if self.knows_pool(queue) else quota.ceiling

    def _shortage(self, name: str, flavor: str, resource: str) -> Shortage:
        queue, key = self._queues.get(name), (name, flavor, resource)
        quota = queue and queue.quota(flavor, resource)
        own, parts = self._largest_in_queue(key), []
        if quota and quota.reserved is not None:
            reserved, nominal = format_quantity(quota.reserved), format_quantity(quota.nominal)
            parts.append(f"{name} has reserved {reserved} of its {nominal}")
        if own:
            parts.append(f"held by {_names(own, len(self._holders[key]))}")
        others = _Borrowers([], [], 0)
        # A queue that is over its own quota and at its borrowing limit would gain nothing from other borrowers ending.
        if queue and quota and (root := self.tree.root(queue.cohort)) and not _is_at_borrowing_limit(quota):
            others = self._other_borrowers(root, key)
            if others.names:
                more = f" and {len(others.names) - _NAMED:,} more" if len(others.names) > _NAMED else ""
                parts.append(f"cohort {root} has lent some to {', '.join(others.names[:_NAMED])}{more}")
            elif not self.knows_pool(queue) and (quota.reserved or 0) < quota.nominal:
                parts.append("and some may be lent through Cohorts or queues that were not seen")
            if others.largest:
                parts.append(f"where it is held by {_names(others.largest, others.holder_count)}")
        words = f"flavor {flavor} is short of {resource}{': ' if parts else ''}{', '.join(parts)}"
        return Shortage(words, (*own, *others.largest), bool(others.names))

    def _other_borrowers(self, root: str, key: _Key) -> _Borrowers:
        name, flavor, resource = key
        names, largest, count = self._borrowers((root, flavor, resource))
        return _Borrowers(
            [each for each in names if each != name],
            [each for each in largest if each.workload.cluster_queue != name][:_NAMED],
            count - len(self._holders.get(key, ())) if name in names else count,
        )

    def _find_borrowers(self, key: _Key) -> _Borrowers:
        """Keeps twice as many holders as are named, so that enough remain when one queue's are left out."""
        root, flavor, resource = key
        names = [
            queue.name
            for queue in self.tree.members(root)
            if (quota := queue.quota(flavor, resource)) and (quota.reserved or 0) > quota.nominal
        ]
        keys = [(name, flavor, resource) for name in names]
        largest = _largest((holder for each in keys for holder in self._largest_in_queue(each)), 2 * _NAMED)
        return _Borrowers(names, largest, sum(len(self._holders.get(each, ())) for each in keys))


def _is_at_borrowing_limit(quota: Quota) -> bool:
    return quota.reserved is not None and quota.reserved > quota.nominal and quota.reserved >= quota.ceiling


def _largest(holders: Iterable[Holder], count: int = _NAMED) -> list[Holder]:
    return heapq.nsmallest(count, holders, key=lambda each: (-each.amount, each.workload.key))


def _names(largest: Sequence[Holder], count: int) -> str:
    names = ", ".join(f"{each.workload.key} ({format_quantity(each.amount)})" for each in largest)
    return f"{names} and {count - len(largest):,} more" if count > len(largest) else names
