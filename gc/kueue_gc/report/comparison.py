"""Finds what a change of policy would do, by putting two plans of the same moment side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct

from kueue_gc.console.text import format_bytes
from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import NEVER, format_time
from kueue_gc.core.plan import Plan
from kueue_gc.core.policy import Match, Policy
from kueue_gc.core.records import Workload
from kueue_gc.core.selectors import Selector
from kueue_gc.report.report import SCHEMA, Filter, Report

OUT_OF_SCOPE = "out-of-scope"
CHANGES = {Action.DELETE: "newly-deleted", Action.KEEP: "newly-spared"}

_SHARED = ("namespace", "name", "uid", "owner", "bytes")
_SIDED = ("action", "reason", "rule", "due_at", "detail")


class Pair(Struct, frozen=True, gc=False):
    """A pair is one Workload's two verdicts. One is None where the Workload is out of scope, and so stays."""

    workload: Workload
    before: Verdict | None
    after: Verdict | None

    @property
    def action(self) -> Action:
        return _action(self.after)

    @property
    def changes(self) -> bool:
        return _action(self.before) is not self.action

    @property
    def sooner(self) -> bool:
        return _due_at(self.after) < _due_at(self.before)

    @property
    def later(self) -> bool:
        return _due_at(self.after) > _due_at(self.before)


def reading_for(before: Policy, after: Policy) -> list[Policy]:
    """Gives the policies to read under, so that the first inventory serves `before` and the last serves `after`.

    Records keep only the labels and namespaces that a policy asks for, so each of these asks for
    both's. They are never planned with. An owner's state is settled as it is read, so if the two
    judge owners differently, one reading cannot do.
    """
    one, other = before.scope, after.scope
    scope = replace(
        one,
        namespaces=(*one.namespaces, *other.namespaces) if one.namespaces and other.namespaces else (),
        exclude_namespaces=tuple(name for name in one.exclude_namespaces if name in other.exclude_namespaces),
        namespace_selector=one.namespace_selector if one.namespace_selector == other.namespace_selector else Selector(),
    )
    rules = (
        *before.rules,
        *after.rules,
        *(
            replace(after.default, match=Match(selector=each.selector, namespace_selector=each.namespace_selector))
            for each in (one, other)
        ),
    )
    both = replace(
        before,
        scope=scope,
        holds=(*before.holds, *after.holds),
        rules=rules,
        annotations=before.annotations or after.annotations,
        reads_namespaces=before.reads_namespaces or after.reads_namespaces,
    )
    return [both] if before.owner_rules == after.owner_rules else [both, replace(both, owner_rules=after.owner_rules)]


def unsettled(before: Plan, after: Plan) -> set[str]:
    """Gives the UIDs of Workloads that came, went or changed between two readings. No policy is to blame for those."""
    if before.inventory is after.inventory:
        return set()
    one, other = ({(each.uid, each.resource_version) for each in plan.inventory.workloads} for plan in (before, after))
    return {uid for uid, _ in one ^ other}


def pairs(before: Plan, after: Plan) -> Iterator[Pair]:
    """Yields a pair for each Workload that is in the scope of either plan."""
    unpaired = {verdict.workload.uid: verdict for verdict in before.verdicts}
    for verdict in after.verdicts:
        yield Pair(verdict.workload, unpaired.pop(verdict.workload.uid, None), verdict)
    for verdict in unpaired.values():
        yield Pair(verdict.workload, verdict, None)


def _action(verdict: Verdict | None) -> Action:
    return verdict.action if verdict else Action.KEEP


def _due_at(verdict: Verdict | None) -> float:
    return verdict.due_at if verdict and verdict.due_at is not None else NEVER


@dataclass(frozen=True)
class Comparison:
    """Every format of `report --compare` is drawn from this."""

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
