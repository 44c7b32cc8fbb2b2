"""What usage can be grouped by."""

from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key

NAMED_KEYS = ("cluster", "namespace", "localQueue", "clusterQueue", "flavor", "day", "month")
TIME_KEYS = ("day", "month")
VARYING_KEYS = ("clusterQueue", "flavor", *TIME_KEYS)  # by which one Workload can be in several rows
LABEL = "label:"


def parse_keys(given: Iterable[str]) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(part.strip() for each in given for part in each.split(",")))
    for key in keys:
        if key not in NAMED_KEYS and not (key.startswith(LABEL) and is_label_key(key.removeprefix(LABEL))):
            raise ConfigError(f"--by: {key[:80]!r} is not {', '.join(NAMED_KEYS)} or label:<key>, such as label:team")
    return keys or ("namespace",)


class Calendar:
    """Days in a time zone, where some have 23 or 25 hours."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self._latest = ("", 0.0, 0.0)  # records come roughly in order of time

    def day_of(self, moment: float) -> tuple[str, float, float]:
        """Its date, and when that day starts and ends."""
        if not self._latest[1] <= moment < self._latest[2]:
            day = datetime.fromtimestamp(moment, self._zone).date()
            start, end = (datetime.combine(each, time(), self._zone).timestamp() for each in (day, day + timedelta(1)))
            self._latest = (day.isoformat(), start, end if end > moment else moment + 1)
        return self._latest

    def split(self, start: float, end: float) -> Iterator[tuple[str, float]]:
        """Each date that the stretch touches, with its seconds in that day."""
        while start < end:
            date, _, midnight = self.day_of(start)
            yield date, min(end, midnight) - start
            start = midnight
