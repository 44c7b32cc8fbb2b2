"""This is what history keeps of a ClusterQueue at one moment."""

from collections.abc import Mapping
from typing import NamedTuple


class QueueQuota(NamedTuple):
    cohort: str | None
    # The key is a flavor and a resource. It is None if the quota could not be read, and the last known one then stays.
    nominal: Mapping[tuple[str, str], float] | None


class QuotaSnapshot(NamedTuple):
    at: float
    queues: Mapping[str, QueueQuota]  # It has every ClusterQueue, by name.
    all_namespaces: bool  # The recorder's scope leaves no namespace out.
