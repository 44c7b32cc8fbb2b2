"""Declares the metadata that all kinds share. Equal values in it become one object, to save memory."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from kueue_gc.api.wire import Required, Time, Wire
from kueue_gc.core.annotations import KEEP, TTL
from kueue_gc.core.records import KUEUE_GROUP, Annotations, Kind

KUEUE = f"{KUEUE_GROUP}/"


class Reference(Wire):
    api_version: Required
    kind: Required
    name: Required
    uid: Required
    controller: bool | None = None


class Metadata(Wire):
    name: Required
    uid: Required
    namespace: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[Reference] | None = None

    def label(self, key: str) -> str | None:
        return self.labels.get(key) if self.labels else None

    def annotation(self, key: str) -> str | None:
        return self.annotations.get(key) if self.annotations else None

    def overrides(self) -> Annotations | None:
        keep, ttl = self.annotation(KEEP), self.annotation(TTL)
        # A value is cut far beyond any valid length, so that a huge one stays invalid and costs nothing.
        return None if keep is None and ttl is None else _annotations(keep and _cut(keep), ttl and _cut(ttl))

    def labels_among(self, keys: frozenset[str]) -> Mapping[str, str]:
        labels = self.labels if keys else None
        return _labels(tuple(item for item in labels.items() if item[0] in keys) if labels else ())


class Object(Wire):
    metadata: Metadata


@lru_cache(maxsize=64)  # A Workload's times repeat each other, and can share one float.
def seconds(moment: datetime | None) -> float | None:
    """Returns seconds since the epoch. Go's zero time and the epoch give None, since they mean that it is unset."""
    stamp = moment.timestamp() if moment else 0
    return stamp if stamp > 0 else None


def _cut(text: str) -> str:
    return text if len(text) <= 200 else text[:200] + "..."


_annotations = lru_cache(maxsize=1024)(Annotations)


@lru_cache(maxsize=4096)
def _labels(items: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return dict(items)


@lru_cache(maxsize=256)
def kind_of(api_version: str, kind: str) -> Kind:
    return Kind(api_version.rpartition("/")[0], kind)
