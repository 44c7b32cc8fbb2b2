"""Decides what this process may change under its clusterName, so that no wrong context or config damages history.

A name belongs to the cluster whose UID the store has. Where the two UIDs cannot be compared, because the store was
just migrated or the account has only Roles, a recorded Workload that exists here proves the same thing.
Two clusters whose accounts both have only Roles are told apart only while the other's daemon is recording.
"""

import random
from dataclasses import replace
from enum import Enum, auto

import structlog

from kueue_gc.api.errors import ApiError, ClusterError
from kueue_gc.api.lists import get_record
from kueue_gc.api.resources import Resource
from kueue_gc.cluster.connection import Cluster, read_cluster_uid
from kueue_gc.cluster.queries import Queries
from kueue_gc.config.history import format_keep
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import OperationError
from kueue_gc.core.policy import Policy
from kueue_gc.core.records import WORKLOAD
from kueue_gc.history.records.store import Present
from kueue_gc.history.store.clusters import CHECK_OR_ADOPT, DAEMON_MAY_RETURN, ClusterEntry, LabelKeys, in_words
from kueue_gc.history.store.writer import StoreWriter

log = structlog.get_logger()

_SHOW_PROGRESS_EVERY = 5.0  # seconds
_MOST_LOOKUPS = 100  # So many recorded Workloads are asked for by name, until one is found.


class Access(Enum):
    EVERYTHING = auto()
    OWN_DELETES = auto()
    NOTHING = auto()


