"""The rescue: Kueue is down, and with it the webhooks that guard each patch and convert between versions."""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.kueue import states
from tests.kueue.effects import PATIENCE, Tenants, harm
from tests.kueue.feeds import FEEDS, sweep_once, watching
from tests.kueue.states import name
from tests.lab import objects
from tests.lab.api import ApiError, ref
from tests.lab.control_plane import allow
from tests.lab.waiting import wait_for

ONCE = ("once", "no-crd")  # the second is a user who may not read CRDs
STUCK = ("first", "second", "third")


def delete_jobs(kueue, jobs):
    """Deletes Jobs during the outage, and ages their Workloads past the minute that Kueue is given."""
    api = kueue.api
    for job, _ in jobs:
        api.delete(*ref(job))
    for _, workload in jobs:
        held = wait_for(
            lambda: "deletionTimestamp" in (now := api.get(*ref(workload)))["metadata"] and now,  # noqa: B023
            "the garbage collector to reach the Workload",
            PATIENCE,
        )
        held["metadata"]["deletionTimestamp"] = objects.timestamp(120)
        del held["metadata"]["resourceVersion"]
        kueue.lab.load(held)


@contextmanager
def webhooks_removed(api, workload):
    def patches_work():
        try:
            return api.request("PATCH", api.path(*ref(workload)), {}, "application/merge-patch+json", dryRun="All")
        except ApiError:
            return False

    configurations = api.list("MutatingWebhookConfiguration") + api.list("ValidatingWebhookConfiguration")
    for each in configurations:
        api.delete(*ref(each))
    try:
        wait_for(patches_work, "the webhooks to go")
        yield
    finally:
        for each in configurations:
            api.create(each | {"metadata": {"name": name(each)}})


@pytest.fixture(scope="module")
def outage(kueue):
    seen = SimpleNamespace(healthy={}, stuck={}, expected={}, workloads={})
    reader = allow("get list", "workloads jobs pods namespaces")
    seen.user = kueue.lab.user([reader, allow("delete patch", "workloads"), allow("list", "leases")])
    with Tenants(kueue) as tenants:
        with watching(tenants) as daemon:
            jobs = {}
            for feed in (*ONCE, "daemon"):
                healthy, stuck = seen.healthy[feed], seen.stuck[feed] = [
                    tenants.add(f"{feed}-{each}") for each in ("healthy", "stuck")
                ]
                done = kueue.finish_job(kueue.submit_job(healthy, "done"))
                seen.expected[feed] = {name(done): "expired"} | states.job_running(kueue, healthy)
                jobs |= {(feed, each): states.start_job(kueue, stuck, each) for each in (*STUCK, "lingering")}
                # There is no kubelet to take its time over stopping a pod, so a finalizer does.
                (pod,) = kueue.pods_of(jobs[feed, "lingering"][0])
                kueue.api.patch(
                    *ref(pod), [{"op": "add", "path": "/metadata/finalizers/-", "value": "lab.example/slow"}]
                )
            seen.workloads = {key: name(workload) for key, (_, workload) in jobs.items()}
            seen.before = tenants.settled()
            kueue.kill()
            try:
                for (_, each), (job, _) in jobs.items():
                    if each in STUCK:
                        kueue.set_phase(kueue.pods_of(job)[0], "Failed")
                delete_jobs(kueue, list(jobs.values()))
                with pytest.raises(ApiError, match="conversion webhook"):
                    kueue.api.list(f"{objects.KUEUE}/v1beta1/Workload", seen.healthy["once"])
                mark = kueue.lab.audit.mark()
                seen.reasons = daemon.reasons()
                seen.verdicts = sweep_once(tenants) | sweep_once(tenants, "no-crd", seen.user.kubeconfig)
                seen.verdicts |= daemon.sweep()
                seen.requests = kueue.lab.audit.requests(since=mark)
                seen.held = tenants.pictures()
                with webhooks_removed(kueue.api, jobs["once", "lingering"][1]):
                    sweep_once(tenants)
                    daemon.sweep()
                    seen.released = tenants.pictures()
            finally:
                kueue.start()
        seen.after = tenants.settled()
    return seen


def stuck(outage, feed, verdict):
    return {outage.workloads[feed, each]: verdict for each in STUCK}


@pytest.mark.parametrize("feed", [*ONCE, "daemon"])
def test_a_finished_workload_goes_and_kueue_disturbs_nothing_on_its_return(outage, feed):
    namespace, (done, running) = outage.healthy[feed], outage.expected[feed]
    assert outage.verdicts[namespace][done] == ("expired", "deleted")
    assert outage.held[namespace].workload_names == outage.after[namespace].workload_names == {running}
    assert harm(outage.before[namespace], outage.after[namespace]) == set()


@pytest.mark.parametrize("feed", [*ONCE, "daemon"])
def test_a_finalizer_patch_that_the_webhook_fails_stops_neither_the_sweep_nor_the_next_patch(outage, feed):
    namespace, expected = outage.stuck[feed], stuck(outage, feed, ("orphaned", "terminating"))
    assert expected.items() <= outage.verdicts[namespace].items()
    assert outage.held[namespace].workload_names == outage.before[namespace].workload_names
    writes = {(each.verb, each.code) for each in outage.requests if each.namespace == namespace and each.is_write}
    assert writes == {("patch", 500)}


@pytest.mark.parametrize("feed", ONCE)
def test_one_sweep_tries_each_patch_once_at_most(outage, feed):
    patches = Counter(each.name for each in outage.requests if each.namespace == outage.stuck[feed] and each.is_write)
    assert set(patches.values()) == {1}


def test_a_deleted_jobs_workload_stays_while_its_pod_runs(outage):
    for feed in ONCE:
        assert outage.verdicts[outage.stuck[feed]][outage.workloads[feed, "lingering"]] == ("pods-running", None)
    assert outage.reasons == {"expired": 1, "active": 1, "orphaned": len(STUCK), "pods-running": 1}


def test_the_user_who_may_not_read_crds_was_indeed_refused(outage):
    reads = [each for each in outage.requests if each.resource == "customresourcedefinitions"]
    assert {each.code for each in reads if each.user == outage.user.name} == {403}


@pytest.mark.parametrize("feed", FEEDS)
def test_the_finalizers_come_off_once_the_dead_webhooks_are_removed(outage, feed):
    assert outage.released[outage.stuck[feed]].workload_names == {outage.workloads[feed, "lingering"]}
