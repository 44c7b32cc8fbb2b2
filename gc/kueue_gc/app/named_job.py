"""When no Workload answers to a name, the job of that name shows why it has none."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from kueue_gc.cluster.decode_owner import OwnerDecoder
from kueue_gc.cluster.metadata import KUEUE, Object, seconds
from kueue_gc.core.durations import format_time
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import Kind, State

_QUEUE_LABEL = f"{KUEUE}queue-name"


@dataclass(frozen=True)
class NamedJob:
    uid: str
    kind: str
    key: str
    state: State
    created_at: float
    ended_at: float | None
    names_a_queue: bool


def decode_job(policy: Policy, kind: Kind, raw: msgspec.Raw) -> NamedJob:
    owner, state = OwnerDecoder.under(policy, kind).with_own_state(raw)
    metadata = msgspec.json.decode(raw, type=Object).metadata
    return NamedJob(
        uid=owner.uid,
        kind=kind.name,
        key=f"{metadata.namespace}/{metadata.name}",
        state=state,
        created_at=seconds(metadata.creation_timestamp) or 0,
        ended_at=owner.ended_at,
        names_a_queue=bool(metadata.label(_QUEUE_LABEL)),
    )


def likeliest(jobs: Iterable[NamedJob | None]) -> NamedJob | None:
    """Objects of several kinds can share a name. The newest that was submitted to a queue is taken to be meant."""
    return max(filter(None, jobs), key=lambda job: (job.names_a_queue, job.created_at), default=None)


def why_it_has_no_workload(job: NamedJob) -> str:
    subject = f"{job.kind} {job.key}"
    if job.state.done:
        ended = f"{subject} {job.state}" + (f" at {format_time(job.ended_at)}" if job.ended_at else "")
        if job.names_a_queue:
            return f"{ended}, and its Workload has since been deleted, as finished ones are"
        return f"{ended}. Its Workload has since been deleted, or Kueue never queued it, as it names no queue"
    if job.names_a_queue:
        return (
            f"{subject} has no Workload yet. If that lasts, ask an admin whether Kueue is running, "
            "and whether it manages this kind of job in this namespace"
        )
    return f"{subject} has no Workload, and lacks the label {_QUEUE_LABEL}, which tells Kueue to queue it"
