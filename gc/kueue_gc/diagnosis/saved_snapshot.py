"""Builds a QueueSnapshot from files that someone saved with kubectl."""

import math
from dataclasses import dataclass, field, replace

import msgspec

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.records import KUEUE_GROUP, Kind
from kueue_gc.diagnosis import queue_decoder as decode
from kueue_gc.diagnosis.rules.queue_findings import KUEUE_LEASE, LEASE_GRACE, lease_not_found
from kueue_gc.diagnosis.rules.queues import (
    PROVISIONING_CONTROLLER,
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    QueueSnapshot,
)
from kueue_gc.diagnosis.saved_pods import SavedPods

# The queues are saved first, so that a status cannot count a Workload that came too late to be saved.
SAVE_COMMAND = (
    "kubectl get clusterqueues,cohorts,admissionchecks,workloads,localqueues,jobs,pods,events,namespaces,leases "
    "-A -o json > dump.json"
)
_CLUSTER_QUEUE = Kind(KUEUE_GROUP, "ClusterQueue")
_COHORT = Kind(KUEUE_GROUP, "Cohort")
_LOCAL_QUEUE = Kind(KUEUE_GROUP, "LocalQueue")
_ADMISSION_CHECK = Kind(KUEUE_GROUP, "AdmissionCheck")
_LEASE = Kind("coordination.k8s.io", "Lease")


@dataclass
class SavedQueues:
    """Collects the queues, checks and Leases of a dump. The dump's reader calls `add` for each kind that it skips."""

    cluster_queues: dict[str, ClusterQueue] = field(default_factory=dict)
    cohorts: dict[str, Cohort] = field(default_factory=dict)
    local_queues: dict[tuple[str, str], LocalQueue] = field(default_factory=dict)
    checks: dict[str, AdmissionCheck] = field(default_factory=dict)
    leases: dict[str, float] = field(default_factory=dict)  # This maps a namespace to when Kueue's Lease there expires.
    last_renewal: float = 0.0  # This is the latest renewal of any Lease, Kueue's or not.
    pods: SavedPods = field(default_factory=SavedPods)
    damaged: list[str] = field(default_factory=list)

    def add(self, kind: Kind, name: str, raw: msgspec.Raw) -> None:
        self.pods.add(kind, raw)
        try:
            if kind == _CLUSTER_QUEUE:
                self.cluster_queues[name] = decode.decode_cluster_queue(raw)
            elif kind == _COHORT:
                self.cohorts[name] = decode.decode_cohort(raw)
            elif kind == _LOCAL_QUEUE:
                queue = decode.decode_local_queue(raw)
                self.local_queues[queue.namespace, name] = queue
            elif kind == _ADMISSION_CHECK:
                self.checks[name] = decode.decode_admission_check(raw)
            elif kind == _LEASE:
                self._add_lease(raw)
        except msgspec.ValidationError as error:
            self.damaged.append(f"{kind.name} {name} in the dump cannot be read ({error})")

    def _add_lease(self, raw: msgspec.Raw) -> None:
        lease = msgspec.json.decode(raw, type=decode.Lease)
        self.last_renewal = max(self.last_renewal, lease.renewed_at or 0)
        if lease.metadata.name == KUEUE_LEASE:
            self.leases[lease.metadata.namespace] = lease.expires_at

    def for_one_wait(self, inventory: Inventory) -> QueueSnapshot:
        """Builds the snapshot that `explain` needs. What the dump lacks is left out, and its `errors` say so."""
        lacking = [
            f"the dump has no {kind}; save them with: {SAVE_COMMAND}"
            for kind, found in (("ClusterQueues", self.cluster_queues), ("LocalQueues", self.local_queues))
            if not found
        ]
        return QueueSnapshot(
            cluster_queues=None if self.damaged else self.cluster_queues or None,
            local_queues=None if self.damaged else self.local_queues or None,
            unfinished=[each for each in inventory.workloads if each.finished_at is None],
            finished=[each for each in inventory.workloads if each.finished_at is not None],
            owners=inventory,
            checks=list(self.checks.values()),
            cohorts=self.cohorts or None,  # A dump without any does not show whether they were asked for.
            from_dump=True,
            errors=(*self.damaged, *lacking),
        )

    def kueue_down_since(self, inventory: Inventory, kueue_namespace: str) -> float | None:
        """Returns when Kueue's Lease expired, if something later in the dump shows that it had when it was saved."""
        until = self.leases.get(kueue_namespace, math.inf)
        latest = max([self.last_renewal, *(each.changed_at for each in inventory.workloads)])
        return until if latest - until > LEASE_GRACE else None

    def for_audit(self, inventory: Inventory, kueue_namespace: str, time_is_given: bool) -> QueueSnapshot:
        if self.damaged:
            raise ConfigError(f"{self.damaged[0]}.\nSave a dump with: {SAVE_COMMAND}")
        if not self.cluster_queues:
            raise ConfigError(
                f"the dump has no ClusterQueues, so there is nothing to audit.\nSave one with: {SAVE_COMMAND}"
            )
        snapshot, queues = self.for_one_wait(inventory), self.cluster_queues.values()
        warnings = [] if time_is_given else ["ages count up to now; give --at the time when the dump was saved"]
        if not inventory.workloads and any(queue.pending or queue.admitted for queue in queues):
            lack = f"the dump has no Workloads; save them with: {SAVE_COMMAND}"
            snapshot = replace(snapshot, unfinished=None, errors=(*snapshot.errors, lack))
        if not self.checks and any(queue.checks for queue in queues):
            snapshot = replace(snapshot, checks=None)
            warnings.append("the findings about admission checks were skipped: the dump has no AdmissionChecks")
        if any(check.controller == PROVISIONING_CONTROLLER for check in self.checks.values()):
            warnings.append("provisioning-api-missing was skipped: a dump does not say which APIs are served")
        listings = ((ref.kind, each.namespace) for each in snapshot.unfinished or () for ref in each.owners)
        problems = {
            key[0]: why for key in listings if key in inventory.owners and (why := inventory.owners[key].problem)
        }
        warnings += (
            f"findings about owners of kind {kind} may be missed: {why}" for kind, why in sorted(problems.items())
        )

        until: float | None = self.leases.get(kueue_namespace, math.inf)
        if kueue_namespace not in self.leases:
            warnings.append(lease_not_found(kueue_namespace, min(self.leases, default=None)))
        elif not time_is_given:
            until = self.kueue_down_since(inventory, kueue_namespace)
        # A queue that no LocalQueue leads to was saved without the namespaces that use it.
        unseen = self.cluster_queues.keys() - {queue.cluster_queue for queue in self.local_queues.values()}
        return replace(snapshot, kueue_leads_until=until, unsettled=frozenset(unseen), warnings=tuple(warnings))
