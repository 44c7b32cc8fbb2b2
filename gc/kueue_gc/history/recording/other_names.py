"""Records stay under the old name when clusterName is set or changed later, and nothing closes or prunes them there."""

import shlex
from collections.abc import Sequence

import structlog

from kueue_gc.history.recording.events import Event, WorkloadSeen
from kueue_gc.history.records.store import NO_NAME
from kueue_gc.history.store.writer import StoreWriter

log = structlog.get_logger()


def rename_command(old: str, new: str | None) -> str:
    return shlex.join(("kueue-gc", "store", "rename-cluster", old or NO_NAME, new or NO_NAME))


class OtherNames:
    """This warns once of each other name that has open records of this cluster, and notices when it is renamed."""

    def __init__(self, cluster: str | None) -> None:
        self._cluster = cluster
        self._found: set[str] = set()
        self._has_looked = False

    def look_for(self, store: StoreWriter, batch: Sequence[Event]) -> None:
        """Call this before the batch is saved, since a record that changes moves to this cluster's name."""
        listed = [each.version.uid for each in batch if isinstance(each, WorkloadSeen) and each.listed]
        if self._has_looked and not listed:
            return
        for name in sorted(store.other_names(listed) - self._found):
            self._found.add(name)
            log.warning(
                "history_under_another_name",
                cluster=name or NO_NAME,
                note="the store has open records under this name, which nothing closes or prunes",
                fix=rename_command(name, self._cluster),
            )
        self._has_looked = True

    def were_renamed(self, store: StoreWriter) -> bool:
        """Says so once. Only a list can then tell which of the moved records' Workloads still exist."""
        renamed = {name for name in self._found if not store.has_cluster(name)}
        self._found -= renamed
        return bool(renamed)
