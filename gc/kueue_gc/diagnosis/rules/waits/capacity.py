"""Works out what each queue has free, and who holds the rest. It indexes once, so that a question costs little.

What a ClusterQueue can borrow through a tree of Cohorts follows the same arithmetic as Kueue's scheduler.
Each member of the tree keeps the part of its quota that is beyond its lending limit, and pools the rest in its parent.
A queue draws first on what it kept, then on its parent's pool, and so on up to the root, within each borrowing limit.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.words import first_few
from kueue_gc.diagnosis.rules.snapshot import ClusterQueue, Cohort, Quota, Snapshot, scheduling
from kueue_gc.diagnosis.rules.waits.causes import Holder, Need

_ZERO = Decimal(0)
_NAMED = 3  # A shortage names this many holders, and this many other queues.


class Held(NamedTuple):
    """This sums up what some queues' Workloads hold of one resource of one flavor."""

    queues: list[str]
    largest: list[Holder]
    holder_count: int
    amount: Decimal
    top_priority: int


class Shortage(NamedTuple):
    words: str
    holders: tuple[Holder, ...]


_NOTHING = Held([], [], 0, _ZERO, 0)


class Capacity:
    def __init__(self, snapshot: Snapshot) -> None:
        self._queues = snapshot.cluster_queues or {}
        self.tree = CohortTree(self._queues, snapshot.cohorts or {})
        self._tree_was_seen = snapshot.every_queue and snapshot.cohorts is not None
        self._holders: defaultdict[tuple[str, str, str], list[Holder]] = defaultdict(list)
        for workload in snapshot.unfinished or ():
            for flavor, resource, amount in scheduling(workload).granted:
                if amount and (name := workload.cluster_queue):
                    self._holders[name, flavor, resource].append(Holder(workload, flavor, resource, amount))
        self.held_in = cache(self._held_in)
        self._others = cache(self._find_others)
        self._is_readable = cache(self.tree.is_readable)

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

    def shortage(self, name: str, need: Need) -> Shortage:
        """Says who holds what a Workload in this queue needs."""
        queue, own = self._queues.get(name), self.held_in(name, need.flavor, need.resource)
        quota = queue and queue.quota(need.flavor, need.resource)
        borrowers, lenders = (self.borrowers(queue, need), self.lenders(queue, need)) if queue else (_NOTHING, _NOTHING)
        others, parts = borrowers if borrowers.queues else lenders, []
        if quota and quota.reserved is not None:
            reserved, nominal = format_quantity(quota.reserved), format_quantity(quota.nominal)
            is_idle = others.queues and not quota.reserved
            parts.append(
                f"{name} has {nominal} of its own" if is_idle else f"{name} has reserved {reserved} of its {nominal}"
            )
        if own.largest:
            parts.append(f"held by {_holders_in_words(own)}")
        if queue and others.queues:
            root, names = self.tree.root(queue.cohort), first_few(others.queues, _NAMED)
            lent = f"cohort {root} has lent some to {names}"
            parts.append(
                lent if others is borrowers else f"and what it could borrow is in use by {names}, which owns it"
            )
        elif queue and queue.cohort and quota and not self.knows_pool(queue) and (quota.reserved or 0) < quota.nominal:
            parts.append("and some may be lent through Cohorts or queues that were not seen")
        if others.largest:
            parts.append(f"where it is held by {_holders_in_words(others)}")
        words = f"flavor {need.flavor} is short of {need.resource}{': ' if parts else ''}{', '.join(parts)}"
        return Shortage(words, (*own.largest, *others.largest))

    def borrowers(self, queue: ClusterQueue, need: Need) -> Held:
        """Gives the other queues that are over their own quota. One at its borrowing limit gains nothing there."""
        quota = queue.quota(need.flavor, need.resource)
        if not quota or (quota.reserved and quota.reserved > quota.nominal and quota.reserved >= quota.ceiling):
            return _NOTHING
        return self._others(queue.name, need.flavor, need.resource, True)

    def lenders(self, queue: ClusterQueue, need: Need) -> Held:
        """Gives the other queues that use their own quota, if this one would have to borrow it, and may."""
        quota = queue.quota(need.flavor, need.resource)
        if not (quota and quota.nominal < (quota.reserved or 0) + need.amount <= quota.ceiling):
            return _NOTHING
        return self._others(queue.name, need.flavor, need.resource, False)

    def _held_in(self, name: str, flavor: str, resource: str) -> Held:
        holders = self._holders.get((name, flavor, resource), [])
        top = max((scheduling(each.workload).priority for each in holders), default=0)
        return Held([name], _largest(holders), len(holders), sum((each.amount for each in holders), _ZERO), top)

    def _find_others(self, name: str, flavor: str, resource: str, borrowing: bool) -> Held:
        root, held = self.tree.root(self._queues[name].cohort), []
        for other in self.tree.members(root) if root else ():
            share = _share_of(other.quota(flavor, resource))
            if other.name != name and share.used > share.kept and (share.used > share.total) is borrowing:
                held.append(self.held_in(other.name, flavor, resource))
        return Held(
            [each.queues[0] for each in held],
            _largest(holder for each in held for holder in each.largest),
            sum(each.holder_count for each in held),
            sum((each.amount for each in held), _ZERO),
            max((each.top_priority for each in held), default=0),
        )


