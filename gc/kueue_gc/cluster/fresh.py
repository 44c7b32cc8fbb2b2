"""The re-check before a delete reads the Workload's evidence again, straight from the API server."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from kueue_gc.api.client import Client
from kueue_gc.api.discovery import Discovery
from kueue_gc.api.lists import Lists, get_record
from kueue_gc.api.query import Query
from kueue_gc.cluster.crowded_pods import CrowdedPods
from kueue_gc.cluster.group_pods import LIVE, GroupPods
from kueue_gc.cluster.metadata import Object
from kueue_gc.cluster.queries import NAMESPACE_QUERY, Queries
from kueue_gc.core.evidence import needs_every_pod
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, Kind, Namespace, Owner, OwnerRef, Workload

NAMESPACE_MAX_AGE = 2.0


class _Identity(NamedTuple):
    uid: str
    name: str


def _decode_identity(raw: msgspec.Raw) -> _Identity:
    metadata = msgspec.json.decode(raw, type=Object).metadata
    return _Identity(metadata.uid, metadata.name)


class FreshEvidence:
    """Reads evidence for one sweep.

    The Workload itself is not read again, since the delete's preconditions cover it.
    """

    def __init__(self, client: Client, discovery: Discovery, policy: Policy, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._client = client.without_retries()
        self._lists = Lists(self._client)
        self._crowded = CrowdedPods(self._lists)
        self._queries = Queries(discovery, policy)
        self._reads_namespaces = policy.reads_namespaces
        # A label that puts a hold on must count from the very next delete.
        holds_by_label = any(hold.match.namespace_selector.terms for hold in policy.holds)
        self._namespace_max_age = 0.0 if holds_by_label else NAMESPACE_MAX_AGE
        # Workers read this cache without its lock. The GIL makes a single lookup atomic.
        self._namespaces: dict[str, tuple[float, Namespace | None]] = {}
        self._namespaces_lock = threading.Lock()
        self._names: dict[tuple[Kind, str], Mapping[str, str]] = {}
        self._names_lock = threading.Lock()

    def group_pods(self, workloads: Iterable[Workload]) -> GroupPods:
        return GroupPods(workloads, self._list_pods, self._monotonic, self._list_crowded)

    def read(self, workload: Workload, group_pods: GroupPods | None = None) -> Inventory:
        """Reads all that the decision needs about one Workload. It raises ClusterError rather than leave a gap."""
        namespace = workload.namespace
        # The Namespace is read early, so that the owner is normally the last thing read.
        self._namespace(namespace, self._namespace_max_age)
        owned_by_pods = workload.pod_group or any(ref.kind == POD for ref in workload.owners)
        # Pods come before other owners, because lists are slow.
        owners = {(POD, namespace): self._pods(workload, group_pods)} if owned_by_pods else {}
        for kind in {ref.kind for ref in workload.owners} - {POD}:
            owners[kind, namespace] = self._owners(kind, workload)
        partial = Inventory([workload], owners)
        if needs_every_pod(workload, partial) and not partial.listing(POD, namespace).whole:
            # Of pods that own nothing, only the live ones matter.
            owners[POD, namespace] = Listing(self._list_pods(namespace, "", "" if owned_by_pods else LIVE), whole=True)
        return Inventory([workload], owners, self._namespace(namespace, NAMESPACE_MAX_AGE))

    def _namespace(self, name: str, max_age: float) -> Mapping[str, Namespace]:
        if not self._reads_namespaces:
            return {}
        now, known = self._monotonic(), self._namespaces.get(name)
        if known is None or now - known[0] >= max_age:
            read = (now, get_record(self._client, NAMESPACE_QUERY, name))
            with self._namespaces_lock:  # Another worker may have asked later, and been answered sooner.
                known = self._namespaces[name] = max(read, self._namespaces.get(name, read), key=lambda each: each[0])
        return {name: known[1]} if known[1] else {}

    def _owners(self, kind: Kind, workload: Workload, known: Mapping[str, Owner] | None = None) -> Listing:
        query = self._queries.owners(kind, workload.namespace)
        found = dict(known or {})
        refs = [ref for ref in workload.owners if ref.kind == kind and ref.uid not in found]
        for ref in refs:
            owner = get_record(self._client, query, self._name(ref, workload.namespace))
            if owner and owner.uid == ref.uid:
                found[owner.uid] = owner
        return Listing(found, absent={ref.uid for ref in refs} - found.keys())

    def _name(self, ref: OwnerRef, namespace: str) -> str:
        """Returns the name under which to read an owner. One that is known only by its UID is found in a list.

        One list in each sweep is enough: it is younger than the Workload, and a UID never comes back.
        """
        if not ref.from_job_uid_label:
            return ref.name
        with self._names_lock:
            if (ref.kind, namespace) not in self._names:
                owners = self._queries.owners(ref.kind, namespace)
                query = Query(owners.resource, _decode_identity, owners.namespace, metadata_only=True)
                self._names[ref.kind, namespace] = {uid: each.name for uid, each in self._lists.read(query).items()}
            return self._names[ref.kind, namespace].get(ref.uid, ref.name)

    def _pods(self, workload: Workload, group_pods: GroupPods | None) -> Listing:
        if not workload.pod_group:
            listing = self._owners(POD, workload)
            grouped = any(each.pod and each.pod.group for each in listing.found.values())
            if not grouped and all(ref.controller for ref in workload.owners if ref.kind == POD):
                return listing

        listing = (group_pods if group_pods and workload.pod_group else self.group_pods([workload])).of(workload)
        return listing if listing.whole else self._owners(POD, workload, listing.found)

    def _list_pods(self, namespace: str, labels: str, fields: str) -> Mapping[str, Owner]:
        return self._lists.read(self._queries.owners(POD, namespace, labels, fields))

    def _list_crowded(self, namespace: str, selectors: Sequence[tuple[str, str]]) -> list[Mapping[str, Owner]] | None:
        return self._crowded.read(*(self._queries.owners(POD, namespace, *each) for each in selectors))
