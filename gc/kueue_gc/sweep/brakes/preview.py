"""What would hold a plan back, for a report."""

from kueue_gc.config.settings import Settings
from kueue_gc.core.plan import Plan
from kueue_gc.sweep.brakes.breaker import judge, policy_hash
from kueue_gc.sweep.brakes.causes import HeldBack
from kueue_gc.sweep.brakes.notes import Orders
from kueue_gc.sweep.brakes.windows import Windows


def would_hold_back(plan: Plan, settings: Settings, orders: Orders) -> list[HeldBack]:
    """As of the plan's moment. `orders` are those on the daemon's Lease, if it was read."""
    state = orders.approved_breaker
    trip = None if state.trip else judge(state, plan, policy_hash(settings), settings.brakes).trip
    found = (trip.would_hold_back if trip else None, Windows(settings).at(plan.at).held_back)
    return [*orders.holding(plan.at), *filter(None, found)]
