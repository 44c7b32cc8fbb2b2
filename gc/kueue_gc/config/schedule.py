"""A schedule is a duration, or a cron line that means what it means to a Kubernetes CronJob."""

import re
from calendar import monthrange
from dataclasses import dataclass

from kueue_gc.core.durations import parse_duration

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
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


@dataclass(frozen=True)
class Cron:
    """None stands for `*`. Where both days and weekdays are given, either one is enough."""

    minutes: frozenset[int] | None
    hours: frozenset[int] | None
    days: frozenset[int] | None
    months: frozenset[int] | None
    weekdays: frozenset[int] | None  # Sunday is 0.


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
    weekdays = _parse_field(fields[4], "weekday", 0, 6, WEEKDAYS)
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
