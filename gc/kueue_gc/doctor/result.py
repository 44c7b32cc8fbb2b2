"""A result is what one check came to. Results are written as JSON, or for a terminal."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from rich.text import Text

from kueue_gc.api.errors import ClusterError
from kueue_gc.console.terminal import open_console, say
from kueue_gc.console.text import printable
from kueue_gc.core.words import first_few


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
    return first_few(sorted(names), most)


_STYLES = {Grade.OK: "green", Grade.WARNING: "yellow", Grade.PROBLEM: "bold red", Grade.SKIPPED: "dim"}


def doctor_document(results: Sequence[CheckResult]) -> dict[str, Any]:
    counts = Counter(result.grade for result in results)
    return {
        "ok": not counts[Grade.PROBLEM],
        "summary": {grade.value: counts[grade] for grade in Grade},
        "checks": [
            {"check": each.check, "status": each.grade.value, "detail": each.detail, "fix": each.fix}
            for each in results
        ],
    }


def write_doctor_table(results: Sequence[CheckResult]) -> None:
    """Lines are left to the terminal to wrap, so that a fix can be copied in one piece."""
    console = open_console()
    width = max(len(result.check) for result in results)
    for result in results:
        grade = (f"{result.grade:9}", _STYLES[result.grade])
        console.print(Text.assemble(grade, f"{result.check:{width}}  ", printable(result.detail)), soft_wrap=True)
        if result.fix:
            console.print(Text(f"{'':9}{'fix:':>{width}}  {printable(result.fix)}", "cyan"), soft_wrap=True)
    counts = Counter(result.grade for result in results)
    summary = f"{counts[Grade.PROBLEM]} problem(s), {counts[Grade.WARNING]} warning(s)"
    say(console)
    say(console, f"{summary}; {counts[Grade.OK]} passed, {counts[Grade.SKIPPED]} skipped.", "bold")
