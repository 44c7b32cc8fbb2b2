"""Answers for a name that no Workload has: from history, or else from the job of that name."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kueue_gc.cluster.decode.progress import QUEUE_NAME
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import OperationError
from kueue_gc.diagnosis.explain.explain import Explanation, kind_called
from kueue_gc.diagnosis.reading.source import NamedJob, SnapshotSource

if TYPE_CHECKING:
    from kueue_gc.history.query import StoredRecord
    from kueue_gc.history.records.record import Record

_NO_RECORD = "History has no record of it"


def record_in_history(
    source: SnapshotSource, explanation: Explanation, newest: "Callable[[], StoredRecord | None]"
) -> "StoredRecord":
    """Returns the newest record of that name, or raises OperationError with what else is known."""
    from kueue_gc.history.api.client import NotServedError
    from kueue_gc.history.store.backend import NoStoreYet

    asked, job = explanation.job, _likeliest_job(source, explanation)
    try:
        record, why_not = newest(), _NO_RECORD
    except NoStoreYet:
        record, why_not = None, _NO_RECORD
    except NotServedError:
        record, why_not = None, "This cluster does not serve history; an admin can turn on historyApi.enabled"
    except OperationError as error:
        record, why_not = None, f"History could not be read: {error}"
    if record and not (job and _is_of_an_earlier_job(record.record, job)):
        return record
    if job is None:
        raise OperationError(
            f"there is no Workload {asked.key}, and no job of that name was found; "
            f"`kubectl get workloads -n {asked.namespace}` lists those that exist. {why_not}"
        )
    raise OperationError(
        f"{_why_it_has_no_workload(job)}. {why_not}" if job.state.done else _why_it_has_no_workload(job)
    )


def why_not_in_the_dump(source: SnapshotSource, explanation: Explanation) -> str:
    asked = explanation.job
    absent = f"there is no Workload {asked.key} in the dump"
    if job := _likeliest_job(source, explanation):
        is_unknown = job.names_a_queue and not job.state.done and not explanation.missing
        return (
            f"{absent}, although it has {job.kind.name} {job.key}"
            if is_unknown
            else f"{absent}. {_why_it_has_no_workload(job)}"
        )
    if kind_called(asked.namespace, source.policy):
        return f"{absent}; if {asked.namespace} is its kind, give its namespace with -n"
    listing = f"`kueue-gc report --all -n {asked.namespace}` with the same --from-file lists them"
    return f"{absent}, and none has an owner of that name; {listing}"


def _likeliest_job(source: SnapshotSource, explanation: Explanation) -> NamedJob | None:
    """Objects of several kinds can share a name. The newest that was submitted to a queue is taken to be meant."""
    asked = explanation.job
    jobs = (each for each in source.named_jobs(asked.namespace, asked.name) if asked.kind in (None, each.kind))
    return max(jobs, key=lambda job: (job.names_a_queue, job.created_at), default=None)


def _is_of_an_earlier_job(record: "Record", job: NamedJob) -> bool:
    """A job is often submitted again under its old name, and the old one's record says nothing of the new one."""
    if job.state.done:
        return record.removed_at is not None and record.removed_at < job.created_at
    return record.created_at < job.created_at


def _why_it_has_no_workload(job: NamedJob) -> str:
    subject = f"{job.kind.name} {job.key}"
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
    return f"{subject} has no Workload, and lacks the label {QUEUE_NAME}, which tells Kueue to queue it"
