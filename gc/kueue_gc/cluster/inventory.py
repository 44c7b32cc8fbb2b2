"""Gathers the inventory for planning: first the Workloads, and then their owners, one kind at a time.

An owner is older than its Workload, so in that order no list is too early to have one. Only pods with Kueue's labels
are listed. All of a namespace's are listed, for the plan and again for the delete, where a decision turns on there
being none.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import get_record
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.decode.owner import GROUP_NAME
from kueue_gc.cluster.queries import MANAGED, NAMESPACE_QUERY, Queries
from kueue_gc.core.evidence import needs_every_pod
from kueue_gc.core.inventory import Inventory, Listing, unreadable_warnings
from kueue_gc.core.policy import Policy, Scope
from kueue_gc.core.records import POD, UNRECOGNISED, WORKLOAD, Kind, Namespace, Owner, Workload

T = TypeVar("T")

# Together these find the pods that Kueue looks after, and none of the cluster's others.
_KUEUE_PODS = (f"{MANAGED}=true", f"{MANAGED}!=true,{GROUP_NAME}")
# Each namespace that is read by itself costs a list and a watch for each kind. If the scope names more than this many,
# the whole cluster is read instead, where that is allowed.
_FEW_NAMESPACES = 4
_MOST_POD_GETS = 25  # If more pods than this are missing in one namespace, listing it is cheaper.


def gather(cluster: Cluster, policy: Policy) -> tuple[Inventory, Resource]:
    """Returns the inventory of the policy's scope, and the resource from which its Workloads were read.

    It raises ClusterError unless every Workload was listed. Other gaps are recorded in the inventory.
    """
    return _Gathering(cluster, policy, Queries(cluster.discovery, policy)).run()


def reads_whole_cluster(scope: Scope) -> bool:
    """Says whether `gather` tries cluster-wide lists."""
    literal = scope.literal_namespaces
    return literal is None or len(literal) > _FEW_NAMESPACES


@dataclass
class _Gathering:
    cluster: Cluster
    policy: Policy
    queries: Queries
    warnings: dict[str, None] = field(default_factory=dict)
    degraded: bool = False
    forbidden: bool = False

    def run(self) -> tuple[Inventory, Resource]:
        # Workloads are read first. An owner is older than its Workload, so a later list cannot be too early for it.
        workloads, resource = self.cluster.discovery.read_kueue(WORKLOAD.name, self._workloads)
        namespaces = self._namespaces({each.namespace for each in workloads}) if self.policy.reads_namespaces else {}
        workloads = self.policy.scope.in_selected_namespaces(workloads, namespaces)
        wanted: defaultdict[Kind, set[str]] = defaultdict(set)
        with_pods: defaultdict[str, list[Workload]] = defaultdict(list)
        for workload in workloads:
            for ref in workload.owners:
                wanted[ref.kind].add(workload.namespace)
            if workload.pod_group or any(ref.kind == POD for ref in workload.owners):
                with_pods[workload.namespace].append(workload)

        owners: dict[tuple[Kind, str], Listing] = {}
        for kind in wanted.keys() - {POD, WORKLOAD, UNRECOGNISED}:
            owners |= {(kind, name): each for name, each in self._listings(kind, wanted[kind]).items()}
        for name, listing in self._listings(POD, with_pods).items():
            owners[POD, name] = self._with_missing_pods(listing, name, with_pods[name])
        self.cluster.gone_pods.clear()
        self.cluster.gone_pods.update(uid for name in with_pods for uid in owners[POD, name].absent)

        partial = Inventory(workloads, owners)
        for name in {workload.namespace for workload in workloads if needs_every_pod(workload, partial)}:
            if not partial.listing(POD, name).complete:
                owners[POD, name] = self._every_pod(name, partial.listing(POD, name))

        inventory = Inventory(workloads, owners, namespaces, degraded=self.degraded, forbidden=self.forbidden)
        return replace(inventory, warnings=(*unreadable_warnings(inventory), *self.warnings)), resource

    @property
    def _reads_whole_cluster(self) -> bool:
        return reads_whole_cluster(self.policy.scope)

    def _read_in(self, namespaces: Collection[str], read: Callable[[str], T]) -> dict[str, T]:
        """Returns what `read` gives for the whole cluster, under the key "", or else for each of these namespaces."""
        if self._reads_whole_cluster:
            try:
                return {"": read("")}
            except ClusterError as error:
                only_roles = error.is_forbidden and self.policy.scope.literal_namespaces is not None
                if not only_roles:
                    raise
        return {name: read(name) for name in namespaces}

    def _workloads(self, resource: Resource) -> tuple[list[Workload], Resource]:
        scope = self.policy.scope
        covers = cache(scope.covers)
        found = self._read_in(
            scope.literal_namespaces or (),
            lambda name: self.cluster.source.read(self.queries.workloads(resource, name)),
        )
        return [
            workload for each in found.values() for workload in each.values() if covers(workload.namespace)
        ], resource

    def _listings(self, kind: Kind, namespaces: Collection[str]) -> dict[str, Listing]:
        def read(namespace: str) -> Listing:
            try:
                return self._listing(kind, namespace)
            except ClusterError as error:
                if not namespace:
                    raise
                return Listing(problem=self._record_gap(error, f"owners of kind {kind}"))

        try:
            found = self._read_in(namespaces, read) if namespaces else {}
        except ClusterError as error:
            found = {"": Listing(problem=self._record_gap(error, f"owners of kind {kind}"))}
        return dict.fromkeys(namespaces, found[""]) if "" in found else found

    def _listing(self, kind: Kind, namespace: str) -> Listing:
        if kind != POD:
            return Listing(self.cluster.source.read(self.queries.owners(kind, namespace)), complete=True)
        found: dict[str, Owner] = {}
        for labels in _KUEUE_PODS:
            found |= self.cluster.source.read(self.queries.owners(POD, namespace, labels))
        return Listing(found)

    def _with_missing_pods(self, listing: Listing, namespace: str, workloads: list[Workload]) -> Listing:
        """Looks for the owner pods that a list by label did not bring, since they may only lack the label."""
        refs = (ref for workload in workloads for ref in workload.owners if ref.kind == POD)
        missing = [ref for ref in refs if ref.uid not in listing.found]
        if listing.problem or not missing:
            return listing
        to_ask = [ref for ref in missing if ref.uid not in self.cluster.gone_pods]
        if len(to_ask) > _MOST_POD_GETS or any(ref.from_job_uid_label for ref in to_ask):
            return self._every_pod(namespace, listing)
        try:
            query = self.queries.owners(POD, namespace)
            found = {pod.uid: pod for ref in to_ask if (pod := get_record(self.cluster.client, query, ref.name))}
        except ClusterError as error:
            return replace(listing, problem=self._record_gap(error, "pods"))
        local = {uid: pod for uid, pod in listing.found.items() if pod.namespace == namespace}
        return Listing(local | found, absent={ref.uid for ref in missing} - found.keys())

    def _every_pod(self, namespace: str, so_far: Listing) -> Listing:
        try:
            return Listing(self.cluster.source.read(self.queries.owners(POD, namespace)), complete=True)
        except ClusterError as error:
            return replace(so_far, problem=self._record_gap(error, "pods"))

    def _namespaces(self, names: set[str]) -> Mapping[str, Namespace]:
        if self._reads_whole_cluster and names:
            try:
                return {each.name: each for each in self.cluster.source.read(NAMESPACE_QUERY).values()}
            except ClusterError as error:
                if not error.is_refusal:
                    problem = self._record_gap(error, "Namespaces")
                    return {name: Namespace(name, unreadable=problem) for name in names}
        # They are read one by one, which a Role in each namespace can allow.
        return {name: self._namespace(name) for name in names}

    def _namespace(self, name: str) -> Namespace:
        try:
            return get_record(self.cluster.client, NAMESPACE_QUERY, name) or Namespace(
                name, unreadable="it was not found"
            )
        except ClusterError as error:
            return Namespace(name, unreadable=self._record_gap(error, "Namespaces"))

    def _record_gap(self, error: ClusterError, what: str) -> str:
        """Adds a warning that `what` could not be read, and returns the reason."""
        if isinstance(error, StoppedError):
            raise error
        if error.is_not_found:
            self.cluster.discovery.forget()  # The kind may have moved to another version.
        self.degraded |= not error.is_refusal
        self.forbidden |= error.is_forbidden
        self.warnings[f"Workloads that depend on {what} are kept: {error}"] = None
        return str(error)
