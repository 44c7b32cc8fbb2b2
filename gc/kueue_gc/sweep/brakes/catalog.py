"""This module lists the brakes that the config sets, for the daemon, `run --once` and `report` alike.

To add a brake, give it a row in `Cause` and a line in `configured_brakes`. The brakes on the Lease are not listed
here, because they depend on who holds it. `sweep/assembly.py` puts them in front.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kueue_gc.config.settings import Settings
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.brakes.brake import Brake, HeldBack
from kueue_gc.sweep.brakes.breaker import BreakerBrake, BreakerMemory
from kueue_gc.sweep.brakes.windows import WindowBrake

if TYPE_CHECKING:  # A report on a dump must not import the Kubernetes client.
    from kueue_gc.sweep.brakes.lease_state import LeaseState


def configured_brakes(
    settings: Settings, now: Callable[[], float], breaker: BreakerMemory | None, is_daemon: bool = False
) -> list[Brake]:
    """Makes the brakes for one set of settings. `breaker` is None when --approve lets the sweep past the breaker."""
    return [
        *([BreakerBrake(breaker, settings, is_daemon)] if breaker else []),
        WindowBrake(settings, now),
    ]


def would_hold_back(plan: Plan, settings: Settings, daemons: Sequence["LeaseState"]) -> list[HeldBack]:
    """Says what would hold a plan back at its own moment, on the daemon's Lease or in the config."""
    on_leases = [
        replace(each, detail=f"on the Lease {state}, {each.detail}")
        for state in daemons
        for each in state.holding(plan.at)
    ]
    memory = BreakerMemory(daemons[0].approved_breaker if len(daemons) == 1 else None)
    brakes = configured_brakes(settings, lambda: plan.at, memory)
    return [*on_leases, *filter(None, (brake.preview(plan) for brake in brakes))]
