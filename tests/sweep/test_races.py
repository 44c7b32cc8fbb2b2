"""The cluster changes after the plan is made. Every race is staged in one sweep, for each way of running."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from tests.lab.api import ref
from tests.lab.objects import FINALIZER, KUEUE, finished_job, job, pod, pod_group, pod_of, workload
from tests.lab.proxy import Proxy
from tests.sweep.sweeping import DAY, PIN, WAYS, exists, name_of, new_namespace, path_of, settings, sweep

THEIRS = "example.com/backup"


@dataclass
class Race:
    workload: dict
    others: list  # loaded beside it
    change: Callable = lambda: None  # made once the plan stands


def running_again(owner):
    return owner | {"status": {"active": 1}}


def held(namespace, name, **options):
    """A finished Job, and its Workload with Kueue's finalizer still on."""
    owner = job(namespace, name, finished=DAY)
    return owner, workload(owner, finished=DAY, finalizer=True, **options)


def nothing_changes(lab, proxy, namespace):
    owner, due = finished_job(namespace, "calm", DAY)
    return Race(due, [owner])


def the_workload_is_replaced_under_its_name(lab, proxy, namespace):
    owner, due = finished_job(namespace, "replaced", DAY)
    return Race(due, [owner], lambda: lab.load(workload(owner)))


def the_workload_is_pinned(lab, proxy, namespace):
    owner, due = finished_job(namespace, "pinned", DAY)
    return Race(due, [owner], lambda: lab.api.patch(*ref(due), PIN))


def the_workload_is_no_longer_finished(lab, proxy, namespace):
    owner, due = finished_job(namespace, "unfinished", DAY)
    return Race(due, [owner], lambda: lab.api.patch_status(*ref(due), {"conditions": []}))


def a_terminating_workload_is_pinned(lab, proxy, namespace):
    owner, due = held(namespace, "stuck", terminating=3600)
    return Race(due, [owner], lambda: lab.api.patch(*ref(due), PIN))


def the_owner_runs_again(lab, proxy, namespace):
    owner, due = finished_job(namespace, "revived", DAY)
    return Race(due, [owner], lambda: lab.load(running_again(owner)))


def the_owner_of_an_orphan_comes_back(lab, proxy, namespace):
    owner, due = finished_job(namespace, "restored", DAY)
    return Race(due, [], lambda: lab.load(running_again(owner)))


def the_owner_of_a_cut_loose_orphan_comes_back(lab, proxy, namespace):
    owner = job(namespace, "a-name-that-was-cut-short", "running")
    due = workload(owner, name="job-a-name-1a2b3", finished=DAY, job_uid_only=True)
    return Race(due, [], lambda: lab.load(owner))


def the_owner_is_pinned(lab, proxy, namespace):
    owner, due = finished_job(namespace, "owner-pinned", DAY)
    return Race(due, [owner], lambda: lab.api.patch(*ref(owner), PIN))


def the_owner_starts_terminating(lab, proxy, namespace):
    owner, due = finished_job(namespace, "leaving", DAY)
    return Race(due, [owner], lambda: lab.api.delete(*ref(owner), propagation="Foreground"))


def a_pod_group_gains_a_live_pod(lab, proxy, namespace):
    pods, due = pod_group(namespace, "by-label", finished=DAY)
    return Race(due, pods, lambda: lab.load(pod(namespace, "late-1", labels={f"{KUEUE}/pod-group-name": "by-label"})))


def a_pod_group_gains_a_live_pod_that_names_it_in_an_annotation(lab, proxy, namespace):
    pods, due = pod_group(namespace, "by-note", finished=DAY)
    named = {"labels": {f"{KUEUE}/managed": "true"}, "annotations": {f"{KUEUE}/pod-group-name": "by-note"}}
    return Race(due, pods, lambda: lab.load(pod(namespace, "late-2", "Pending", **named)))


def a_pod_group_loses_a_pod(lab, proxy, namespace):
    pods, due = pod_group(namespace, "shrinking", finished=DAY)
    return Race(due, pods, lambda: lab.api.delete(*ref(pods[0]), gracePeriodSeconds=0))


def a_pod_appears_for_an_orphan_that_holds_quota(lab, proxy, namespace):
    owner = job(namespace, "departed", "running")
    return Race(workload(owner, created=DAY), [], lambda: lab.load(pod_of(owner)))


