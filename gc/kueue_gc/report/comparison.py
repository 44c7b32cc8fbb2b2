"""This is a comparison of two configs as it is reported. Every format is drawn from this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from kueue_gc.console.text import format_bytes
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import format_time
from kueue_gc.report.changes import Pair, pairs, unsettled
from kueue_gc.report.filters import Filter
from kueue_gc.report.report import SCHEMA, Report

OUT_OF_SCOPE = "out-of-scope"
CHANGES = {Action.DELETE: "newly-deleted", Action.KEEP: "newly-spared"}

_SHARED = ("namespace", "name", "uid", "owner", "bytes")
_SIDED = ("action", "reason", "rule", "due_at", "detail")


@dataclass(frozen=True)
class Comparison:
    before: Report
    after: Report
    before_name: str
    after_name: str
    filter: Filter
    notes: tuple[str, ...] = ()

    COLUMNS: ClassVar = (*_SHARED, "change", *(f"{side}.{key}" for side in ("before", "after") for key in _SIDED))

    @cached_property
    def changes(self) -> Sequence[Pair]:
        changes = (pair for pair in self._pairs() if pair.changes)
        return sorted(changes, key=lambda pair: (pair.action, pair.workload.namespace, pair.workload.name))

    @cached_property
    def _unsettled(self) -> set[str]:
        return unsettled(self.before.plan, self.after.plan)

    def _pairs(self) -> Iterator[Pair]:
        for pair in pairs(self.before.plan, self.after.plan):
            if pair.workload.uid not in self._unsettled and self.filter.admits(pair.action, pair.before, pair.after):
                yield pair

    @property
    def warnings(self) -> tuple[str, ...]:
        moved = (
            f"ownerKinds differ, so the cluster was read twice; {len(self._unsettled):,} Workload(s) "
            "changed in between and are left out"
        )
        every = (*self.notes, *([moved] if self._unsettled else []), *self.before.warnings, *self.after.warnings)
        return tuple(dict.fromkeys(every))

    @property
    def filter_note(self) -> str | None:
        return f"Only changes where {self.filter} are counted; each config's total is whole." if self.filter else None

    @cached_property
    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"before": self.before.summary(), "after": self.after.summary()}
        for action, change in CHANGES.items():
            sizes = [pair.workload.size for pair in self.changes if pair.action is action]
            key = change.replace("-", "_")
            summary |= {key: len(sizes), f"{key}_bytes": sum(sizes)}
        kept = [pair for pair in self._pairs() if pair.action is Action.KEEP and not pair.changes]
        return summary | {"due_sooner": sum(pair.sooner for pair in kept), "due_later": sum(p.later for p in kept)}

    @property
    def headline(self) -> str:
        summary = self.summary
        deleted, spared = (
            f"{summary[key]:,}" + (f" ({format_bytes(summary[f'{key}_bytes'])})" if summary[key] else "")
            for key in ("newly_deleted", "newly_spared")
        )
        return f"{self.after_name} would newly delete {deleted} and newly spare {spared}."

    @property
    def timing_note(self) -> str | None:
        sooner, later = self.summary["due_sooner"], self.summary["due_later"]
        note = f"Of those that both keep for now, {sooner:,} would fall due sooner and {later:,} later or never."
        return note if sooner or later else None

    def head(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "at": format_time(self.before.plan.at),
            "cluster": self.before.cluster,
            "dry_run": True,
            "compare": {"before": self.before_name, "after": self.after_name},
            "filter": self.filter.as_json() if self.filter else None,
            "summary": self.summary,
            "warnings": self.warnings,
        }

    def entries(self) -> Iterator[dict[str, Any]]:
        return map(self.entry, self.changes)

    def entry(self, pair: Pair) -> dict[str, Any]:
        before, after = pair.before and self.before.entry(pair.before), pair.after and self.after.entry(pair.after)
        either = after or before
        assert either
        return {key: either[key] for key in _SHARED} | {
            "change": CHANGES[pair.action],
            "before": before and {key: before[key] for key in _SIDED},
            "after": after and {key: after[key] for key in _SIDED},
        }


def reason_of(verdict: Verdict | None) -> str:
    return verdict.reason.value if verdict else OUT_OF_SCOPE


def detail_of(entry: dict[str, Any]) -> str:
    return str(entry["after"]["detail"]) if entry["after"] else "the config's scope leaves it out"
