"""A plan has one verdict for each Workload in scope. Reports, explanations and sweeps all read this value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec import structs

from kueue_gc.core.decision import Action, Rank, Verdict, apply_retention, check_safety, decide
from kueue_gc.core.facts import Group, WorkloadFacts, gather_facts
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.policy import Policy, Retention, Setting
from kueue_gc.core.records import Workload


@dataclass(frozen=True)
class Plan:
    inventory: Inventory
    policy: Policy
    at: float
    verdicts: Sequence[Verdict]  # These are sorted by namespace and name.

    def facts(self, verdict: Verdict) -> WorkloadFacts:
        """Works out the evidence behind a verdict again, since keeping it would double the memory."""
        facts = gather_facts(verdict.workload, self.inventory, self.policy)
        assert facts is not None
        return facts

    def due(self) -> list[Verdict]:
        """Gives what is to be deleted. The longest overdue come first, and those already terminating come last."""
        return sorted(
            (verdict for verdict in self.verdicts if verdict.action is Action.DELETE),
            key=lambda verdict: (verdict.workload.terminating_since is not None, verdict.due_at),
        )


def make_plan(inventory: Inventory, policy: Policy, now: float) -> Plan:
    """Safety is judged first, so only the Workloads that are safe to delete count for `keepLast` and `keepAtMost`."""
    covers = cache(policy.scope.covers)
    verdicts = []
    groups: defaultdict[Group, list[Workload]] = defaultdict(list)
    for workload in inventory.workloads:
        if not covers(workload.namespace) or not (facts := gather_facts(workload, inventory, policy)):
            continue
        if verdict := check_safety(facts, policy, now):
            verdicts.append(verdict)
        elif facts.group:
            groups[facts.group].append(workload)
        else:
            verdicts.append(apply_retention(facts, now, None))

    retentions = {each.rule: each for each in (*policy.rules, policy.default)}
    for group, members in groups.items():
        others = groups.get(structs.replace(group, annotated=False), []) if group.annotated else []
        for workload, rank in _ranked(group, members + others, retentions[group.rule]):
            if (facts := gather_facts(workload, inventory, policy)) and facts.group == group:
                verdicts.append(apply_retention(facts, now, rank))

    verdicts.sort(key=lambda verdict: verdict.workload.name)
    verdicts.sort(key=lambda verdict: verdict.workload.namespace)
    return Plan(inventory, policy, now, verdicts)


def _ranked(group: Group, members: list[Workload], retention: Retention) -> Iterator[tuple[Workload, Rank]]:
    # Finish times are whole seconds, so ties are common, and must not depend on the order of input.
    members.sort(key=lambda each: (each.finished_at, each.created_at, each.name, each.uid), reverse=True)

    def pushed_out(newer: int, count: Setting[int] | None) -> float | None:
        return members[newer - count.value].finished_at if count and newer >= count.value else None

    for newer, workload in enumerate(members):
        past = pushed_out(newer, retention.keep_last), pushed_out(newer, retention.keep_at_most)
        yield workload, Rank(group, newer, *past)


def decide_again(
    planned: Verdict, fresh: Inventory, policy: Policy, now: float
) -> tuple[WorkloadFacts, Verdict] | None:
    """Decides on fresh evidence, with the planned rank. It gives None if the plan no longer speaks for it."""
    facts = gather_facts(planned.workload, fresh, policy)
    if facts is None:
        return None
    verdict = decide(facts, policy, now, planned.rank)
    if verdict.action is Action.DELETE and facts.group != (planned.rank.group if planned.rank else None):
        return None  # It is in another group now, where it might be among the newest.
    return facts, verdict