def the_owner_runs_again_between_a_failed_delete_and_its_retry(lab, proxy, namespace):
    owner, due = finished_job(namespace, "retried", DAY)
    proxy.on("DELETE", path_of(due)).answer(503).after(lambda _: lab.load(running_again(owner)))
    return Race(due, [owner])


def the_owner_is_pinned_during_a_retry_after(lab, proxy, namespace):
    owner, due = finished_job(namespace, "throttled", DAY)
    refusal = proxy.on("DELETE", path_of(due)).answer(429, headers={"Retry-After": "1"})
    refusal.after(lambda _: lab.api.patch(*ref(owner), PIN))
    return Race(due, [owner])


def the_workload_is_pinned_after_its_owner_was_read(lab, proxy, namespace):
    owner, due = finished_job(namespace, "last-moment", DAY)
    proxy.on("DELETE", path_of(due)).before(lambda _: lab.api.patch(*ref(due), PIN))
    return Race(due, [owner])


def someone_else_deletes_it(lab, proxy, namespace):
    owner, due = finished_job(namespace, "taken", DAY)
    return Race(due, [owner], lambda: lab.api.delete(*ref(due)))


def a_job_takes_the_name_of_an_orphans_owner(lab, proxy, namespace):
    _, due = finished_job(namespace, "namesake", DAY)
    return Race(due, [], lambda: lab.load(job(namespace, "namesake", "running")))


def kueue_releases_it_first(lab, proxy, namespace):
    owner, due = held(namespace, "released")
    proxy.on("PATCH", path_of(due)).before(lambda _: lab.api.patch(*ref(due), {"metadata": {"finalizers": []}}))
    return Race(due, [owner])


def another_finalizer_is_present(lab, proxy, namespace):
    owner, due = held(namespace, "shared", finalizers=[THEIRS])
    return Race(due, [owner])


def a_finalizer_is_added_between_the_delete_and_the_patch(lab, proxy, namespace):
    owner, due = held(namespace, "claimed")

    def claim(_):
        # The API refuses a new finalizer on a terminating object, so this goes straight to storage.
        current = lab.api.get(*ref(due))
        current["metadata"]["finalizers"].append(THEIRS)
        lab.load(current)

    proxy.on("PATCH", path_of(due)).before(claim)
    return Race(due, [owner])


def the_workload_is_pinned_between_a_failed_patch_and_its_retry(lab, proxy, namespace):
    owner, due = held(namespace, "repatched")
    proxy.on("PATCH", path_of(due)).answer(503).after(lambda _: lab.api.patch(*ref(due), PIN))
    return Race(due, [owner])


def the_workload_is_pinned_after_a_delete_whose_answer_is_lost(lab, proxy, namespace):
    owner, due = held(namespace, "unheard")
    proxy.on("DELETE", path_of(due)).lose_answer().after(lambda _: lab.api.patch(*ref(due), PIN))
    return Race(due, [owner])


def a_delete_that_was_given_up_on_lands_just_before_its_retry(lab, proxy, namespace):
    owner, due = held(namespace, "belated")
    proxy.on("DELETE", path_of(due)).answer(504)
    proxy.on("DELETE", path_of(due)).before(lambda _: lab.api.delete(*ref(due)))
    return Race(due, [owner])


def a_patch_that_was_given_up_on_lands_just_before_its_retry(lab, proxy, namespace):
    owner, due = held(namespace, "belated-patch", terminating=3600, finalizers=[THEIRS])
    proxy.on("PATCH", path_of(due)).answer(504)
    proxy.on("PATCH", path_of(due)).before(lambda _: lab.api.patch(*ref(due), {"metadata": {"finalizers": [THEIRS]}}))
    return Race(due, [owner])


SPARED = [
    the_workload_is_replaced_under_its_name,
    the_workload_is_pinned,
    the_workload_is_no_longer_finished,
    the_workload_is_pinned_after_its_owner_was_read,
    a_terminating_workload_is_pinned,
    the_owner_runs_again,
    the_owner_of_an_orphan_comes_back,
    the_owner_of_a_cut_loose_orphan_comes_back,
    the_owner_is_pinned,
    the_owner_starts_terminating,
    a_pod_group_gains_a_live_pod,
    a_pod_group_gains_a_live_pod_that_names_it_in_an_annotation,
    a_pod_group_loses_a_pod,
    a_pod_appears_for_an_orphan_that_holds_quota,
    the_owner_runs_again_between_a_failed_delete_and_its_retry,
    the_owner_is_pinned_during_a_retry_after,
]
DELETED = [
    nothing_changes,
    a_job_takes_the_name_of_an_orphans_owner,
    kueue_releases_it_first,
    a_delete_that_was_given_up_on_lands_just_before_its_retry,
]
LEFT_WITH = {
    another_finalizer_is_present: [THEIRS],
    a_finalizer_is_added_between_the_delete_and_the_patch: [FINALIZER, THEIRS],
    the_workload_is_pinned_between_a_failed_patch_and_its_retry: [FINALIZER],
    the_workload_is_pinned_after_a_delete_whose_answer_is_lost: [FINALIZER],
    a_patch_that_was_given_up_on_lands_just_before_its_retry: [THEIRS],
}


