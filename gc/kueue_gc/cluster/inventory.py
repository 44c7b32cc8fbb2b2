"""Gathers the inventory for planning: the Workloads, then their owners by the kind."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import get_record
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.decode_owner import GROUP_NAME
from kueue_gc.cluster.queries import MANAGED, NAMESPACE_QUERY, Queries
from kueue_gc.core.evidence import needs_every_pod
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, UNRECOGNISED, WORKLOAD, Kind, Namespace, Owner, Workload

# Together these find the pods that Kueue looks after, and none of the cluster's others.
_KUEUE_PODS = (f"{MANAGED}=true", f"{MANAGED}!=true,{GROUP_NAME}")
_MOST_POD_GETS = 25  # in a namespace; beyond that a list is cheaper


def gather(cluster: Cluster, policy: Policy) -> tuple[Inventory, Resource]:
    """The inventory of the policy's scope, and where its Workloads were read.

    Raises ClusterError unless every Workload was listed. Other gaps are recorded in the inventory.
    """
    return _Gathering(cluster, policy, Queries(cluster.discovery, policy)).run()


@dataclass
class _Gathering:
    cluster: Cluster
    policy: Policy
    queries: Queries
    warnings: dict[str, None] = field(default_factory=dict)
    degraded: bool = False

    def run(self) -> tuple[Inventory, Resource]:
        # Workloads first. An owner is older than its Workload, so a later list cannot be too early for it.
        workloads, resource = self.cluster.discovery.read_kueue(WORKLOAD.name, self._workloads)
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

        partial = Inventory(workloads, owners)
        for name in {workload.namespace for workload in workloads if needs_every_pod(workload, partial)}:
            if not partial.listing(POD, name).whole:
                owners[POD, name] = self._every_pod(name, partial.listing(POD, name))

        namespaces = self._namespaces({each.namespace for each in workloads}) if self.policy.annotations else {}
        return Inventory(workloads, owners, namespaces, tuple(self.warnings), self.degraded), resource

    def _workloads(self, resource: Resource) -> tuple[list[Workload], Resource]:
        scope = self.policy.scope
        covers, literal = cache(scope.covers), scope.literal_namespaces
        return [
            workload
            for namespace in ([""] if literal is None else literal)
            for workload in self.cluster.source.read(self.queries.workloads(resource, namespace)).values()
            if covers(workload.namespace)
        ], resource

    def _listings(self, kind: Kind, namespaces: Collection[str]) -> dict[str, Listing]:
        if self.policy.scope.literal_namespaces is None and namespaces:
            return dict.fromkeys(namespaces, self._listing(kind, ""))
        return {name: self._listing(kind, name) for name in namespaces}

    def _listing(self, kind: Kind, namespace: str) -> Listing:
        try:
            if kind != POD:
                return Listing(self.cluster.source.read(self.queries.owners(kind, namespace)), whole=True)
            found: dict[str, Owner] = {}
            for labels in _KUEUE_PODS:
                found |= self.cluster.source.read(self.queries.owners(POD, namespace, labels))
            return Listing(found)
        except ClusterError as error:
            return Listing(problem=self._note(error, f"owners of kind {kind}"))

    def _with_missing_pods(self, listing: Listing, namespace: str, workloads: list[Workload]) -> Listing:
        """A pod that is missing from a list by label may only lack the label."""
        refs = (ref for workload in workloads for ref in workload.owners if ref.kind == POD)
        missing = [ref for ref in refs if ref.uid not in listing.found]
        if listing.problem or not missing:
            return listing
        if len(missing) > _MOST_POD_GETS or any(ref.from_job_uid_label for ref in missing):
            return self._every_pod(namespace, listing)
        try:
            query = self.queries.owners(POD, namespace)
            found = {pod.uid: pod for ref in missing if (pod := get_record(self.cluster.client, query, ref.name))}
        except ClusterError as error:
            return replace(listing, problem=self._note(error, "pods"))
        local = {uid: pod for uid, pod in listing.found.items() if pod.namespace == namespace}
        return Listing(local | found, absent={ref.uid for ref in missing} - found.keys())

    def _every_pod(self, namespace: str, so_far: Listing) -> Listing:
        try:
            return Listing(self.cluster.source.read(self.queries.owners(POD, namespace)), whole=True)
        except ClusterError as error:
            return replace(so_far, problem=self._note(error, "pods"))

    def _namespaces(self, names: set[str]) -> Mapping[str, Namespace]:
        if self.policy.scope.literal_namespaces is None and names:
            try:
                return {each.name: each for each in self.cluster.source.read(NAMESPACE_QUERY).values()}
            except ClusterError as error:
                if not error.is_refusal:
                    problem = self._note(error, "Namespaces")
                    return {name: Namespace(name, unreadable=problem) for name in names}
        # One by one, which a Role in each namespace can allow.
        return {name: self._namespace(name) for name in names}

    def _namespace(self, name: str) -> Namespace:
        try:
            return get_record(self.cluster.client, NAMESPACE_QUERY, name) or Namespace(
                name, unreadable="it was not found"
            )
        except ClusterError as error:
            return Namespace(name, unreadable=self._note(error, "Namespaces"))

    def _note(self, error: ClusterError, what: str) -> str:
        if isinstance(error, StoppedError):
            raise error
        if error.is_not_found:
            self.cluster.discovery.forget()  # the kind may have moved to another version
        self.degraded |= not error.is_refusal
        self.warnings[f"Workloads that depend on {what} are kept: {error}"] = None
        return str(error)
