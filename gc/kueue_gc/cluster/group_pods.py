"""This module lists the pods of the groups that are about to be deleted.

Only a list can show that no live pod has joined a group, and the API server scans the whole namespace for each. So
groups that have all had their turn share their lists, for as long as the answer is fresh.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from kueue_gc.cluster.decode_owner import GROUP_NAME
from kueue_gc.cluster.queries import MANAGED
from kueue_gc.core.inventory import Listing
from kueue_gc.core.records import Owner, Workload
from kueue_gc.core.selectors import is_label_value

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
        # Each namespace has its own lock, so that a slow list holds up no other. The GIL makes `setdefault` atomic.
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
            if not (listing.whole or (namespace, workload.name) in listing.pod_groups):
                # The group's pods are gone, or they lack the label.
                listing = Listing(self._list_pods(namespace, "", ""), whole=True)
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
