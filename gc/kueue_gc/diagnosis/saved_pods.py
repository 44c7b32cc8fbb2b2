"""Collects the pods and Events of a dump."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec

from kueue_gc.core.records import POD, Kind, Workload
from kueue_gc.diagnosis.pod_decoder import decode_event, decode_pod
from kueue_gc.diagnosis.rules.pod_diagnosis import needs_events
from kueue_gc.diagnosis.rules.pod_links import PodIndex, owner_uids
from kueue_gc.diagnosis.rules.pods import Pod, PodEvent, PodsSeen
from kueue_gc.diagnosis.rules.queues import QueueSnapshot

_EVENT_KINDS = (Kind("", "Event"), Kind("events.k8s.io", "Event"))


@dataclass
class SavedPods:
    """A dump with no pod at all, or with no Event at all, is taken to have been saved without them."""

    pods: dict[str, Pod] = field(default_factory=dict)
    events: list[PodEvent] = field(default_factory=list)
    has_events: bool = False

    def add(self, kind: Kind, raw: msgspec.Raw) -> None:
        if kind == POD and (pod := decode_pod(raw)):
            self.pods[pod.uid] = pod
        elif kind in _EVENT_KINDS:
            self.has_events = True
            self.events += filter(None, [decode_event(raw)])

    def into(self, snapshot: QueueSnapshot, workloads: Iterable[Workload]) -> QueueSnapshot:
        """Returns the snapshot with what the dump has for each of these Workloads."""
        index = PodIndex(self.pods.values(), self.events if self.has_events else None, owner_uids(snapshot))

        def of_one(workload: Workload) -> PodsSeen:
            seen = index.seen(workload)
            if not self.pods:
                return msgspec.structs.replace(seen, pods=None, not_seen=("its pods (the dump has none)",))
            if not self.has_events and needs_events(workload, seen):
                return msgspec.structs.replace(seen, not_seen=("its Events (the dump has none)",))
            return seen

        return replace(snapshot, pods={each.uid: of_one(each) for each in workloads})
