"""Holds what history says of who deleted each Workload against the API server's audit log.

Workloads are named here by namespace and name, which no two of the soak's share.
"""

import math
from collections import Counter
from typing import NamedTuple

# Before a kill, this many seconds of answers may not have been committed yet, or their Workloads' deletes not seen.
_UNSAVED = 15


class Kill(NamedTuple):
    at: float
    store_away_since: float  # It equals `at` if the store was there.


def written_to(requests):
    """Returns the Workloads that the product deleted, or whose finalizer it released."""
    done = (each for each in requests if each.resource == "workloads" and each.code in (200, 202))
    return {(each.namespace, each.name) for each in done if each.verb in ("delete", "patch")}


def caught_by_a_kill(records, gone_at, kills):
    """Returns the Workloads that were garbage when a kill came, and not long gone. `gone_at` is by UID."""
    return {
        (each.namespace, each.workload)
        for each in records
        for kill in kills
        if each.free_at is not None
        and each.free_at <= kill.at
        and gone_at.get(each.workload_uid, math.inf) >= kill.store_away_since - _UNSAVED
    }


def without_one_record(ours, history):
    counts = Counter(_key(each) for each in history)
    return [f"{'/'.join(key)}: {counts[key]} records" for key in sorted(ours) if counts[key] != 1]


def in_doubt(history):
    return [each for each in history if each["removed_by"] and not each["removed_by_certain"]]


def wrong_removers(ours, may_be_in_doubt, history):
    """Returns a line for each record that denies our delete, claims another's, or is in doubt without cause."""
    wrong = []
    for each in history:
        key, says_ours, certain = _key(each), each["removed_by"] == "kueue-gc", each["removed_by_certain"]
        if key in ours and not says_ours:
            wrong.append(f"{'/'.join(key)}: kueue-gc deleted it, and removed_by is {each['removed_by']}")
        elif key not in ours and says_ours and certain:
            wrong.append(f"{'/'.join(key)}: somebody else deleted it, and history is certain that kueue-gc did")
        elif each["removed_by"] and not certain and key not in may_be_in_doubt:
            wrong.append(f"{'/'.join(key)}: it is in doubt, although no answer was lost and no kill came")
    return wrong


def _key(entry):
    return entry["namespace"], entry["name"]
