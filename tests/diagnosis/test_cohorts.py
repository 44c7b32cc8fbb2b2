"""The queue's figures follow quota through a tree of Cohorts, and claim nothing where the tree is not known."""

import pytest

from kueue_gc.diagnosis.rules.waits import causes
from tests.diagnosis.waiting import audit, queue, refused, unused, wait_of, waits
from tests.lab.objects import KUEUE_API, workload


def cohort(name, parent=None, **quota):
    groups = [{"flavors": [{"name": "default", "resources": [{"name": "cpu", **quota}]}]}] if quota else []
    metadata, spec = {"name": name, "uid": name}, {"parentName": parent, "resourceGroups": groups}
    return {"apiVersion": KUEUE_API, "kind": "Cohort", "metadata": metadata, "spec": spec}


def member(name, of, reserved=0, **limits):
    """Each has 10 CPUs of its own."""
    return queue(name, limits=limits, reserved={"cpu": reserved}, cohortName=of)


def tree(ours=None, theirs=None, root=None):
    return [cohort("org", **root or {}), cohort("left", "org", **ours or {}), cohort("right", "org", **theirs or {})]


# Each has what the queue "general" could reserve now, and what it could if nothing were in use.
TREES = {
    "a sibling cohort lends": ([*tree(), member("general", "left", 3), member("b", "right", 4)], 13, 20),
    "a sibling cohort has borrowed": ([*tree(), member("general", "left"), member("b", "right", 18)], 2, 20),
    "the root has quota of its own": ([*tree(root={"nominalQuota": 5}), member("general", "left", 10)], 5, 15),
    "the root has no object": ([*tree()[1:], member("general", "left"), member("b", "right", 1)], 19, 20),
    "its cohort may borrow only 2": (
        [*tree(ours={"borrowingLimit": 2}), member("general", "left", 1), member("b", "right")],
        11,
        12,
    ),
    "the sibling cohort lends only 3": (
        [*tree(theirs={"lendingLimit": 3}), member("general", "left"), member("b", "right", 8)],
        12,
        13,
    ),
    "it lends only 4 itself, and all of that is borrowed": (
        [*tree(), member("general", "left", 1, lendingLimit=4), member("b", "right", 14)],
        5,
        20,
    ),
    "it may borrow only 1 itself": (
        [*tree(), member("general", "left", 5, borrowingLimit=1), member("b", "right")],
        6,
        11,
    ),
    "another tree has room": ([*tree(), member("general", "left", 4), member("b", "apart")], 6, 10),
    "it is three levels down": (
        [*tree(theirs={"nominalQuota": 7}), cohort("team", "left", nominalQuota=1), member("general", "team", 2)],
        16,
        18,
    ),
}


@pytest.mark.parametrize("case", TREES)
def test_the_figures_give_quota_above_what_is_free_and_too_large_above_what_could_be(case):
    objects, free, most = TREES[case]
    kinds = [wait_of(audit(*objects, waits(cpus=cpus))).cause.kind for cpus in (free, free + 1, most, most + 1)]
    assert kinds == ["unknown", "quota", "quota", "too-large"]


@pytest.mark.parametrize(
    ("objects", "snapshot"),
    [([], {"cohorts": None}), ([], {"every_queue": False}), ([cohort("left", nominalQuota="much")], {})],
    ids=["the Cohorts were not read", "the other queues were not read", "a Cohort's quota is odd"],
)
def test_without_the_whole_pool_only_a_borrowing_limit_shows_a_wait_for_quota(objects, snapshot):
    unlimited = wait_of(audit(*objects, member("general", "left", 10), waits(cpus=11), **snapshot))
    assert (unlimited.cause.kind, "cohort left can lend is not known" in unlimited.cause.evidence) == ("unknown", True)
    assert (
        wait_of(audit(*objects, member("general", "left", 12, borrowingLimit=2), waits(), **snapshot)).cause.kind
        == "quota"
    )


def holder(name, cluster_queue, cpus):
    return workload(namespace=cluster_queue, name=name, cluster_queue=cluster_queue, count=cpus, requests={"cpu": "1"})


def test_a_borrower_anywhere_in_the_tree_is_named_and_the_advice_is_to_reclaim():
    objects = [*tree(), member("general", "left"), member("b", "right", 20), holder("hog", "b", 20), refused(unused())]
    cause = wait_of(audit(*objects)).cause
    assert cause.evidence.endswith("cohort org has lent some to b, where it is held by b/hog (20)")
    assert cause.advice is causes.QUOTA_LENT
    assert "Cohorts or queues that were not seen" in wait_of(audit(*objects, cohorts=None)).cause.evidence


def test_a_queue_that_borrows_too_is_told_of_the_other_borrowers_and_not_of_itself():
    queues = [cohort("org", nominalQuota=10), member("general", "org", 16), member("b", "org", 14)]
    holders = [*(holder(f"own-{n}", "general", 4) for n in range(4)), *(holder(f"h{n}", "b", 2) for n in range(7))]
    cause = wait_of(audit(*queues, *holders, refused(unused()))).cause
    assert cause.evidence.endswith("lent some to b, where it is held by b/h0 (2), b/h1 (2), b/h2 (2) and 4 more")
    assert cause.advice is causes.QUOTA_NEVER_PREEMPTS


def test_cohorts_that_are_their_own_ancestors_admit_nothing():
    wait = wait_of(audit(cohort("left", "right"), cohort("right", "left"), member("general", "left"), waits()))
    assert (wait.cause.kind, "form a cycle" in wait.cause.evidence) == ("queue-inactive", True)
