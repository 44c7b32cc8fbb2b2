"""This puts verdicts into words."""

import re
from collections.abc import Mapping
from typing import assert_never

from kueue_gc.core.decision import Reason, Verdict
from kueue_gc.core.durations import NEVER, format_age, format_duration, format_time
from kueue_gc.core.evidence import quiet_since
from kueue_gc.core.facts import WorkloadFacts
from kueue_gc.core.policy import Policy, Setting
from kueue_gc.core.records import AdmissionProgress, State, Workload

MEANINGS: Mapping[Reason, str] = {
    Reason.EXPIRED: "finished longer ago than its time to live",
    Reason.OVER_LIMIT: "not among its group's newest keepAtMost",
    Reason.ORPHANED: "its owner is gone",
    Reason.ACTIVE: "not finished",
    Reason.DEACTIVATED: "stopped by a user or Kueue; deleting it could start the job again",
    Reason.NOT_DUE: "its time has not come yet",
    Reason.KEEP_LAST: "among its group's newest keepLast",
    Reason.PROTECTED: "a hold, an annotation or a rule keeps it for ever",
    Reason.OWNER_RUNNING: "Finished, but deleting it could restart its owner",
    Reason.OWNER_TERMINATING: "its owner is being deleted",
    Reason.OWNER_UNKNOWN: "its owner's state could not be told",
    Reason.PODS_RUNNING: "its owner is gone, but its pods may still use its quota",
    Reason.GROUP_COULD_REQUEUE: "Kueue could queue its pod group again",
    Reason.TERMINATING: "already being deleted",
    Reason.MANAGED_ELSEWHERE: "MultiKueue or another Workload looks after it",
    Reason.INVALID_ANNOTATION: "a kueue-gc annotation cannot be parsed",
    Reason.UNREADABLE: "it, or its Namespace, could not be read",
}

# An owner that is not done may be suspended, or not yet started, and so is not said to run.
_OWNER_STATES = {State.RUNNING: "is not done", State.TERMINATING: "is being deleted", State.UNKNOWN: "cannot be judged"}

# The key is how the eviction's reason ends. It begins with DeactivatedDueTo, or in older versions InactiveWorkload.
_WHY_KUEUE_DEACTIVATES = {
    "RequeuingLimitExceeded": "its pods were not ready in time too often, and it reached the requeuing limit",
    "MaximumExecutionTimeExceeded": "it ran longer than its maximum execution time",
    "AdmissionCheck": "an admission check rejected it",
}


def deciding_setting(verdict: Verdict, facts: WorkloadFacts, policy: Policy) -> Setting[str] | None:
    """Gives the setting that the verdict turns on, with its value in words, or None if only evidence decided."""
    if facts.hold:
        return Setting(format_duration(NEVER), f"hold in rule {facts.hold.rule}")
    if verdict.reason in (Reason.KEEP_LAST, Reason.OVER_LIMIT):
        retention = facts.retention
        count = retention.keep_last if verdict.reason is Reason.KEEP_LAST else retention.keep_at_most
        return Setting(str(count.value), count.source) if count else None
    if verdict.reason not in (Reason.PROTECTED, Reason.ORPHANED, Reason.NOT_DUE, Reason.EXPIRED):
        return None
    ttl = facts.ttl
    if verdict.reason is Reason.NOT_DUE and verdict.rank and verdict.rank.passed_keep_at_most_at is not None:
        ttl = facts.override.ttl or ttl  # Only the annotation stands between this Workload and keepAtMost.
    if facts.orphan and verdict.reason is not Reason.PROTECTED:
        asked = facts.override.ttl
        ttl = asked if asked and asked.value > policy.orphans_after.value else policy.orphans_after
    return Setting(format_duration(ttl.value), ttl.source)


