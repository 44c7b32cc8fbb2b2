"""The advice for a wait for quota suggests a higher priority only where that could help."""

import pytest

from kueue_gc.diagnosis.rules.waits import causes
from tests.diagnosis.waiting import LONG, audit, queue, refused, unused, wait_of
from tests.lab.objects import status_condition, workload

OWN = {"withinClusterQueue": "LowerPriority"}


def holder(name, cpus, priority=0):
    built = workload(namespace=name, name="holder", cluster_queue=name, count=cpus, requests={"cpu": "1"})
    built["spec"]["priority"] = priority
    return built


def in_use(name, cpus, priority=0, cohort="pool", **preemption):
    """Gives a queue of 10 CPUs, with one Workload that holds some."""
    built = queue(name, reserved={"cpu": cpus}, cohortName=cohort, preemption=preemption)
    return [built, *([holder(name, cpus, priority)] if cpus else [])]


def full(priority=0, **preemption):
    return in_use("general", 10, priority, cohort=None, **preemption)


def lent(priority=0, **preemption):
    return [*in_use("general", 0, **preemption), *in_use("other", 20, priority)]


def must_borrow(**preemption):
    return [*in_use("general", 0, **preemption), *in_use("other", 10)]


# Each has the cluster, the CPUs that a Workload of priority 5 asks for, and its advice.
CASES = {
    "the queue preempts": (full(9, **OWN), 4, causes.QUOTA_MAY_PREEMPT),
    "it preempts, and their priority is the same": (full(5, **OWN), 4, causes.QUOTA_MAY_PREEMPT),
    "it is about to preempt": (full(1, **OWN), 4, causes.QUOTA),
    "the queue never preempts": (full(9), 4, causes.QUOTA_NEVER_PREEMPTS),
    "it outranks the holder in vain": (full(1), 4, causes.QUOTA_OUTRANKS_IN_VAIN),
    "another waits ahead of it": (
        [*full(9), refused(unused(), name="a", since=2 * LONG, priority=5)],
        4,
        causes.QUOTA_MAY_OVERTAKE,
    ),
    "another waits behind it": (
        [*full(9), refused(unused(), name="a", since=2 * LONG)],
        4,
        causes.QUOTA_NEVER_PREEMPTS,
    ),
    "its quota is lent for good": (lent(**OWN), 4, causes.QUOTA_LENT),
    "it is taken back from lower priorities": (
        lent(9, reclaimWithinCohort="LowerPriority"),
        4,
        causes.QUOTA_MAY_PREEMPT,
    ),
    "it is taken back from anyone": (lent(9, reclaimWithinCohort="Any"), 4, causes.QUOTA),
    "it would borrow what others have borrowed": (lent(9, **OWN), 12, causes.QUOTA_BORROWED),
    "it may preempt to borrow": (
        lent(9, reclaimWithinCohort="Any", borrowWithinCohort={"policy": "LowerPriority"}),
        12,
        causes.QUOTA_MAY_PREEMPT,
    ),
    "the holder is within its own quota": (
        must_borrow(reclaimWithinCohort="Any", **OWN),
        12,
        causes.QUOTA_OF_ANOTHER_QUEUE,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_advice_fits_the_queues_preemption_and_who_holds_the_quota(name):
    objects, cpus, advice = CASES[name]
    assert wait_of(audit(*objects, refused(unused(), cpus=cpus, priority=5))).cause.advice == advice


def test_without_the_queues_settings_no_priority_is_suggested():
    assert "priority" not in str(wait_of(audit(refused(unused()), cluster_queues=None)).step).lower()


def test_a_holder_within_its_own_quota_is_named():
    cause = wait_of(audit(*must_borrow(), refused(unused(), cpus=12))).cause
    assert [each.workload.key for each in cause.holders] == ["other/holder"]
    assert ("other/holder" in cause.evidence, "reserved 0" in cause.evidence) == (True, False)


def test_a_job_that_was_preempted_is_told_so_and_for_whom():
    ours, rival = full()
    message = f"Preempted to accommodate a workload (UID: {rival['metadata']['uid']}, JobUID: x) due to prioritization"
    victim = refused(unused(), also=[status_condition("Evicted", True, "Preempted", "2026-01-05T10:00:00Z", message)])
    evidence = wait_of(audit(ours, rival, victim)).cause.evidence
    assert evidence.endswith("It was preempted at 2026-01-05T10:00:00Z, to make room for general/holder")
