"""These are the settings of the brakes: when deleting is allowed, and how much may be due at once."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from kueue_gc.config import values
from kueue_gc.config.schedule import Cron, parse_schedule
from kueue_gc.config.values import Section

_LONGEST_WINDOW = 366 * 86400


def parse_opening(text: str) -> Cron:
    cron = parse_schedule(text)
    if not isinstance(cron, Cron):
        raise ValueError(f'{text[:80]!r} names no time of day; write a cron line, such as "0 1 * * *"')
    return cron


def _opening(text: str) -> str:
    parse_opening(text)
    return text


class WindowSettings(Section):
    schedule: Annotated[str, AfterValidator(_opening)]
    """When it opens: a cron line, in timeZone."""
    duration: values.Duration
    """How long it stays open, in elapsed time."""

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if not 1 <= self.duration <= _LONGEST_WINDOW:
            raise ValueError("duration must be from 1s to 366d")
        return self


class BrakeSettings(Section):
    windows: tuple[WindowSettings, ...] = ()
    """Nothing is deleted outside these. Empty means always."""
    max_due: values.Count | None = None
    """The breaker trips when more than this many unapproved Workloads are due at once. Null is off."""
    max_due_percent: float | None = Field(default=None, ge=0, lt=100)
    """If set, they must also be more than this share of the Workloads in scope."""

    @model_validator(mode="after")
    def _has_a_count(self) -> Self:
        if self.max_due_percent is not None and self.max_due is None:
            raise ValueError("maxDuePercent alone would trip on a nearly empty cluster; set maxDue too")
        return self
