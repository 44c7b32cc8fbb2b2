"""What a store knows of each clusterName. Records that were made without one have the empty name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, exists, func, insert, select, update

from kueue_gc.history.store.steps import STEP
from kueue_gc.history.store.tables import clusters, forgettings, prunings, quota_periods, recordings, workloads

_STILL_RECORDING = 30.0  # A daemon that saved its progress this many seconds ago is taken to be running.
DAEMON_MAY_RETURN = 7 * 86400.0  # One that did so this long ago is taken to be down, and not yet gone for good.


class LabelKeys(NamedTuple):
    """The settings `history.labels` and `history.namespaceLabels`."""

    labels: tuple[str, ...] = ()
    namespace_labels: tuple[str, ...] = ()

    @property
    def every_key(self) -> frozenset[str]:
        return frozenset((*self.labels, *self.namespace_labels))

    def with_more(self, other: "LabelKeys") -> "LabelKeys":
        """Adds the keys that only `other` has."""
        return LabelKeys(
            (*self.labels, *(key for key in other.labels if key not in self.every_key)),
            (*self.namespace_labels, *(key for key in other.namespace_labels if key not in self.every_key)),
        )


@dataclass(frozen=True)
class ClusterEntry:
    """Says who may change the records of one name. Each field is None until a writer stores it."""

    uid: str | None = None  # The UID of the cluster's kube-system.
    keep: float | None = None
    daemon_seen_at: float | None = None
    label_keys: LabelKeys | None = None  # The daemon records these.

    def keep_in_force(self, configured: float) -> float:
        """Only `store prune` shortens the stored keep, since a typo or a default would otherwise erase records."""
        return max(configured, self.keep or 0.0)

    def daemon_is_recording(self, now: float) -> bool:
        return self.daemon_seen_at is not None and self.daemon_seen_at > now - _STILL_RECORDING

    def has_daemon(self, now: float) -> bool:
        return self.daemon_seen_at is not None and self.daemon_seen_at > now - DAEMON_MAY_RETURN

    def refusal(self, cluster: str, uid: str | None) -> str | None:
        """Says why a writer in the cluster with this UID must not use the name. None is a UID that it may not read."""
        if self.uid in (None, uid):
            return None
        if uid is None:
            return (
                f"cannot tell whether the store's records of {in_words(cluster)} are of this cluster; "
                "grant `get` on the Namespace kube-system"
            )
        return (
            f"the store's records of {in_words(cluster)} are of another cluster, whose kube-system has the UID "
            f"{self.uid} and not {uid}; {CHECK_OR_ADOPT}"
        )


CHECK_OR_ADOPT = "check the context and clusterName, or if the cluster was rebuilt, run `kueue-gc store adopt`"


def read_entry(connection: Connection, cluster: str) -> ClusterEntry:
    query = select(*clusters.c["uid", "keep", "daemon_seen_at", "label_keys"]).where(clusters.c.cluster == cluster)
    uid, keep, daemon_seen_at, keys = connection.execute(query).one_or_none() or (None, None, None, None)
    if daemon_seen_at is None:  # Before a migration, only a daemon recorded periods that are longer than a moment.
        periods = (recordings.c.cluster == cluster, recordings.c.ended_at > recordings.c.started_at)
        daemon_seen_at = connection.scalar(select(func.max(recordings.c.ended_at)).where(*periods))
    return ClusterEntry(uid, keep, daemon_seen_at, msgspec.json.decode(keys, type=LabelKeys) if keys else None)


def set_uid(connection: Connection, cluster: str, uid: str) -> None:
    _set(connection, cluster, uid=uid)


def set_keep(connection: Connection, cluster: str, keep: float) -> None:
    _set(connection, cluster, keep=keep)


def change_entry(connection: Connection, cluster: str, before: ClusterEntry, after: ClusterEntry) -> None:
    """Writes only the fields that differ, so as not to undo a `store` command that has changed another meanwhile."""
    changes = {name: value for name, value in vars(after).items() if value != getattr(before, name)}
    if "label_keys" in changes:
        changes["label_keys"] = msgspec.json.encode(after.label_keys).decode()
    _set(connection, cluster, **changes)


def _set(connection: Connection, cluster: str, **values: object) -> None:
    if not connection.execute(update(clusters).where(clusters.c.cluster == cluster).values(values)).rowcount:
        connection.execute(insert(clusters).values(cluster=cluster, **values))


def in_words(cluster: str) -> str:
    return f"cluster {cluster}" if cluster else "the unnamed cluster"


def count_records(connection: Connection) -> dict[str, int]:
    """Gives the number of records by cluster. A cluster that has only recorded periods is there too, with zero."""
    counts: dict[str, int] = {}
    for table in (clusters, recordings, prunings, forgettings, quota_periods):
        counts |= dict.fromkeys(connection.scalars(select(table.c.cluster).distinct()), 0)
    by_cluster = select(workloads.c.cluster, func.count()).group_by(workloads.c.cluster)
    return counts | {row[0]: row[1] for row in connection.execute(by_cluster)}


def recorded_until(connection: Connection, cluster: str) -> float | None:
    until: float | None = connection.scalar(
        select(func.max(recordings.c.ended_at)).where(recordings.c.cluster == cluster)
    )
    return until


def has_cluster(connection: Connection, cluster: str) -> bool:
    return any(
        connection.scalar(select(exists().where(table.c.cluster == cluster))) for table in (workloads, recordings)
    )


def other_names(connection: Connection, cluster: str, live_uids: Sequence[str]) -> set[str]:
    """Gives the other names under which this cluster seems to have open records.

    A SQLite file is for one cluster, so any name counts. Clusters may share a PostgreSQL, so there a name counts only
    if it has the record of one of this cluster's Workloads.
    """
    name = workloads.c.cluster
    # Unlike !=, two ranges let the index skip this cluster's own records.
    searches = [name < cluster, name > cluster]
    if connection.dialect.name == "postgresql":
        steps = (live_uids[start : start + STEP] for start in range(0, len(live_uids), STEP))
        searches = [workloads.c.uid.in_(some) & (name != cluster) for some in steps]
    open_names = select(name).where(workloads.c.removed_at.is_(None)).distinct()
    return {each for search in searches for each in connection.scalars(open_names.where(search))}
