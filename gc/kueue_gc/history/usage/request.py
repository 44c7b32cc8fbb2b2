"""Describes what a command asks of `read_usage`, and the keys that it can group by."""

from collections.abc import Iterable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.usage.calendar import Unit

TIME_KEYS = ("day", "month")
NAMED_KEYS = ("cluster", "namespace", "localQueue", "clusterQueue", "flavor", *TIME_KEYS)
LABEL = "label:"


@dataclass(frozen=True, kw_only=True)
class UsageRequest:
    query: RecordQuery  # It must have `since` and `until`.
    by: tuple[str, ...]
    zone: ZoneInfo
    also: tuple[tuple[str, ...], ...] = ()  # The result has rows by each of these lists of keys too.
    with_quota: bool = True  # Without it, a queue's three figures are null and there is no series.
    with_holders: bool = False  # With it, the result says how many Workloads held each resource.
    series_unit: Unit | None = None  # With it, the result has each queue's series, for one resource.
    resource: str | None = None  # The series is of this resource, or else of the lead one.
    most_rows: int | None = None  # All the groupings together may have this many rows, or the request is refused.
    own_runs: bool = False  # A MultiKueue manager's runs count, even where their workers recorded them.


def parse_keys(given: Iterable[str]) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(part.strip() for each in given for part in each.split(",")))
    for key in keys:
        if key not in NAMED_KEYS and not (key.startswith(LABEL) and is_label_key(key.removeprefix(LABEL))):
            raise ConfigError(f"--by: {key[:80]!r} is not {', '.join(NAMED_KEYS)} or label:<key>, such as label:team")
    return keys or ("namespace",)


def label_keys(keys: Iterable[str]) -> list[str]:
    return [key.removeprefix(LABEL) for key in keys if key.startswith(LABEL)]


def keeps_queues_whole(keys: Iterable[str]) -> bool:
    """Says whether rows by these keys can be set against a ClusterQueue's quota."""
    return set(keys) - {"cluster", "flavor", *TIME_KEYS} == {"clusterQueue"}
