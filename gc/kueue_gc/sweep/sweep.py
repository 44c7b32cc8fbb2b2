"""A sweep carries out one plan's deletes.

The due Workloads form one queue, the longest overdue first. The sweep takes a batch from its head, a few worker
threads hand each Workload to the Remover, and a cooldown separates one batch from the next. Each result is logged
and counted under one lock, so every Workload that was taken up gets exactly one. Those not taken up are `deferred`.

A failure is blamed on the smallest thing that explains it. If that is one Workload, the sweep goes on. If it is a
missing permission or the like, the Workloads that would meet it too are set aside. If it is the API server, the write
gate or the log, the sweep ends. A Workload that fails without effect, that history lacks, or that is set aside uses up
none of `maxPerSweep`, or a locked namespace would starve the others.

Nothing is carried over but the order: the next sweep plans afresh.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Set
from itertools import islice
from typing import NamedTuple

import structlog
from structlog.typing import FilteringBoundLogger

from kueue_gc.api.client import LONGEST_RETRY_AFTER
from kueue_gc.api.errors import ClusterError, WriteRefusedError
from kueue_gc.console.logs import LOG_STREAM
from kueue_gc.core.decision import Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.quantities import format_quantity
from kueue_gc.core.records import Kind, Workload
from kueue_gc.sweep.brakes.brake import HeldBackError
from kueue_gc.sweep.outcome import DEFERRED, Attempts, Outcome, RemovalResult, SweepResult
from kueue_gc.sweep.removal import Remover

log = structlog.get_logger()

# After this many failures in a row, each with its own retries, the fault is taken to be the server's.
_MOST_UNANSWERED = 3
_MOST_FAILURES = 10

_MOST_TOGETHER = 100  # At most this many Workloads take their turns at once, so that pod groups can share lists.

OnResult = Callable[[Verdict, RemovalResult], None]

EXIT_GRACE = 4.0  # Once the process is ending, requests in flight get this many seconds.


class FailureGroup(NamedTuple):
    """Workloads in one group take the same requests to remove, so what blocks one blocks them all, and no others."""

    namespace: str
    owner_kinds: frozenset[Kind]
    needs_delete: bool
    needs_patch: bool


def _failure_group(verdict: Verdict) -> FailureGroup:
    workload = verdict.workload
    kinds = frozenset(ref.kind for ref in workload.owners)
    return FailureGroup(workload.namespace, kinds, workload.terminating_since is None, workload.held_by_kueue)


class Sweep:
    def __init__(self, plan: Plan, remover: Remover, on_result: OnResult, exiting: threading.Event) -> None:
        """`exiting` is set when the process is ending, after which requests that hang are not waited for."""
        self._plan, self._remover, self._on_result = plan, remover, on_result
        self._stop, self._exiting = remover.stop, exiting
        self._lock = threading.Lock()  # Every change to the results and counts below takes it.
        self._batch_lock = threading.Lock()
        self._taken: dict[str, RemovalResult] = {}
        self._server_failures = 0
        self._consecutive_failures: Counter[FailureGroup] = Counter()
        self._in_flight: set[Attempts] = set()
        self._gave_up: str | None = None
        self._left_of_cap = 0  # The cap is maxPerSweep.
        self._log = log.bind()  # The module's logger would be put together again for each line.
        self._log_failure = LOG_STREAM.watch()

    def run(self, failed_before: Set[str] = frozenset()) -> SweepResult:
        """Workloads that failed in the previous sweep go last, or their failures could end every sweep early."""
        pacing = self._remover.pacer.settings
        due = sorted(self._plan.due(), key=lambda verdict: verdict.workload.uid in failed_before)
        waiting = (verdict for verdict in due if not self._is_set_aside(verdict))
        self._left_of_cap, started = pacing.max_per_sweep, 0
        while True:
            # A failure without effect uses none of the cap, so a batch that the cap cut short may be topped up.
            room_before_cooldown = pacing.batch_size - started % pacing.batch_size
            batch = deque(islice(waiting, min(self._left_of_cap, room_before_cooldown)))
            if not batch:
                break
            self._end_if_log_is_lost()
            batch_was_full = started and started % pacing.batch_size == 0
            if self._remover.clock.wait(self._stop, pacing.cooldown if batch_was_full else 0):
                break
            started += len(batch)
            # These are daemon threads, so that a request that hangs cannot hold up the end of the process.
            workers = [
                threading.Thread(target=self._work, args=(batch,), name="sweep", daemon=True)
                for _ in range(min(pacing.concurrency, len(batch)))
            ]
            with self._remover.journal.batch(batch):
                for worker in workers:
                    worker.start()
                self._wait_for(workers)
        with self._lock:
            # Any that are left have requests that hang while the process ends. What was sent must still reach the log.
            for attempts in list(self._in_flight):
                self._finish(attempts, DEFERRED)
            return SweepResult(len(due), dict(self._taken), self._gave_up)

    def _wait_for(self, workers: list[threading.Thread]) -> None:
        grace = EXIT_GRACE
        for worker in workers:
            while worker.is_alive() and grace > 0:
                worker.join(0.1)
                grace -= 0.1 if self._exiting.is_set() else 0

    def _work(self, batch: deque[Verdict]) -> None:
        while verdict := self._next(batch):
            attempts = Attempts(verdict)
            with self._lock:
                if self._is_set_aside(verdict):
                    continue
                self._in_flight.add(attempts)
            try:
                result = self._remover.remove(attempts)
            except Exception as error:
                log.exception("unexpected_error", workload=verdict.workload.key)
                attempts.crashed = True
                result = RemovalResult(Outcome.FAILED, f"unexpected {type(error).__name__}")
            with self._lock:
                if attempts in self._in_flight:
                    self._finish(attempts, result)

    def _next(self, batch: deque[Verdict]) -> Verdict | None:
        with self._batch_lock:
            if batch and batch[0].workload.pod_group and not self._is_set_aside(batch[0]):
                count = self._remover.take_turns_together([each.workload for each in islice(batch, _MOST_TOGETHER)])
                # The Workloads of one namespace go one after another, or its lists would go stale in between.
                together = sorted((batch.popleft() for _ in range(count)), key=lambda each: each.workload.namespace)
                batch.extendleft(reversed(together))
            return batch.popleft() if batch and not self._stop.is_set() else None

    def _finish(self, attempts: Attempts, result: RemovalResult) -> None:
        self._in_flight.remove(attempts)
        verdict, result = attempts.planned, attempts.conclude(result)
        self._remover.journal.finish(attempts, result)
        self._taken[verdict.workload.uid] = result
        self._count_failures(verdict, result)
        if not result.failed_without_effect:
            self._left_of_cap -= 1
        log_result(self._log, self._plan, verdict, result)
        self._end_if_log_is_lost()
        self._on_result(verdict, result)

    def _is_set_aside(self, verdict: Verdict) -> bool:
        failures = self._consecutive_failures
        return bool(failures) and failures[_failure_group(verdict)] >= _MOST_FAILURES

    def _end_if_log_is_lost(self) -> None:
        """Ends the sweep if the log cannot be written, because a line there may be all that remains of a Workload."""
        if why := self._log_failure():
            self._gave_up = f"the sweep ended early: the log cannot be written: {why}"
            self._stop.set()

    def _count_failures(self, verdict: Verdict, result: RemovalResult) -> None:
        error = result.error
        if isinstance(error, HeldBackError):
            self._stop.set()
        elif isinstance(error, WriteRefusedError):
            self._give_up(error)
        elif result.outcome is not Outcome.FAILED or not error:
            self._server_failures = 0
            if self._consecutive_failures:
                del self._consecutive_failures[_failure_group(verdict)]
        elif error.blocks_every_request:
            self._server_failures += 1
            told_to_leave = (error.retry_after or 0) > LONGEST_RETRY_AFTER
            if told_to_leave or self._server_failures >= (_MOST_FAILURES if error.was_answered else _MOST_UNANSWERED):
                self._give_up(error)
        elif error.blocks_similar_requests:
            group = _failure_group(verdict)
            self._consecutive_failures[group] += 1
            if self._consecutive_failures[group] == _MOST_FAILURES:
                note = "Workloads like these wait for the next sweep"
                log.warning("deletes_set_aside", namespace=group.namespace, error=str(error), note=note)

    def _give_up(self, error: ClusterError) -> None:
        if not self._stop.is_set():
            self._gave_up = f"the sweep ended early: {error}"
            self._stop.set()


def log_result(logger: FilteringBoundLogger, plan: Plan, verdict: Verdict, result: RemovalResult) -> None:
    workload = verdict.workload
    about = {
        "namespace": workload.namespace,
        "name": workload.name,
        "uid": workload.uid,
        "owner": workload.owner_name,
        "reason": verdict.reason.value,
        "rule": verdict.rule,
        "outcome": result.outcome.value,
        "note": result.note,
    }
    if result.outcome is Outcome.FAILED:
        # If the Workload did go, no later sweep will see it, and this line is its only trace.
        logger.error("delete_failed", **about, **(_record_fields(plan, verdict) if result.in_doubt else {}))
    elif result.outcome is Outcome.TERMINATING and not result.released:
        logger.warning("finalizer_not_released", **about)
    elif result.outcome in (Outcome.GONE, Outcome.CHANGED):
        logger.info("delete_skipped", **about)
    elif result.unrecorded:
        logger.warning("delete_deferred", **about)
    if result.accepted or result.released or result.outcome is Outcome.DELETED:
        fields = _record_fields(plan, verdict)
        logger.info("workload_deleted", **about, **fields, finalizer_released=result.released, at_every_level=True)


def _record_fields(plan: Plan, verdict: Verdict) -> dict[str, object]:
    workload = verdict.workload
    return {
        "local_queue": workload.local_queue,
        "cluster_queue": workload.cluster_queue,
        "failed": plan.facts(verdict).failed,
        "created_at": format_time(workload.created_at),
        "admitted_at": format_time(workload.admitted_at),
        "finished_at": format_time(workload.finished_at),
        "requests": {name: format_quantity(amount) for name, amount in workload.requests},
        "granted": {name: format_quantity(amount) for name, amount in workload.granted},
        "run_seconds": _run_seconds(workload, plan.at),
        "bytes": workload.size,
        "already_terminating": workload.terminating_since is not None,
    }


def _run_seconds(workload: Workload, now: float) -> int:
    """Sums all the time for which it was admitted. An orphan that never finished held its quota until now."""
    if workload.admitted_at is None:
        return workload.past_run_seconds
    ended_at = min(filter(None, (workload.finished_at, workload.terminating_since)), default=now)
    return workload.past_run_seconds + max(0, int(ended_at - workload.admitted_at))
