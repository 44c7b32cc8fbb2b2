"""When and how a life ended. Its parts can be learnt in any order, so it is worked out afresh from all of them."""

from msgspec.structs import replace

from kueue_gc.history.lives.life import FoldState, Life, LifeOutcome, RemovedBy

_OWNER_SLACK = 2.0  # seconds by which an owner's own end may be dated after its Workload's delete

_BY_REASON = {
    **dict.fromkeys(("Succeeded", "SUCCEEDED"), LifeOutcome.SUCCEEDED),
    **dict.fromkeys(("Failed", "FAILED", "FailedToStart", "OutOfSync", "AdmissionChecksRejected"), LifeOutcome.FAILED),
    "WorkloadSliceReplaced": LifeOutcome.REPLACED,
}


def outcome_of_reason(reason: str) -> LifeOutcome:
    """OwnerNotFound says nothing: Kueue puts it on jobs that succeeded and were deleted at once."""
    return _BY_REASON.get(reason, LifeOutcome.UNKNOWN)


def settle(life: Life) -> Life:
    """Fills in what follows from the fold's state."""
    state, runs = life.fold, life.runs
    ended_at, ended_by, guessed = _end(state)
    if state.admitted:
        last = replace(
            runs[-1],
            ended_at=None if ended_at is None else max(ended_at, runs[-1].admitted_at),
            ended_by=ended_by,
            estimated=state.unsure_amounts or guessed,
        )
        runs = (*runs[:-1], last)
    elif ended_at is not None and runs and runs[-1].admitted_at <= ended_at < (runs[-1].ended_at or 0):
        runs = (*runs[:-1], replace(runs[-1], ended_at=ended_at, ended_by=ended_by))
    removed_by = RemovedBy.KUEUE_GC if state.deleted_for else RemovedBy.OTHER
    return replace(
        life,
        runs=runs,
        ended_at=ended_at,
        outcome=_outcome(state, ended_at),
        removed_by=None if life.removed_at is None else removed_by,
        reason=None if life.removed_at is None else state.deleted_for,
    )


def _end(state: FoldState) -> tuple[float | None, str | None, bool]:
    """When, by what, and whether the time is a guess."""
    finished_by = "Replaced" if state.finished_as is LifeOutcome.REPLACED else "Finished"
    told = ((state.finished_at, finished_by), (state.replaced_at, "Replaced"), (state.deleted_at, "Deleted"))
    if known := [(at, by) for at, by in told if at is not None]:
        return *min(known, key=lambda each: each[0]), False
    if state.gone_at is None:
        return None, None, False
    return state.gone_at, None if state.vanished else "Deleted", state.gone_unseen


def _outcome(state: FoldState, ended_at: float | None) -> LifeOutcome:
    if ended_at is None:
        return LifeOutcome.RUNNING if state.admitted else LifeOutcome.WAITING
    if state.finished_as is LifeOutcome.REPLACED or state.replaced_at is not None:
        return LifeOutcome.REPLACED
    owner_is_done = state.owner_outcome in (LifeOutcome.SUCCEEDED, LifeOutcome.FAILED)
    if state.finished_as:
        owner_knows_better = owner_is_done or state.finished_as is LifeOutcome.UNKNOWN
        return (state.owner_outcome if owner_knows_better else None) or state.finished_as
    # An owner that ended later went on without this Workload.
    ended_with_it = (
        not state.vanished if state.owner_ended_at is None else state.owner_ended_at <= ended_at + _OWNER_SLACK
    )
    if state.owner_outcome and owner_is_done and ended_with_it:
        return state.owner_outcome
    return LifeOutcome.UNKNOWN if state.vanished and state.deleted_at is None else LifeOutcome.CANCELLED
