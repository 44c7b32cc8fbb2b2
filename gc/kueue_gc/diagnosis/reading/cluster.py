"""Answers from the API server. In the daemon, Workloads, jobs and queues come from watches, shared with the sweep.

Of pods, only the Pending ones with a queue name are always read, for `no-workload`. Other pods and Events are read
only in the namespaces of jobs that seem stuck, and never by a watch.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import msgspec

from kueue_gc.api import lists
from kueue_gc.api.access import is_allowed
from kueue_gc.api.client import Client, Request
from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.api.lists import Lists, get_record
from kueue_gc.api.query import Query, R
from kueue_gc.api.resources import PODS, Resource, Target
from kueue_gc.api.wire import Wire
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.decode.owner import CONTROLLER_UID
from kueue_gc.cluster.decode.progress import QUEUE_NAME
from kueue_gc.cluster.inventory import gather
from kueue_gc.cluster.queries import Queries
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_GROUP, POD, WORKLOAD, Kind, Owner, Workload
from kueue_gc.diagnosis.reading.decode_pods import decode_event, decode_pod
from kueue_gc.diagnosis.reading.queues import (
    kueue_leads_until,
    read_admission_checks,
    read_cluster_queue,
    read_cluster_queues,
    read_cohorts,
    read_local_queues,
    read_provisioning_api,
)
from kueue_gc.diagnosis.reading.source import NamedJob, SnapshotSource, decode_named_job, queued
from kueue_gc.diagnosis.rules.next_steps import Right
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob
from kueue_gc.diagnosis.rules.pods.evidence import PULLING, Event, Pod, workload_links
from kueue_gc.diagnosis.rules.snapshot import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ProvisioningApi,
    QueuedJob,
)

EVENTS = Resource("", "v1", "events")
MOST_REQUESTS = 100  # One snapshot makes at most this many requests for pods and Events.
_MOST_JOBS_IN_A_SELECTOR = 50
_STATUS_LAG = 3.0  # Kueue writes a queue's status about a second after a Workload has gone.
_VISIBILITY_VERSIONS = ("v1beta2", "v1beta1")
_PAGE = 1000
_MOST_PAGES = 20

# A list keeps its records by UID, so all the objects that are of no use collapse into one of these.
_OTHER_POD = Pod("", "", "")
_OTHER_EVENT = Event("")


class ClusterSource(SnapshotSource):
    """Serves one snapshot. With `at`, it judges the cluster as it is now, as if it still were so then."""

    def __init__(self, cluster: Cluster, policy: Policy, name: str | None = None, at: float | None = None) -> None:
        self.name, self.policy, self._at = name, policy.for_audit(), at
        self._afresh, self._cluster = cluster, replace(cluster, source=_ReadOnce(cluster.source))
        self._client, self._queries = cluster.client, Queries(cluster.discovery, self.policy)
        self._capped = _CappedLists(cluster.client)

    def now(self) -> float:
        return self._client.clock.now() if self._at is None else self._at

    def inventory(self, policy: Policy) -> Inventory:
        return gather(self._cluster, policy)[0]

    def workloads(self, namespaces: Collection[str]) -> Collection[Workload]:
        def read(resource: Resource) -> list[Workload]:
            found = (self._cluster.source.read(self._queries.workloads(resource, each)) for each in namespaces)
            return [workload for each in found for workload in each.values()]

        return self._cluster.discovery.read_kueue(WORKLOAD.name, read)

    def owners(self, workloads: Sequence[Workload], namespace: str) -> Inventory:
        source = _WithWorkloads(self._cluster.source, {each.uid: each for each in workloads})
        scope = replace(self.policy.scope, only=(namespace,) if namespace else ())
        return gather(replace(self._cluster, source=source), replace(self.policy, scope=scope))[0]

    def queued_jobs(self, kind: Kind, namespace: str, owns_workloads: bool) -> Iterable[QueuedJob]:
        if kind != POD and not self._cluster.discovery.serves(kind):
            return ()
        query = self._queries.owners(kind, namespace)
        # A kind that owns Workloads is watched in full already, and a second watch would keep each finished job twice.
        if kind == POD or query.metadata_only or not owns_workloads:
            pending = "status.phase=Pending" if kind == POD else ""
            query = replace(
                query, decode=_ByLabel(query.decode), labels=QUEUE_NAME, fields=pending, metadata_only=False
            )
        return queued(kind, self._cluster.source.read(query).values())

    def named_jobs(self, namespace: str, name: str) -> Sequence[NamedJob]:
        found = []
        for kind in self.policy.owner_rules:
            try:
                if self._cluster.discovery.serves(kind):
                    query = Query(
                        self._cluster.discovery.resource(kind), partial(decode_named_job, self.policy, kind), namespace
                    )
                    found.append(get_record(self._client.without_retries(), query, name))
            except ClusterError as error:
                if isinstance(error, StoppedError) or error.is_unreachable:
                    raise
        return [each for each in found if each]

    def cluster_queues(self) -> Mapping[str, ClusterQueue]:
        return read_cluster_queues(self._cluster)

    def cluster_queue(self, name: str) -> ClusterQueue | None:
        return read_cluster_queue(self._cluster, name)

    def local_queues(self, namespace: str) -> Mapping[tuple[str, str], LocalQueue]:
        return read_local_queues(self._cluster, namespace)

    def cohorts(self) -> Mapping[str, Cohort]:
        return read_cohorts(self._cluster)

    def checks(self) -> Sequence[AdmissionCheck]:
        return read_admission_checks(self._cluster)

    def provisioning_api(self) -> ProvisioningApi:
        return read_provisioning_api(self._cluster)

    def kueue_leads_until(self, namespace: str) -> float:
        """A Kueue that leads now is taken to lead at `at` too."""
        until = kueue_leads_until(replace(self._cluster, client=self._client.without_retries()), namespace)
        return until if self._at is None else until + self._at - self._client.clock.now()

    def unsettled(self, queues: Sequence[ClusterQueue]) -> frozenset[str]:
        """A Workload that was deleted leaves no trace, so only a second look tells a lag from a mismatch."""
        self._client.stop.wait(_STATUS_LAG)
        later = {name: (each.admitted, each.quotas) for name, each in read_cluster_queues(self._afresh).items()}
        return frozenset(each.name for each in queues if later.get(each.name) != (each.admitted, each.quotas))

    def pods(self, namespace: str, jobs: Sequence[AdmittedJob]) -> Sequence[Pod]:
        """A few Jobs' pods are asked for by label. Other kinds share no label, so their namespace is listed."""
        links = {each for job in jobs for each in workload_links(job.workload)}

        def decode(raw: msgspec.Raw) -> Pod:
            pod = decode_pod(raw)
            return pod if pod and not links.isdisjoint(pod.links) else _OTHER_POD

        counts = [job.job_count for job in jobs]
        if all(counts) and len(jobs) <= _MOST_JOBS_IN_A_SELECTOR:
            labels = f"{CONTROLLER_UID[0]} in ({','.join(job.workload.owners[0].uid for job in jobs)})"
            pods = self._capped.read(Query(PODS, decode, namespace, labels, "status.phase!=Succeeded"))
            # The pods of a Job with a manual selector lack that label.
            found = {each for pod in pods for each in pod.links}
            active = (job for job, count in zip(jobs, counts, strict=True) if count and count.active)
            if all(job.workload.owners[0].uid in found for job in active):
                return pods
        return self._capped.read(Query(PODS, decode, namespace))

    def warning_events(self, namespace: str) -> Sequence[Event]:
        return self._capped.read(Query(EVENTS, _decode_event, namespace, fields="type=Warning"))

    def pulling_events(self, namespace: str) -> Sequence[Event]:
        return self._capped.read(Query(EVENTS, _decode_event, namespace, fields=f"reason={PULLING}"))

    def position(self, workload: Workload) -> int | None:
        """Only Kueue's own memory holds this, and its visibility API serves it."""
        if workload.holds_quota or not workload.local_queue:
            return None
        for version in _VISIBILITY_VERSIONS:
            queue = Resource(f"visibility.{KUEUE_GROUP}", version, "localqueues").at(
                workload.namespace, workload.local_queue
            )
            try:
                return _find_position(self._client.without_retries(), queue, workload)
            except StoppedError:
                raise
            except ClusterError as error:
                if not error.is_not_found:
                    break
        return None

    def has_right(self, right: Right) -> bool:
        """If the API server does not say, the right is assumed, since a command that may fail is better than none."""
        try:
            resource = Resource(right.group, "", right.resource)
            return self._is_admin or is_allowed(
                self._client.without_retries(), right.verb, resource, right.namespace, right.name
            )
        except StoppedError:
            raise
        except ClusterError:
            return True

    @cached_property
    def _is_admin(self) -> bool:
        """Whoever sees every queue and Workload gets every command.

        An admin who runs `explain` in the daemon's pod does so with its account, and pastes the command elsewhere.
        """

        def list_one(resource: Resource) -> None:
            self._client.without_retries().read(Request("list", resource.at(), {"limit": "1"}), msgspec.Raw)

        try:
            for kind in ("ClusterQueue", "Workload"):
                self._cluster.discovery.read_kueue(kind, list_one)
        except ClusterError as error:
            if error.is_forbidden:
                return False
            raise
        return True


