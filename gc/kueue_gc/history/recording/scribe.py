"""Folds a batch of news into the records that it touches, and saves those that changed."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace as replace_scope

from msgspec.structs import replace

from kueue_gc.core.policy import Scope
from kueue_gc.history.lives import fold
from kueue_gc.history.lives.ledger import Ledger, OvertakenError
from kueue_gc.history.lives.life import Life
from kueue_gc.history.recording.namespaces import NamespaceLabels
from kueue_gc.history.recording.news import (
    DeleteAccepted,
    News,
    OwnerSeen,
    OwnersListed,
    WorkloadSeen,
    WorkloadsListed,
)
from kueue_gc.history.recording.owners import OwnerIndex

BATCH = 500
_RETRIES = 4  # of a batch that another writer overtook


def is_older(version: str, than: str) -> bool:
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)


class Scribe:
    """It keeps no record in memory. Writing a batch again, after the store failed part of the way, does no harm."""

    def __init__(self, ledger: Ledger, scope: Scope, namespaces: NamespaceLabels, watching: bool) -> None:
        self._ledger, self._scope, self._namespaces = ledger, scope, namespaces
        # The -n of a single sweep says nothing about what is recorded otherwise.
        self._recorded_scope = scope if watching else replace_scope(scope, only=())
        self._owners = OwnerIndex()
        self._replaced_at: dict[tuple[str, str], float] = {}  # slices that a list has not reached yet, by name

    def write(self, batch: Sequence[News]) -> int:
        """How many records it wrote."""
        for _ in range(_RETRIES):
            with suppress(OvertakenError):
                return self._write(batch)
        return self._write(batch)

    def _write(self, batch: Sequence[News]) -> int:
        written = self._write_changes(batch)
        for place, news in enumerate(batch):
            if isinstance(news, WorkloadsListed):
                seen_since = {each.version.uid for each in batch[place:] if isinstance(each, WorkloadSeen)}
                written += self._close_unlisted(news, seen_since)
            elif isinstance(news, OwnersListed):
                self._owners.forget_unlisted(news.feed)
        return written

    def _write_changes(self, batch: Sequence[News]) -> int:
        uids = set()
        for news in batch:
            if isinstance(news, OwnerSeen):
                self._owners.hear(news)
            elif isinstance(news, WorkloadSeen):
                self._owners.link(news.version, news.deleted)
                uids.add(news.version.uid)
            elif isinstance(news, DeleteAccepted):
                uids.add(news.uid)
        uids |= self._owners.untold.keys()
        stored = dict(self._ledger.load(uids)) if uids else {}
        lives = dict(stored)
        for news in batch:
            if isinstance(news, WorkloadSeen):
                self._take_in(news, lives)
            elif isinstance(news, DeleteAccepted) and news.uid in lives:
                life = fold.deleted_by_us(lives[news.uid], news.reason)
                lives[news.uid] = fold.removed(life, news.at, prompt=True) if news.gone else life
        self._end_replaced_slices(batch, stored, lives)
        complete = [self._completed(life, lives) for life in lives.values()]
        written = self._save([life for life in complete if life != stored.get(life.uid)], stored)
        for life in complete if self._replaced_at else ():
            self._replaced_at.pop((life.namespace, life.name), None)
        self._owners.committed()
        return written

    def _take_in(self, news: WorkloadSeen, lives: dict[str, Life]) -> None:
        version = news.version
        life = lives.get(version.uid)
        if life is None and not self._namespaces.of(version.namespace).selected:
            return
        if life and is_older(version.resource_version, life.resource_version):
            # Versions go backwards after a restore of etcd, which only a list younger than the record can show.
            fresh_list = news.listed and news.at >= life.seen_at
            if not fresh_list:
                return
        # The watch reports the steps of a delete after its sender has heard that it is done.
        on_its_way_out = news.deleted or (version.deleted_at is not None and not news.listed)
        if life and not on_its_way_out and news.at > (life.removed_at or 0):
            life = fold.seen_again(life)
        life = fold.with_version(life, version, news.at, news.prompt)
        lives[version.uid] = fold.removed(life, news.at, news.prompt) if news.deleted else life

    def _end_replaced_slices(self, batch: Sequence[News], stored: dict[str, Life], lives: dict[str, Life]) -> None:
        slices = {news.version.uid: news.version.replaces for news in batch if isinstance(news, WorkloadSeen)}
        for uid, previous in slices.items():
            if previous and uid in lives and lives[uid].runs:
                namespace = lives[uid].namespace
                self._replaced_at[namespace, previous] = lives[uid].runs[0].admitted_at
                for life in self._ledger.load_named(namespace, previous):
                    stored.setdefault(life.uid, life)
                    lives.setdefault(life.uid, life)
        for life in list(lives.values()) if self._replaced_at else ():
            at = self._replaced_at.get((life.namespace, life.name))
            if at is not None and life.created_at <= at and (life.ended_at is None or at <= life.ended_at):
                lives[life.uid] = fold.replaced(life, at)

    def _completed(self, life: Life, lives: dict[str, Life]) -> Life:
        """With what only other objects know."""
        life = self._owners.tell(life)
        life = fold.with_labels(life, self._namespaces.of(life.namespace).labels, fold.LabelSource.NAMESPACE)
        unnamed = {run.preemptor_uid for run in life.runs if run.preemptor_uid and not run.preempted_by}
        if not unnamed:
            return life
        found = {**self._ledger.load(unnamed - lives.keys()), **{uid: lives[uid] for uid in unnamed & lives.keys()}}
        runs = (
            replace(run, preempted_by=found[run.preemptor_uid].key) if run.preemptor_uid in found else run
            for run in life.runs
        )
        return replace(life, runs=tuple(runs))

    def _close_unlisted(self, news: WorkloadsListed, seen_since: Set[str]) -> int:
        """A list speaks only for the namespaces that it covers. Those outside the scope are merely unwatched."""
        unlisted = [each for each in self._ledger.present() if each.uid not in news.uids and each.uid not in seen_since]
        gone = {
            each.uid
            for each in unlisted
            if news.namespace in ("", each.namespace) and self._scope.covers(each.namespace)
        }
        uids = [*gone, *(each.uid for each in unlisted if not self._recorded_scope.covers(each.namespace))]
        recorded_until = self._ledger.recorded_until() if uids else None
        deleting = self._ledger.deleting() if gone else {}

        def closed(life: Life) -> Life:
            if life.uid not in gone:
                return fold.unwatched(life, recorded_until)
            if life.seen_at > news.at:  # another writer has seen it since
                return life
            if life.uid in deleting:
                life = fold.deleted_by_us(life, deleting[life.uid])
            return fold.vanished(life, news.at, recorded_until)

        written = 0
        for start in range(0, len(uids), BATCH):
            lives = self._ledger.load(uids[start : start + BATCH])
            written += self._save([after for life in lives.values() if (after := closed(life)) != life], lives)
        self._owners.forget_workloads(gone)
        self._replaced_at.clear()
        return written

    def _save(self, lives: list[Life], loaded: Mapping[str, Life]) -> int:
        if lives:
            self._ledger.save(lives, loaded)
        return len(lives)
