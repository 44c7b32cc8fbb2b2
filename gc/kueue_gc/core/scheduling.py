"""This is what an unfinished Workload asks of Kueue's scheduler, and the answer. No decision reads it."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

CUT = "…"  # This ends a message that was too long to keep whole.


class Scheduling(Struct, frozen=True, gc=False):
    """Workloads that are alike share one, so it holds a name or a time only in the rare cases that need them."""

    message: str = ""  # This says why it has no quota.
    deactivation: str = ""  # This is the message of the eviction that deactivated it.
    check_messages: tuple[tuple[str, str], ...] = ()  # Each is an admission check's name with its message.
    priority: int = 0
    shape: int = 0  # This is equal for Workloads whose pods ask for the same resources and nodes.
    pod_sets: int = 1
    least_share: Decimal = Decimal(1)  # This is below 1 if it accepts fewer pods than it asks for.
    requests: tuple[tuple[str, Decimal], ...] = ()  # Kueue gives these once it has tried the Workload.
    granted: tuple[tuple[str, str, Decimal], ...] = ()  # Each is a flavor, a resource and an amount.
    has_claims: bool = False  # Its pods ask for devices through resource claims.
    topology_is_delayed: bool = False  # Kueue is to place its pods once an admission check has brought the nodes.
    replaces: str = ""  # For an elastic job that is to grow, this is the namespace and name of its running slice.
    preemptor: str = ""  # This is the UID of the Workload that it was last preempted for.
    requeue_at: float | None = None  # During a back-off, this is when the back-off ends.


class NotStarted(StrEnum):
    """This says why an unfinished owner runs nothing."""

    SUSPENDED = "is still suspended"
    GATED = "still has Kueue's scheduling gate"
    INVALID = "was refused as invalid"
