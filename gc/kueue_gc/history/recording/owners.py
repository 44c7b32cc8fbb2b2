"""Which Workloads an owner has, and what it last said. Either can be heard first, and an owner can go first."""

from collections import deque
from collections.abc import Set

from msgspec import Struct

from kueue_gc.core.records import POD
from kueue_gc.history.lives.fold import with_owner, with_pod_group
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.version import OwnerReport, WorkloadVersion
from kueue_gc.history.recording.news import Feed, OwnerSeen

_LINGERING = 5_000  # deletes for which a late word from the other watch can still be matched


class _Entry(Struct):
    """There is one for each owner in scope, so it is kept small."""

    workloads: tuple[str, ...] = ()
    report: OwnerReport | None = None
    feed: Feed | None = None  # that gave the report


class OwnerIndex:
    """Hearing the same again changes nothing, since a batch that the store refused is heard again."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}  # by the owner's UID
        self._groups: dict[str, tuple[str, ...]] = {}  # the pods of each pod group, by its Workload's UID
        self._deleted: deque[tuple[str, str | None]] = deque()  # an owner, or one of its Workloads
        self.untold: dict[str, str] = {}  # Workloads whose owner has said something new, each with that owner

    def link(self, version: WorkloadVersion, deleted: bool) -> None:
        if not version.owners:
            return
        owners: tuple[str, ...] = (version.owners[0].uid,)
        if version.pod_group and version.owners[0].kind == POD:
            owners = self._groups[version.uid] = tuple(ref.uid for ref in version.owners)
        for owner in owners:
            entry = self._entries.setdefault(owner, _Entry())
            if version.uid not in entry.workloads:
                entry.workloads += (version.uid,)
            if deleted:
                self._deleted.append((owner, version.uid))
        self.untold[version.uid] = owners[0]

    def hear(self, news: OwnerSeen) -> None:
        entry = self._entries.setdefault(news.uid, _Entry())
        if entry.report != news.report:
            self.untold |= dict.fromkeys(entry.workloads, news.uid)
        entry.report, entry.feed = news.report, news.feed
        if news.deleted:
            self._deleted.append((news.uid, None))

    def tell(self, life: Life) -> Life:
        if life.uid not in self.untold:
            return life
        if life.uid in self._groups:
            return with_pod_group(life, [self._report(pod) for pod in self._groups[life.uid]])
        report = self._report(self.untold[life.uid])
        return with_owner(life, report) if report else life

    def _report(self, owner: str) -> OwnerReport | None:
        entry = self._entries.get(owner)
        return entry.report if entry else None

    def committed(self) -> None:
        self.untold = {}
        while len(self._deleted) > _LINGERING:
            self._forget(*self._deleted.popleft())

    def forget_unlisted(self, feed: Feed) -> None:
        """The owners that a new list lacks."""
        for owner, entry in list(self._entries.items()):
            if entry.feed and entry.feed is not feed and entry.feed.query == feed.query:
                self._forget(owner, None)

    def forget_workloads(self, uids: Set[str]) -> None:
        for owner, entry in list(self._entries.items()) if uids else ():
            for uid in uids & set(entry.workloads):
                self._forget(owner, uid)

    def _forget(self, owner: str, workload: str | None) -> None:
        entry = self._entries.get(owner, _Entry())
        if workload:
            entry.workloads = tuple(each for each in entry.workloads if each != workload)
            self._groups.pop(workload, None)
        else:
            entry.report = entry.feed = None
        if not entry.workloads and not entry.report:
            self._entries.pop(owner, None)