@dataclass(frozen=True)
class _ByLabel:
    """Decodes owners as the sweep does. History overhears only the sweep's own decoder, so it ignores these watches."""

    decode: Callable[[msgspec.Raw], Owner]

    def __call__(self, raw: msgspec.Raw) -> Owner:
        return self.decode(raw)


@dataclass(frozen=True)
class _ReadOnce:
    """Remembers each answer, so that no list is made twice and all the parts of a snapshot see the same objects."""

    source: lists.Source
    answers: dict[Query[Any], Mapping[str, Any]] = field(default_factory=dict)

    def read(self, query: Query[R]) -> Mapping[str, R]:
        if query not in self.answers:
            self.answers[query] = self.source.read(query)
        return self.answers[query]


@dataclass(frozen=True)
class _WithWorkloads:
    """Answers every query for Workloads with the given ones, and passes other queries on to the source."""

    source: lists.Source
    workloads: Mapping[str, Workload]

    def read(self, query: Query[R]) -> Mapping[str, R]:
        if (query.resource.group, query.resource.plural) == (KUEUE_GROUP, "workloads"):
            return cast(Mapping[str, R], self.workloads)
        return self.source.read(query)


class _CappedLists:
    """Makes plain lists, up to MOST_REQUESTS. They never go through the daemon's source, which would watch them."""

    def __init__(self, client: Client) -> None:
        self._lists = Lists(client.without_retries(), self._count_page)
        self._requests = 0
        self._outage: ClusterError | None = None

    def read(self, query: Query[R]) -> list[R]:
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
            raise ClusterError(f"over the cap of {MOST_REQUESTS} requests")
        self._requests += 1


def _decode_event(raw: msgspec.Raw) -> Event:
    return decode_event(raw) or _OTHER_EVENT


class _Metadata(Wire):
    name: str = ""


class _Pending(Wire):
    metadata: _Metadata
    position_in_cluster_queue: int = 0


class _Summary(Wire):
    items: list[_Pending] | None = None


def _find_position(client: Client, local_queue: Target, workload: Workload) -> int | None:
    target = Target(f"{local_queue.path}/pendingworkloads", f"the pending Workloads of {local_queue.description}")
    for page in range(_MOST_PAGES):
        query = {"offset": str(page * _PAGE), "limit": str(_PAGE)}
        items = client.read(Request("get", target, query), _Summary).items or []
        if found := next((each for each in items if each.metadata.name == workload.name), None):
            return found.position_in_cluster_queue
        if len(items) < _PAGE:
            break
    return None
