"""What Kueue's scheduler is asked by an unfinished Workload, and what it has answered. No decision reads it."""

from decimal import Decimal
from enum import StrEnum

from msgspec import Struct

CUT = "…"  # ends a message that was too long to keep whole


class Scheduling(Struct, frozen=True, gc=False):
    """It has no name or time of one Workload, so that those that are alike can share one."""

    message: str = ""  # why it has no quota
    deactivation: str = ""  # the message of the eviction that deactivated it
    check_messages: tuple[tuple[str, str], ...] = ()  # by admission check
    priority: int = 0
    shape: int = 0  # equal for Workloads whose pods ask for the same resources and nodes
    pod_sets: int = 1
    least_share: Decimal = Decimal(1)  # below 1 if it accepts fewer pods than it asks for
    requests: tuple[tuple[str, Decimal], ...] = ()  # as Kueue counts them, once it has tried the Workload
    granted: tuple[tuple[str, str, Decimal], ...] = ()  # flavor, resource and amount


class NotStarted(StrEnum):
    """Why an unfinished owner runs nothing."""

    SUSPENDED = "is still suspended"
    GATED = "still has Kueue's scheduling gate"
    INVALID = "was refused as invalid"
