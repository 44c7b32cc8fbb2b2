"""A source answers the questions from which a snapshot is made. It is a cluster or a dump."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from kueue_gc.cluster.decode.metadata import Object, seconds
from kueue_gc.cluster.decode.owner import OwnerDecoder
from kueue_gc.cluster.decode.progress import QUEUE_NAME
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import Kind, Owner, State, Workload
from kueue_gc.diagnosis.rules.next_steps import Right
from kueue_gc.diagnosis.rules.pods.admitted import AdmittedJob
from kueue_gc.diagnosis.rules.pods.evidence import Event, Pod
from kueue_gc.diagnosis.rules.snapshot import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ProvisioningApi,
    QueuedJob,
)

EVERYWHERE = ""  # In place of a namespace, this stands for all of them.


class NamedJob(NamedTuple):
    """This is a job that was asked for by name. Unlike a QueuedJob, it may be done, or name no queue."""

    uid: str
    kind: Kind
    key: str
    state: State
    created_at: float
    ended_at: float | None
    names_a_queue: bool


class SnapshotSource(ABC):
    """A method raises ClusterError for what it cannot read. It never answers that with an empty result."""

    name: str | None
    policy: Policy  # This says how to decode owners, and covers every namespace.
    warnings: Sequence[str] = ()
    kueue_seen_in: str | None = None  # This is a namespace in which Kueue's Lease was come across.

    @abstractmethod
    def now(self) -> float:
        """Returns the time as of which it is judged."""

    @abstractmethod
    def workloads(self, namespaces: Collection[str]) -> Collection[Workload]:
        """Returns at least the Workloads of these namespaces."""

    @abstractmethod
    def owners(self, workloads: Sequence[Workload], namespace: str) -> Inventory:
        """Returns at least the owners of these Workloads."""

    @abstractmethod
    def queued_jobs(self, kind: Kind, namespace: str, owns_workloads: bool) -> Iterable[QueuedJob]:
        """Returns at least those of this kind that have run nothing. `owns_workloads` says that some own a Workload."""

    @abstractmethod
    def cluster_queues(self) -> Mapping[str, ClusterQueue]: ...

    @abstractmethod
    def cluster_queue(self, name: str) -> ClusterQueue | None: ...

    @abstractmethod
    def local_queues(self, namespace: str) -> Mapping[tuple[str, str], LocalQueue]: ...

    @abstractmethod
    def cohorts(self) -> Mapping[str, Cohort] | None:
        """Returns None if they are not known, and that is not worth a warning."""

    @abstractmethod
    def checks(self) -> Sequence[AdmissionCheck]: ...

    @abstractmethod
    def provisioning_api(self) -> ProvisioningApi: ...

    @abstractmethod
    def kueue_leads_until(self, namespace: str) -> float | None:
        """Returns when Kueue's Lease expires. That is infinite if there is none, as Kueue can run without one."""

    @abstractmethod
    def unsettled(self, queues: Sequence[ClusterQueue]) -> frozenset[str]:
        """Of queues that count more than their Workloads hold, names those whose counts prove nothing."""

    @abstractmethod
    def pods(self, namespace: str, jobs: Sequence[AdmittedJob]) -> Sequence[Pod]:
        """Returns at least the pods of these jobs."""

    @abstractmethod
    def warning_events(self, namespace: str) -> Sequence[Event]: ...

    @abstractmethod
    def pulling_events(self, namespace: str) -> Sequence[Event]: ...

    # Only `explain` asks the rest.

    @abstractmethod
    def inventory(self, policy: Policy) -> Inventory:
        """Returns what a plan under this policy is made from."""

    @abstractmethod
    def named_jobs(self, namespace: str, name: str) -> Sequence[NamedJob]:
        """Returns the objects of that name, among the kinds of job that can be read."""

    def position(self, workload: Workload) -> int | None:
        """Returns how many Workloads are ahead of this one in its ClusterQueue, if that can be told."""
        return None

    def has_right(self, right: Right) -> bool:
        """Says whether whoever asks could run a command that needs this right."""
        return True


def queued(kind: Kind, owners: Iterable[Owner]) -> Iterator[QueuedJob]:
    for owner in owners:
        if owner.state is State.RUNNING and (submission := owner.progress.submission):
            yield QueuedJob(kind, owner, submission)


def decode_named_job(policy: Policy, kind: Kind, raw: msgspec.Raw) -> NamedJob:
    owner, state = OwnerDecoder.under(policy, kind).with_own_state(raw)
    meta = msgspec.json.decode(raw, type=Object).metadata
    created_at, key = seconds(meta.creation_timestamp) or 0, f"{meta.namespace}/{meta.name}"
    return NamedJob(owner.uid, kind, key, state, created_at, owner.ended_at, bool(meta.label(QUEUE_NAME)))
