"""The sweep and the journal speak of a delete in these terms. The sweep imports them even with history off."""

from enum import Enum, auto
from typing import NamedTuple


class PlannedDelete(NamedTuple):
    uid: str
    resource_version: str
    reason: str
    or_newer: bool = False  # An earlier try of this delete may itself have moved the version on.

    def is_met_by(self, recorded_version: str) -> bool:
        if recorded_version == self.resource_version:
            return True
        return self.or_newer and is_older(self.resource_version, recorded_version)


class Refusal(Enum):
    """Why one Workload must not be deleted, although the store works."""

    CHANGED = "history has a newer version"
    GONE = "history has seen it go"
    NO_LABELS = "history has not yet been able to read the labels of its Namespace"
    UNREADABLE = "history cannot decode it; see workload_not_recorded"
    NOT_RECORDED = "history does not have this version yet"


class Effect(Enum):
    NONE = auto()  # Nothing was sent, or the API server refused it.
    UNKNOWN = auto()  # A write was sent, and its answer was lost.
    CONFIRMED = auto()  # The API server answered that it had made our write.


def is_older(version: str, than: str) -> bool:
    """Compares two resource versions. They can be compared only where both are numbers, as etcd's are."""
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)
