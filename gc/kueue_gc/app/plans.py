"""This makes the plans that `report` and `explain` show, from a cluster or from a dump.

The Kubernetes client is imported only once a cluster is wanted, so that a dump needs nothing of it.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from kueue_gc.app.exits import telling_how_far
from kueue_gc.app.options import Options
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.console.progress import ProgressLine
from kueue_gc.console.text import complain
from kueue_gc.core.errors import OperationError
from kueue_gc.core.inventory import Inventory
from kueue_gc.core.plan import Plan, make_plan
from kueue_gc.core.policy import Policy
from kueue_gc.core.selectors import is_glob
from kueue_gc.core.words import first_few
from kueue_gc.report.report import Report
from kueue_gc.sweep.brakes.brake import HeldBack, in_order
from kueue_gc.sweep.brakes.breaker import policy_hash
from kueue_gc.sweep.brakes.catalog import would_hold_back
from kueue_gc.sweep.outcome import SweepResult

if TYPE_CHECKING:
    from kueue_gc.cluster.connection import Cluster
    from kueue_gc.cluster.dump.inventory import OnObject
    from kueue_gc.sweep.brakes.lease_state import LeaseState


def read_report_with_brakes(options: Options, settings: Settings, at: float | None, dumps: Sequence[str]) -> Report:
    """Makes the report, and also says what would hold its deletes back, and if the daemon has another policy."""
    policy = to_policy(settings, options.namespaces)
    daemons: list[LeaseState] = []

    def read_leases(cluster: "Cluster") -> None:
        from kueue_gc.cluster.lease import find_daemons
        from kueue_gc.sweep.brakes.lease_state import LeaseState

        with suppress(OperationError):  # A report works without the right to read Leases.
            daemons.extend(map(LeaseState.of, find_daemons(cluster.client.without_retries(), settings)))

    (inventory,), source, now = read_inventories(options, settings, dumps, [policy], read_leases)
    plan = make_plan(inventory, policy, now if at is None else at)
    report = report_of(plan, source, held_back=would_hold_back(plan, settings, daemons))
    # This is a note and no cause of `held_back`, which must still say whether a proposed policy would trip.
    if other := next((each for each in daemons if each.has_other_policy(policy_hash(settings))), None):
        note = f"this is not the policy of the daemon on the Lease {other}, so a sweep with it deletes nothing"
        return replace(report, notes=(*report.notes, note))
    return report


def read_inventories(
    options: Options,
    settings: Settings,
    dumps: Sequence[str],
    policies: Sequence[Policy],
    also_read: Callable[["Cluster"], None] = lambda cluster: None,
    on_object: "OnObject | None" = None,
) -> tuple[list[Inventory], str | None, float]:
    """Gives an inventory for each policy, the name of their source, and the time as a sweep would take it."""
    progress = ProgressLine()
    with telling_how_far(lambda: progress.so_far), progress:
        if dumps:
            from kueue_gc.cluster.dump.files import Dump, dump_name
            from kueue_gc.cluster.dump.inventory import read_dump

            dump = Dump(dumps, lambda name, count, size: progress.show(f"Reading {name}", count, size, in_bytes=True))
            files = first_few([dump_name(dumps[0])], 1, total=len(dumps))
            source = f"{settings.cluster_name} ({files})" if settings.cluster_name else files
            return read_dump(dump, policies, on_object), source, time.time()

        from kueue_gc.cluster.inventory import gather

        cluster = connect_with_progress(options, settings, progress)
        inventories = [gather(cluster, policy)[0] for policy in policies]
        also_read(cluster)
    if warning := cluster.client.clock.warning:
        complain(warning)
    return inventories, cluster.name(settings.cluster_name), cluster.client.clock.now()


def connect_with_progress(options: Options, settings: Settings, progress: ProgressLine) -> "Cluster":
    return options.connect(settings, lambda what, count, total: progress.show(f"Listing {what.plural}", count, total))


def report_of(
    plan: Plan, source: str | None, sweep: SweepResult | None = None, held_back: Sequence[HeldBack | None] = ()
) -> Report:
    scope = plan.policy.scope
    notes = tuple(
        f"namespace {name} is outside the config's scope, which --namespace can only narrow"
        for name in scope.only
        if not is_glob(name) and not scope.covers(name)
    )
    return Report(plan, plan.verdicts, source, sweep, notes, held_back=in_order(held_back))


def fail_if_degraded(plan: Plan) -> None:
    """Fails after a plan was shown that lacked evidence. Such a plan is safe, but may keep more than it needs to."""
    if plan.inventory.degraded:
        from kueue_gc.sweep.collector import failure_of

        raise OperationError(failure_of(plan, None))
