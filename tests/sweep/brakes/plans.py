"""Plans of which only the due times matter."""

from collections import Counter
from datetime import UTC, datetime

from kueue_gc.config.policy import to_policy
from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.core.inventory import Inventory, Listing
from kueue_gc.core.plan import Plan
from kueue_gc.core.records import Kind, Namespace, Workload
from kueue_gc.sweep.brakes.breaker import Approval
from tests.core.planning import settings_of

SETTINGS = settings_of({})
NOW = 1000.0


def plan(due, kept=0, at=NOW, only=(), unread=()):
    """`due` is a number of Workloads that have long been due, or such numbers by namespace, or due times."""
    if isinstance(due, list):
        found = [("a", time) for time in due]
    else:
        found = [(name, 1.0) for name in Counter(due if isinstance(due, dict) else {"a": due}).elements()]
    verdicts = [
        Verdict(Workload(name, f"due-{n}", f"due-{n}"), Reason.EXPIRED, due_at=time)
        for n, (name, time) in enumerate(found)
    ]
    verdicts += [Verdict(Workload("b", f"kept-{n}", f"kept-{n}"), Reason.NOT_DUE) for n in range(kept)]
    owners = {(Kind("", name), "a"): Listing(problem="forbidden") for name in unread if name != "Namespace"}
    namespaces = {"a": Namespace("a", unreadable="forbidden" if "Namespace" in unread else None)}
    inventory = Inventory([each.workload for each in verdicts], owners, namespaces)
    return Plan(inventory, to_policy(SETTINGS, only), at, verdicts)


def approval_of(trip, name="first"):
    return Approval(name, "someone", datetime.fromtimestamp(NOW, UTC), trip)
