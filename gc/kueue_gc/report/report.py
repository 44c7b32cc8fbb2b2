"""A report is a plan, with its outcomes if it was carried out. Every format is drawn from this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import Plan
from kueue_gc.report.filters import Filter
from kueue_gc.report.for_ever import Leftovers, leftovers
from kueue_gc.sweep.brakes.brake import HeldBack, next_window
from kueue_gc.sweep.outcome import RemovalResult, SweepResult

SCHEMA = 1


@dataclass(frozen=True)
class Report:
    plan: Plan
    verdicts: Sequence[Verdict]  # The filter admits these, and the summary covers only these.
    cluster: str | None = None
    sweep: SweepResult | None = None  # This is None for a dry run.
    notes: tuple[str, ...] = ()
    filter: Filter = field(default_factory=Filter)
    held_back: Sequence[HeldBack] = ()  # These are in the order of their causes.

    COLUMNS: ClassVar = ("namespace", "name", "uid", "owner", "action", "reason", "rule", "due_at", "bytes", "detail")

    def only(self, chosen: Filter) -> "Report":
        if not chosen:
            return self
        return replace(
            self, verdicts=[each for each in self.verdicts if chosen.admits(each.action, each)], filter=chosen
        )

    @property
    def filter_note(self) -> str | None:
        if not self.filter:
            return None
        share = f"{len(self.verdicts):,} of the {len(self.plan.verdicts):,} Workloads in scope"
        return f"Filtered: every figure covers only those whose {self.filter}, which is {share}."

    @property
    def warnings(self) -> tuple[str, ...]:
        verb = "are" if self.sweep else "would be"
        brakes = tuple(f"deletes {verb} held back: {each.detail}" for each in self.held_back)
        return brakes + self.notes + self.plan.inventory.warnings

    def summary(self) -> dict[str, Any]:
        due = [verdict for verdict in self.verdicts if verdict.action is Action.DELETE]
        summary = {
            "examined": len(self.verdicts),
            "delete": len(due),
            "keep": len(self.verdicts) - len(due),
            "bytes": sum(verdict.workload.size for verdict in due),
            "by_reason": dict(Counter(verdict.reason.value for verdict in self.verdicts).most_common()),
        }
        if self.sweep:
            summary["by_outcome"] = {outcome.value: count for outcome, count in self.sweep.counts.items()}
        return summary

    def stays_for_ever(self) -> list[Leftovers]:
        return leftovers(self.plan, self.verdicts)

    def head(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "at": format_time(self.plan.at),
            "cluster": self.cluster,
            "dry_run": self.sweep is None,
            "held_back": self.held_back[0].cause.value if self.held_back else None,
            "next_window": next_window(self.held_back),
            "filter": {**self.filter.as_json(), "in_scope": len(self.plan.verdicts)} if self.filter else None,
            "summary": self.summary(),
            "stays_for_ever": [group.as_json() for group in self.stays_for_ever()],
            "warnings": self.warnings,
        }

    def result_of(self, verdict: Verdict) -> RemovalResult | None:
        """Gives None in a dry run, and for a Workload that stays."""
        return self.sweep.of(verdict) if self.sweep else None

    def entries(self) -> Iterator[dict[str, Any]]:
        return map(self.entry, self.verdicts)

    def entry(self, verdict: Verdict) -> dict[str, Any]:
        plan, workload = self.plan, verdict.workload
        result = self.result_of(verdict)
        why = detail(verdict, plan.facts(verdict), plan.policy, plan.at)
        return {
            "namespace": workload.namespace,
            "name": workload.name,
            "uid": workload.uid,
            "owner": workload.owner_name,
            "action": verdict.action.value,
            "reason": verdict.reason.value,
            "rule": verdict.rule,
            "due_at": format_time(verdict.due_at),
            "bytes": workload.size,
            "detail": f"{why}; then: {result.note}" if result and result.note else why,
            "outcome": result.outcome.value if result else None,
        }