class Claim:
    """The entry is read afresh before each write, because the `store` commands change it beside a running daemon."""

    def __init__(self, cluster: Cluster, settings: Settings, policy: Policy, is_daemon: bool, takes_over: bool) -> None:
        """`takes_over` says that the daemon which recorded last has stopped: it was this process, or had our Lease."""
        self._may_be_a_second_daemon = is_daemon and not takes_over
        self._cluster, self._policy, self._is_daemon = cluster, policy, is_daemon
        self._name, self._keep = settings.cluster_name or "", settings.history.keep
        self._is_dry_once = settings.dry_run and not is_daemon
        self.label_keys = LabelKeys(settings.history.labels, settings.history.namespace_labels)
        self.access = Access.EVERYTHING  # It only ever narrows.
        self._entry = ClusterEntry()
        self._uid: str | None = None
        self._has_uid = self._is_believed = self._has_looked_in_vain = False
        self._keep_warned_of: float | None = None

    def take_daemons_label_keys(self, store: StoreWriter, now: float) -> None:
        """A `run --once` records the daemon's labels too, or a Workload that it deletes would lack them for good."""
        entry = store.entry()
        if entry.label_keys and entry.has_daemon(now):
            self.label_keys = entry.label_keys.with_more(self.label_keys)

    def doubt_cluster(self) -> None:
        """A cluster may be rebuilt at the same address, which a new list would be the first to show."""
        self._has_uid = False

    def check(self, store: StoreWriter, now: float) -> Access:
        """Raises OperationError if the name is another cluster's. It writes nothing."""
        entry = self._entry = store.entry()
        try:
            if not self._has_uid:
                self._uid, self._has_uid = read_cluster_uid(self._cluster.client), True
            # A daemon with only Roles cannot read the UID, which an admin's run may have stored.
            can_compare = entry.uid is not None and (self._uid is not None or not self._is_daemon)
            if can_compare and (refusal := entry.refusal(self._name, self._uid)):
                raise OperationError(refusal)
            if not self._is_daemon and entry.daemon_is_recording(now):
                self._narrow(Access.NOTHING if self._is_dry_once else Access.OWN_DELETES, "a daemon is recording")
            if not (can_compare or self._is_believed or self.access is Access.NOTHING):
                self._compare_workloads(store, now)
        except ClusterError as error:
            raise OperationError(f"cannot tell which cluster this is: {error}") from None
        if self._may_be_a_second_daemon:
            self._wait_for_other_daemon(store, now)
        lacks_labels = entry.label_keys and not entry.label_keys.every_key <= self.label_keys.every_key
        if lacks_labels and entry.has_daemon(now) and not self._is_daemon and self.access is not Access.NOTHING:
            raise OperationError("the daemon records labels that this run did not know of at its start; run it again")
        return self.access

    def sign(self, store: StoreWriter, now: float) -> None:
        """Stores what this writer has to say of the name. Call it after `check`, and before any other write."""
        before = self._entry
        after = replace(before, uid=before.uid or self._uid)
        if self._is_daemon:
            after = replace(after, keep=before.keep_in_force(self._keep), label_keys=self.label_keys)
            if after != before or abs(now - (before.daemon_seen_at or 0)) >= _SHOW_PROGRESS_EVERY:
                after = replace(after, daemon_seen_at=now)
        elif before.keep is None and not before.has_daemon(now):  # A daemon that is being upgraded will store its own.
            after = replace(after, keep=self._keep)
        if after != before and not (self._is_dry_once and store.has_cluster(self._name)):
            store.change_entry(before, after)
            self._entry = after
        if self._is_daemon and after.keep and after.keep not in (self._keep, self._keep_warned_of):
            self._keep_warned_of = after.keep
            log.warning(
                "history_keep_not_shortened",
                keep=format_keep(after.keep),
                configured=format_keep(self._keep),
                note="records are kept for the stored time until `kueue-gc store prune` stores the shorter one",
            )

    @property
    def may_prune(self) -> bool:
        is_armed_and_alone = not self._is_dry_once and self.access is Access.EVERYTHING
        return self._is_daemon or (is_armed_and_alone and self._entry.keep is not None)

    @property
    def keep(self) -> float:
        return self._entry.keep_in_force(self._keep)

    def may_record_quota(self, now: float) -> bool:
        """The quota says whether its recorder covered every namespace, which a daemon's stand-in must not change."""
        is_alone = self.access is Access.EVERYTHING and not self._entry.has_daemon(now)
        return self._is_daemon or (is_alone and not self._policy.scope.only)

    def _narrow(self, access: Access, why: str) -> None:
        if self.access not in (access, Access.NOTHING):
            self.access = access
            what = "nothing" if access is Access.NOTHING else "only what it deletes"
            log.warning("history_left_alone", why=why, note=f"this run records {what}")

    def _wait_for_other_daemon(self, store: StoreWriter, now: float) -> None:
        """The other may be just a predecessor, so this holds up only a daemon that would undo some of its work."""
        if self._entry.daemon_is_recording(now):
            left_out = [
                each for each in store.present() if each.is_live and not self._policy.scope.covers(each.namespace)
            ]
            if left_out or self._entry.label_keys not in (None, self.label_keys):
                raise OperationError(
                    f"another daemon is recording {in_words(self._name)}, with a wider scope or other labels; "
                    "use its config, or wait 30s if it has just stopped"
                )
        self._may_be_a_second_daemon = False

    def _compare_workloads(self, store: StoreWriter, now: float) -> None:
        """Having none of the recorded Workloads proves nothing, as all may have gone. So each case weighs the harm."""
        covers = self._policy.scope.covers
        present = [each for each in store.present() if self._uid or covers(each.namespace)]
        if not store.has_cluster(self._name) or self._finds_one_of(present):
            self._is_believed = True
            return
        doubt = f"this cluster has none of the Workloads that the store has for {in_words(self._name)}"
        if self._is_dry_once:
            self._narrow(Access.NOTHING, f"{doubt}; {CHECK_OR_ADOPT}")
            return
        # A writer that knows its UID would bind the name for good. For one that does not, no command could settle it.
        was_recorded_lately = (store.recorded_until() or 0) > now - DAEMON_MAY_RETURN
        if present and (was_recorded_lately if self._uid else self._entry.daemon_is_recording(now)):
            raise OperationError(f"{doubt}; {CHECK_OR_ADOPT}")
        self._is_believed = True

    def _finds_one_of(self, present: list[Present]) -> bool:
        if self._has_looked_in_vain or not present:
            return False
        random.shuffle(present)
        present.sort(key=lambda each: not self._policy.scope.covers(each.namespace))
        queries = Queries(self._cluster.discovery, self._policy)

        def exists(resource: Resource, record: Present) -> bool:
            try:
                found = get_record(self._cluster.client, queries.workloads(resource, record.namespace), record.name)
            except ApiError as error:
                if error.is_forbidden or error.is_not_found:
                    return False
                raise
            return found is not None and found.uid == record.uid

        self._has_looked_in_vain = not self._cluster.discovery.read_kueue(
            WORKLOAD.name, lambda resource: any(exists(resource, each) for each in present[:_MOST_LOOKUPS])
        )
        return not self._has_looked_in_vain
