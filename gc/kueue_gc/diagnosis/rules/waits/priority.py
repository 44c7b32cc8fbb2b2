"""Chooses the advice for a Workload that waits for quota. A higher priority is suggested only where it could help."""

from decimal import Decimal

from kueue_gc.diagnosis.rules.snapshot import ClusterQueue
from kueue_gc.diagnosis.rules.waits import causes
from kueue_gc.diagnosis.rules.waits.capacity import Capacity
from kueue_gc.diagnosis.rules.waits.causes import Advice, Cause, Need


def advice_about_priority(
    cause: Cause, priority: int, is_first: bool, queue: ClusterQueue, capacity: Capacity
) -> Advice:
    """`is_first` says that no other Workload which waits for this queue's quota comes before this one."""
    if not cause.needs:
        return causes.QUOTA_SHARED_BY_USAGE if queue.orders_by_usage else causes.QUOTA
    # It needs only one of the flavors, but every resource that is short in that flavor.
    by_flavor: dict[str, list[Advice]] = {}
    for need in cause.needs:
        by_flavor.setdefault(need.flavor, []).append(_for_one_need(need, priority, queue, capacity))
    each_flavor = [
        next((each for each in own if each is not causes.QUOTA_MAY_PREEMPT), own[0]) for own in by_flavor.values()
    ]
    if queue.orders_by_usage and causes.QUOTA_LENT not in each_flavor:
        return causes.QUOTA_SHARED_BY_USAGE
    if causes.QUOTA_MAY_PREEMPT in each_flavor:
        return causes.QUOTA_MAY_PREEMPT
    return each_flavor[0] if is_first or queue.orders_by_usage else causes.QUOTA_MAY_OVERTAKE


def _for_one_need(need: Need, priority: int, queue: ClusterQueue, capacity: Capacity) -> Advice:
    if not (quota := queue.quota(need.flavor, need.resource)):
        return causes.QUOTA
    own, borrowers = capacity.held_in(queue.name, need.flavor, need.resource), capacity.borrowers(queue, need)
    reserved = quota.reserved or Decimal(0)
    fits_own_quota = (0 if queue.preempts_own else reserved) + need.amount <= quota.nominal

    # Of all that the queue may preempt, only what this Workload does not yet outrank makes its priority matter.
    freed, priority_matters = Decimal(0), False
    if queue.preempts_own and reserved:
        freed += reserved
        priority_matters = own.top_priority >= priority or own.amount < reserved  # Some holders may not have been seen.
    if borrowers.queues and queue.reclaims != "Never" and (fits_own_quota or queue.preempts_to_borrow):
        freed += borrowers.amount or need.amount
        goes_by_priority = queue.reclaims == "LowerPriority" or not fits_own_quota
        priority_matters |= goes_by_priority and (borrowers.top_priority >= priority or not borrowers.amount)
    free = capacity.free(queue, quota) if capacity.knows_pool(queue) else max(quota.nominal - reserved, Decimal(0))
    if freed and freed + free >= need.amount:
        return causes.QUOTA_MAY_PREEMPT if priority_matters else causes.QUOTA

    if borrowers.queues and queue.reclaims == "Never" and fits_own_quota:
        return causes.QUOTA_LENT
    if reserved and not queue.preempts_own:
        outranks = own.amount >= reserved and own.top_priority < priority
        return causes.QUOTA_OUTRANKS_IN_VAIN if outranks else causes.QUOTA_NEVER_PREEMPTS
    if borrowers.queues:
        # With fair sharing, which only Kueue's own config shows, it might preempt them by priority after all.
        may_go_by_priority = queue.reclaims == "LowerPriority" or queue.preempts_to_borrow
        return causes.QUOTA if may_go_by_priority else causes.QUOTA_BORROWED
    return causes.QUOTA_OF_ANOTHER_QUEUE if capacity.lenders(queue, need).queues else causes.QUOTA
