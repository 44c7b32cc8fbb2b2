"""The batch writer loads the records that a batch of events touches, folds the events in, and saves what changed."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace as replace_scope

import structlog
from msgspec.structs import replace

from kueue_gc.config.settings import Settings
from kueue_gc.core.policy import Scope
from kueue_gc.history.lives import fold
from kueue_gc.history.lives.labels import LabelSource, with_labels, without_own_labels
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.runs import needs_every_run
from kueue_gc.history.recording.claim import Claim
from kueue_gc.history.recording.deletes import is_older
from kueue_gc.history.recording.events import (
    CoverageLost,
    DeleteFinished,
    Event,
    NamespaceRelabelled,
    OwnerSeen,
    OwnersListed,
    WorkloadSeen,
    WorkloadsListed,
    WorkloadUnreadable,
)
from kueue_gc.history.recording.journal import LANDS_WITHIN, with_finished_delete, withdraw_intents
from kueue_gc.history.recording.namespaces import NOT_KNOWN
from kueue_gc.history.recording.owners import OwnerIndex
from kueue_gc.history.store.writer import StoreWriter

log = structlog.get_logger()

BATCH = 500
_ABANDONED_AFTER = 86400.0  # After this many seconds with no recording, `run --once` marks what is outside its scope.
_CLOCKS_DIFFER = 10.0  # A list may seem this many seconds later than another process's delete, and yet be earlier.


class BatchWriter:
    """It keeps no record in memory. If the store fails part of the way, the same batch can safely be written again."""

    def __init__(self, store: StoreWriter, settings: Settings, scope: Scope, claim: Claim, watching: bool) -> None:
        self._store, self._scope, self._claim = store, scope, claim
        self._intents_last = settings.api.timeout + LANDS_WITHIN
        # The -n of a `run --once` narrows only that run, so the namespaces that it leaves out still count as recorded.
        self._recorded_scope = scope if watching else replace_scope(scope, only=())
        self._owners = OwnerIndex()
        # An elastic job's new slice can be listed before the one that it replaced. This keeps the time for the old one.
        self._replaced_at: dict[tuple[str, str], float] = {}
        # A delete's answer has closed these records, and the watch has yet to bring their last events. If
        # `store forget` erases one meanwhile, those events must not make it anew.
        self._closed_early: set[str] = set()
        self._watching = watching
        self._held: dict[str, WorkloadSeen] = {}  # The daemon lacks these, and they are saved only before a delete.
        # Live records are outside this run's scope, and would seem to have run until now if it counted as recorded.
        self.has_left_records_out = False

    def write(self, batch: Sequence[Event]) -> int:
        """Returns the number of records that it saved."""
        written = self._write_changes(batch)
        for place, event in enumerate(batch):
            if isinstance(event, WorkloadsListed):
                seen_since = {each.version.uid for each in batch[place:] if isinstance(each, WorkloadSeen)}
                written += self._close_unlisted(event, seen_since)
            elif isinstance(event, OwnersListed):
                self._owners.forget_unlisted(event.run)
            elif isinstance(event, NamespaceRelabelled):
                written += self._relabel(event)
            elif isinstance(event, CoverageLost):
                lost = [each.uid for each in self._store.present() if each.namespace not in event.still_watched]
                written += self._change_each(lost, fold.unwatched)
        return written

    def write_own_deletes(self, batch: Sequence[Event]) -> int:
        """Stands in for `write` beside a daemon. It holds back the versions that the store lacks, for `write_held`."""
        seen = {each.version.uid: each for each in batch if isinstance(each, WorkloadSeen)}
        stored = self._store.load(seen, every_run=False)
        for uid, event in seen.items():
            if uid not in stored or is_older(stored[uid].resource_version, event.version.resource_version):
                self._held[uid] = event
        return self.write([each for each in batch if isinstance(each, OwnerSeen | OwnersListed | DeleteFinished)])

    def write_held(self, uids: Sequence[str]) -> int:
        events = [self._held[uid] for uid in uids if uid in self._held]
        return self.write(events) if events else 0

    def withdraw_stale_intents(self, in_step_at: float) -> None:
        """The store was in step with a healthy watch at that time, so each open record's Workload was alive then."""
        withdraw_intents(self._store, self._scope, in_step_at - self._intents_last)

    def _write_changes(self, batch: Sequence[Event]) -> int:
        uids = set()
        for event in batch:
            if isinstance(event, OwnerSeen):
                self._owners.handle(event)
            elif isinstance(event, WorkloadSeen):
                self._owners.link(event)
                uids.add(event.version.uid)
            elif isinstance(event, DeleteFinished | WorkloadUnreadable):
                uids.add(event.uid)
        uids |= self._owners.pending.keys()
        stored = self._load(uids, batch) if uids else {}
        lives = dict(stored)
        for event in batch:
            if isinstance(event, WorkloadSeen):
                self._apply_version(event, lives)
            elif isinstance(event, DeleteFinished) and event.uid in lives:
                lives[event.uid] = with_finished_delete(lives[event.uid], event)
            elif isinstance(event, WorkloadUnreadable):
                self._lose_sight_of(event.uid, event.at, event.deleted, lives)
        self._end_replaced_slices(batch, stored, lives)
        complete = [self._with_related_objects(life, lives) for life in lives.values()]
        written = self._save([life for life in complete if life != stored.get(life.uid)], stored)
        for life in complete if self._replaced_at else ():
            self._replaced_at.pop((life.namespace, life.name), None)
        self._owners.committed()
        self._remember_closed_early(batch, stored)
        return written

    def _remember_closed_early(self, batch: Sequence[Event], stored: Mapping[str, Life]) -> None:
        were_open = {uid for uid, life in stored.items() if life.removed_at is None} if self._watching else set()
        self._closed_early |= {each.uid for each in batch if isinstance(each, DeleteFinished) and each.gone} & were_open
        self._closed_early -= {each.version.uid for each in batch if isinstance(each, WorkloadSeen) and each.deleted}

    def _load(self, uids: Set[str], batch: Sequence[Event]) -> dict[str, Life]:
        """Loads only the latest runs of each record, unless a restore of etcd has undone more than those."""
        stored = dict(self._store.load(uids, every_run=False))
        versions = (event.version for event in batch if isinstance(event, WorkloadSeen))
        undone = {each.uid for each in versions if each.uid in stored and needs_every_run(stored[each.uid], each)}
        return stored | dict(self._store.load(undone)) if undone else stored

    def _apply_version(self, event: WorkloadSeen, lives: dict[str, Life]) -> None:
        """Folds one version of a Workload into its record in `lives`, unless the record has a newer one."""
        version = event.version
        life, namespace = lives.get(version.uid), event.namespace.facts or NOT_KNOWN
        if life is None and not namespace.selected:
            return
        if life is None and version.uid in self._closed_early and not event.listed:
            return
        if life and is_older(version.resource_version, life.resource_version):
            # Versions go backwards after a restore of etcd, which only a list younger than the record can show.
            from_fresh_list = event.listed and event.at >= life.seen_at
            if not from_fresh_list:
                return
        is_after_a_gap = event.listed and life is not None and life.resource_version != version.resource_version
        unchanged_until = fold.last_known(life, self._store.recorded_until()) if life and is_after_a_gap else 0
        if life and _shows_that_it_exists(event, life):
            life = fold.seen_again(life, was_restored=event.at > (life.removed_at or 0) + _CLOCKS_DIFFER)
        if life and event.seen_live:
            # A live event shows that the Workload existed until now, so no old intent deleted it. That is settled
            # before the fold, because this version may carry the deletionTimestamp of somebody else's delete.
            life = fold.without_intent_before(life, event.at - self._intents_last)
        try:
            life = fold.with_version(life, version, event.at, event.seen_live, unchanged_until)
        except Exception:  # One odd Workload must not stop the recording, and with it the deletes, of all the others.
            log.exception("workload_not_recorded", workload=f"{version.namespace}/{version.name}")
            self._lose_sight_of(version.uid, event.at, event.deleted, lives)
            return
        if event.listed:
            life = fold.without_intent_before(life, event.at - self._intents_last)
        life = without_own_labels(life, self._claim.label_keys.namespace_labels, event.at)
        life = with_labels(life, namespace.labels, LabelSource.NAMESPACE, max(event.at, event.namespace.since))
        lives[version.uid] = fold.removed(life, event.at, event.seen_live) if event.deleted else life

    def _lose_sight_of(self, uid: str, at: float, deleted: bool, lives: dict[str, Life]) -> None:
        """Ends the record, if there is one, where recording last was, because the latest version cannot be used."""
        if life := lives.get(uid):
            end = self._store.recorded_until()
            lives[uid] = fold.vanished(life, at, end) if deleted else fold.unwatched(life, end)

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
        """Adds what other objects know: the owner's report and the preemptors' names."""
        life = self._owners.apply(life)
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

    def _relabel(self, event: NamespaceRelabelled) -> int:
        uids = [each.uid for each in self._store.present(event.name)]
        return self._change_each(uids, lambda life, _: with_labels(life, event.labels, LabelSource.NAMESPACE, event.at))

    def _close_unlisted(self, event: WorkloadsListed, seen_since: Set[str]) -> int:
        """Closes the records of the Workloads that a complete list lacks, and returns how many it saved.

        A list proves this only for the namespaces that it covers. Records outside the scope are marked as unwatched.
        But a `run --once` may just have a narrower config than the usual writer, so it waits until that has stopped.
        """
        unlisted = [each for each in self._store.present() if each.uid not in event.uids and each.uid not in seen_since]
        gone = {
            each.uid
            for each in unlisted
            if event.namespace in ("", each.namespace) and self._scope.covers(each.namespace)
        }
        left_the_scope = [
            each.uid for each in unlisted if each.is_live and not self._recorded_scope.covers(each.namespace)
        ]
        if left_the_scope and not self._watching:
            self.has_left_records_out = (self._store.recorded_until() or 0) > event.began_at - _ABANDONED_AFTER
            left_the_scope = [] if self.has_left_records_out else left_the_scope

        def closed(life: Life, recorded_until: float | None) -> Life:
            seen_by_another_process_since = life.seen_at > event.began_at
            return life if seen_by_another_process_since else fold.vanished(life, event.began_at, recorded_until)

        written = self._change_each(list(gone), closed) + self._change_each(left_the_scope, fold.unwatched)
        self._owners.keep_workloads(event.uids, seen_since, {each.uid for each in unlisted} - gone)
        self._replaced_at.clear()
        self._closed_early.clear()
        return written

    def _change_each(self, uids: Sequence[str], change: Callable[[Life, float | None], Life]) -> int:
        """Gives `change` each record and the time until which it was recorded. Returns how many it saved."""
        written, until = 0, self._store.recorded_until() if uids else None
        for start in range(0, len(uids), BATCH):
            lives = self._store.load(uids[start : start + BATCH], every_run=False)
            written += self._save([after for life in lives.values() if (after := change(life, until)) != life], lives)
        return written

    def _save(self, lives: list[Life], loaded: Mapping[str, Life]) -> int:
        if lives:
            self._store.save(lives, loaded)
        return len(lives)


def _shows_that_it_exists(event: WorkloadSeen, life: Life) -> bool:
    """A slow watch brings old versions after a delete's answer has closed the record, and they must not reopen it."""
    if life.removed_at is None:
        return True
    is_new_and_alive = event.version.resource_version != life.resource_version and event.version.deleted_at is None
    return event.at > life.removed_at and not event.deleted and (event.listed or is_new_and_alive)
