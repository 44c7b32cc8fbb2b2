"""A schedule is a duration, or a cron line that means what it means to a Kubernetes CronJob.

The cron libraries differ from a CronJob: APScheduler counts weekdays from Monday, and it and cronsim want both the day
and the weekday to match where a CronJob takes either. A window would then open on other days than its author meant.
"""

import re
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from kueue_gc.core.durations import NEVER, parse_duration

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_RANGE = re.compile(r"(?:(?P<any>[*?])|(?P<low>\w{1,3})(?:-(?P<high>\w{1,3}))?)(?:/(?P<step>[0-9]{1,4}))?")
_DAY = 86400
_LONGEST_GAP = (8 * 366 + 1) * _DAY  # This is the longest time from one 29 February to the next.
_LAST_MOMENT = 253402300799 - 2 * _DAY  # This is near the end of the year 9999, where `date` ends.


@dataclass(frozen=True)
class Cron:
    """None stands for `*`. Where both days and weekdays are given, either one is enough."""

    minutes: frozenset[int] | None
    hours: frozenset[int] | None
    days: frozenset[int] | None
    months: frozenset[int] | None
    weekdays: frozenset[int] | None  # Sunday is 0.

    def next_after(self, moment: float, zone: ZoneInfo) -> float:
        """Gives the first time after this moment that the line names, on the zone's wall clock.

        A time that the change to summer time skips comes late by the length of the skip. One that the change back
        repeats comes the first time only, unless its hour is `*`.
        """
        # The search starts a day early, because summer time may have pushed that day's last time into the next.
        first, last = (
            datetime.fromtimestamp(min(max(each, 0), _LAST_MOMENT), zone).date()
            for each in (moment - _DAY, moment + _LONGEST_GAP)
        )
        for offset in range((last - first).days + 1):
            day = first + timedelta(offset)
            if self._falls_on(day) and (later := [each for each in self._times_on(day, zone) if each > moment]):
                return min(later)
        return NEVER

    def _falls_on(self, day: date) -> bool:
        if self.months and day.month not in self.months:
            return False
        asked = [(self.days, day.day), (self.weekdays, day.isoweekday() % 7)]
        answers = [value in wanted for wanted, value in asked if wanted]
        return any(answers) or not answers

    def _times_on(self, day: date, zone: ZoneInfo) -> Iterator[float]:
        for hour in self.hours or range(24):
            for minute in self.minutes or range(60):
                for fold in (0,) if self.hours else (0, 1):
                    yield datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone, fold=fold).timestamp()


def parse_schedule(text: str) -> float | Cron:
    """Gives the seconds between runs, or a cron line."""
    text = text.strip()
    text = _SHORTHANDS.get(text.lower(), text.removeprefix("@every "))
    fields = text.lower().split()
    if len(fields) == 5:
        return _parse_cron(fields)
    if text.startswith("@") or "*" in text or len(fields) > 5:
        raise ValueError(f"{text[:80]!r} is not a cron line, which has five fields: minute, hour, day, month, weekday")
    seconds = parse_duration(text)
    if seconds < 1:
        raise ValueError(f"{text!r} is too short; the least is 1s")
    return seconds


def _parse_cron(fields: list[str]) -> Cron:
    weekdays = _parse_field(fields[4], "weekday", 0, 6, _WEEKDAYS)
    cron = Cron(
        minutes=_parse_field(fields[0], "minute", 0, 59),
        hours=_parse_field(fields[1], "hour", 0, 23),
        days=_parse_field(fields[2], "day", 1, 31),
        months=_parse_field(fields[3], "month", 1, 12, _MONTHS),
        weekdays=weekdays and frozenset(day % 7 for day in weekdays),
    )
    longest_month = max(monthrange(2024, month)[1] for month in cron.months or [1])
    if cron.days and not cron.weekdays and min(cron.days) > longest_month:
        raise ValueError(f"{' '.join(fields)!r} names a date that never comes")
    return cron


def _parse_field(text: str, name: str, least: int, most: int, words: tuple[str, ...] = ()) -> frozenset[int] | None:
    bad = ValueError(f"{text[:80]!r} is not a cron {name}; write {least} to {most}, *, a-b, a,b or */n")

    def number(word: str) -> int:
        if word in words:
            return words.index(word) + least
        limit = 7 if name == "weekday" else most  # Sunday may also be written as 7.
        if not (word.isascii() and word.isdigit() and least <= int(word) <= limit):
            raise bad
        return int(word)

    values: set[int] = set()
    everything = False
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        if not match or not (step := int(match["step"] or 1)):
            raise bad
        low = least if match["any"] else number(match["low"])
        high = number(match["high"]) if match["high"] else most if match["any"] or match["step"] else low
        if low > high:
            raise bad
        everything |= bool(match["any"]) and step == 1
        values.update(range(low, high + 1, step))
    return None if everything else frozenset(values)
