"""Works out a Workload's runs from its conditions, and from Kueue's sums where versions were missed.

A Workload shows only its latest admission. Of the earlier ones, Kueue keeps how many there were and their total time.
So when a version does not follow from the one before, the rise in those two says what happened in between.
"""

from msgspec.structs import replace

from kueue_gc.history.lives.life import Amount, FoldState, Life, Run, Shrink
from kueue_gc.history.lives.version import WorkloadVersion

_ROUNDING = 1.0  # Kueue's times and its sum are whole seconds, cut off separately
_PREEMPTED = "Preempted"


def follow_runs(life: Life, version: WorkloadVersion, now: float, prompt: bool) -> tuple[tuple[Run, ...], FoldState]:
    """The runs with this version taken in. The end of the current admission is left for `settle` to fill in."""
    runs, state = list(life.runs), life.fold
    if version.past_seconds < state.past_seconds:  # cleared when maximumExecutionTimeSeconds is exceeded
        state = replace(state, explained_seconds=0)
    changed_at = version.admitted_changed_at
    same_admission = state.admitted and version.admitted and runs[-1].admitted_at == changed_at

    if not same_admission and runs and _went_back(runs[-1], state, changed_at):
        runs, state = _rewind(runs, state, version)
    elif not same_admission:
        unexplained = max(0.0, version.past_seconds - state.explained_seconds)
        if state.admitted and changed_at is not None:
            runs[-1], unexplained = _close(life, version, changed_at, unexplained, prompt)
            if version.past_seconds == state.past_seconds:  # the sum may yet follow
                state = replace(state, explained_seconds=state.explained_seconds + runs[-1].seconds(now))
        if unexplained and changed_at is not None:
            runs += _unseen_run(runs, version, changed_at, unexplained)
        if version.past_seconds != state.past_seconds:
            state = replace(state, explained_seconds=version.past_seconds)
        state = replace(state, admitted=False, unsure_amounts=False, eviction=None, earlier_evictions=0)

    if version.admitted and changed_at is not None:
        if not state.admitted:
            runs, state = _open(runs, state, version, changed_at)
        runs[-1], state = _follow_admission(runs[-1], state, version, now, prompt)
    return tuple(runs), replace(state, past_seconds=version.past_seconds, pods=version.pods)


def _went_back(last: Run, state: FoldState, changed_at: float | None) -> bool:
    """Whether the version is from before what is recorded, as it is after a restore of etcd."""
    return changed_at is None or changed_at < (last.admitted_at if state.admitted else last.ended_at or 0)


def _rewind(runs: list[Run], state: FoldState, version: WorkloadVersion) -> tuple[list[Run], FoldState]:
    """The cluster's account of the time since then stands, and ours is dropped, or the two would overlap."""
    back_to = version.admitted_changed_at
    kept = [run for run in runs if back_to is not None and run.ended_at is not None and run.ended_at <= back_to]
    explained = version.past_seconds
    return kept, replace(state, admitted=False, unsure_amounts=True, eviction=None, explained_seconds=explained)


def _close(life: Life, version: WorkloadVersion, by: float, unexplained: float, prompt: bool) -> tuple[Run, float]:
    """The open run, which was over by then, and the seconds that are still unexplained after it."""
    run, state = life.runs[-1], life.fold
    evictions = sum(version.evictions.values()) - state.earlier_evictions
    longest = by - run.admitted_at
    sum_agrees = abs(unexplained - longest) <= _ROUNDING
    sum_is_silent = not unexplained or abs(version.past_seconds - longest) <= _ROUNDING  # absent, or was cleared
    end_is_known = not version.admitted and (prompt or (evictions <= 1 and (sum_agrees or sum_is_silent)))
    if end_is_known:
        seconds, unexplained = longest, 0
    else:
        last_seen = max(0.0, life.seen_at // 1 - run.admitted_at)
        seconds = unexplained if evictions <= 1 and unexplained else min(last_seen, unexplained or last_seen)
        seconds = min(seconds, longest)
        unexplained = max(0.0, unexplained - seconds)
    is_latest = end_is_known or evictions <= 1
    reason = state.eviction or ((version.eviction or _new_reason(life, version)) if is_latest else None)
    closed = replace(
        run,
        ended_at=run.admitted_at + seconds,
        ended_by=reason,
        preemptor_uid=run.preemptor_uid or (version.preemptor_uid if is_latest and reason == _PREEMPTED else None),
        estimated=not end_is_known or state.unsure_amounts or (not prompt and version.pods != state.pods),
    )
    return closed, unexplained


def _new_reason(life: Life, version: WorkloadVersion) -> str | None:
    return next((reason for reason, count in version.evictions.items() if count > life.evictions.get(reason, 0)), None)


def _unseen_run(runs: list[Run], version: WorkloadVersion, until: float, seconds: float) -> list[Run]:
    """Its amounts are a stand-in until the next known run gives its own."""
    since = max(until - seconds, (runs[-1].ended_at or 0) if runs else 0)
    reason = None if version.admitted else version.eviction
    run = Run(
        admitted_at=since,
        ended_at=until,
        ended_by=reason,
        preemptor_uid=version.preemptor_uid if reason == _PREEMPTED else None,
        cluster_queue=runs[-1].cluster_queue if runs else version.cluster_queue,
        usage=_without_flavors(runs[-1].usage) if runs else version.requests,
        estimated=True,
        unseen=True,
        delegated_to=version.delegated_to,
    )
    return [run] if since < until else []


def _open(runs: list[Run], state: FoldState, version: WorkloadVersion, at: float) -> tuple[list[Run], FoldState]:
    guess = {"usage": _without_flavors(version.granted), "cluster_queue": version.cluster_queue}
    known = max((index + 1 for index, run in enumerate(runs) if not run.unseen), default=0)
    earlier = [*runs[:known], *(replace(run, **guess, delegated_to=version.delegated_to) for run in runs[known:])]
    evictions = max(0, sum(version.evictions.values()) - (version.eviction is not None))
    opened = Run(admitted_at=at, cluster_queue=version.cluster_queue, usage=version.granted)
    return [*earlier, opened], replace(state, admitted=True, earlier_evictions=evictions)


def _follow_admission(
    run: Run, state: FoldState, version: WorkloadVersion, now: float, prompt: bool
) -> tuple[Run, FoldState]:
    held = run.shrinks[-1].usage if run.shrinks else run.usage
    if version.held and version.held != held:
        earlier = tuple(each for each in run.shrinks if each.at < now)
        run = replace(run, shrinks=(*earlier, Shrink(now, version.held)))
        state = replace(state, unsure_amounts=state.unsure_amounts or not prompt)
    if version.eviction:
        state = replace(state, eviction=version.eviction)
        run = replace(run, preemptor_uid=version.preemptor_uid if version.eviction == _PREEMPTED else None)
    return replace(run, delegated_to=version.delegated_to or run.delegated_to), state


def _without_flavors(usage: tuple[Amount, ...]) -> tuple[Amount, ...]:
    total: dict[str, float] = {}
    for each in usage:
        total[each.resource] = total.get(each.resource, 0) + each.amount
    return tuple(Amount(resource, None, amount) for resource, amount in total.items())
