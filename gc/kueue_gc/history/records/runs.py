"""This works out a Workload's runs and evictions from its conditions, and from Kueue's sums where versions were missed.

A Workload shows only its latest admission. Of the earlier ones, Kueue keeps how many there were and their total time.
So when a version does not follow from the one before, the rise in those two says what happened in between.
"""

from collections import Counter

from msgspec.structs import replace

from kueue_gc.history.records.periods import follow_readiness
from kueue_gc.history.records.record import (
    ADMISSION_CHECK,
    NOT_EVICTIONS,
    ON_HOLD,
    PREEMPTED,
    Amount,
    Record,
    RecordState,
    Run,
    Shrink,
)
from kueue_gc.history.records.version import WorkloadVersion

_ROUNDING = 1.0  # Kueue's times and its sum are whole seconds, and each is cut off by itself.


def with_run_on_worker(record: Record, version: WorkloadVersion, now: float) -> WorkloadVersion:
    """Shows a Workload as admitted while a MultiKueue worker runs its job.

    The worker does not wait for the manager's other admission checks, so the condition Admitted may come late or never.
    """
    state, reserved_at = record.state, version.reserved_changed_at or 0
    if state.began_on_worker and record.runs:
        run = record.runs[-1]
        if state.admitted and version.reserved and reserved_at <= run.admitted_at:
            return replace(version, admitted=True, admitted_changed_at=run.admitted_at)
        if not version.admitted:
            ended_at = max(reserved_at, run.admitted_at) if state.admitted else run.ended_at
            version = replace(version, admitted_changed_at=max(version.admitted_changed_at or 0, ended_at or 0))
    if version.runs_on_worker:
        since = max(reserved_at, version.runs_on_worker_since or min(now, version.finished_at or now))
        return replace(version, admitted=True, admitted_changed_at=since)
    return version


def follow_runs(
    record: Record, version: WorkloadVersion, now: float, seen_live: bool
) -> tuple[tuple[Run, ...], RecordState]:
    """Gives the runs with this version applied. It leaves the end of the current admission for `settle` to fill in."""
    runs, state = list(record.runs), record.state
    if version.past_seconds < state.past_seconds:  # Kueue clears it when maximumExecutionTimeSeconds is exceeded.
        state = replace(state, explained_seconds=0)
    changed_at = version.admitted_changed_at
    same_admission = state.admitted and version.admitted and runs[-1].admitted_at == changed_at

    if not same_admission and runs and _went_back(runs[-1], state, changed_at):
        runs, state = _rewind(runs, state, version)
    elif not same_admission:
        unexplained = max(0.0, version.past_seconds - state.explained_seconds)
        if state.admitted and changed_at is not None:
            runs[-1], unexplained = _close(record, version, changed_at, unexplained, seen_live)
            if version.past_seconds == state.past_seconds:  # Kueue's sum may still rise in a later version.
                state = replace(state, explained_seconds=state.explained_seconds + runs[-1].seconds(now))
        if unexplained and changed_at is not None:
            reserved_at = version.reserved_changed_at if version.reserved else None
            runs += _unseen_run(runs, version, min(changed_at, reserved_at or changed_at), unexplained)
        if version.past_seconds != state.past_seconds:
            state = replace(state, explained_seconds=version.past_seconds)
        state = replace(state, admitted=False, unsure_amounts=False, eviction=None, earlier_evictions=0)

    if version.admitted and changed_at is not None:
        if not state.admitted:
            runs, state = _open(runs, state, version, changed_at)
        runs[-1], state = _follow_admission(runs[-1], state, version, now, seen_live)
        if state.follows_readiness:
            runs[-1] = replace(runs[-1], unready=follow_readiness(runs[-1], version.readiness, record.seen_at))
    return tuple(runs), replace(state, past_seconds=version.past_seconds, pods=version.pods)


def needs_every_run(record: Record, version: WorkloadVersion) -> bool:
    """Says whether the version undoes runs that were left in the store."""
    return bool(record.unloaded_runs) and (version.admitted_changed_at or 0) < (record.runs[0].ended_at or 0)


