"""Reads the pods and Events of a few admitted Workloads, one namespace at a time, within a cap on requests.

These are plain lists. They never go through the daemon's source, which would go on to watch them.
"""

from collections import defaultdict
from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import replace

import msgspec

from kueue_gc.api.client import Client
from kueue_gc.api.errors import ApiError, ClusterError, StoppedError
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query, R
from kueue_gc.api.resources import PODS, Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.decode_owner import CONTROLLER_UID
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.records import Workload
from kueue_gc.diagnosis.pod_decoder import decode_event, decode_pod
from kueue_gc.diagnosis.queue_reader import read_admission_checks
from kueue_gc.diagnosis.rules.pod_diagnosis import AdmittedJob, needs_events
from kueue_gc.diagnosis.rules.pod_links import PodIndex, owner_uids, workload_links
from kueue_gc.diagnosis.rules.pods import PULLING, VOLUME_FAILURES, Pod, PodEvent, PodsSeen
from kueue_gc.diagnosis.rules.queues import QueueSnapshot

EVENTS = Resource("", "v1", "events")
MOST_REQUESTS = 100
_MOST_JOBS_IN_A_SELECTOR = 50

# A list keeps its records by UID, so all the objects that are of no use collapse into one of these.
_OTHER_POD = Pod("", "", "")
_OTHER_EVENT = PodEvent("")


class _CapReachedError(ClusterError):
    def __init__(self) -> None:
        super().__init__(f"over the cap of {MOST_REQUESTS} requests")


def read_one_admitted(cluster: Cluster, workload: Workload, inventory: Inventory) -> QueueSnapshot:
    """Reads what `explain` needs for an admitted Workload. Its AdmissionChecks show whether MultiKueue runs it."""
    checks = None
    if workload.progress and workload.progress.checks:
        with suppress(ApiError):  # A tenant may not read them, and the diagnosis allows for that.
            checks = read_admission_checks(cluster)
    snapshot = QueueSnapshot(unfinished=list(inventory.workloads), owners=inventory, checks=checks)
    return with_pods(cluster.client, snapshot, [workload])


def with_pods(client: Client, snapshot: QueueSnapshot, workloads: Iterable[Workload]) -> QueueSnapshot:
    """Returns the snapshot with these Workloads' pods. The namespace with the oldest admission is read first."""
    by_namespace: defaultdict[str, list[AdmittedJob]] = defaultdict(list)
    for workload in sorted(workloads, key=lambda each: (each.admitted_at or 0, each.key)):
        by_namespace[workload.namespace].append(AdmittedJob(workload, snapshot, client.clock.now()))
    if not by_namespace:
        return snapshot
    reader = _Reader(client, owner_uids(snapshot))
    pods = {uid: seen for name, jobs in by_namespace.items() for uid, seen in reader.read(name, jobs).items()}
    return replace(snapshot, pods=pods)


class _Reader:
    def __init__(self, client: Client, owners: Set[str]) -> None:
        self._lists = Lists(client.without_retries(), self._count_page)
        self._owner_uids = owners
        self._requests = 0
        self._outage: ClusterError | None = None

    def read(self, namespace: str, jobs: list[AdmittedJob]) -> dict[str, PodsSeen]:
        workloads = [job.workload for job in jobs]
        try:
            pods = self._pods(namespace, jobs)
        except ClusterError as error:
            return dict.fromkeys((each.uid for each in workloads), PodsSeen(not_seen=(_gap("pods", error),)))
        index, gaps = PodIndex(pods, (), self._owner_uids), tuple[str, ...]()
        if any(needs_events(each, index.seen(each)) for each in workloads):
            try:
                events: list[PodEvent] | None = self._events(namespace)
            except ClusterError as error:
                events, gaps = None, (_gap("Events", error),)
            index = PodIndex(pods, events, self._owner_uids)
        return {each.uid: index.seen(each, gaps) for each in workloads}

    def _pods(self, namespace: str, jobs: list[AdmittedJob]) -> list[Pod]:
        """A few Jobs' pods are asked for by label. Other kinds share no label, so their namespace is listed."""
        links = {each for job in jobs for each in workload_links(job.workload)}

        def decode(raw: msgspec.Raw) -> Pod:
            pod = decode_pod(raw)
            return pod if pod and not links.isdisjoint(pod.links) else _OTHER_POD

        counts = [job.job_count for job in jobs]
        if all(counts) and len(jobs) <= _MOST_JOBS_IN_A_SELECTOR:
            labels = f"{CONTROLLER_UID[0]} in ({','.join(job.workload.owners[0].uid for job in jobs)})"
            pods = self._list(Query(PODS, decode, namespace, labels, "status.phase!=Succeeded"))
            # The pods of a Job with a manual selector lack that label.
            found = {each for pod in pods for each in pod.links}
            active = (job for job, count in zip(jobs, counts, strict=True) if count and count.active)
            if all(job.workload.owners[0].uid in found for job in active):
                return pods
        return self._list(Query(PODS, decode, namespace))

    def _events(self, namespace: str) -> list[PodEvent]:
        def read(fields: str) -> list[PodEvent]:
            return self._list(Query(EVENTS, lambda raw: decode_event(raw) or _OTHER_EVENT, namespace, fields=fields))

        events = read("type=Warning")
        # A pod that has begun to pull its image has mounted its volumes after all.
        return events + read(f"reason={PULLING}") if any(each.reason in VOLUME_FAILURES for each in events) else events

    def _list(self, query: Query[R]) -> list[R]:
        if self._outage:
            raise self._outage
        self._count_request()
        try:
            return [each for each in self._lists.read(query).values() if each.uid]
        except ClusterError as error:
            if not error.is_refusal:
                self._outage = error  # Waiting for a time-out in every namespace would hold up the whole audit.
            raise

    def _count_page(self, resource: Resource, count: int, total: int | None) -> None:
        if total != count:  # Another page is about to be asked for.
            self._count_request()

    def _count_request(self) -> None:
        if self._requests >= MOST_REQUESTS:
            raise _CapReachedError
        self._requests += 1


def _gap(what: str, error: ClusterError) -> str:
    if isinstance(error, StoppedError):
        raise error
    return f"its {what} ({'forbidden' if error.is_forbidden else error})"
