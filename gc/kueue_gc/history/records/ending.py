"""This works out when and how a record ended. The facts arrive in any order, so it starts afresh from all of them."""

from msgspec.structs import replace

from kueue_gc.history.records.record import Record, RecordOutcome, RecordState, RemovedBy, Run

_OWNER_SLACK = 2.0  # An owner's own end may be dated this many seconds after its Workload's delete.

_BY_REASON = {
    **dict.fromkeys(("Succeeded", "SUCCEEDED"), RecordOutcome.SUCCEEDED),
    **dict.fromkeys(
        ("Failed", "FAILED", "FailedToStart", "OutOfSync", "AdmissionChecksRejected"), RecordOutcome.FAILED
    ),
    "WorkloadSliceReplaced": RecordOutcome.REPLACED,
}


def outcome_of_reason(reason: str) -> RecordOutcome:
    """OwnerNotFound says nothing: Kueue puts it on jobs that succeeded and were deleted at once."""
    return _BY_REASON.get(reason, RecordOutcome.UNKNOWN)


def settle(record: Record) -> Record:
    """Fills in the end, the outcome and who removed it, which all follow from the record's state."""
    state, runs = record.state, record.runs
    ended_at, ended_by, guessed = _end(state)
    if state.admitted:
        is_unwatched = ended_at is None and record.unwatched_since is not None
        last = replace(
            runs[-1],
            ended_at=None if ended_at is None else max(ended_at, runs[-1].admitted_at),
            ended_by=state.eviction if _was_evicted_first(runs[-1], ended_at) else ended_by,
            estimated=state.unsure_amounts or state.began_on_worker or guessed or is_unwatched,
        )
        runs = (*runs[:-1], last)
    elif ended_at is not None and runs and runs[-1].admitted_at <= ended_at < (runs[-1].ended_at or 0):
        ended_by = runs[-1].ended_by if _was_evicted_first(runs[-1], ended_at) else ended_by
        runs = (*runs[:-1], replace(runs[-1], ended_at=ended_at, ended_by=ended_by))
    outcome = _outcome_so_far(record) if ended_at is None else _final_outcome(state, ended_at)
    return _with_remover(replace(record, runs=runs, ended_at=ended_at, outcome=outcome))


def _was_evicted_first(run: Run, ended_at: float | None) -> bool:
    """A job that was told to stop may finish, or be deleted, before Kueue has taken its quota back."""
    return ended_at is not None and run.evicted_at is not None and run.evicted_at <= ended_at


def _with_remover(record: Record) -> Record:
    """Who removed a Workload follows from the journal's intent: it is confirmed, still open, or absent."""
    if record.removed_at is None:
        return replace(record, removed_by=None, removed_by_certain=None, reason=None)
    reason = record.state.deleted_for or (record.intent.reason if record.intent else None)
    removed_in_format_1 = record.removed_by is not None and record.removed_by_certain is None
    return replace(
        record,
        removed_by=RemovedBy.KUEUE_GC if reason else RemovedBy.OTHER,
        removed_by_certain=None if removed_in_format_1 else bool(record.state.deleted_for) or record.intent is None,
        reason=reason,
    )


def _end(state: RecordState) -> tuple[float | None, str | None, bool]:
    """Says when the record ended, what ended it, and whether that time is a guess."""
    finished_by = "Replaced" if state.finished_as is RecordOutcome.REPLACED else "Finished"
    ends = ((state.finished_at, finished_by), (state.replaced_at, "Replaced"), (state.deleted_at, "Deleted"))
    if known := [(at, by) for at, by in ends if at is not None]:
        return *min(known, key=lambda each: each[0]), False
    if state.gone_at is None:
        return None, None, False
    return state.gone_at, None if state.vanished else "Deleted", state.gone_unseen


def _outcome_so_far(record: Record) -> RecordOutcome:
    if record.unwatched_since is not None:
        return RecordOutcome.UNKNOWN
    if record.state.admitted:
        return RecordOutcome.RUNNING
    return RecordOutcome.STOPPED if record.current_stop else RecordOutcome.WAITING


def _final_outcome(state: RecordState, ended_at: float) -> RecordOutcome:
    if state.finished_as is RecordOutcome.REPLACED or state.replaced_at is not None:
        return RecordOutcome.REPLACED
    owner_is_done = state.owner_outcome in (RecordOutcome.SUCCEEDED, RecordOutcome.FAILED)
    if state.finished_as:
        owner_knows_better = owner_is_done or state.finished_as is RecordOutcome.UNKNOWN
        return (state.owner_outcome if owner_knows_better else None) or state.finished_as
    # An owner that ended later went on without this Workload.
    ended_with_it = (
        not state.vanished if state.owner_ended_at is None else state.owner_ended_at <= ended_at + _OWNER_SLACK
    )
    if state.owner_outcome and owner_is_done and ended_with_it:
        return state.owner_outcome
    return RecordOutcome.UNKNOWN if state.vanished and state.deleted_at is None else RecordOutcome.CANCELLED