@pytest.fixture(scope="module", params=WAYS)
def raced(request, lab):
    with new_namespace(lab) as namespace, new_namespace(lab) as pinned, Proxy(lab) as proxy:
        stages = [*SPARED, *DELETED, *LEFT_WITH, someone_else_deletes_it]
        races = {stage: stage(lab, proxy, namespace) for stage in stages}
        first, second = finished_job(pinned, "first", 9 * DAY), finished_job(pinned, "second", 8 * DAY)
        lab.load(first, second, ((race.others, race.workload) for race in races.values()))

        def change_everything(_):
            for race in races.values():
                race.change()
            lab.api.patch("Namespace", None, pinned, PIN)
            time.sleep(3)  # what a sweep knows of a Namespace may be a few seconds old

        proxy.on("DELETE", path_of(first[1])).before(change_everything)
        swept = sweep(request.param, settings(namespace, pinned), proxy.kubeconfig)
        workloads = {stage: race.workload for stage, race in races.items()}
        yield SimpleNamespace(swept=swept, proxy=proxy, workloads=workloads, in_pinned_namespace=second[1])


@pytest.mark.parametrize("race", SPARED)
def test_spares_a_workload_when(lab, raced, race):
    due = raced.workloads[race]
    assert raced.swept.outcome(due) == "changed"
    assert not raced.swept.records(due)
    left = lab.api.get(*ref(due))["metadata"]
    assert left.get("deletionTimestamp") == due["metadata"].get("deletionTimestamp")
    assert not raced.proxy.seen("PATCH", path_of(due))


@pytest.mark.parametrize("race", DELETED)
def test_deletes_and_records_a_workload_when(lab, raced, race):
    due = raced.workloads[race]
    assert [record["outcome"] for record in raced.swept.records(due)] == ["deleted"]
    assert not exists(lab, due)


@pytest.mark.parametrize("race", LEFT_WITH)
def test_leaves_a_workload_terminating_when(lab, raced, race):
    due = raced.workloads[race]
    assert [record["outcome"] for record in raced.swept.records(due)] == ["terminating"]
    assert lab.api.get(*ref(due))["metadata"]["finalizers"] == LEFT_WITH[race]


def test_takes_no_credit_for_a_workload_that_someone_else_deleted(raced):
    due = raced.workloads[someone_else_deletes_it]
    assert raced.swept.outcome(due) == "gone"
    assert not raced.swept.records(due)


def test_spares_a_workload_whose_namespace_is_pinned(lab, raced):
    assert raced.swept.outcome(raced.in_pinned_namespace) == "changed"
    assert exists(lab, raced.in_pinned_namespace)


def test_a_lost_race_is_no_error_and_nothing_but_workloads_is_written(raced):
    assert raced.swept.error is None
    written = {request.path.split("/")[-2] for request in raced.proxy.requests if request.method != "GET"}
    assert written == {"workloads"}


def test_a_delete_names_the_version_that_was_judged_and_runs_in_the_background(raced):
    due = raced.workloads[nothing_changes]
    (request,) = raced.proxy.seen("DELETE", path_of(due))
    assert request.name == name_of(due)
    assert request.json["preconditions"].keys() == {"uid", "resourceVersion"}
    assert request.json["propagationPolicy"] == "Background"


def test_one_that_was_over_the_limit_still_goes_if_it_has_expired_meanwhile(lab, proxy, namespace):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    failed = owner | {"status": job(namespace, "train", "failed")["status"]}
    proxy.on("GET", path_of(owner)).before(lambda _: lab.load(failed))
    retention = {"afterFinished": "7d", "afterFailed": "1h", "keepAtMost": 0}
    swept = sweep("once", settings(namespace, retention=retention), proxy.kubeconfig)
    assert [(each["reason"], each["outcome"]) for each in swept.records(due)] == [("over-limit", "deleted")]
