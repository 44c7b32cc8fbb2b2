"""Which Workloads an owner has, and what it last said. Either can be heard first, and an owner can go first."""

from collections import deque
from collections.abc import Set

from kueue_gc.core.records import POD
from kueue_gc.history.lives.fold import with_owner, with_pod_group
from kueue_gc.history.lives.life import Life, LifeOutcome
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion
from kueue_gc.history.recording.news import Feed, OwnerSeen

_LINGERING = 5_000  # deletes for which a late word from the other watch can still be matched
_DONE = (LifeOutcome.SUCCEEDED, LifeOutcome.FAILED)


class OwnerIndex:
    """Hearing the same again changes nothing, since a batch that the store refused is heard again.

    Most owners are done and have one Workload, and this is all that history holds of them in memory. So an owner is
    known by the hash of its UID, a lone Workload is not put in a tuple, and a last word is dropped once it is recorded.
    """

    def __init__(self) -> None:
        self._workloads: dict[int, str | tuple[str, ...]] = {}
        self._reports: dict[int, OwnerSeen] = {}
        self._groups: dict[str, tuple[int, ...]] = {}  # the pods of each pod group, by its Workload's UID
        self._deleted: deque[tuple[int, str | None]] = deque()  # an owner, or one of its Workloads
        self._last_words: set[int] = set()  # in the batch that is being written
        self.untold: dict[str, int] = {}  # Workloads that may not know what their owner said, each with that owner

    def link(self, version: WorkloadVersion, deleted: bool) -> None:
        if not version.owners:
            return
        owners: tuple[int, ...] = (hash(version.owners[0].uid),)
        if version.pod_group and version.owners[0].kind == POD:
            owners = self._groups[version.uid] = tuple(hash(ref.uid) for ref in version.owners)
        for owner in owners:
            if version.uid not in (known := self._workloads_of(owner)):
                self._workloads[owner] = (*known, version.uid) if known else version.uid
            if deleted:
                self._deleted.append((owner, version.uid))
        self.untold[version.uid] = owners[0]

    def hear(self, news: OwnerSeen) -> None:
        owner = hash(news.uid)
        if self._report(owner) != news.report:
            self.untold |= dict.fromkeys(self._workloads_of(owner), owner)
        self._reports[owner] = news
        if news.deleted:
            self._deleted.append((owner, None))

    def tell(self, life: Life) -> Life:
        if life.uid not in self.untold:
            return life
        if life.uid in self._groups:
            return with_pod_group(life, [self._report(pod) for pod in self._groups[life.uid]])
        owner = self.untold[life.uid]
        if (report := self._report(owner)) is None:
            return life
        if report.outcome in _DONE and life.fold.finished_at is not None and self._workloads.get(owner) == life.uid:
            self._last_words.add(owner)
        return with_owner(life, report)

    def committed(self) -> None:
        for owner in self._last_words:
            self._forget(owner, None)
        self.untold, self._last_words = {}, set()
        while len(self._deleted) > _LINGERING:
            self._forget(*self._deleted.popleft())

    def forget_unlisted(self, feed: Feed) -> None:
        """The owners that a new list lacks."""
        for owner, news in list(self._reports.items()):
            if news.feed is not feed and news.feed.query == feed.query:
                self._forget(owner, None)

    def forget_workloads(self, uids: Set[str]) -> None:
        for owner in list(self._workloads) if uids else ():
            for uid in uids & set(self._workloads_of(owner)):
                self._forget(owner, uid)

    def _workloads_of(self, owner: int) -> tuple[str, ...]:
        known = self._workloads.get(owner, ())
        return (known,) if isinstance(known, str) else known

    def _report(self, owner: int) -> OwnerReport | None:
        return news.report if (news := self._reports.get(owner)) else None

    def _forget(self, owner: int, workload: str | None) -> None:
        """That Workload of the owner's, or else what the owner said."""
        if workload is None:
            self._reports.pop(owner, None)
            return
        self._groups.pop(workload, None)
        if others := tuple(each for each in self._workloads_of(owner) if each != workload):
            self._workloads[owner] = others
        else:
            self._workloads.pop(owner, None)
