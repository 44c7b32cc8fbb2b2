"""The batch writer loads the records that a batch of events touches, applies the events, and saves what changed."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace as replace_scope

import structlog
from msgspec.structs import replace

from kueue_gc.config.settings import Settings
from kueue_gc.core.policy import Scope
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
from kueue_gc.history.recording.intents import LANDS_WITHIN, with_finished_delete, withdraw_intents
from kueue_gc.history.recording.namespaces import NOT_KNOWN
from kueue_gc.history.recording.owners import OwnerIndex
from kueue_gc.history.records import apply
from kueue_gc.history.records.labels import LabelSource, with_labels, without_own_labels
from kueue_gc.history.records.record import Record
from kueue_gc.history.records.runs import needs_every_run
from kueue_gc.history.store.writer import StoreWriter

log = structlog.get_logger()

BATCH = 500
_ABANDONED_AFTER = 86400.0  # After this many seconds with no recording, `run --once` marks what is outside its scope.
_CLOCKS_DIFFER = 10.0  # A list may seem this many seconds later than another process's delete, and yet be earlier.


class BatchWriter:
    """It keeps no record in memory. If the store fails part of the way, the same batch can safely be written again."""

    def __init__(self, store: StoreWriter, settings: Settings, scope: Scope, claim: Claim, watching: bool) -> None:
        self._store, self._scope, self._claim = store, scope, claim
        self._intent_lifetime = settings.api.timeout + LANDS_WITHIN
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
                written += self._change_each(lost, apply.unwatched)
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
        withdraw_intents(self._store, self._scope, in_step_at - self._intent_lifetime)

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
        records = dict(stored)
        for event in batch:
            if isinstance(event, WorkloadSeen):
                self._apply_version(event, records)
            elif isinstance(event, DeleteFinished) and event.uid in records:
                records[event.uid] = with_finished_delete(records[event.uid], event)
            elif isinstance(event, WorkloadUnreadable):
                self._lose_sight_of(event.uid, event.at, event.deleted, records)
        self._end_replaced_slices(batch, stored, records)
        complete = [self._with_related_objects(record, records) for record in records.values()]
        written = self._save([record for record in complete if record != stored.get(record.uid)], stored)
        for record in complete if self._replaced_at else ():
            self._replaced_at.pop((record.namespace, record.name), None)
        self._owners.committed()
        self._remember_closed_early(batch, stored)
        return written

    def _remember_closed_early(self, batch: Sequence[Event], stored: Mapping[str, Record]) -> None:
        were_open = {uid for uid, record in stored.items() if record.removed_at is None} if self._watching else set()
        self._closed_early |= {each.uid for each in batch if isinstance(each, DeleteFinished) and each.gone} & were_open
        self._closed_early -= {each.version.uid for each in batch if isinstance(each, WorkloadSeen) and each.deleted}

    def _load(self, uids: Set[str], batch: Sequence[Event]) -> dict[str, Record]:
        """Loads only the latest runs of each record, unless a restore of etcd has undone more than those."""
        stored = dict(self._store.load(uids, every_run=False))
        versions = (event.version for event in batch if isinstance(event, WorkloadSeen))
        undone = {each.uid for each in versions if each.uid in stored and needs_every_run(stored[each.uid], each)}
        return stored | dict(self._store.load(undone)) if undone else stored

    def _apply_version(self, event: WorkloadSeen, records: dict[str, Record]) -> None:
        """Applies one version of a Workload to its record in `records`, unless the record has a newer one."""
        version = event.version
        record, namespace = records.get(version.uid), event.namespace.facts or NOT_KNOWN
        if record is None and not namespace.selected:
            return
        if record is None and version.uid in self._closed_early and not event.listed:
            return
        if record and is_older(version.resource_version, record.resource_version):
            # Versions go backwards after a restore of etcd, which only a list younger than the record can show.
            from_fresh_list = event.listed and event.at >= record.seen_at
            if not from_fresh_list:
                return
        is_after_a_gap = event.listed and record is not None and record.resource_version != version.resource_version
        unchanged_until = apply.last_known(record, self._store.recorded_until()) if record and is_after_a_gap else 0
        if record and _shows_that_it_exists(event, record):
            record = apply.seen_again(record, was_restored=event.at > (record.removed_at or 0) + _CLOCKS_DIFFER)
        if record and event.seen_live:
            # A live event shows that the Workload existed until now, so no old intent deleted it. That is settled
            # before it is applied, because this version may carry the deletionTimestamp of somebody else's delete.
            record = apply.without_intent_before(record, event.at - self._intent_lifetime)
        try:
            record = apply.with_version(record, version, event.at, event.seen_live, unchanged_until)
        except Exception:  # One odd Workload must not stop the recording, and with it the deletes, of all the others.
            log.exception("workload_not_recorded", workload=f"{version.namespace}/{version.name}")
            self._lose_sight_of(version.uid, event.at, event.deleted, records)
            return
        if event.listed:
            record = apply.without_intent_before(record, event.at - self._intent_lifetime)
        record = without_own_labels(record, self._claim.label_keys.namespace_labels, event.at)
        record = with_labels(record, namespace.labels, LabelSource.NAMESPACE, max(event.at, event.namespace.since))
        records[version.uid] = apply.removed(record, event.at, event.seen_live) if event.deleted else record

    def _lose_sight_of(self, uid: str, at: float, deleted: bool, records: dict[str, Record]) -> None:
        """Ends the record, if there is one, where recording last was, because the latest version cannot be used."""
        if record := records.get(uid):
            end = self._store.recorded_until()
            records[uid] = apply.vanished(record, at, end) if deleted else apply.unwatched(record, end)

    def _end_replaced_slices(
        self, batch: Sequence[Event], stored: dict[str, Record], records: dict[str, Record]
    ) -> None:
        """Ends an elastic job's old slice when the next was admitted, so that their quota is counted once."""
        slices = {event.version.uid: event.version.replaces for event in batch if isinstance(event, WorkloadSeen)}
        for uid, previous in slices.items():
            if previous and uid in records and records[uid].runs and not records[uid].unloaded_runs:
                namespace = records[uid].namespace
                self._replaced_at[namespace, previous] = records[uid].runs[0].admitted_at
                for record in self._store.load_named(namespace, previous):
                    stored.setdefault(record.uid, record)
                    records.setdefault(record.uid, record)
        for record in list(records.values()) if self._replaced_at else ():
            at = self._replaced_at.get((record.namespace, record.name))
            if at is not None and record.created_at <= at and (record.ended_at is None or at <= record.ended_at):
                records[record.uid] = apply.replaced(record, at)

    def _with_related_objects(self, record: Record, records: dict[str, Record]) -> Record:
        """Adds what other objects know: the owner's report and the preemptors' names."""
        record = self._owners.apply(record)
        unnamed = {run.preemptor_uid for run in record.runs if run.preemptor_uid and not run.preempted_by}
        if not unnamed:
            return record
        found = dict(self._store.load(unnamed - records.keys(), every_run=False))
        found |= {uid: records[uid] for uid in unnamed & records.keys()}
        runs = (
            replace(run, preempted_by=found[run.preemptor_uid].key) if run.preemptor_uid in found else run
            for run in record.runs
        )
        return replace(record, runs=tuple(runs))

    def _relabel(self, event: NamespaceRelabelled) -> int:
        uids = [each.uid for each in self._store.present(event.name)]
        return self._change_each(
            uids, lambda record, _: with_labels(record, event.labels, LabelSource.NAMESPACE, event.at)
        )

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

        def closed(record: Record, recorded_until: float | None) -> Record:
            seen_by_another_process_since = record.seen_at > event.began_at
            return record if seen_by_another_process_since else apply.vanished(record, event.began_at, recorded_until)

        written = self._change_each(list(gone), closed) + self._change_each(left_the_scope, apply.unwatched)
        self._owners.keep_workloads(event.uids, seen_since, {each.uid for each in unlisted} - gone)
        self._replaced_at.clear()
        self._closed_early.clear()
        return written

    def _change_each(self, uids: Sequence[str], change: Callable[[Record, float | None], Record]) -> int:
        """Gives `change` each record and the time until which it was recorded. Returns how many it saved."""
        written, until = 0, self._store.recorded_until() if uids else None
        for start in range(0, len(uids), BATCH):
            records = self._store.load(uids[start : start + BATCH], every_run=False)
            written += self._save(
                [after for record in records.values() if (after := change(record, until)) != record], records
            )
        return written

    def _save(self, records: list[Record], loaded: Mapping[str, Record]) -> int:
        if records:
            self._store.save(records, loaded)
        return len(records)


def _shows_that_it_exists(event: WorkloadSeen, record: Record) -> bool:
    """A slow watch brings old versions after a delete's answer has closed the record, and they must not reopen it."""
    if record.removed_at is None:
        return True
    is_new_and_alive = event.version.resource_version != record.resource_version and event.version.deleted_at is None
    return event.at > record.removed_at and not event.deleted and (event.listed or is_new_and_alive)
