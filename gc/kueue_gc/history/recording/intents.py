"""These functions open, settle and withdraw the intents that the journal keeps in the records.

sweep/journal.py explains what an intent is for.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from kueue_gc.core.policy import Scope
from kueue_gc.history.lives import fold
from kueue_gc.history.lives.life import Life
from kueue_gc.history.lives.store import Store
from kueue_gc.history.recording.events import DeleteFinished, Effect

# A delete is sent within SEND_WITHIN seconds of its intent, and the API server gives up on a request after a minute.
# The rest of LANDS_WITHIN, and api.timeout on top, allow for a watch that has gone silent without anybody knowing yet.
SEND_WITHIN = 30.0
LANDS_WITHIN = 120.0


class PlannedDelete(NamedTuple):
    uid: str
    resource_version: str
    reason: str
    or_newer: bool = False  # An earlier try of this delete may itself have moved the version on.

    def is_recorded_in(self, life: Life) -> bool:
        if life.resource_version == self.resource_version:
            return True
        return self.or_newer and is_older(self.resource_version, life.resource_version)


def is_older(version: str, than: str) -> bool:
    """Compares two resource versions. They can be compared only where both are numbers, as etcd's are."""
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)


def open_intents(store: Store, deletes: Collection[PlannedDelete], attempt: str, now: float) -> Mapping[str, Life]:
    """Saves an intent in each record that has the version which was judged. Returns the records as it found them.

    The one transaction that saves the intents fails if any of those records has changed since it was loaded.
    """
    found = store.load([each.uid for each in deletes], every_run=False)
    ready = [(life, each) for each in deletes if (life := found.get(each.uid)) and each.is_recorded_in(life)]
    opened = [fold.with_intent(life, each.reason, attempt, now) for life, each in ready if life.removed_at is None]
    store.save(opened, found)
    return found


def with_finished_delete(life: Life, event: DeleteFinished) -> Life:
    if event.effect is Effect.NONE:
        return fold.without_attempt(life, event.attempt)
    if event.effect is Effect.CONFIRMED:
        life = fold.deleted_by_us(life, event.reason)
    elif not life.intent:  # A process that was suspended can find that its intent was withdrawn as stale meanwhile.
        life = fold.with_intent(life, event.reason, event.attempt, event.at)
    return fold.removed(life, event.at, seen_live=True) if event.gone else life


def withdraw_intents(store: Store, scope: Scope, opened_before: float) -> None:
    """Withdraws the old intents of Workloads that still exist. The store must be in step with a healthy watch."""
    found = {uid: life for uid, life in store.load_with_intents().items() if scope.covers(life.namespace)}
    changed = [after for life in found.values() if (after := fold.without_intent_before(life, opened_before)) != life]
    if changed:
        store.save(changed, found)
