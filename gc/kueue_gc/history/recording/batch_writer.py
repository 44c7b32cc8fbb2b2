"""The batch writer loads the records that a batch of events touches, folds the events in, and saves what changed."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace as replace_scope

from msgspec.structs import replace

from kueue_gc.core.policy import Scope
from kueue_gc.history.lives import fold
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.runs import needs_every_run
from kueue_gc.history.lives.store import OvertakenError, Store
from kueue_gc.history.recording.events import (
    DeleteAccepted,
    Event,
    OwnerSeen,
    OwnersListed,
    WorkloadSeen,
    WorkloadsListed,
)
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.owners import OwnerIndex

BATCH = 500
_RETRIES = 4  # A batch is folded again this often if another process changed its records meanwhile.


def is_older(version: str, than: str) -> bool:
    """Compares two resource versions. They can be compared only where both are numbers, as etcd's are."""
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)


class BatchWriter:
    """It keeps no record in memory. If the store fails part of the way, the same batch can safely be written again."""

    def __init__(self, store: Store, scope: Scope, namespaces: NamespaceLabels, watching: bool) -> None:
        self._store, self._scope, self._namespaces = store, scope, namespaces
        # The -n of a `run --once` narrows only that run, so the namespaces that it leaves out still count as recorded.
        self._recorded_scope = scope if watching else replace_scope(scope, only=())
        self._owners = OwnerIndex()
        # An elastic job's new slice can be listed before the one that it replaced. This keeps the time for the old one.
        self._replaced_at: dict[tuple[str, str], float] = {}

    def write(self, batch: Sequence[Event]) -> int:
        """Returns the number of records that it saved."""
        for _ in range(_RETRIES):
            with suppress(OvertakenError):
                return self._write(batch)
        return self._write(batch)

    def _write(self, batch: Sequence[Event]) -> int:
        written = self._write_changes(batch)
        for place, event in enumerate(batch):
            if isinstance(event, WorkloadsListed):
                seen_since = {each.version.uid for each in batch[place:] if isinstance(each, WorkloadSeen)}
                written += self._close_unlisted(event, seen_since)
            elif isinstance(event, OwnersListed):
                self._owners.forget_unlisted(event.feed)
        return written

    def _write_changes(self, batch: Sequence[Event]) -> int:
        uids = set()
        for event in batch:
            if isinstance(event, OwnerSeen):
                self._owners.handle(event)
            elif isinstance(event, WorkloadSeen):
                self._owners.link(event.version, event.deleted)
                uids.add(event.version.uid)
            elif isinstance(event, DeleteAccepted):
                uids.add(event.uid)
        uids |= self._owners.pending.keys()
        stored = self._load(uids, batch) if uids else {}
        lives = dict(stored)
        for event in batch:
            if isinstance(event, WorkloadSeen):
                self._apply_version(event, lives)
            elif isinstance(event, DeleteAccepted) and event.uid in lives:
                life = fold.deleted_by_us(lives[event.uid], event.reason)
                lives[event.uid] = fold.removed(life, event.at, seen_live=True) if event.gone else life
        self._end_replaced_slices(batch, stored, lives)
        complete = [self._with_related_objects(life, lives) for life in lives.values()]
        written = self._save([life for life in complete if life != stored.get(life.uid)], stored)
        for life in complete if self._replaced_at else ():
            self._replaced_at.pop((life.namespace, life.name), None)
        self._owners.committed()
        return written

    def _load(self, uids: Set[str], batch: Sequence[Event]) -> dict[str, Life]:
        """Loads only the latest runs of each record, unless a restore of etcd has undone more than those."""
        stored = dict(self._store.load(uids, every_run=False))
        versions = (event.version for event in batch if isinstance(event, WorkloadSeen))
        undone = {each.uid for each in versions if each.uid in stored and needs_every_run(stored[each.uid], each)}
        return stored | dict(self._store.load(undone)) if undone else stored

    def _apply_version(self, event: WorkloadSeen, lives: dict[str, Life]) -> None:
        """Folds one version of a Workload into its record in `lives`, unless the record has a newer one."""
        version = event.version
        life = lives.get(version.uid)
        if life is None and not self._namespaces.of(version.namespace).selected:
            return
        if life and is_older(version.resource_version, life.resource_version):
            # Versions go backwards after a restore of etcd, which only a list younger than the record can show.
            from_fresh_list = event.listed and event.at >= life.seen_at
            if not from_fresh_list:
                return
        # The watch may report the steps of a delete after its answer has closed the record. They must not reopen it.
        on_its_way_out = event.deleted or (version.deleted_at is not None and not event.listed)
        if life and not on_its_way_out and event.at > (life.removed_at or 0):
            life = fold.seen_again(life)
        life = fold.with_version(life, version, event.at, event.seen_live)
        lives[version.uid] = fold.removed(life, event.at, event.seen_live) if event.deleted else life

    def _end_replaced_slices(self, batch: Sequence[Event], stored: dict[str, Life], lives: dict[str, Life]) -> None:
        """Ends an elastic job's old slice when the next was admitted, so that their quota is counted once."""
        slices = {event.version.uid: event.version.replaces for event in batch if isinstance(event, WorkloadSeen)}
        for uid, previous in slices.items():
            if previous and uid in lives and lives[uid].runs and not lives[uid].unloaded_runs:
                namespace = lives[uid].namespace
                self._replaced_at[namespace, previous] = lives[uid].runs[0].admitted_at
                for life in self._store.load_named(namespace, previous):
                    stored.setdefault(life.uid, life)
                    lives.setdefault(life.uid, life)
        for life in list(lives.values()) if self._replaced_at else ():
            at = self._replaced_at.get((life.namespace, life.name))
            if at is not None and life.created_at <= at and (life.ended_at is None or at <= life.ended_at):
                lives[life.uid] = fold.replaced(life, at)

    def _with_related_objects(self, life: Life, lives: dict[str, Life]) -> Life:
        """Adds what other objects know: the owner's report, the Namespace's labels and the preemptors' names."""
        life = self._owners.apply(life)
        life = fold.with_labels(life, self._namespaces.of(life.namespace).labels, fold.LabelSource.NAMESPACE)
        unnamed = {run.preemptor_uid for run in life.runs if run.preemptor_uid and not run.preempted_by}
        if not unnamed:
            return life
        found = dict(self._store.load(unnamed - lives.keys(), every_run=False))
        found |= {uid: lives[uid] for uid in unnamed & lives.keys()}
        runs = (
            replace(run, preempted_by=found[run.preemptor_uid].key) if run.preemptor_uid in found else run
            for run in life.runs
        )
        return replace(life, runs=tuple(runs))

    def _close_unlisted(self, event: WorkloadsListed, seen_since: Set[str]) -> int:
        """Closes the records of the Workloads that a complete list lacks, and returns how many it saved.

        A list proves this only for the namespaces that it covers. Records outside the scope are marked as unwatched.
        """
        unlisted = [each for each in self._store.present() if each.uid not in event.uids and each.uid not in seen_since]
        gone = {
            each.uid
            for each in unlisted
            if event.namespace in ("", each.namespace) and self._scope.covers(each.namespace)
        }
        uids = [*gone, *(each.uid for each in unlisted if not self._recorded_scope.covers(each.namespace))]
        recorded_until = self._store.recorded_until() if uids else None
        deleting = self._store.deleting() if gone else {}

        def closed(life: Life) -> Life:
            if life.uid not in gone:
                return fold.unwatched(life, recorded_until)
            if life.seen_at > event.began_at:  # Another process has seen the Workload since the list began.
                return life
            if life.uid in deleting:
                life = fold.deleted_by_us(life, deleting[life.uid])
            return fold.vanished(life, event.began_at, recorded_until)

        written = 0
        for start in range(0, len(uids), BATCH):
            lives = self._store.load(uids[start : start + BATCH], every_run=False)
            written += self._save([after for life in lives.values() if (after := closed(life)) != life], lives)
        self._owners.forget_workloads(gone)
        self._replaced_at.clear()
        return written

    def _save(self, lives: list[Life], loaded: Mapping[str, Life]) -> int:
        if lives:
            self._store.save(lives, loaded)
        return len(lives)
