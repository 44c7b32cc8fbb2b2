"""What one check came to."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"  # it works, but perhaps not as was meant
    PROBLEM = "problem"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    check: str
    grade: Grade
    detail: str
    fix: str | None = None


def some_of(names: Collection[str], most: int = 5) -> str:
    shown = sorted(names)[:most]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")
