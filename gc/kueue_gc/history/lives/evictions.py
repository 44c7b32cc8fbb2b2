"""This counts a Workload's evictions, and tells the retries of admission checks from those that ended a run.

It works from what each version adds, so it needs only the latest runs.
"""

from collections import Counter

from kueue_gc.history.lives.life import ADMISSION_CHECK, NOT_EVICTIONS, FoldState, Life, Run
from kueue_gc.history.lives.version import WorkloadVersion


def follow_evictions(
    life: Life, runs: tuple[Run, ...], state: FoldState, version: WorkloadVersion
) -> tuple[dict[str, int], int | None]:
    """Gives the evictions by reason, and how many of them are retries. `runs` and `state` have the version applied."""
    interrupted = _interruptions(runs, state)
    interrupted.subtract(_interruptions(life.runs, life.fold))
    if not version.evictions:
        # This Kueue does not count evictions, so those that were seen to end a run are all that is known.
        seen = Counter(life.evictions) + Counter({reason: count for reason, count in interrupted.items() if reason})
        return dict(seen), life.check_retries
    by_checks = version.evictions.get(ADMISSION_CHECK, 0)
    new_by_checks = by_checks - life.evictions.get(ADMISSION_CHECK, 0) - interrupted[ADMISSION_CHECK]
    # A run that ended for an unknown reason took one of the new evictions too.
    new_of_any_kind = sum(version.evictions.values()) - sum(life.evictions.values()) - interrupted.total()
    retries = min(by_checks, (life.check_retries or 0) + max(0, min(new_by_checks, new_of_any_kind)))
    return dict(version.evictions), retries if retries or life.check_retries is not None else None


def _interruptions(runs: tuple[Run, ...], state: FoldState) -> Counter[str | None]:
    """Counts the runs that an eviction has ended or is ending, by its reason. None is for a reason that nobody saw."""
    ended = runs[:-1] if state.admitted else runs
    reasons = Counter(run.ended_by for run in ended if run.ended_by not in NOT_EVICTIONS)
    reasons.update([state.eviction] if state.admitted and state.eviction else [])
    return reasons
