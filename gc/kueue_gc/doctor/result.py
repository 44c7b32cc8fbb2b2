"""A result is what one check came to."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from kueue_gc.api.errors import ClusterError


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"  # It works, but perhaps not as was meant.
    PROBLEM = "problem"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class CheckResult:
    check: str
    grade: Grade
    detail: str
    fix: str | None = None


def skipped(check: str, error: ClusterError) -> CheckResult:
    """A refusal is given in the API server's own words, since ours would advise running `doctor`."""
    refusal = error.message if error.is_forbidden else None
    return CheckResult(check, Grade.SKIPPED, refusal or str(error))


def some_of(names: Collection[str], most: int = 5) -> str:
    shown = sorted(names)[:most]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")
