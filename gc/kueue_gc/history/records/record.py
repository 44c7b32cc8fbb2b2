"""These are the facts that history keeps of one Workload. Times are seconds since the epoch.

A field that is None in a record of format 1 was not recorded then. It stays None, and never becomes zero.
"""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct, field

PREEMPTED = "Preempted"
ADMISSION_CHECK = "AdmissionCheck"
ON_HOLD = "OnHold"
NOT_EVICTIONS = ("Finished", "Replaced", "Deleted", ON_HOLD)


def is_eviction(ended_by: str | None) -> bool:
    return ended_by is not None and ended_by not in NOT_EVICTIONS


class RecordOutcome(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    STOPPED = "stopped"  # It is deactivated or on hold, and so is not waiting.
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"  # It was deleted before it finished.
    REPLACED = "replaced"  # A newer slice of its elastic job took its place.
    UNKNOWN = "unknown"


class RemovedBy(StrEnum):
    KUEUE_GC = "kueue-gc"
    OTHER = "other"


class Amount(Struct, frozen=True, gc=False, array_like=True):
    resource: str
    flavor: str | None  # This is None where the flavor is not known.
    amount: float  # The unit is the resource's own: cores, bytes or devices.


class Shrink(Struct, frozen=True, gc=False, array_like=True):
    """From this moment on, a run holds these amounts instead: some of its pods are done, or it was scaled down."""

    at: float
    usage: tuple[Amount, ...]


class Period(Struct, frozen=True, gc=False, array_like=True):
    """A period lasts until further notice while `until` is None."""

    since: float
    until: float | None

    def seconds(self, known_until: float) -> float:
        return max(0.0, min(known_until, known_until if self.until is None else self.until) - self.since)


class Stop(Period, frozen=True, gc=False, array_like=True):
    """During a stop the Workload is deactivated or on hold. It holds no quota, and does not wait for any."""

    why: str | None


class Reservation(Period, frozen=True, gc=False, array_like=True):
    """During a reservation the Workload holds quota, and waits for its admission checks or its topology."""

    cluster_queue: str | None
    local_queue: str | None
    usage: tuple[Amount, ...]


class LabelPeriod(Struct, frozen=True, gc=False, array_like=True):
    """A record had these labels until then, and since the end of the period before."""

    until: float
    labels: dict[str, str]
    sources: dict[str, int]  # As in RecordState.label_sources.


class Intent(Struct, frozen=True, gc=False, array_like=True):
    """An open intent says that kueue-gc set out to delete the Workload, and has not learnt whether it did."""

    reason: str
    at: float  # The latest attempt began then.
    attempts: tuple[str, ...]  # Each of these may have deleted it.


class Run(Struct, frozen=True, gc=False, omit_defaults=True):
    """A run is one admission."""

    admitted_at: float
    ended_at: float | None = None  # This is None while the run lasts.
    ended_by: str | None = None  # This is an eviction's reason or one of NOT_EVICTIONS, and None if nobody saw.
    evicted_at: float | None = None  # Kueue told it to stop then, which is before it gave up its quota.
    preemptor_uid: str | None = None
    preempted_by: str | None = None  # This is the preemptor's namespace/name, if its record was found.
    preemption_reason: str | None = None  # This is Kueue's word, such as InClusterQueue.
    cluster_queue: str | None = None
    local_queue: str | None = None
    reserved_at: float | None = None
    usage: tuple[Amount, ...] = ()  # Kueue granted these amounts.
    shrinks: tuple[Shrink, ...] = ()  # The oldest comes first.
    unready: tuple[Period, ...] | None = None  # PodsReady was False in these. It is None if Kueue does not report that.
    stops: tuple[Stop, ...] | None = None  # These fell in the wait before this run.
    estimated: bool = False
    unseen: bool = False  # Only Kueue's sum of execution time shows this run, so its place and amounts are guesses.
    delegated_to: str | None = None  # A MultiKueue manager gives this name to the worker that ran it.

    def seconds(self, now: float) -> float:
        return max(0.0, (now if self.ended_at is None else self.ended_at) - self.admitted_at)

    def unready_seconds(self, now: float) -> float | None:
        end = now if self.ended_at is None else self.ended_at
        return None if self.unready is None else sum(period.seconds(end) for period in self.unready)

    @property
    def stopped_seconds(self) -> float | None:
        """The Workload was stopped for this much of the wait before this run."""
        return None if self.stops is None else sum(stop.seconds(self.admitted_at) for stop in self.stops)

    def stretches(self) -> Iterator[tuple[float, float | None, tuple[Amount, ...]]]:
        """Yields the start, end and amounts of each part in which the amounts stay the same.

        The last part of a run that still lasts has no end.
        """
        since, usage = self.admitted_at, self.usage
        for shrink in self.shrinks:
            if self.ended_at is not None and shrink.at >= self.ended_at:
                break
            if shrink.at > since:
                yield since, shrink.at, usage
            since, usage = max(since, shrink.at), shrink.usage
        yield since, self.ended_at, usage


class RecordState(Struct, frozen=True, gc=False, omit_defaults=True):
    """These are needed to apply the next version.

    A store keeps them as one JSON value under these names, so a field may be added, with a default, and never renamed.
    """

    format: int = 1  # A writer of this format applied the latest version.
    admitted: bool = False  # The last run is the admission that the Workload still shows.
    unsure_amounts: bool = False  # The amounts of the current run changed at a moment that nobody saw.
    began_on_worker: bool = False  # A MultiKueue worker began the last run before its manager had admitted it.
    follows_readiness: bool = False  # The current run began in a format that records PodsReady.
    earlier_evictions: int = 0  # This was Kueue's count of evictions when the current run began.
    eviction: str | None = None  # The current run is being stopped for this reason.
    pods: int = 0  # The spec asks for this many pods, less the reclaimable ones.
    past_seconds: float = 0  # This is Kueue's sum of execution time, as last seen.
    explained_seconds: float = 0  # The recorded runs account for this much of Kueue's sum.
    finished_at: float | None = None
    finished_as: RecordOutcome | None = None
    replaced_at: float | None = None  # The next slice was admitted then.
    deleted_at: float | None = None  # This is the Workload's deletionTimestamp.
    gone_at: float | None = None  # The Workload was last known to exist then.
    gone_unseen: bool = False  # Nobody saw the delete as it happened, so gone_at is an estimate.
    vanished: bool = False  # Only a list showed that it is gone, so its last version is not known.
    deleted_for: str | None = None  # This confirms an intent: the API server accepted a delete made for this reason.
    owner_outcome: RecordOutcome | None = None
    owner_ended_at: float | None = None
    label_sources: dict[str, int] = {}  # Each label that is not the Workload's own has its LabelSource here.


class Record(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    uid: str
    namespace: str
    name: str
    resource_version: str
    created_at: float
    seen_at: float  # This version was first seen then.
    owner_kind: str | None = None
    owner_name: str | None = None
    local_queue: str | None = None
    cluster_queue: str | None = None  # This is the queue of its latest admission or reservation.
    priority: int | None = None
    labels: dict[str, str] = {}  # These are the latest.
    earlier_labels: tuple[LabelPeriod, ...] = ()  # The oldest comes first.
    images: tuple[str, ...] = ()
    requests: dict[str, float] = {}  # All its pods together asked for these.
    byte_resources: tuple[str, ...] = ()  # Kueue wrote these with a binary suffix, which their names do not imply.
    outcome: RecordOutcome = RecordOutcome.WAITING
    message: str | None = None
    ended_at: float | None = None
    evictions: dict[str, int] = {}  # The counts are by reason, and include evictions that nobody saw.
    check_retries: int | None = None  # Admission checks caused this many of the evictions without interrupting a run.
    runs: tuple[Run, ...] = ()  # The oldest comes first. They never overlap, nor do those of an elastic job's slices.
    unloaded_runs: int = 0  # This many runs come before `runs`, and were left in the store as a new version needs none.
    stops: tuple[Stop, ...] | None = None  # These came after the last run. Each run has those before it.
    reservations: tuple[Reservation, ...] = ()  # These have led to no run. One that does becomes its `reserved_at`.
    variant: bool = False  # Another Workload owns it and has the same runs, so these must not be counted.
    worker_copy: bool = False  # It is on a MultiKueue worker, and the manager's record has the same namespace and name.
    # Recording of this unfinished Workload stopped then, and nothing later is known. It left the scope, could not be
    # decoded, had a watch that stayed broken, or another store was configured.
    unwatched_since: float | None = None
    intent: Intent | None = None
    removed_at: float | None = None
    removed_by: RemovedBy | None = None
    removed_by_certain: bool | None = None
    reason: str | None = None  # kueue-gc deleted it for this reason.
    state: RecordState = field(default=RecordState(), name="fold")  # Stores have it under this name.

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def owner(self) -> str | None:
        return f"{self.owner_kind}/{self.owner_name}" if self.owner_kind else None

    @property
    def current_stop(self) -> Stop | None:
        return self.stops[-1] if self.stops and self.stops[-1].until is None else None

    @property
    def interruptions(self) -> dict[str, int]:
        """Gives the evictions by reason, less the retries of admission checks."""
        retries = {ADMISSION_CHECK: self.check_retries or 0}
        return {reason: left for reason, count in self.evictions.items() if (left := count - retries.get(reason, 0))}

    def known_until(self, now: float) -> float:
        if self.ended_at is not None:
            return self.ended_at
        return now if self.unwatched_since is None else self.unwatched_since

    def run_seconds(self, now: float) -> float:
        until = self.known_until(now)
        return sum([run.seconds(until) for run in self.runs])

    def wait_seconds(self, now: float) -> float:
        """Gives all the time in which it was not admitted, whether it was stopped or in the queue."""
        return max(0.0, self.known_until(now) - self.created_at - self.run_seconds(now))

    def stopped_seconds(self, now: float) -> float | None:
        if self.stops is None:
            return None
        before_runs = sum([run.stopped_seconds or 0.0 for run in self.runs if run.stops])
        stopped = before_runs + sum([stop.seconds(self.known_until(now)) for stop in self.stops])
        return min(stopped, self.wait_seconds(now)) if stopped else 0.0

    def queued_seconds(self, now: float) -> float:
        """Gives the wait that people mean, which leaves out the time in which it was stopped."""
        return self.wait_seconds(now) - (self.stopped_seconds(now) or 0.0)
