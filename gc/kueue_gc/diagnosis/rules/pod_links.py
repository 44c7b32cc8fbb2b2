"""Works out which pods and Events belong to a Workload.

Kueue names the Workload in an annotation on each pod, but older versions do so only with topology-aware scheduling.
So a pod and a Workload each have several links, which are UIDs or have the form KIND/NAME, and one in common is enough.
"""

from collections import defaultdict
from collections.abc import Iterable, Set

from kueue_gc.core.records import JOB, POD, WORKLOAD, Workload
from kueue_gc.diagnosis.rules.pods import CREATE_FAILURES, Pod, PodEvent, PodsSeen
from kueue_gc.diagnosis.rules.queues import QueueSnapshot

# These kinds own their pods through other objects, and put their own name in a label on each pod.
NAME_LABELS = {
    "JobSet": "jobset.sigs.k8s.io/jobset-name",
    "TrainJob": "jobset.sigs.k8s.io/jobset-name",
    "MPIJob": "training.kubeflow.org/job-name",
    "SparkApplication": "sparkoperator.k8s.io/app-name",
    "AppWrapper": "workload.codeflare.dev/appwrapper",
}
_OWN_THEIR_PODS = (JOB.name, POD.name, "TFJob", "PyTorchJob", "PaddleJob", "XGBoostJob", "JAXJob", "RayCluster")


def link(kind: str, name: str) -> str:
    return f"{kind}/{name}"


def workload_links(workload: Workload) -> set[str]:
    by_name = (link(ref.kind.name, ref.name) for ref in workload.owners if ref.kind.name in NAME_LABELS)
    return {link(WORKLOAD.name, workload.name), *(ref.uid for ref in workload.owners), *by_name}


def owner_uids(snapshot: QueueSnapshot) -> set[str]:
    return {ref.uid for workload in (*(snapshot.unfinished or ()), *snapshot.finished) for ref in workload.owners}


def pods_are_traceable(workload: Workload) -> bool:
    """Says whether its pods would be recognised even without Kueue's annotation, so that finding none is evidence."""
    return workload.pod_group or any(ref.kind.name in (*NAME_LABELS, *_OWN_THEIR_PODS) for ref in workload.owners)


class PodIndex:
    """Finds a Workload's pods and Events among many. `events` is None if the Events could not be read."""

    def __init__(self, pods: Iterable[Pod], events: Iterable[PodEvent] | None, owner_uids: Set[str]) -> None:
        """`owner_uids` holds the owners of every Workload, none of which can be another Workload's child."""
        self._pods: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in pods:
            for each in pod.links:
                self._pods[pod.namespace, each].append(pod)
        self._has_events = events is not None
        self._latest: dict[str, PodEvent] = {}
        self._failures_of_children: defaultdict[str, list[PodEvent]] = defaultdict(list)
        for event in sorted(events or (), key=lambda each: each.last_at):
            self._latest[event.about_uid] = event
            if event.reason in CREATE_FAILURES and event.about_uid not in owner_uids:
                self._failures_of_children[event.namespace].append(event)

    def seen(self, workload: Workload, not_seen: tuple[str, ...] = ()) -> PodsSeen:
        found = (pod for each in workload_links(workload) for pod in self._pods.get((workload.namespace, each), ()))
        pods = sorted({pod.uid: pod for pod in found}.values(), key=lambda pod: pod.name)
        events = {pod.uid: self._latest[pod.uid] for pod in pods if pod.uid in self._latest}
        return PodsSeen(pods, events if self._has_events else None, self._create_failure(workload), not_seen)

    def _create_failure(self, workload: Workload) -> PodEvent | None:
        """A JobSet's pods are created by its Jobs, which only their names tie to it. Other kinds are alike."""
        own = [self._latest[ref.uid] for ref in workload.owners if ref.uid in self._latest]
        parents = [ref.name for ref in workload.owners if ref.kind not in (JOB, POD)]
        of_children = (
            event
            for name in parents
            for event in self._failures_of_children.get(workload.namespace, ())
            if f"{event.about_name}-".startswith(f"{name}-")
        )
        failures = (each for each in (*own, *of_children) if each.reason in CREATE_FAILURES)
        return max(failures, key=lambda each: each.last_at, default=None)
