"""Declares the keys that usage can be grouped by, and cuts time into the days of a time zone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key


class Place(NamedTuple):
    """A place has everything that decides which row a figure goes into."""

    cluster: str
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    flavor: str | None
    day: str
    labels: Mapping[str, str]


NAMED_KEYS: dict[str, Callable[[Place], str | None]] = {
    "cluster": lambda place: place.cluster or None,
    "namespace": lambda place: place.namespace,
    "localQueue": lambda place: place.local_queue,
    "clusterQueue": lambda place: place.cluster_queue,
    "flavor": lambda place: place.flavor,
    "day": lambda place: place.day,
    "month": lambda place: place.day[:7],
}
TIME_KEYS = ("day", "month")
VARYING_KEYS = ("clusterQueue", "flavor", *TIME_KEYS)  # These can put one Workload in several rows.
LABEL = "label:"


def parse_keys(given: Iterable[str]) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(part.strip() for each in given for part in each.split(",")))
    for key in keys:
        if key not in NAMED_KEYS and not (key.startswith(LABEL) and is_label_key(key.removeprefix(LABEL))):
            raise ConfigError(f"--by: {key[:80]!r} is not {', '.join(NAMED_KEYS)} or label:<key>, such as label:team")
    return keys or ("namespace",)


def key_value(key: str, place: Place) -> str | None:
    return NAMED_KEYS[key](place) if key in NAMED_KEYS else place.labels.get(key.removeprefix(LABEL))


class Calendar:
    """Knows the days of a time zone, where some have 23 or 25 hours."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self._latest = ("", 0.0, 0.0)  # The latest day is kept, as records come roughly in order of time.

    def day_of(self, moment: float) -> tuple[str, float, float]:
        """Returns the moment's date, and when that day starts and ends."""
        if not self._latest[1] <= moment < self._latest[2]:
            day = datetime.fromtimestamp(moment, self._zone).date()
            start, end = (datetime.combine(each, time(), self._zone).timestamp() for each in (day, day + timedelta(1)))
            self._latest = (day.isoformat(), start, end if end > moment else moment + 1)
        return self._latest

    def split(self, start: float, end: float) -> Iterator[tuple[str, float]]:
        """Yields each date that the stretch touches, with its seconds in that day."""
        while start < end:
            date, _, midnight = self.day_of(start)
            yield date, min(end, midnight) - start
            start = midnight
