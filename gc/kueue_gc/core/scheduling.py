"""This is what an unfinished Workload asks of Kueue's scheduler, and the answer. No decision reads it."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

CUT = "…"  # This ends a message that was too long to keep whole.


class Scheduling(Struct, frozen=True, gc=False):
    """It has no name or time of one Workload, so that those that are alike can share one."""

    message: str = ""  # This says why it has no quota.
    deactivation: str = ""  # This is the message of the eviction that deactivated it.
    check_messages: tuple[tuple[str, str], ...] = ()  # Each is an admission check's name with its message.
    priority: int = 0
    shape: int = 0  # This is equal for Workloads whose pods ask for the same resources and nodes.
    pod_sets: int = 1
    least_share: Decimal = Decimal(1)  # This is below 1 if it accepts fewer pods than it asks for.
    requests: tuple[tuple[str, Decimal], ...] = ()  # Kueue gives these once it has tried the Workload.
    granted: tuple[tuple[str, str, Decimal], ...] = ()  # Each is a flavor, a resource and an amount.


class NotStarted(StrEnum):
    """This says why an unfinished owner runs nothing."""

    SUSPENDED = "is still suspended"
    GATED = "still has Kueue's scheduling gate"
    INVALID = "was refused as invalid"
