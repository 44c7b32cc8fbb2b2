"""Works out what a ClusterQueue can borrow through a tree of Cohorts, by the same arithmetic as Kueue's scheduler.

Each member of the tree keeps the part of its quota that is beyond its lending limit, and pools the rest in its parent.
A queue draws first on what it kept, then on its parent's pool, and so on up to the root, within each borrowing limit.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from kueue_gc.diagnosis.rules.queues import ClusterQueue, Cohort, Quota

_ZERO = Decimal(0)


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
