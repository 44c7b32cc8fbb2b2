"""Each function here applies one event to a record and gives the next. An event that is not new changes nothing."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kueue_gc.history.records.ending import outcome_of_reason, settle
from kueue_gc.history.records.labels import LabelSource, with_labels
from kueue_gc.history.records.periods import follow_reservations, follow_stops
from kueue_gc.history.records.record import Intent, Record, RecordOutcome
from kueue_gc.history.records.runs import follow_evictions, follow_runs, with_run_on_worker
from kueue_gc.history.records.version import OwnerReport, WorkloadVersion

_FORMAT = 2
_MOST_ATTEMPTS = 8
_FORGOTTEN_ATTEMPTS = ""  # This stands for attempts that no longer fit, and no attempt can withdraw it.


def with_version(
    record: Record | None, version: WorkloadVersion, now: float, seen_live: bool, unchanged_until: float = 0
) -> Record:
    """Applies a version to its record. `seen_live` says that it and the one before it were seen as they happened.

    After a gap, `unchanged_until` is what `last_known` gave. The hours until then stay as they were recorded.
    """
    if record is None:
        record = Record(
            uid=version.uid,
            namespace=version.namespace,
            name=version.name,
            resource_version="",
            created_at=version.created_at,
            seen_at=now,
            check_retries=0,
            stops=(),
        )
    if record.resource_version != version.resource_version:
        record = replace(record, seen_at=max(record.seen_at, min(unchanged_until, now)))
        record = settle(_apply(record, version, now, seen_live))
    elif record.state.format < _FORMAT and record.ended_at is None:
        # The earlier format took less from this same version, and could not tell that it is stopped.
        record = settle(_apply(record, version, record.seen_at, seen_live=False))
    return with_labels(record, version.labels, LabelSource.WORKLOAD, now)


def last_known(record: Record, recorded_until: float | None) -> float:
    """Gives the last moment at which the Workload is known to have been as its record says."""
    return max(record.seen_at, record.unwatched_since or record.state.gone_at or recorded_until or 0)


def _apply(record: Record, version: WorkloadVersion, now: float, seen_live: bool) -> Record:
    second = float(math.floor(now))  # Every time that Kueue gives is in whole seconds too.
    version = with_run_on_worker(record, version, second)
    runs, state = follow_runs(record, version, second, seen_live)
    runs, stops = follow_stops(record, runs, version, second)
    evictions, check_retries = follow_evictions(record, runs, state, version)
    owner = version.owners[0] if version.owners else None
    return replace(
        record,
        resource_version=version.resource_version,
        seen_at=now,
        # Kubernetes drops a reference when its owner goes, so the first one stays.
        owner_kind=record.owner_kind or (owner and owner.kind.name) or None,
        owner_name=record.owner_name or (owner and owner.name) or None,
        local_queue=version.local_queue,
        cluster_queue=version.cluster_queue or record.cluster_queue,
        priority=version.priority,
        images=version.images,
        requests={each.resource: each.amount for each in version.requests},
        message=version.message,
        byte_resources=tuple(sorted({*record.byte_resources, *version.byte_resources})),
        evictions=evictions,
        check_retries=check_retries,
        runs=runs,
        stops=stops,
        reservations=follow_reservations(record, runs, version, second),
        variant=record.variant or version.variant,
        worker_copy=version.worker_copy,
        state=replace(
            state,
            format=_FORMAT,
            finished_at=version.finished_at,
            finished_as=None if version.finished_at is None else outcome_of_reason(version.finish_reason),
            deleted_at=version.deleted_at,
        ),
    )


def with_owner(record: Record, owner: OwnerReport, now: float) -> Record:
    record = with_labels(record, owner.labels, LabelSource.OWNER, now)
    if owner.outcome == record.state.owner_outcome:
        return record
    after = settle(
        replace(record, state=replace(record.state, owner_outcome=owner.outcome, owner_ended_at=owner.ended_at))
    )
    # Most owners only confirm what their Workloads said, which is not worth a write.
    confirms = record.ended_at is not None and record.state.owner_outcome is None and after.outcome is record.outcome
    return record if confirms else after


def with_pod_group(record: Record, pods: Sequence[OwnerReport | None], now: float) -> Record:
    """None stands for a pod that is not known. The first verdict stays, since pods are cleaned up one by one."""
    known = [pod for pod in pods if pod]
    labels = {key: value for pod in known for key, value in pod.labels.items()}
    record = with_labels(record, labels, LabelSource.OWNER, now)
    if record.state.finished_at is None or record.state.owner_outcome:
        return record
    outcomes = Counter(pod.outcome if pod else None for pod in pods)
    if {pod.group_size for pod in known} == {outcomes[RecordOutcome.SUCCEEDED]}:
        outcome = RecordOutcome.SUCCEEDED
    elif outcomes[RecordOutcome.FAILED] and not outcomes[None]:
        outcome = RecordOutcome.FAILED
    else:
        return record
    return settle(replace(record, state=replace(record.state, owner_outcome=outcome)))


def replaced(record: Record, at: float) -> Record:
    """Ends a slice when the next one was admitted. That one holds the quota, though Kueue finishes this one later."""
    earliest = at if record.state.replaced_at is None else min(at, record.state.replaced_at)
    return settle(replace(record, state=replace(record.state, replaced_at=earliest)))


def with_intent(record: Record, reason: str, attempt: str, now: float) -> Record:
    """Opens an intent to delete the Workload, or adds this attempt to the one that is open."""
    if record.state.deleted_for:
        return record
    earlier = tuple(each for each in record.intent.attempts if each != attempt) if record.intent else ()
    if len(earlier) >= _MOST_ATTEMPTS:
        earlier = (_FORGOTTEN_ATTEMPTS, *earlier[2:])
    return settle(replace(record, intent=Intent(reason, now, (*earlier, attempt))))


def without_attempt(record: Record, attempt: str) -> Record:
    """This attempt wrote nothing. The intent is withdrawn, unless another attempt may have deleted the Workload."""
    if record.intent is None:
        return record
    others = tuple(each for each in record.intent.attempts if each != attempt)
    return settle(replace(record, intent=replace(record.intent, attempts=others) if others else None))


def without_intent_before(record: Record, moment: float) -> Record:
    """Withdraws an intent from before this moment. The caller has seen the Workload alive too long after it."""
    is_stale = record.intent is not None and record.intent.at < moment
    return (
        replace(record, intent=None)
        if is_stale and record.removed_at is None and not record.state.deleted_at
        else record
    )


def deleted_by_us(record: Record, reason: str) -> Record:
    """Confirms the intent, because the API server has accepted the delete. Nothing withdraws it after that."""
    return settle(replace(record, intent=None, state=replace(record.state, deleted_for=reason)))


def removed(record: Record, now: float, seen_live: bool) -> Record:
    """Closes the record of a Workload whose delete was seen. Without `seen_live`, that may have been long after."""
    if record.removed_at is not None and not record.state.vanished:
        return record
    state = replace(record.state, vanished=False)
    if state.finished_at is None and state.deleted_at is None:
        state = replace(state, gone_at=float(math.floor(now)), gone_unseen=not seen_live)
    return settle(replace(record, removed_at=now, unwatched_since=None, state=state))


def vanished(record: Record, now: float, recorded_until: float | None) -> Record:
    """Closes the record of a Workload that a complete list lacks."""
    if record.removed_at is not None:
        return record
    gone_at = float(math.floor(last_known(record, recorded_until)))
    state = replace(record.state, gone_at=gone_at, gone_unseen=True, vanished=True)
    return settle(replace(record, removed_at=now, unwatched_since=None, state=state))


def unwatched(record: Record, recorded_until: float | None) -> Record:
    """Marks an unfinished Workload that nobody records any more, so that it does not stay running for ever."""
    if record.ended_at is not None:
        return record
    return settle(replace(record, unwatched_since=record.unwatched_since or max(record.seen_at, recorded_until or 0)))


def seen_again(record: Record, was_restored: bool = True) -> Record:
    """Opens the record again, because the Workload has been seen to exist. Only a restore undoes a confirmed delete."""
    if record.removed_at is None:
        return record if record.unwatched_since is None else settle(replace(record, unwatched_since=None))
    deleted_for = None if was_restored else record.state.deleted_for
    state = replace(record.state, gone_at=None, gone_unseen=False, vanished=False, deleted_for=deleted_for)
    return settle(replace(record, removed_at=None, state=state))
