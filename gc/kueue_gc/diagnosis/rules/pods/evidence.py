"""Defines what is kept of pods and Events, and works out which of them belong to a Workload.

Kueue names the Workload in an annotation on each pod, but older versions do so only with topology-aware scheduling.
So a pod and a Workload each have several links, which are UIDs or have the form KIND/NAME, and one in common is enough.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from kueue_gc.core.records import JOB, POD, WORKLOAD, Kind, OwnerRef, Workload

# These kinds own their pods through other objects, and put their own name in a label on each pod.
NAME_LABELS = {
    "JobSet": "jobset.sigs.k8s.io/jobset-name",
    "TrainJob": "jobset.sigs.k8s.io/jobset-name",
    "MPIJob": "training.kubeflow.org/job-name",
    "SparkApplication": "sparkoperator.k8s.io/app-name",
    "AppWrapper": "workload.codeflare.dev/appwrapper",
}
_OWN_THEIR_PODS = (JOB.name, POD.name, "TFJob", "PyTorchJob", "PaddleJob", "XGBoostJob", "JAXJob", "RayCluster")
# No job's operator makes these in the job's name, so a name like the job's shows nothing about them.
_NEVER_CHILDREN = (POD.name, WORKLOAD.name, "Deployment", "ReplicaSet", "DaemonSet", "CronJob")
_MOST_EVENTS = 3  # This many are kept about one object, each with another reason.
PULLING = "Pulling"  # This is the only Event that is kept although it is no Warning.


class Exit(Struct, frozen=True, gc=False):
    """Describes how one run of a container ended."""

    code: int
    reason: str
    started_at: float | None
    ended_at: float | None


class Container(Struct, frozen=True, gc=False):
    name: str
    is_init: bool
    ready: bool
    restarts: int
    waiting_reason: str
    waiting_message: str
    running_since: float | None
    has_exited: bool
    last_exit: Exit | None  # This is the current run's end if it has exited, and otherwise the previous run's.


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    links: tuple[str, ...] = ()  # A pod belongs to each Workload that has one of these among its own links.
    phase: str = ""
    ready: bool = False
    created_at: float = 0.0
    changed_at: float = 0.0  # This is when it was last scheduled, initialised, or changed its readiness.
    deleted_at: float | None = None
    node: str = ""
    reason: str = ""  # The kubelet sets this and the message if it rejects or evicts the pod.
    message: str = ""
    unschedulable: str | None = None  # This holds the scheduler's message.
    gates: tuple[str, ...] = ()
    may_wait_for_volume: bool = False  # It has a volume that could fail to mount, and no sandbox yet.
    containers: tuple[Container, ...] = ()  # Containers that are ready and have never restarted are left out.

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_live(self) -> bool:
        return not self.has_ended and not self.deleted_at

    @property
    def reason_in_words(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))


class Event(Struct, frozen=True, gc=False):
    uid: str
    namespace: str = ""
    about_kind: Kind = POD
    about_name: str = ""
    about_uid: str = ""
    reason: str = ""
    message: str = ""
    first_at: float = 0.0
    last_at: float = 0.0

    @property
    def is_warning(self) -> bool:
        return self.reason != PULLING

    @property
    def in_words(self) -> str:
        return f"{self.about_kind.name} {self.about_name} has the Event {self.reason}: {self.message}"


class PodsSeen(Struct, frozen=True):
    """Holds what could be read of one Workload's pods. `not_seen` says why a part is None. Events are newest first."""

    pods: Sequence[Pod] | None = None
    events: Mapping[str, Sequence[Event]] | None = None  # The key is a pod's UID.
    owner_events: Sequence[Event] = ()  # These are the Warnings about its owner, and about what that made.
    not_seen: tuple[str, ...] = ()


def link(kind: str, name: str) -> str:
    return f"{kind}/{name}"


def workload_links(workload: Workload) -> set[str]:
    by_name = (link(ref.kind.name, ref.name) for ref in workload.owners if ref.kind.name in NAME_LABELS)
    return {link(WORKLOAD.name, workload.name), *(ref.uid for ref in workload.owners), *by_name}


def pods_are_traceable(workload: Workload) -> bool:
    """Says whether its pods would be recognised even without Kueue's annotation, so that finding none is evidence."""
    return workload.pod_group or any(ref.kind.name in (*NAME_LABELS, *_OWN_THEIR_PODS) for ref in workload.owners)


class NamespaceEvidence:
    """Finds each Workload's pods and Events among those of one namespace. A part is None if it could not be read."""

    def __init__(self, pods: Iterable[Pod] | None, events: Iterable[Event] | None, owners: Iterable[OwnerRef]) -> None:
        """`owners` are those of all the namespace's Workloads, so that no job is given the Events of another."""
        self._has_pods, self._has_events = pods is not None, events is not None
        self._pods: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in pods or ():
            for each in pod.links:
                self._pods[each].append(pod)
        self._events: dict[str, list[Event]] = {}
        for event in sorted(events or (), key=lambda each: (-each.last_at, each.is_warning)):
            kept = self._events.setdefault(event.about_uid, [])
            if len(kept) < _MOST_EVENTS and all(each.reason != event.reason for each in kept):
                kept.append(event)
        self._children = self._find_children(list(owners)) if self._events else {}

    def _find_children(self, owners: Sequence[OwnerRef]) -> Mapping[str, list[str]]:
        """A JobSet's Jobs and a RayJob's RayCluster have its name in front of theirs. The longest such name counts."""
        uids, parents = {ref.uid for ref in owners}, {ref.name for ref in owners if ref.kind not in (JOB, POD)}
        children: defaultdict[str, list[str]] = defaultdict(list)
        for uid, (event, *_) in self._events.items():
            if uid not in uids and event.about_kind.name not in _NEVER_CHILDREN:
                name = event.about_name
                while name and name not in parents:
                    name = name.rpartition("-")[0]
                children[name].append(uid)
        return children

    def warnings_about(self, uid: str) -> list[Event]:
        return [each for each in self._events.get(uid, ()) if each.is_warning]

    def of(self, workload: Workload, not_seen: tuple[str, ...] = ()) -> PodsSeen:
        found = {pod.uid: pod for each in workload_links(workload) for pod in self._pods.get(each, ())}
        pods = sorted(found.values(), key=lambda pod: pod.name)
        owners = [ref for ref in workload.owners if ref.kind != POD]
        children = (uid for ref in owners if ref.kind != JOB for uid in self._children.get(ref.name, ()))
        makers = {*(ref.uid for ref in owners), *children, *(each for pod in pods for each in pod.links)} - found.keys()
        admitted_at = workload.admitted_at or 0  # An earlier Event is about an earlier admission, or about its wait.
        of_makers = (event for uid in makers for event in self.warnings_about(uid) if event.last_at >= admitted_at)
        of_pods = {
            uid: [each for each in self._events[uid] if each.last_at >= admitted_at]
            for uid in found
            if uid in self._events
        }
        return PodsSeen(
            pods if self._has_pods else None,
            of_pods if self._has_events else None,
            sorted(of_makers, key=lambda each: (-each.last_at, each.uid))[:_MOST_EVENTS],
            not_seen,
        )
