"""An inventory is everything that a plan is made from, including what could not be read."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from kueue_gc.core.records import Kind, Namespace, Owner, Workload


@dataclass(frozen=True)
class Listing:
    """A listing is what was seen of one kind. An object's absence from it proves nothing unless a field says so."""

    # The key is the UID. These may cover other namespaces too.
    found: Mapping[str, Owner] = field(default_factory=dict)
    complete: bool = False  # Nothing was left out, so whatever is not here is gone.
    absent: Set[str] = frozenset()  # The API server said that these UIDs are gone.
    problem: str | None = None  # This says why the kind could not be read.

    @cached_property
    def pod_groups(self) -> Mapping[tuple[str, str], list[Owner]]:
        """Gives the pods by their namespace and the group that they name."""
        groups = defaultdict(list)
        for owner in self.found.values():
            if owner.pod and owner.pod.group:
                groups[owner.namespace, owner.pod.group].append(owner)
        return dict(groups)

    @cached_property
    def named_by_live_pods(self) -> Mapping[tuple[str, str], str]:
        """Gives a live pod's name, by its namespace and each Workload name or job UID that it carries."""
        return {
            (owner.namespace, name): owner.name
            for owner in self.found.values()
            if owner.pod and owner.pod.live
            for name in (owner.pod.workload, *owner.pod.job_uids)
            if name
        }


_MOST_NAMED = 10
_NOT_READ = Listing(problem="it was not read")


@dataclass(frozen=True)
class Inventory:
    workloads: Collection[Workload]
    owners: Mapping[tuple[Kind, str], Listing] = field(default_factory=dict)  # The key is the kind and the namespace.
    namespaces: Mapping[str, Namespace] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    degraded: bool = False  # The API server failed to give some evidence, as opposed to refusing it.
    forbidden: bool = False  # This account may not read some evidence, which another account may.

    def listing(self, kind: Kind, namespace: str) -> Listing:
        return self.owners.get((kind, namespace), _NOT_READ)

    def namespace(self, name: str) -> Namespace:
        return self.namespaces.get(name) or Namespace(name, unreadable="it was not found")


def unreadable_warnings(inventory: Inventory) -> list[str]:
    """Names the objects that could not be read, in the namespaces that have Workloads."""
    namespaces = {workload.namespace for workload in inventory.workloads} | {""}
    listings = {id(listing): (kind, listing) for (kind, _), listing in inventory.owners.items()}
    odd = {f"Workload {each.key}": each.unreadable for each in inventory.workloads if each.unreadable}
    for kind, listing in listings.values():
        for owner in listing.found.values():
            if owner.unreadable and owner.namespace in namespaces:
                odd[f"{kind.name} {owner.namespace}/{owner.name}"] = owner.unreadable
    for name, namespace in inventory.namespaces.items():
        if namespace.uid and namespace.unreadable and name in namespaces:
            odd[f"Namespace {name}"] = namespace.unreadable
    lines = [f"{name} cannot be read, so what depends on it is kept: {odd[name]}" for name in sorted(odd)[:_MOST_NAMED]]
    return lines + [f"{len(odd) - len(lines):,} more objects cannot be read"] * (len(odd) > len(lines))
