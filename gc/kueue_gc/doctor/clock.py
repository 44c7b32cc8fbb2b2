"""This checks how far this machine's clock is from the API server's."""

from kueue_gc.api.clock import ServerClock
from kueue_gc.doctor.result import CheckResult, Grade


def check_clock(clock: ServerClock) -> CheckResult:
    if clock.ahead_by is None:
        detail = "the API server's answer has no Date, so deletes go by this machine's clock alone"
        return CheckResult("clock", Grade.SKIPPED, detail)
    if clock.warning:
        fix = "Turn on time synchronisation on whichever is wrong. On a systemd machine, see: timedatectl"
        return CheckResult("clock", Grade.WARNING, clock.warning, fix)
    within = "a second" if abs(clock.ahead_by) <= 1 else f"{abs(clock.ahead_by) + 1:.0f}s"
    return CheckResult("clock", Grade.OK, f"this machine's clock is within {within} of the API server's")