def detail(verdict: Verdict, facts: WorkloadFacts, policy: Policy, now: float) -> str:
    """Says in one line why this Workload goes or stays."""
    workload, reason = verdict.workload, verdict.reason
    setting = deciding_setting(verdict, facts, policy)
    says = f"{setting.source} is {setting.value}" if setting else ""
    match reason:
        case Reason.UNREADABLE:
            return str(facts.unreadable)
        case Reason.INVALID_ANNOTATION:
            return str(facts.override.invalid)
        case Reason.PROTECTED if facts.hold:
            doubt = f", which might match: {facts.hold.doubt}" if facts.hold.doubt else ""
            return f"held by rule {facts.hold.rule}{doubt}"
        case Reason.PROTECTED:
            return f"kept for ever by {facts.ttl.source}"
        case Reason.MANAGED_ELSEWHERE:
            return "a MultiKueue worker copy" if workload.worker_copy else "owned by another Workload"
        case Reason.TERMINATING:
            return _terminating(facts, policy, now)
        case Reason.PODS_RUNNING:
            quota = "holds quota" if workload.holds_quota else "may be admitted again"
            return f"its owner is gone, but it {quota} and {facts.pods_may_run}"
        case Reason.ORPHANED | Reason.NOT_DUE if facts.orphan:
            return f"its owner is gone; quiet for {format_age(now - quiet_since(workload))}; {says}"
        case Reason.ORPHANED | Reason.NOT_DUE | Reason.EXPIRED:
            return f"{_ended(facts, now)}; {says}"
        case Reason.KEEP_LAST | Reason.OVER_LIMIT:
            assert verdict.rank
            return f"{_ended(facts, now)}; {verdict.rank.newer} newer in {verdict.rank.group.key}; {says}"
        case Reason.ACTIVE:
            return f"not finished; {_standing(workload)}"
        case Reason.DEACTIVATED:
            return f"{_deactivation(workload)}; deleting it could start the job again"
        case Reason.OWNER_UNKNOWN | Reason.OWNER_TERMINATING | Reason.OWNER_RUNNING:
            owner = facts.owner_in(State(reason.removeprefix("owner-")))
            assert owner
            state = f"cannot be judged: {owner.note}" if owner.note else _OWNER_STATES[owner.state]
            return f"Finished ({workload.finish_reason}), but {owner.kind} {owner.name} {state}"
        case Reason.GROUP_COULD_REQUEUE:
            return "; ".join(f"Finished, but {owner.note}" for owner in facts.owners if owner.could_requeue)
        case _:
            assert_never(reason)


def state_in_words(workload: Workload) -> str:
    """Says where the Workload stands, which no policy changes. The words follow its name in a sentence."""
    if workload.finished_at is not None:
        reason = f" ({workload.finish_reason})" if workload.finish_reason else ""
        return f"finished at {format_time(workload.finished_at)}{reason}"
    if not workload.active:
        return f"is deactivated: {_deactivation(workload)}"
    if workload.holds_quota:
        conditions = workload.progress.conditions if workload.progress else ()
        evicted = next((each for each in conditions if (each.type, each.status) == ("Evicted", "True")), None)
        return f"was evicted ({evicted.reason}), and still holds quota" if evicted else "is admitted, and holds quota"
    return f"is not finished; {_standing(workload)}"


def _standing(workload: Workload) -> str:
    """Not every Workload without quota is asking for some."""
    if workload.holds_quota:
        return "holds quota"
    progress = workload.progress or AdmissionProgress()
    if progress.gated:
        return "its admission-gated-by annotation keeps it out of the queue"
    for each in progress.conditions:
        if (each.type, each.reason) == ("QuotaReserved", "OnHold"):
            return "Kueue has put it on hold"
        if (each.type, each.status) == ("WaitingForReplacementPods", "True"):
            return "its group waits for replacement pods"
    return "has no quota"


def _deactivation(workload: Workload) -> str:
    progress = workload.progress or AdmissionProgress()
    evicted = next((each for each in progress.conditions if (each.type, each.status) == ("Evicted", "True")), None)
    match = re.fullmatch(r"(?:DeactivatedDueTo|InactiveWorkload)(.+)", evicted.reason if evicted else "")
    if not match:
        return "spec.active is false, and Kueue gives no reason of its own"
    why, said = _WHY_KUEUE_DEACTIVATES.get(match[1]), progress.scheduling.deactivation
    return f"Kueue stopped it ({match[1]})" + (f": {why}" if why else "") + (f". It says: {said}" if said else "")


def _ended(facts: WorkloadFacts, now: float) -> str:
    age = format_age(now - (facts.workload.finished_at or now))
    return f"{'failed' if facts.failed else 'finished'} {age} ago"


def _terminating(facts: WorkloadFacts, policy: Policy, now: float) -> str:
    since = f"terminating for {format_age(now - (facts.workload.terminating_since or now))}"
    if not facts.workload.held_by_kueue:
        return f"{since}, on a finalizer that is not Kueue's"
    if not policy.release_finalizers:
        return f"{since}; orphans.releaseFinalizers is off"
    return f"{since}; Kueue has a minute to remove its finalizer"
