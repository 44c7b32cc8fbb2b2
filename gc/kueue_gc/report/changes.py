"""This finds what a change of policy would do, by putting two plans of the same moment side by side."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct

from kueue_gc.core.decision import Action, Verdict
from kueue_gc.core.durations import NEVER
from kueue_gc.core.plan import Plan
from kueue_gc.core.policy import Match, Policy
from kueue_gc.core.records import Workload
from kueue_gc.core.selectors import Selector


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
