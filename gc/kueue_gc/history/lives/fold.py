"""From the record so far and one piece of news to the next record. News that is not new gives an equal record."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum

from msgspec.structs import replace

from kueue_gc.history.lives.ending import outcome_of_reason, settle
from kueue_gc.history.lives.life import Life, LifeOutcome
from kueue_gc.history.lives.runs import follow_runs
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion

_NOT_EVICTIONS = (None, "Finished", "Replaced", "Deleted")


class LabelSource(IntEnum):
    """Where several have a label, the first counts."""

    WORKLOAD = 0
    OWNER = 1
    NAMESPACE = 2


def with_version(life: Life | None, version: WorkloadVersion, now: float, prompt: bool) -> Life:
    """`prompt`: it was seen as it happened, and so was the version before it."""
    if life is None:
        life = Life(
            uid=version.uid,
            namespace=version.namespace,
            name=version.name,
            resource_version="",
            created_at=version.created_at,
            seen_at=now,
        )
    if life.resource_version != version.resource_version:
        life = settle(_take_in(life, version, now, prompt))
    return with_labels(life, version.labels, LabelSource.WORKLOAD)


def _take_in(life: Life, version: WorkloadVersion, now: float, prompt: bool) -> Life:
    runs, state = follow_runs(life, version, float(math.floor(now)), prompt)  # like every time that Kueue gives
    owner = version.owners[0] if version.owners else None
    seen_evictions = Counter(run.ended_by for run in runs if run.ended_by not in _NOT_EVICTIONS)
    return replace(
        life,
        resource_version=version.resource_version,
        seen_at=now,
        # References are dropped as their owners go.
        owner_kind=life.owner_kind or (owner and owner.kind.name) or None,
        owner_name=life.owner_name or (owner and owner.name) or None,
        local_queue=version.local_queue,
        cluster_queue=version.cluster_queue or life.cluster_queue,
        priority=version.priority,
        images=version.images,
        requests={each.resource: each.amount for each in version.requests},
        message=version.message,
        evictions=dict(version.evictions or seen_evictions),
        runs=runs,
        variant=life.variant or version.variant,
        worker_copy=version.worker_copy,
        fold=replace(
            state,
            finished_at=version.finished_at,
            finished_as=None if version.finished_at is None else outcome_of_reason(version.finish_reason),
            deleted_at=version.deleted_at,
        ),
    )


def with_labels(life: Life, labels: Mapping[str, str], source: LabelSource) -> Life:
    """A label outlasts its source. A Namespace that changes hands does not take along the jobs that have ended."""
    sources = life.fold.label_sources
    may_change = source is not LabelSource.NAMESPACE or life.ended_at is None
    taken = {
        key: value
        for key, value in labels.items()
        if key not in life.labels or (may_change and source <= sources.get(key, LabelSource.WORKLOAD))
    }
    if not taken:
        return life
    sources = {key: int(each) for key, each in (sources | dict.fromkeys(taken, source)).items() if each}
    return replace(life, labels=life.labels | taken, fold=replace(life.fold, label_sources=sources))


def with_owner(life: Life, owner: OwnerReport) -> Life:
    life = with_labels(life, owner.labels, LabelSource.OWNER)
    if owner.outcome == life.fold.owner_outcome:
        return life
    told = settle(replace(life, fold=replace(life.fold, owner_outcome=owner.outcome, owner_ended_at=owner.ended_at)))
    # Most owners only confirm what their Workloads said, which is not worth a write.
    confirms = life.ended_at is not None and life.fold.owner_outcome is None and told.outcome is life.outcome
    return life if confirms else told


def with_pod_group(life: Life, pods: Sequence[OwnerReport | None]) -> Life:
    """None stands for a pod that is not known. The first verdict stays, since pods are cleaned up one by one."""
    known = [pod for pod in pods if pod]
    life = with_labels(life, {key: value for pod in known for key, value in pod.labels.items()}, LabelSource.OWNER)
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
    """The next slice was admitted then, and holds the quota, although this one is marked Finished only later."""
    earliest = at if life.fold.replaced_at is None else min(at, life.fold.replaced_at)
    return settle(replace(life, fold=replace(life.fold, replaced_at=earliest)))


def deleted_by_us(life: Life, reason: str) -> Life:
    return settle(replace(life, fold=replace(life.fold, deleted_for=reason)))


def removed(life: Life, now: float, prompt: bool) -> Life:
    """Its delete was seen, though late unless `prompt`."""
    if life.removed_at is not None and not life.fold.vanished:
        return life
    state = replace(life.fold, vanished=False)
    if state.finished_at is None and state.deleted_at is None:
        state = replace(state, gone_at=float(math.floor(now)), gone_unseen=not prompt)
    return settle(replace(life, removed_at=now, unwatched_since=None, fold=state))


def vanished(life: Life, now: float, recorded_until: float | None) -> Life:
    """A complete list lacks it."""
    if life.removed_at is not None:
        return life
    last_known = float(math.floor(max(life.seen_at, life.unwatched_since or recorded_until or 0)))
    state = replace(life.fold, gone_at=last_known, gone_unseen=True, vanished=True)
    return settle(replace(life, removed_at=now, unwatched_since=None, fold=state))


def unwatched(life: Life, recorded_until: float | None) -> Life:
    """Its namespace has left the scope."""
    if life.ended_at is not None or life.unwatched_since is not None:
        return life
    return replace(life, unwatched_since=max(life.seen_at, recorded_until or 0))


def seen_again(life: Life) -> Life:
    """It exists, whatever was believed."""
    if life.removed_at is None:
        return life if life.unwatched_since is None else replace(life, unwatched_since=None)
    state = replace(life.fold, gone_at=None, gone_unseen=False, vanished=False, deleted_for=None)
    return settle(replace(life, removed_at=None, fold=state))
