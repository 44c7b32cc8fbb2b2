"""These functions open, settle and withdraw the intents in the records. journal.py explains what an intent is for."""

from collections.abc import Collection, Mapping

from kueue_gc.core.policy import Scope
from kueue_gc.history.recording.deletes import Effect, PlannedDelete
from kueue_gc.history.recording.events import DeleteFinished
from kueue_gc.history.records import apply
from kueue_gc.history.records.record import Record
from kueue_gc.history.store.writer import StoreWriter

# A delete is sent within SEND_WITHIN seconds of its intent, and the API server gives up on a request after a minute.
# The rest of LANDS_WITHIN, and api.timeout on top, allow for a watch that has gone silent without anybody knowing yet.
SEND_WITHIN = 30.0
LANDS_WITHIN = 120.0


def open_intents(
    store: StoreWriter, deletes: Collection[PlannedDelete], attempt: str, now: float
) -> Mapping[str, Record]:
    """Saves an intent in each record that has the version which was judged. Returns the records as it found them.

    The one transaction that saves the intents fails if any of those records has changed since it was loaded.
    """
    found = store.load([each.uid for each in deletes], every_run=False)
    ready = [
        (record, each)
        for each in deletes
        if (record := found.get(each.uid)) and each.is_met_by(record.resource_version)
    ]
    opened = [
        apply.with_intent(record, each.reason, attempt, now) for record, each in ready if record.removed_at is None
    ]
    store.save(opened, found)
    return found


def with_finished_delete(record: Record, event: DeleteFinished) -> Record:
    """Withdraws the attempt if it wrote nothing, confirms the intent if it did, and leaves it open if nobody knows."""
    if event.effect is Effect.NONE:
        return apply.without_attempt(record, event.attempt)
    if event.effect is Effect.CONFIRMED:
        record = apply.deleted_by_us(record, event.reason)
    elif not record.intent:  # A process that was suspended can find that its intent was withdrawn as stale meanwhile.
        record = apply.with_intent(record, event.reason, event.attempt, event.at)
    return apply.removed(record, event.at, seen_live=True) if event.gone else record


def withdraw_intents(store: StoreWriter, scope: Scope, opened_before: float) -> None:
    """Withdraws the old intents of Workloads that still exist. The store must be in step with a healthy watch."""
    found = {uid: record for uid, record in store.load_with_intents().items() if scope.covers(record.namespace)}
    changed = [
        after for record in found.values() if (after := apply.without_intent_before(record, opened_before)) != record
    ]
    if changed:
        store.save(changed, found)
