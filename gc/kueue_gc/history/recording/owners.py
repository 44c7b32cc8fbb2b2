"""The owner index joins each owner's latest report to the Workloads that it owns.

Owners and Workloads come from different watches, so either can arrive first, and either can be deleted first.
"""

from collections import OrderedDict
from collections.abc import Set

from msgspec.structs import replace

from kueue_gc.core.records import POD
from kueue_gc.history.recording.events import ListRun, OwnerSeen, WorkloadSeen
from kueue_gc.history.records.apply import with_owner, with_pod_group
from kueue_gc.history.records.record import Record, RecordOutcome

_LINGERING = 5_000  # This many deleted objects stay in the index, to match a late event from the other watch.
_DONE = (RecordOutcome.SUCCEEDED, RecordOutcome.FAILED)


class OwnerIndex:
    """Handling an event twice changes nothing, which matters because a batch that the store refused is handled again.

    This index is all that history holds in memory for each Workload, so it is kept small. An owner is known by the hash
    of its UID, a lone Workload is not put in a tuple, and a finished owner's report is dropped once it is recorded.
    """

    def __init__(self) -> None:
        self._workloads: dict[int, str | tuple[str, ...]] = {}  # It maps an owner to the UIDs of its Workloads.
        self._reports: dict[int, OwnerSeen] = {}
        self._groups: dict[str, tuple[int, ...]] = {}  # It maps the UID of a pod group's Workload to its pods.
        # Each key is an owner with its deleted Workload, or with None if the owner itself was deleted.
        self._deleted: OrderedDict[tuple[int, str | None], None] = OrderedDict()
        self._final_reports: set[int] = set()  # These owners' reports are dropped once the batch is committed.
        self.pending: dict[str, int] = {}  # It maps each Workload whose record may lack a report to that owner.
        self._pending_since: dict[str, float] = {}

    def link(self, event: WorkloadSeen) -> None:
        version = event.version
        if not version.owners:
            return
        owners: tuple[int, ...] = (hash(version.owners[0].uid),)
        if version.pod_group and version.owners[0].kind == POD:
            owners = self._groups[version.uid] = tuple(hash(ref.uid) for ref in version.owners)
        for owner in owners:
            if version.uid not in (known := self._workloads_of(owner)):
                self._workloads[owner] = (*known, version.uid) if known else version.uid
            if event.deleted:
                self._deleted[owner, version.uid] = None
        self._mark_pending(version.uid, owners[0], event.at)

    def handle(self, event: OwnerSeen) -> None:
        owner = hash(event.uid)
        before = self._reports.get(owner)
        if before is None or before.report != event.report:
            for uid in self._workloads_of(owner):
                self._mark_pending(uid, owner, event.at)
        # A report's time is when its labels were first seen.
        has_same_labels = before is not None and before.report.labels == event.report.labels
        self._reports[owner] = replace(event, at=before.at) if before and has_same_labels else event
        if event.deleted:
            self._deleted[owner, None] = None

    def apply(self, record: Record) -> Record:
        """Returns the record with its owner's report applied, if one is pending."""
        if record.uid not in self.pending:
            return record
        # When an owner goes, another's old label may begin to count. That must not move the hours that have passed.
        earliest = self._pending_since[record.uid]
        if record.uid in self._groups:
            pods = [self._reports.get(pod) for pod in self._groups[record.uid]]
            at = max([earliest, *(each.at for each in pods if each)])
            return with_pod_group(record, [each.report if each else None for each in pods], at)
        owner = self.pending[record.uid]
        if (event := self._reports.get(owner)) is None:
            return record
        report = event.report
        if (
            report.outcome in _DONE
            and record.state.finished_at is not None
            and self._workloads.get(owner) == record.uid
        ):
            self._final_reports.add(owner)
        return with_owner(record, report, max(earliest, event.at))

    def committed(self) -> None:
        """Drops what is no longer needed, now that the batch is in the store."""
        for owner in self._final_reports:
            self._forget(owner, None)
        self.pending, self._pending_since, self._final_reports = {}, {}, set()
        while len(self._deleted) > _LINGERING:
            oldest, _ = self._deleted.popitem(last=False)
            self._forget(*oldest)

    def forget_unlisted(self, run: ListRun) -> None:
        """Drops the reports of the owners that this complete list lacks."""
        for owner, event in list(self._reports.items()):
            if event.run is not run and event.run.query == run.query:
                self._forget(owner, None)

    def keep_workloads(self, *existing: Set[str]) -> None:
        """Drops the links to Workloads that are in none of these sets. A list can replace a DELETED event."""
        lingering = {uid for _, uid in self._deleted}
        for owner in list(self._workloads):
            for uid in self._workloads_of(owner):
                if uid not in lingering and not any(uid in each for each in existing):
                    self._forget(owner, uid)

    def _mark_pending(self, workload: str, owner: int, at: float) -> None:
        self.pending[workload] = owner
        self._pending_since.setdefault(workload, at)

    def _workloads_of(self, owner: int) -> tuple[str, ...]:
        known = self._workloads.get(owner, ())
        return (known,) if isinstance(known, str) else known

    def _forget(self, owner: int, workload: str | None) -> None:
        """Drops the link from the owner to that Workload. Given no Workload, it drops the owner's report."""
        if workload is None:
            self._reports.pop(owner, None)
            return
        self._groups.pop(workload, None)
        if others := tuple(each for each in self._workloads_of(owner) if each != workload):
            self._workloads[owner] = others
        else:
            self._workloads.pop(owner, None)
