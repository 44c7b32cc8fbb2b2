"""A report is a plan, with its outcomes if it was carried out. Every format is drawn from this."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, ClassVar

from kueue_gc.core.decision import Action, Reason, Verdict, decide
from kueue_gc.core.durations import format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.explanation import detail
from kueue_gc.core.plan import Plan
from kueue_gc.core.policy import Policy
from kueue_gc.sweep.brakes.brake import HeldBack, next_window
from kueue_gc.sweep.outcome import RemovalResult, SweepResult

NO_RULE = "none"


@dataclass(frozen=True)
class Filter:
    """Any of a field's values will do. An empty field admits all."""

    actions: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.actions or self.reasons or self.rules)

    def __str__(self) -> str:
        return " and ".join(f"{name} is {' or '.join(values)}" for name, values in self.as_json().items() if values)

    def as_json(self) -> dict[str, tuple[str, ...]]:
        return {"action": self.actions, "reason": self.reasons, "rule": self.rules}

    def admits(self, action: Action, *verdicts: Verdict | None) -> bool:
        """In a comparison, the reason and the rule may be those of either verdict."""
        return (
            (not self.actions or action in self.actions)
            and (not self.reasons or any(each and each.reason in self.reasons for each in verdicts))
            and (not self.rules or any(each and (each.rule or NO_RULE) in self.rules for each in verdicts))
        )


def parse_filter(
    actions: Sequence[str], reasons: Sequence[str], rules: Sequence[str], policies: Iterable[Policy]
) -> Filter:
    """A misspelt value is refused: it would match nothing, and read as "nothing would go"."""
    names = dict.fromkeys([*(name for policy in policies for name in policy.rule_matches), NO_RULE])
    return Filter(
        _chosen("action", actions, [each.value for each in Action]),
        _chosen("reason", reasons, sorted(each.value for each in Reason)),
        _chosen("rule", rules, names),
    )


def _chosen(flag: str, given: Sequence[str], choices: Collection[str]) -> tuple[str, ...]:
    words = [word.strip() for text in given for word in ([text] if text in choices else text.split(","))]
    words = [word if word in choices or word.lower() not in choices else word.lower() for word in words]
    for word in words:
        if word not in choices:
            guess = "".join(f" Did you mean {each}?" for each in get_close_matches(word, list(choices), n=1))
            raise ConfigError(f"--{flag}: there is no {flag} {word!r}.{guess}\nThe choices are: {', '.join(choices)}")
    return tuple(dict.fromkeys(words))


RELEASED_BY: Mapping[Reason, str] = {
    Reason.PROTECTED: "removing the annotation, the hold or the setting of never that keeps it",
    Reason.KEEP_LAST: "newer ones finishing in its group, or a lower keepLast",
    Reason.DEACTIVATED: "deleting its job, or reactivating it and letting it end",
    Reason.ACTIVE: "Kueue finishing it, or deleting its job, which has stopped; the audit says more",
    Reason.NOT_DUE: "a time other than never in orphans.after",
    Reason.OWNER_RUNNING: "its owner ending or being deleted",
    Reason.OWNER_TERMINATING: "its owner's deletion completing, which a finalizer may be holding up",
    Reason.OWNER_UNKNOWN: "a rule in ownerKinds for its owner, or a way to read that owner",
    Reason.PODS_RUNNING: "its pods being seen to have ended",
    Reason.GROUP_COULD_REQUEUE: "deleting the pods that are left of its group",
    Reason.TERMINATING: "its finalizers being removed; orphans.releaseFinalizers removes only Kueue's",
    Reason.MANAGED_ELSEWHERE: "MultiKueue, or the Workload that owns it, removing it",
    Reason.INVALID_ANNOTATION: "correcting or removing the annotation",
    Reason.UNREADABLE: "a way to read it and its Namespace",
}
_END_OF_TIME = sys.float_info.max


@dataclass
class Leftovers:
    """These are the Workloads that stay for one reason."""

    reason: Reason
    workloads: int = 0
    bytes: int = 0
    oldest: str | None = None  # This is None if none of them says when it was created.
    oldest_age: float | None = None  # The age counts from when it finished, or else from when it was created.

    @property
    def released_by(self) -> str:
        return RELEASED_BY[self.reason]

    def as_json(self) -> dict[str, Any]:
        return {
            "reason": self.reason.value,
            "workloads": self.workloads,
            "bytes": self.bytes,
            "oldest": self.oldest,
            "oldest_age_seconds": None if self.oldest_age is None else int(self.oldest_age),
            "released_by": self.released_by,
        }


def leftovers(plan: Plan, verdicts: Iterable[Verdict]) -> list[Leftovers]:
    """Groups them by reason, with the commonest first."""
    found = {reason: Leftovers(reason) for reason in Reason}
    for verdict in verdicts:
        if not stays_for_ever(verdict, plan):
            continue
        group, workload = found[verdict.reason], verdict.workload
        group.workloads += 1
        group.bytes += workload.size
        if since := workload.finished_at or workload.created_at:
            age = max(plan.at - since, 0)
            if group.oldest_age is None or age > group.oldest_age:
                group.oldest, group.oldest_age = workload.key, age
    return sorted((group for group in found.values() if group.workloads), key=lambda group: -group.workloads)


def stays_for_ever(verdict: Verdict, plan: Plan) -> bool:
    """A job that waits or runs is left out, as it is expected to end."""
    if verdict.action is Action.DELETE or verdict.due_at is not None:
        return False
    workload = verdict.workload
    match verdict.reason:
        case Reason.ACTIVE:
            owners = plan.facts(verdict).owners
            return bool(owners) and all(owner.state.done for owner in owners)
        case Reason.MANAGED_ELSEWHERE:
            return workload.finished_at is not None or not workload.active
        case Reason.TERMINATING:  # It may only be within the minute that Kueue gets to remove its finalizer.
            return decide(plan.facts(verdict), plan.policy, _END_OF_TIME, verdict.rank).action is Action.KEEP
        case _:
            return True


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