def _went_back(last: Run, state: RecordState, changed_at: float | None) -> bool:
    """Says whether the version is from before what is recorded, as it is after a restore of etcd."""
    return changed_at is None or changed_at < (last.admitted_at if state.admitted else last.ended_at or 0)


def _rewind(runs: list[Run], state: RecordState, version: WorkloadVersion) -> tuple[list[Run], RecordState]:
    """Drops the runs since the time that the cluster went back to, as they would overlap its own account."""
    back_to = version.admitted_changed_at
    kept = [run for run in runs if back_to is not None and run.ended_at is not None and run.ended_at <= back_to]
    explained = version.past_seconds
    return kept, replace(state, admitted=False, unsure_amounts=True, eviction=None, explained_seconds=explained)


def _close(
    record: Record, version: WorkloadVersion, by: float, unexplained: float, seen_live: bool
) -> tuple[Run, float]:
    """Ends the current run, which was over by the time `by`. It also gives the seconds that remain unexplained."""
    run, state = record.runs[-1], record.state
    evictions = sum(version.evictions.values()) - state.earlier_evictions
    longest = by - run.admitted_at
    sum_agrees = abs(unexplained - longest) <= _ROUNDING
    # The sum says nothing if this Kueue keeps none, or has cleared it.
    sum_is_silent = not unexplained or abs(version.past_seconds - longest) <= _ROUNDING
    end_is_known = not version.admitted and (seen_live or (evictions <= 1 and (sum_agrees or sum_is_silent)))
    if end_is_known:
        seconds, unexplained = longest, 0
    else:
        last_seen = max(0.0, record.seen_at // 1 - run.admitted_at)
        seconds = unexplained if evictions <= 1 and unexplained else min(last_seen, unexplained or last_seen)
        seconds = min(seconds, longest)
        unexplained = max(0.0, unexplained - seconds)
    is_latest = end_is_known or evictions <= 1
    reason = state.eviction or ((_why_it_stopped(version) or _new_reason(record, version)) if is_latest else None)
    unsure_amounts = state.unsure_amounts or (not seen_live and version.pods != state.pods)
    closed = replace(
        _with_eviction(run, version) if is_latest and not state.eviction and reason == version.eviction else run,
        ended_at=run.admitted_at + seconds,
        ended_by=reason,
        preemptor_uid=run.preemptor_uid or (version.preemptor_uid if is_latest and reason == PREEMPTED else None),
        estimated=not end_is_known or unsure_amounts or state.began_on_worker,
    )
    return closed, unexplained


def _why_it_stopped(version: WorkloadVersion) -> str | None:
    return version.eviction or (ON_HOLD if version.on_hold else None)


def _with_eviction(run: Run, version: WorkloadVersion) -> Run:
    """Adds what the version says of the eviction that it shows, if it shows one."""
    run = replace(run, evicted_at=version.evicted_at)
    if version.eviction != PREEMPTED:
        return replace(run, preemptor_uid=None, preemption_reason=None)
    return replace(run, preemptor_uid=version.preemptor_uid, preemption_reason=version.preemption_reason)


def _new_reason(record: Record, version: WorkloadVersion) -> str | None:
    return next(
        (reason for reason, count in version.evictions.items() if count > record.evictions.get(reason, 0)), None
    )


def _unseen_run(runs: list[Run], version: WorkloadVersion, until: float, seconds: float) -> list[Run]:
    """Makes a run for time that Kueue counted and nobody saw. The next known run replaces its amounts."""
    since = max(until - seconds, (runs[-1].ended_at or 0) if runs else 0)
    run = Run(
        admitted_at=since,
        ended_at=until,
        ended_by=None if version.admitted else _why_it_stopped(version),
        local_queue=runs[-1].local_queue if runs else version.local_queue,
        cluster_queue=runs[-1].cluster_queue if runs else version.cluster_queue,
        usage=_without_flavors(runs[-1].usage) if runs else version.requests,
        estimated=True,
        unseen=True,
        delegated_to=version.delegated_to,
    )
    return [run if version.admitted else _with_eviction(run, version)] if since < until else []


def _open(runs: list[Run], state: RecordState, version: WorkloadVersion, at: float) -> tuple[list[Run], RecordState]:
    queues = {"cluster_queue": version.cluster_queue, "local_queue": version.local_queue}
    guess = queues | {"usage": _without_flavors(version.granted), "delegated_to": version.delegated_to}
    known = max((index + 1 for index, run in enumerate(runs) if not run.unseen), default=0)
    earlier = [*runs[:known], *(replace(run, **guess) for run in runs[known:])]
    evictions = max(0, sum(version.evictions.values()) - (version.eviction is not None))
    reserved_at = version.reserved_changed_at if version.reserved else None
    opened = Run(
        admitted_at=at,
        reserved_at=None if reserved_at is None else min(at, max(reserved_at, (runs[-1].ended_at or 0) if runs else 0)),
        cluster_queue=version.cluster_queue,
        local_queue=version.local_queue,
        usage=version.granted,
    )
    state = replace(state, admitted=True, follows_readiness=True, began_on_worker=version.runs_on_worker)
    return [*earlier, opened], replace(state, earlier_evictions=evictions)


def _follow_admission(
    run: Run, state: RecordState, version: WorkloadVersion, now: float, seen_live: bool
) -> tuple[Run, RecordState]:
    held = run.shrinks[-1].usage if run.shrinks else run.usage
    if version.held and version.held != held:
        earlier = tuple(each for each in run.shrinks if each.at < now)
        run = replace(run, shrinks=(*earlier, Shrink(now, version.held)))
        state = replace(state, unsure_amounts=state.unsure_amounts or not seen_live)
    if version.eviction:
        state = replace(state, eviction=version.eviction)
        run = _with_eviction(run, version)
    return replace(run, delegated_to=version.delegated_to or run.delegated_to), state


def _without_flavors(usage: tuple[Amount, ...]) -> tuple[Amount, ...]:
    total: dict[str, float] = {}
    for each in usage:
        total[each.resource] = total.get(each.resource, 0) + each.amount
    return tuple(Amount(resource, None, amount) for resource, amount in total.items())


def follow_evictions(
    record: Record, runs: tuple[Run, ...], state: RecordState, version: WorkloadVersion
) -> tuple[dict[str, int], int | None]:
    """Gives the evictions by reason, and how many of them are retries of admission checks, which ended no run.

    `runs` and `state` have the version applied. It works from what the version adds, so it needs only the latest runs.
    """
    interrupted = _interruptions(runs, state)
    interrupted.subtract(_interruptions(record.runs, record.state))
    if not version.evictions:
        # This Kueue does not count evictions, so those that were seen to end a run are all that is known.
        seen = Counter(record.evictions) + Counter({reason: count for reason, count in interrupted.items() if reason})
        return dict(seen), record.check_retries
    by_checks = version.evictions.get(ADMISSION_CHECK, 0)
    new_by_checks = by_checks - record.evictions.get(ADMISSION_CHECK, 0) - interrupted[ADMISSION_CHECK]
    # A run that ended for an unknown reason took one of the new evictions too.
    new_of_any_kind = sum(version.evictions.values()) - sum(record.evictions.values()) - interrupted.total()
    retries = min(by_checks, (record.check_retries or 0) + max(0, min(new_by_checks, new_of_any_kind)))
    return dict(version.evictions), retries if retries or record.check_retries is not None else None


def _interruptions(runs: tuple[Run, ...], state: RecordState) -> Counter[str | None]:
    """Counts the runs that an eviction has ended or is ending, by its reason. None is for a reason that nobody saw."""
    ended = runs[:-1] if state.admitted else runs
    reasons = Counter(run.ended_by for run in ended if run.ended_by not in NOT_EVICTIONS)
    reasons.update([state.eviction] if state.admitted and state.eviction else [])
    return reasons
