"""The re-check before a delete reads the Workload's owners and pods again, straight from the API server."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from kueue_gc.api.client import Client
from kueue_gc.api.discovery import Discovery
from kueue_gc.api.errors import ApiError, TooLargeError
from kueue_gc.api.lists import Lists, get_record
from kueue_gc.api.query import Query
from kueue_gc.cluster.decode.metadata import Object
from kueue_gc.cluster.decode.owner import GROUP_NAME
from kueue_gc.cluster.queries import MANAGED, NAMESPACE_QUERY, Queries
from kueue_gc.core.evidence import needs_every_pod
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import POD, Kind, Namespace, Owner, OwnerRef, Workload
from kueue_gc.core.selectors import is_label_value

# This part lists a crowded namespace's pods from the API server's cache, as freshly as a plain list would.
#
# An older API server, or one on an older etcd, answers a plain list by decoding every pod of the namespace from etcd.
# So we do what a newer one does by itself: ask for the current version, and then for a list from the cache that is not
# older than that. The server holds that list back until its cache has caught up, and refuses it after three seconds.
# While no pod changes, the cache catches up only when etcd reports its progress, which clusters commonly set to every
# five.

CROWDED = 1000  # With fewer pods than this, a plain list costs too little to be worth a wait.
_ATTEMPTS = 2


class CrowdedPods:
    """Serves the workers of one sweep."""

    def __init__(self, lists: Lists) -> None:
        self._lists = lists
        self._cache_keeps_up = True

    def read(self, *queries: Query[Owner]) -> list[Mapping[str, Owner]] | None:
        """Answers queries for the pods of one namespace, or returns None if they should be plain lists."""
        for _ in range(_ATTEMPTS if self._cache_keeps_up else 0):
            version, count = self._lists.peek(queries[0])
            if count < CROWDED:
                return None
            try:
                return [self._lists.read_cached(query, version) for query in queries]
            except TooLargeError:
                return None
            except ApiError as error:
                if not error.is_cache_behind:
                    raise
        self._cache_keeps_up = False
        return None


# This part lists the pods of the groups that are about to be deleted.
#
# Only a list can show that no live pod has joined a group, and the API server scans the whole namespace for each. So
# groups that have all had their turn share their lists, for as long as the answer is fresh.

LIVE = "status.phase!=Succeeded,status.phase!=Failed"
# A pod can also name its group in an annotation, which no selector can ask for. These selectors cover such pods.
_UNLABELLED = (f"!{GROUP_NAME},{MANAGED}=true", LIVE)
SHARED_FOR = 0.5  # A list is shared for this many seconds after its answer came.

# It takes a namespace, a label selector and a field selector.
ListPods = Callable[[str, str, str], Mapping[str, Owner]]
# It takes a namespace and several pairs of those selectors. It returns None to leave them to plain lists.
ListCrowded = Callable[[str, Sequence[tuple[str, str]]], Sequence[Mapping[str, Owner]] | None]


class GroupPods:
    """Shares lists among pod groups. Make it only once each has had its turn. It lists nothing until it is asked."""

    def __init__(
        self,
        workloads: Iterable[Workload],
        list_pods: ListPods,
        monotonic: Callable[[], float],
        list_crowded: ListCrowded = lambda namespace, selectors: None,
    ) -> None:
        self._names: dict[str, list[str]] = {}
        for workload in workloads:
            if is_label_value(workload.name):
                self._names.setdefault(workload.namespace, []).append(workload.name)
        self._list_pods, self._list_crowded, self._monotonic = list_pods, list_crowded, monotonic
        # Each namespace has its own lock, so that a slow list holds up no other.
        self._locks: dict[str, threading.Lock] = {}
        self._answers: dict[str, tuple[float, Listing]] = {}

    def of(self, workload: Workload) -> Listing:
        """Returns a listing with every live pod of the Workload's group, and every pod that is labelled as a member."""
        namespace = workload.namespace
        with self._locks.setdefault(namespace, threading.Lock()):
            answered_at, listing = self._answers.get(namespace, (0.0, None))
            if listing is None or self._monotonic() - answered_at > SHARED_FOR:
                listing = self._list_by_label(namespace)
                self._answers[namespace] = self._monotonic(), listing
            if not (listing.complete or (namespace, workload.name) in listing.pod_groups):
                # The group's pods are gone, or they lack the label.
                listing = Listing(self._list_pods(namespace, "", ""), complete=True)
                self._answers[namespace] = self._monotonic(), listing
            return listing

    def _list_by_label(self, namespace: str) -> Listing:
        names = self._names.get(namespace)
        if not names:
            return Listing()
        selector = f"{GROUP_NAME}={names[0]}" if len(names) == 1 else f"{GROUP_NAME} in ({','.join(names)})"
        # One group by itself is no backlog, and is not worth a wait for the server's cache.
        if len(names) > 1 and (cached := self._list_crowded(namespace, [(selector, ""), _UNLABELLED])):
            labelled, unlabelled = cached
        else:
            labelled = self._list_pods(namespace, selector, "")
            unlabelled = self._list_pods(namespace, *_UNLABELLED) if labelled else {}
        return Listing({**labelled, **unlabelled}) if labelled else Listing()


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
        # If a kind moves to another version meanwhile, its reads fail, and its Workloads wait for the next sweep.
        self._owner_query = cache(self._queries.owners)
        self._reads_namespaces = policy.reads_namespaces
        # A label that puts a hold on must count from the very next delete.
        holds_by_label = any(hold.match.namespace_selector.terms for hold in policy.holds)
        self._namespace_max_age = 0.0 if holds_by_label else NAMESPACE_MAX_AGE
        # Workers read this cache without its lock.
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
        if needs_every_pod(workload, partial) and not partial.listing(POD, namespace).complete:
            # Of pods that own nothing, only the live ones matter.
            owners[POD, namespace] = Listing(
                self._list_pods(namespace, "", "" if owned_by_pods else LIVE), complete=True
            )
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
        query = self._owner_query(kind, workload.namespace)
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
        return listing if listing.complete else self._owners(POD, workload, listing.found)

    def _list_pods(self, namespace: str, labels: str, fields: str) -> Mapping[str, Owner]:
        return self._lists.read(self._queries.owners(POD, namespace, labels, fields))

    def _list_crowded(self, namespace: str, selectors: Sequence[tuple[str, str]]) -> list[Mapping[str, Owner]] | None:
        return self._crowded.read(*(self._queries.owners(POD, namespace, *each) for each in selectors))
