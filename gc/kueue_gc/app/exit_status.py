from enum import IntEnum


class ExitStatus(IntEnum):
    """Every command ends with one of these statuses."""

    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    ALERT = 3
    INTERRUPTED = 130
