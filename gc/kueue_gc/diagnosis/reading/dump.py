"""Answers from files that someone saved with kubectl.

A dump may simply leave a kind out. So where it has no object of a kind, that kind is unknown, and never gone.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.decode.owner import OwnerDecoder
from kueue_gc.cluster.decode.progress import QUEUE_NAME
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import KUEUE_GROUP, POD, Kind, Owner, Workload
from kueue_gc.diagnosis.reading import decode_queues
from kueue_gc.diagnosis.reading.decode_pods import decode_event, decode_pod
from kueue_gc.diagnosis.reading.source import NamedJob, SnapshotSource, decode_named_job, queued
from kueue_gc.diagnosis.rules.next_steps import ADMISSION_CHECK, CLUSTER_QUEUE, LOCAL_QUEUE
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob
from kueue_gc.diagnosis.rules.pods.evidence import Event, Pod
from kueue_gc.diagnosis.rules.queue_findings import KUEUE_LEASE, LEASE_GRACE
from kueue_gc.diagnosis.rules.snapshot import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ProvisioningApi,
    QueuedJob,
)

T = TypeVar("T")

# The queues are saved first, so that a status cannot count a Workload that came too late to be saved.
SAVE_COMMAND = (
    "kubectl get clusterqueues,cohorts,admissionchecks,workloads,localqueues,jobs,pods,events,namespaces,leases "
    "-A -o json > dump.json"
)
_COHORT = Kind(KUEUE_GROUP, "Cohort")
_LEASE = Kind("coordination.k8s.io", "Lease")
_EVENTS = (Kind("", "Event"), Kind("events.k8s.io", "Event"))


class DumpSource(SnapshotSource):
    """A pipe can be read only once. So the dump's reader calls `add` for each object, and then `finish`."""

    def __init__(self, policy: Policy, at: float | None, job_name: str | None = None) -> None:
        """`job_name` is the name that `named_jobs` will be asked about."""
        self.policy, self._at, self._job_name = policy.for_audit(), at, job_name
        self._cluster_queues: dict[str, ClusterQueue] = {}
        self._cohorts: dict[str, Cohort] = {}
        self._local_queues: dict[tuple[str, str], LocalQueue] = {}
        self._checks: dict[str, AdmissionCheck] = {}
        self._leases: dict[str, float] = {}  # This maps a namespace to when Kueue's Lease there expires.
        self._last_renewal = 0.0  # This is the latest renewal of any Lease, Kueue's or not.
        self._jobs: defaultdict[Kind, dict[str, Owner]] = defaultdict(dict)
        self._named: dict[str, NamedJob] = {}
        self._pods: dict[str, dict[str, Pod]] = {}  # Pods and Events are kept by namespace.
        self._events: dict[str, list[Event]] = {}
        self._damage: str | None = None

    def add(self, kind: Kind, name: str, raw: msgspec.Raw) -> None:
        if kind in self.policy.owner_rules:
            with suppress(msgspec.DecodeError, RecursionError):  # The inventory warns of an owner that is odd.
                self._add_job(kind, name, raw)
        if kind == POD and (pod := decode_pod(raw)):
            self._pods.setdefault(pod.namespace, {})[pod.uid] = pod
        elif kind in _EVENTS and (event := decode_event(raw)):
            self._events.setdefault(event.namespace, []).extend([event] if event.uid else [])
        try:
            self._add_queue(kind, name, raw)
        except msgspec.ValidationError as error:
            self._damage = self._damage or f"{kind.name} {name} in the dump cannot be read ({error})"

    def _add_job(self, kind: Kind, name: str, raw: msgspec.Raw) -> None:
        if name == self._job_name:
            job = decode_named_job(self.policy, kind, raw)
            self._named[job.uid] = job
        if QUEUE_NAME.encode() in bytes(raw):
            owner = OwnerDecoder.under(self.policy, kind)(raw)
            self._jobs[kind].pop(owner.uid, None)  # Of an object that is given twice, the later copy counts.
            if owner.progress.submission:
                self._jobs[kind][owner.uid] = owner

    def _add_queue(self, kind: Kind, name: str, raw: msgspec.Raw) -> None:
        if kind == CLUSTER_QUEUE:
            self._cluster_queues[name] = decode_queues.decode_cluster_queue(raw)
        elif kind == _COHORT:
            self._cohorts[name] = decode_queues.decode_cohort(raw)
        elif kind == LOCAL_QUEUE:
            queue = decode_queues.decode_local_queue(raw)
            self._local_queues[queue.namespace, name] = queue
        elif kind == ADMISSION_CHECK:
            self._checks[name] = decode_queues.decode_admission_check(raw)
        elif kind == _LEASE:
            lease = msgspec.json.decode(raw, type=decode_queues.Lease)
            self._last_renewal = max(self._last_renewal, lease.renewed_at or 0)
            if name == KUEUE_LEASE:
                self._leases[lease.metadata.namespace] = lease.expires_at

    def finish(self, name: str | None, inventory: Inventory, for_plan: Inventory | None = None) -> None:
        """`inventory` is the one under `self.policy`, and `for_plan` the one that `inventory()` will be asked for."""
        self.name, self._inventory, self._for_plan = name, inventory, for_plan or inventory
        self._now = time.time() if self._at is None else self._at
        self.kueue_seen_in = min(self._leases, default=None)
        # Workloads and LocalQueues are saved together, so either shows that a namespace's Workloads were asked for.
        self._with_workloads = {each.namespace for each in inventory.workloads}
        self._with_workloads |= {namespace for namespace, _ in self._local_queues if inventory.workloads}
        self.warnings = ["ages count up to now; give --at the time when the dump was saved"] * (self._at is None)

    def refuse_unless_auditable(self) -> None:
        if self._damage:
            raise ConfigError(f"{self._damage}.\nSave a dump with: {SAVE_COMMAND}")
        if not self._cluster_queues:
            raise ConfigError(
                f"the dump has no ClusterQueues, so there is nothing to audit.\nSave one with: {SAVE_COMMAND}"
            )

    def _unless_lacking(self, found: T, kinds: str) -> T:
        if self._damage or not found:
            raise ClusterError(self._damage or f"the dump has no {kinds}; save them with: {SAVE_COMMAND}")
        return found

    def now(self) -> float:
        return self._now

    def inventory(self, policy: Policy) -> Inventory:
        return self._for_plan

    def workloads(self, namespaces: Collection[str]) -> Collection[Workload]:
        if not self._inventory.workloads and any(
            each.pending or each.admitted for each in self._cluster_queues.values()
        ):
            return self._unless_lacking((), "Workloads")
        return self._inventory.workloads

    def owners(self, workloads: Sequence[Workload], namespace: str) -> Inventory:
        return self._inventory

    def queued_jobs(self, kind: Kind, namespace: str, owns_workloads: bool) -> Iterable[QueuedJob]:
        jobs = [each for each in queued(kind, self._jobs[kind].values()) if namespace in ("", each.owner.namespace)]
        yield from (each for each in jobs if each.owner.namespace in self._with_workloads)
        if unknown := {each.owner.namespace for each in jobs} - self._with_workloads:
            raise ClusterError(f"the dump has no Workloads in {min(unknown)}")

    def named_jobs(self, namespace: str, name: str) -> Sequence[NamedJob]:
        return [each for each in self._named.values() if each.key == f"{namespace}/{name}"]

    def cluster_queues(self) -> Mapping[str, ClusterQueue]:
        return self._unless_lacking(self._cluster_queues, "ClusterQueues")

    def cluster_queue(self, name: str) -> ClusterQueue | None:
        return self.cluster_queues().get(name)

    def local_queues(self, namespace: str) -> Mapping[tuple[str, str], LocalQueue]:
        return self._unless_lacking(self._local_queues, "LocalQueues")

    def cohorts(self) -> Mapping[str, Cohort] | None:
        return self._cohorts or None  # A cohort needs no Cohort object, so most dumps that lack them miss nothing.

    def checks(self) -> Sequence[AdmissionCheck]:
        checks, are_used = list(self._checks.values()), any(each.checks for each in self._cluster_queues.values())
        return self._unless_lacking(checks, "AdmissionChecks") if are_used else checks

    def provisioning_api(self) -> ProvisioningApi:
        raise ClusterError("a dump does not say which APIs are served")

    def kueue_leads_until(self, namespace: str) -> float | None:
        """Without the dump's time, a Lease counts as expired only if something later in the dump shows that it had."""
        until = self._leases.get(namespace, math.inf)
        if self._at is not None or until == math.inf:
            return until
        latest = max([self._last_renewal, *(each.changed_at for each in self._inventory.workloads)])
        return until if latest - until > LEASE_GRACE else None

    def unsettled(self, queues: Sequence[ClusterQueue]) -> frozenset[str]:
        """A queue that no LocalQueue leads to was saved without the namespaces that use it."""
        return frozenset(self._cluster_queues.keys() - {each.cluster_queue for each in self._local_queues.values()})

    def pods(self, namespace: str, jobs: Sequence[AdmittedJob]) -> Sequence[Pod]:
        return list(_in(self._pods, namespace).values())

    def warning_events(self, namespace: str) -> Sequence[Event]:
        return [each for each in _in(self._events, namespace) if each.is_warning]

    def pulling_events(self, namespace: str) -> Sequence[Event]:
        return [each for each in _in(self._events, namespace) if not each.is_warning]


def _in(by_namespace: Mapping[str, T], namespace: str) -> T:
    if namespace not in by_namespace:
        raise ClusterError("the dump has none")
    return by_namespace[namespace]
