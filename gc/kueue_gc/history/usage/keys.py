"""Declares the keys that usage can be grouped by."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_label_key

Key = tuple[str | None, ...]


class Place(NamedTuple):
    """A place has everything but the flavor that decides which row a figure goes into."""

    cluster: str
    cluster_queue: str | None
    date: str
    namespace: str | None = None
    local_queue: str | None = None
    labels: Mapping[str, str] = {}


_KeyValue = Callable[[Place, str | None], str | None]

NAMED_KEYS: dict[str, _KeyValue] = {
    "cluster": lambda place, flavor: place.cluster or None,
    "namespace": lambda place, flavor: place.namespace,
    "localQueue": lambda place, flavor: place.local_queue,
    "clusterQueue": lambda place, flavor: place.cluster_queue,
    "flavor": lambda place, flavor: flavor,
    "day": lambda place, flavor: place.date,
    "month": lambda place, flavor: place.date[:7],
}
TIME_KEYS = ("day", "month")
LABEL = "label:"


def parse_keys(given: Iterable[str]) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(part.strip() for each in given for part in each.split(",")))
    for key in keys:
        if key not in NAMED_KEYS and not (key.startswith(LABEL) and is_label_key(key.removeprefix(LABEL))):
            raise ConfigError(f"--by: {key[:80]!r} is not {', '.join(NAMED_KEYS)} or label:<key>, such as label:team")
    return keys or ("namespace",)


def key_value(key: str) -> _KeyValue:
    """Returns the function that gives this key's value for a place and a flavor."""
    label = key.removeprefix(LABEL)
    return NAMED_KEYS.get(key, lambda place, flavor: place.labels.get(label))


def label_keys(keys: Iterable[str]) -> list[str]:
    return [key.removeprefix(LABEL) for key in keys if key.startswith(LABEL)]


def keeps_queues_whole(keys: Iterable[str]) -> bool:
    """Says whether rows by these keys can be set against a ClusterQueue's quota."""
    return set(keys) - {"cluster", "flavor", *TIME_KEYS} == {"clusterQueue"}
