"""What history remembers of one Workload. Times are seconds since the epoch."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct


class LifeOutcome(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"  # deleted unfinished
    REPLACED = "replaced"  # by a newer slice of an elastic job
    UNKNOWN = "unknown"


class RemovedBy(StrEnum):
    KUEUE_GC = "kueue-gc"
    OTHER = "other"


class Amount(Struct, frozen=True, gc=False, array_like=True):
    resource: str
    flavor: str | None  # None where it is not known
    amount: float  # in the resource's own unit: cores, bytes, devices


class Shrink(Struct, frozen=True, gc=False, array_like=True):
    """From this moment on, a run holds these amounts instead: some of its pods are done, or it was scaled down."""

    at: float
    usage: tuple[Amount, ...]


class Run(Struct, frozen=True, gc=False, omit_defaults=True):
    """One admission."""

    admitted_at: float
    ended_at: float | None = None  # None while it lasts
    ended_by: str | None = None  # an eviction's reason, or Finished, Replaced, Deleted; None if nobody saw
    preemptor_uid: str | None = None  # of a Workload
    preempted_by: str | None = None  # that Workload's namespace/name, where its record was found
    cluster_queue: str | None = None
    usage: tuple[Amount, ...] = ()  # what was granted
    shrinks: tuple[Shrink, ...] = ()  # oldest first
    estimated: bool = False
    unseen: bool = False  # known only from Kueue's sum of execution time, so its place and amounts are guesses
    delegated_to: str | None = None  # on a MultiKueue manager: its name for the worker that ran it

    def seconds(self, now: float) -> float:
        return max(0.0, (now if self.ended_at is None else self.ended_at) - self.admitted_at)

    def stretches(self) -> Iterator[tuple[float, float | None, tuple[Amount, ...]]]:
        """Start, end and amounts of each part in which the amounts stay the same. An open run's last has no end."""
        since, usage = self.admitted_at, self.usage
        for shrink in self.shrinks:
            if self.ended_at is not None and shrink.at >= self.ended_at:
                break
            if shrink.at > since:
                yield since, shrink.at, usage
            since, usage = max(since, shrink.at), shrink.usage
        yield since, self.ended_at, usage


class FoldState(Struct, frozen=True, gc=False, omit_defaults=True):
    """What only the fold reads. A store keeps it as one JSON value; fields may be added, with defaults."""

    admitted: bool = False  # the last run is the admission that the Workload still shows
    unsure_amounts: bool = False  # that run's amounts changed at a moment that nobody saw
    earlier_evictions: int = 0  # Kueue's count when that run began
    eviction: str | None = None  # why that run is being stopped
    pods: int = 0  # how many its spec asks for, less the reclaimable ones
    past_seconds: float = 0  # Kueue's sum of execution time, as last seen
    explained_seconds: float = 0  # how much of that sum the runs here account for
    finished_at: float | None = None
    finished_as: LifeOutcome | None = None
    replaced_at: float | None = None  # when the next slice was admitted
    deleted_at: float | None = None  # its deletionTimestamp
    gone_at: float | None = None  # when it was last known to exist
    gone_unseen: bool = False  # that is not when it went
    vanished: bool = False  # nor is its last version known
    deleted_for: str | None = None  # the API server accepted kueue-gc's delete, made for this reason
    owner_outcome: LifeOutcome | None = None
    owner_ended_at: float | None = None
    label_sources: dict[str, int] = {}  # a LabelSource for each label that is not the Workload's own


class Life(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    uid: str
    namespace: str
    name: str
    resource_version: str
    created_at: float
    seen_at: float  # when this version was first seen
    owner_kind: str | None = None
    owner_name: str | None = None
    local_queue: str | None = None
    cluster_queue: str | None = None  # of its latest admission or reservation
    priority: int | None = None
    labels: dict[str, str] = {}
    images: tuple[str, ...] = ()
    requests: dict[str, float] = {}  # what all its pods asked for together
    outcome: LifeOutcome = LifeOutcome.WAITING
    message: str | None = None
    ended_at: float | None = None
    evictions: dict[str, int] = {}  # by reason, with those that nobody saw
    runs: tuple[Run, ...] = ()  # oldest first; they never overlap, nor do those of an elastic job's slices
    variant: bool = False  # another Workload owns it and has the same runs, so these must not be counted
    worker_copy: bool = False  # on a MultiKueue worker; the manager's record has the same namespace and name
    unwatched_since: float | None = None  # it left the scope unfinished, and nothing is known of it after this
    removed_at: float | None = None
    removed_by: RemovedBy | None = None
    reason: str | None = None  # why kueue-gc deleted it
    fold: FoldState = FoldState()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def owner(self) -> str | None:
        return f"{self.owner_kind}/{self.owner_name}" if self.owner_kind else None

    def known_until(self, now: float) -> float:
        return next(moment for moment in (self.ended_at, self.unwatched_since, now) if moment is not None)

    def run_seconds(self, now: float) -> float:
        return sum(run.seconds(self.known_until(now)) for run in self.runs)

    def wait_seconds(self, now: float) -> float:
        """All its time unadmitted."""
        return max(0.0, self.known_until(now) - self.created_at - self.run_seconds(now))
