"""A collector joins one set of settings to one cluster. It makes plans, and carries them out."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import structlog

from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.fresh import FreshEvidence
from kueue_gc.cluster.gate import Gate
from kueue_gc.cluster.inventory import gather
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.plan import Plan, make_plan
from kueue_gc.core.records import Workload
from kueue_gc.sweep.brakes.brake import Brake, Brakes, Cause, HeldBack, HeldBackError, first_of
from kueue_gc.sweep.clock import Clock
from kueue_gc.sweep.journal import Journal
from kueue_gc.sweep.kueue_strain import KueueStrain
from kueue_gc.sweep.outcome import RemovalResult, SweepResult
from kueue_gc.sweep.pacer import Pacer
from kueue_gc.sweep.removal import Remover
from kueue_gc.sweep.sweep import OnResult, Sweep

log = structlog.get_logger()


class LivePlan(NamedTuple):
    """Holds a live cluster's plan, and the API version at which its Workloads were read and must be deleted."""

    plan: Plan
    workloads: Resource


class Swept(NamedTuple):
    """Holds a plan, and what came of it."""

    plan: Plan
    result: SweepResult | None  # This is None in a dry run.
    held_back: HeldBack | None  # In a dry run, this is what would have held the sweep back.

    @property
    def failure(self) -> str | None:
        held_back = self.held_back
        # A dry run records history, and so can fail at that. It has no need of the Lease.
        if held_back and held_back.cause.is_fault and (self.result or held_back.cause is Cause.HISTORY_UNAVAILABLE):
            return held_back.detail
        return failure_of(self.plan, self.result)


class Collector:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        namespaces: tuple[str, ...] = (),
        brakes: Sequence[Brake] = (),
        kueue_strain: KueueStrain | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.brakes, self._journal = Brakes(brakes), journal or Journal()
        self.cluster, self.settings = cluster, settings
        self.policy = to_policy(settings, namespaces)
        self.clock = Clock(now=cluster.client.clock.now)
        self.pacer = Pacer(settings.pacing, self.clock, kueue_strain)
        self._failed: set[str] = set()

    def holding(self) -> list[HeldBack]:
        """Gives every reason why nothing may be deleted at this moment: a failing store, or a brake."""
        return [*filter(None, [self._journal.holding()]), *self.brakes.holding()]

    def plan(self) -> LivePlan:
        inventory, workloads = gather(self.cluster, self.policy)
        self.cluster.client.clock.log_if_newly_apart()
        return LivePlan(make_plan(inventory, self.policy, self.clock.now()), workloads)

    def sweep(self, live: LivePlan, stop: threading.Event, is_leader: Callable[[], bool], on_result: OnResult) -> Swept:
        """Deletes what is due, unless this is a dry run, or history or a brake holds the sweep back."""
        plan, workloads = live
        for warning in plan.inventory.warnings:
            log.warning("evidence_missing", detail=warning)
        self._journal.catch_up()
        held_back = first_of([self._journal.holding(), self.brakes.before_sweep(plan, stop)])
        if self.settings.dry_run:
            return Swept(plan, None, held_back)
        if held_back:
            return Swept(plan, SweepResult(len(plan.due())), held_back)
        client = self.cluster.client
        gate = Gate(client, workloads, self.settings.dry_run, is_leader, self._before_write, self.brakes.after_write)
        evidence = FreshEvidence(client, self.cluster.discovery, self.policy, self.clock.monotonic)
        remover = Remover(evidence, gate, self.pacer, self.policy, stop, self.clock, self.brakes, self._journal)

        def after_removal(verdict: Verdict, removal: RemovalResult) -> None:
            self.brakes.after_removal(verdict, removal)
            on_result(verdict, removal)

        result = Sweep(plan, remover, after_removal, exiting=client.stop).run(self._failed)
        failed = {uid for uid, each in result.taken.items() if each.error}
        # Failures are remembered while they are due, or two sets that always fail would take turns to go first.
        self._failed = failed | self._failed.intersection(each.workload.uid for each in plan.due())
        if failed:
            self.cluster.discovery.forget()  # A kind may have moved to another version.
        refusals = (each.error.held_back for each in result.taken.values() if isinstance(each.error, HeldBackError))
        return Swept(plan, result, first_of(refusals))

    def _before_write(self, workload: Workload) -> None:
        self._journal.check(workload)
        self.brakes.before_write(workload)


def failure_of(plan: Plan, result: SweepResult | None) -> str | None:
    """Says why a sweep ends as an error, although it did what it safely could."""
    if result and result.failure:
        return result.failure
    if plan.inventory.degraded:
        return f"some evidence could not be read. {plan.inventory.warnings[-1]}"
    return None


def log_sweep(swept: Swept, seconds: float) -> dict[str, Any]:
    """Logs `sweep_finished`, and returns its fields."""
    (plan, result, held_back), failure = swept, swept.failure
    due = [verdict.workload.size for verdict in plan.verdicts if verdict.action is Action.DELETE]
    summary = {
        "result": "error" if failure else "success",
        "dry_run": result is None,
        "examined": len(plan.verdicts),
        "due": len(due),
        "due_bytes": sum(due),
        "outcomes": {outcome.value: count for outcome, count in result.counts.items()} if result else {},
        "seconds": round(seconds, 3),
        "held_back": held_back.cause.value if held_back else None,
        **({"held_back_detail": held_back.detail} if held_back else {}),
        **({"error": failure} if failure else {}),
        **({"note": "dry run: nothing is deleted until dryRun is false"} if result is None else {}),
    }
    (log.error if failure else log.info)("sweep_finished", **summary)
    return summary