def _largest(holders: Iterable[Holder]) -> list[Holder]:
    return heapq.nsmallest(_NAMED, holders, key=lambda each: (-each.amount, each.workload.key))


def _holders_in_words(held: Held) -> str:
    largest = [f"{each.workload.key} ({format_quantity(each.amount)})" for each in held.largest]
    return first_few(largest, len(largest), total=held.holder_count)


@dataclass
class _Share:
    """Holds one member's figures for one resource of one flavor, with what its children pool in it."""

    total: Decimal = _ZERO
    used: Decimal = _ZERO
    borrowing_limit: Decimal | None = None
    lending_limit: Decimal | None = None

    @property
    def kept(self) -> Decimal:
        return _ZERO if self.lending_limit is None else max(self.total - self.lending_limit, _ZERO)

    def add_child(self, child: "_Share") -> None:
        self.total += child.total - child.kept
        self.used += max(child.used - child.kept, _ZERO)


def _share_of(quota: Quota | None) -> _Share:
    if quota is None:
        return _Share()
    return _Share(quota.nominal, quota.reserved or _ZERO, quota.borrowing_limit, quota.lending_limit)


class CohortTree:
    """A cohort that has no Cohort object is a root with no quota of its own."""

    def __init__(self, queues: Mapping[str, ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        self._cohorts = cohorts
        self.ancestry = cache(self._ancestry)
        self._pools = cache(self._find_pools)
        self._members: defaultdict[str | None, list[ClusterQueue]] = defaultdict(list)
        for queue in queues.values():
            self._members[self.root(queue.cohort)].append(queue)

    def _ancestry(self, cohort: str) -> tuple[str, ...] | None:
        """Returns a cohort and then each of its ancestors, or None if their parents form a cycle."""
        names: dict[str, None] = {}
        while cohort:
            if cohort in names:
                return None
            names[cohort] = None
            cohort = self._cohorts[cohort].parent if cohort in self._cohorts else ""
        return tuple(names)

    def root(self, cohort: str) -> str | None:
        ancestry = self.ancestry(cohort)
        return ancestry[-1] if ancestry else None

    def members(self, root: str) -> list[ClusterQueue]:
        return self._members.get(root, [])

    def is_readable(self, root: str) -> bool:
        """Says whether the quota of every ClusterQueue and Cohort under this root could be decoded."""
        cohorts = (each for each in self._cohorts.values() if self.root(each.name) == root)
        return all(each.quotas is not None for each in cohorts) and all(
            each.quotas is not None for each in self.members(root)
        )

    def free_and_most(self, queue: ClusterQueue, quota: Quota) -> tuple[Decimal, Decimal]:
        """Returns what the queue could reserve now, and what it could if nothing in the tree were in use."""
        ancestry = self.ancestry(queue.cohort)
        assert ancestry
        pools = self._pools(ancestry[-1], quota.flavor, quota.resource)
        root, *descendants = [*(pools[name] for name in reversed(ancestry)), _share_of(quota)]
        free, most = root.total - root.used, root.total
        for share in descendants:
            most += share.kept
            if share.borrowing_limit is not None:
                ceiling = share.total + share.borrowing_limit
                free = min(free, ceiling - max(share.used, share.kept))
                most = min(most, ceiling)
            free = max(free, _ZERO) + max(share.kept - share.used, _ZERO)
        return free, most

    def _find_pools(self, root: str, flavor: str, resource: str) -> Mapping[str, _Share]:
        cohorts = [each for each in self._cohorts.values() if self.root(each.name) == root]
        pools = defaultdict(_Share, {each.name: _share_of(each.quota(flavor, resource)) for each in cohorts})
        for queue in self.members(root):
            pools[queue.cohort].add_child(_share_of(queue.quota(flavor, resource)))
        # The deepest go first, so that each pool is complete before it is added to its parent's.
        for cohort in sorted(cohorts, key=lambda each: -len(self.ancestry(each.name) or ())):
            if cohort.parent:
                pools[cohort.parent].add_child(pools[cohort.name])
        return pools
