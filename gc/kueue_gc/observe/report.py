"""A plan as it is reported, with its outcomes if it was carried out. Every format is drawn from this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec

from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.outcome import SweepResult

SCHEMA = 1


@dataclass(frozen=True)
class Report:
    plan: Plan
    verdicts: Sequence[Verdict]
    cluster: str | None = None
    sweep: SweepResult | None = None  # None for a dry run
    notes: tuple[str, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.notes + self.plan.inventory.warnings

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

    def entry(self, verdict: Verdict) -> dict[str, Any]:
        plan, workload = self.plan, verdict.workload
        result = self.sweep.of(verdict) if self.sweep else None
        why = detail(verdict, plan.case(verdict), plan.policy, plan.at)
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


def write_json(report: Report, out: BinaryIO) -> None:
    """One Workload a line, written as it goes, so that the document is never in memory."""
    head = {
        "schema": SCHEMA,
        "at": format_time(report.plan.at),
        "cluster": report.cluster,
        "dry_run": report.sweep is None,
        "summary": report.summary(),
        "warnings": report.warnings,
    }
    out.write(msgspec.json.encode(head)[:-1] + b',"workloads":[')
    for index, verdict in enumerate(report.verdicts):
        out.write((b",\n" if index else b"\n") + msgspec.json.encode(report.entry(verdict)))
    out.write(b"\n]}\n")
