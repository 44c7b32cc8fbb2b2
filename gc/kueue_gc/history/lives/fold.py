"""Each function here applies one event to a record and gives the next. An event that is not new changes nothing."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kueue_gc.history.lives.ending import outcome_of_reason, settle
from kueue_gc.history.lives.labels import LabelSource, with_labels
from kueue_gc.history.lives.life import Intent, Life, LifeOutcome
from kueue_gc.history.lives.periods import follow_reservations, follow_stops
from kueue_gc.history.lives.runs import follow_evictions, follow_runs, with_run_on_worker
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion

_FORMAT = 2
_MOST_ATTEMPTS = 8
_FORGOTTEN_ATTEMPTS = ""  # This stands for attempts that no longer fit, and no attempt can withdraw it.


def with_version(
    life: Life | None, version: WorkloadVersion, now: float, seen_live: bool, unchanged_until: float = 0
) -> Life:
    """Applies a version to its record. `seen_live` says that it and the one before it were seen as they happened.

    After a gap, `unchanged_until` is what `last_known` gave. The hours until then stay as they were recorded.
    """
    if life is None:
        life = Life(
            uid=version.uid,
            namespace=version.namespace,
            name=version.name,
            resource_version="",
            created_at=version.created_at,
            seen_at=now,
            check_retries=0,
            stops=(),
        )
    if life.resource_version != version.resource_version:
        life = replace(life, seen_at=max(life.seen_at, min(unchanged_until, now)))
        life = settle(_apply(life, version, now, seen_live))
    elif life.fold.format < _FORMAT and life.ended_at is None:
        # The earlier format took less from this same version, and could not tell that it is stopped.
        life = settle(_apply(life, version, life.seen_at, seen_live=False))
    return with_labels(life, version.labels, LabelSource.WORKLOAD, now)


def last_known(life: Life, recorded_until: float | None) -> float:
    """Gives the last moment at which the Workload is known to have been as its record says."""
    return max(life.seen_at, life.unwatched_since or life.fold.gone_at or recorded_until or 0)


def _apply(life: Life, version: WorkloadVersion, now: float, seen_live: bool) -> Life:
    second = float(math.floor(now))  # Every time that Kueue gives is in whole seconds too.
    version = with_run_on_worker(life, version, second)
    runs, state = follow_runs(life, version, second, seen_live)
    runs, stops = follow_stops(life, runs, version, second)
    evictions, check_retries = follow_evictions(life, runs, state, version)
    owner = version.owners[0] if version.owners else None
    return replace(
        life,
        resource_version=version.resource_version,
        seen_at=now,
        # Kubernetes drops a reference when its owner goes, so the first one stays.
        owner_kind=life.owner_kind or (owner and owner.kind.name) or None,
        owner_name=life.owner_name or (owner and owner.name) or None,
        local_queue=version.local_queue,
        cluster_queue=version.cluster_queue or life.cluster_queue,
        priority=version.priority,
        images=version.images,
        requests={each.resource: each.amount for each in version.requests},
        message=version.message,
        byte_resources=tuple(sorted({*life.byte_resources, *version.byte_resources})),
        evictions=evictions,
        check_retries=check_retries,
        runs=runs,
        stops=stops,
        reservations=follow_reservations(life, runs, version, second),
        variant=life.variant or version.variant,
        worker_copy=version.worker_copy,
        fold=replace(
            state,
            format=_FORMAT,
            finished_at=version.finished_at,
            finished_as=None if version.finished_at is None else outcome_of_reason(version.finish_reason),
            deleted_at=version.deleted_at,
        ),
    )


def with_owner(life: Life, owner: OwnerReport, now: float) -> Life:
    life = with_labels(life, owner.labels, LabelSource.OWNER, now)
    if owner.outcome == life.fold.owner_outcome:
        return life
    after = settle(replace(life, fold=replace(life.fold, owner_outcome=owner.outcome, owner_ended_at=owner.ended_at)))
    # Most owners only confirm what their Workloads said, which is not worth a write.
    confirms = life.ended_at is not None and life.fold.owner_outcome is None and after.outcome is life.outcome
    return life if confirms else after


def with_pod_group(life: Life, pods: Sequence[OwnerReport | None], now: float) -> Life:
    """None stands for a pod that is not known. The first verdict stays, since pods are cleaned up one by one."""
    known = [pod for pod in pods if pod]
    labels = {key: value for pod in known for key, value in pod.labels.items()}
    life = with_labels(life, labels, LabelSource.OWNER, now)
    if life.fold.finished_at is None or life.fold.owner_outcome:
        return life
    outcomes = Counter(pod.outcome if pod else None for pod in pods)
    if {pod.group_size for pod in known} == {outcomes[LifeOutcome.SUCCEEDED]}:
        outcome = LifeOutcome.SUCCEEDED
    elif outcomes[LifeOutcome.FAILED] and not outcomes[None]:
        outcome = LifeOutcome.FAILED
    else:
        return life
    return settle(replace(life, fold=replace(life.fold, owner_outcome=outcome)))


def replaced(life: Life, at: float) -> Life:
    """Ends a slice when the next one was admitted. That one holds the quota, though Kueue finishes this one later."""
    earliest = at if life.fold.replaced_at is None else min(at, life.fold.replaced_at)
    return settle(replace(life, fold=replace(life.fold, replaced_at=earliest)))


def with_intent(life: Life, reason: str, attempt: str, now: float) -> Life:
    """Opens an intent to delete the Workload, or adds this attempt to the one that is open."""
    if life.fold.deleted_for:
        return life
    earlier = tuple(each for each in life.intent.attempts if each != attempt) if life.intent else ()
    if len(earlier) >= _MOST_ATTEMPTS:
        earlier = (_FORGOTTEN_ATTEMPTS, *earlier[2:])
    return settle(replace(life, intent=Intent(reason, now, (*earlier, attempt))))


def without_attempt(life: Life, attempt: str) -> Life:
    """This attempt wrote nothing. The intent is withdrawn, unless another attempt may have deleted the Workload."""
    if life.intent is None:
        return life
    others = tuple(each for each in life.intent.attempts if each != attempt)
    return settle(replace(life, intent=replace(life.intent, attempts=others) if others else None))


def without_intent_before(life: Life, moment: float) -> Life:
    """Withdraws an intent from before this moment. The caller has seen the Workload alive too long after it."""
    is_stale = life.intent is not None and life.intent.at < moment
    return replace(life, intent=None) if is_stale and life.removed_at is None and not life.fold.deleted_at else life


def deleted_by_us(life: Life, reason: str) -> Life:
    """Confirms the intent, because the API server has accepted the delete. Nothing withdraws it after that."""
    return settle(replace(life, intent=None, fold=replace(life.fold, deleted_for=reason)))


def removed(life: Life, now: float, seen_live: bool) -> Life:
    """Closes the record of a Workload whose delete was seen. Without `seen_live`, that may have been long after."""
    if life.removed_at is not None and not life.fold.vanished:
        return life
    state = replace(life.fold, vanished=False)
    if state.finished_at is None and state.deleted_at is None:
        state = replace(state, gone_at=float(math.floor(now)), gone_unseen=not seen_live)
    return settle(replace(life, removed_at=now, unwatched_since=None, fold=state))


def vanished(life: Life, now: float, recorded_until: float | None) -> Life:
    """Closes the record of a Workload that a complete list lacks."""
    if life.removed_at is not None:
        return life
    gone_at = float(math.floor(last_known(life, recorded_until)))
    state = replace(life.fold, gone_at=gone_at, gone_unseen=True, vanished=True)
    return settle(replace(life, removed_at=now, unwatched_since=None, fold=state))


def unwatched(life: Life, recorded_until: float | None) -> Life:
    """Marks an unfinished Workload that nobody records any more, so that it does not stay running for ever."""
    if life.ended_at is not None:
        return life
    return settle(replace(life, unwatched_since=life.unwatched_since or max(life.seen_at, recorded_until or 0)))


def seen_again(life: Life, was_restored: bool = True) -> Life:
    """Opens the record again, because the Workload has been seen to exist. Only a restore undoes a confirmed delete."""
    if life.removed_at is None:
        return life if life.unwatched_since is None else settle(replace(life, unwatched_since=None))
    deleted_for = None if was_restored else life.fold.deleted_for
    state = replace(life.fold, gone_at=None, gone_unseen=False, vanished=False, deleted_for=deleted_for)
    return settle(replace(life, removed_at=None, fold=state))
