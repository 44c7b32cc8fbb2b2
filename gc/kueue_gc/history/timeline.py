"""Tells one job's life in a few lines that answer "what happened to it?"."""

from collections.abc import Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rich.console import Console

from kueue_gc.console.terminal import say, show_rows
from kueue_gc.history.lives.life import Amount, Life, LifeOutcome, RemovedBy, Run, is_eviction
from kueue_gc.history.wording import amounts_text, length_text, moment_text

_STYLES = {LifeOutcome.SUCCEEDED: "bold green", LifeOutcome.FAILED: "bold red"}


class Step(NamedTuple):
    at: float
    what: str
    detail: str


def show_timeline(console: Console, cluster: str, life: Life, now: float, zone: ZoneInfo) -> None:
    owner = f" ({life.owner})" if life.owner else ""
    say(console, f"{life.key}{owner}: {life.outcome.value}", _STYLES.get(life.outcome, "bold"))
    say(console, _summary(life, now))
    facts = {"cluster": cluster, "priority": life.priority, "image": ", ".join(life.images)}
    said = [f"{name} {value}" for name, value in facts.items() if value]
    if said := said + [f"{key}={value}" for key, value in sorted(life.labels.items())]:
        say(console, ", ".join(said), "dim")
    say(console)
    every = list(steps(life, now))
    rows = [(moment_text(step.at, zone), step.what) for step in every]
    show_rows(console, (f"TIME ({zone.key})", "EVENT", "DETAIL"), lambda: rows, (step.detail for step in every))


def _summary(life: Life, now: float) -> str:
    about = "about " if any(run.estimated for run in life.runs) else ""
    ran = f"ran {about}{length_text(life.run_seconds(now))}" if life.runs else "was not seen to run"
    if life.outcome is LifeOutcome.WAITING and not life.runs:
        ran = "has not run yet"
    line = f"It waited {about}{length_text(life.wait_seconds(now))} and {ran}"
    if len(life.runs) > 1:
        line += f", in {len(life.runs)} runs"
    evictions = ", ".join(f"{count} {reason}" for reason, count in life.evictions.items())
    return f"{line}. Evictions: {evictions}." if evictions else f"{line}."


def steps(life: Life, now: float) -> Iterator[Step]:
    queue = f"in LocalQueue {life.local_queue}" if life.local_queue else "with no queue"
    asked = amounts_text(Amount(resource, None, amount) for resource, amount in life.requests.items())
    yield Step(life.created_at, "created", f"{queue}, asking for {asked}" if life.requests else queue)
    waiting_since: float | None = life.created_at
    until, running = life.known_until(now), False
    for run in life.runs:
        running = run is life.runs[-1] and _lasted_to_the_end(run, life)
        yield from _admission_steps(run, waiting_since)
        if not (running or run.unseen):
            yield _stop_step(run)
        waiting_since = None if run.unseen else run.ended_at
    since = (
        life.runs[-1].admitted_at if running else (life.runs[-1].ended_at or until) if life.runs else life.created_at
    )
    took = length_text(max(0, until - since))
    if life.outcome in (LifeOutcome.WAITING, LifeOutcome.RUNNING) and life.ended_at is None:
        yield Step(until, life.outcome.value, _with(f"for {took} so far", life.message))
    elif life.outcome is LifeOutcome.UNKNOWN:
        yield Step(until, "last seen", _with("how it ended is not known", life.message))
    else:
        yield Step(
            until, life.outcome.value, _with(f"after {'running' if running else 'waiting'} {took}", life.message)
        )
    if life.removed_at is not None:
        ours = life.removed_by is RemovedBy.KUEUE_GC
        yield Step(life.removed_at, "deleted", _with("by kueue-gc", life.reason) if ours else "not by kueue-gc")


def _lasted_to_the_end(run: Run, life: Life) -> bool:
    if run.ended_at is None:
        return True
    return life.ended_at is not None and run.ended_at >= life.ended_at and not (run.unseen or is_eviction(run.ended_by))


def _admission_steps(run: Run, waiting_since: float | None) -> Iterator[Step]:
    if run.unseen:
        took = length_text(run.seconds(run.admitted_at))
        yield Step(run.admitted_at, "ran unseen", f"for {took} by Kueue's count; when, and on what, is estimated")
        return
    waited = "" if waiting_since is None else f"after waiting {length_text(max(0, run.admitted_at - waiting_since))}, "
    worker = f", on worker {run.delegated_to}" if run.delegated_to else ""
    granted = f"{waited}to {run.cluster_queue or 'a ClusterQueue'}{worker}: {amounts_text(run.usage)}"
    yield Step(run.admitted_at, "admitted", granted + (" (estimated)" if run.estimated else ""))
    for shrink in run.shrinks:
        if run.ended_at is None or shrink.at < run.ended_at:
            yield Step(shrink.at, "shrank", f"to {amounts_text(shrink.usage)}")


def _stop_step(run: Run) -> Step:
    at = run.ended_at or run.admitted_at
    took = f"after running {'about ' * run.estimated}{length_text(run.seconds(at))}"
    if run.ended_by == "Preempted":
        by = run.preempted_by or (run.preemptor_uid and f"the Workload with UID {run.preemptor_uid}")
        return Step(at, "preempted", f"{took}, by {by}" if by else took)
    return Step(
        at, "evicted" if is_eviction(run.ended_by) else "stopped", _with(took, run.ended_by or "nobody saw why")
    )


def _with(text: str, more: str | None) -> str:
    return f"{text}: {more}" if more else text
