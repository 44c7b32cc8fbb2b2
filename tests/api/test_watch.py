"""The daemon lists once and then watches, and never plans from a copy that it has reason to doubt."""

from contextlib import contextmanager

import pytest

from tests.lab import product
from tests.lab.control_plane import allow
from tests.lab.objects import finished_job, job, pod, pod_group, workload
from tests.sweep.sweeping import DAY, exists, name_of, path_of, settings

pytestmark = pytest.mark.e2e

COLLECTIONS = "/(workloads|jobs|pods|namespaces)$"


@contextmanager
def watching(lab, proxy, namespace, kubeconfig=None, **more):
    """A daemon that has swept once, with one running Job in view."""
    live = job(namespace, "live", "running")
    lab.load(live, workload(live))
    with product.Daemon(settings(namespace, schedule="1s", **more), kubeconfig or proxy.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished", result="success")
        if not kubeconfig:
            daemon.wait_for(lambda: proxy.open_watches("/workloads$") and proxy.open_watches("/jobs$"), "the watches")
        yield daemon


def more_sweeps(daemon, count, **fields):
    return daemon.wait_for_log("sweep_finished", count=len(daemon.logs("sweep_finished", **fields)) + count, **fields)


def collects_a_new_workload(lab, daemon, namespace, name="new"):
    owner, due = finished_job(namespace, name, DAY)
    lab.load(owner, due)
    daemon.wait_for_log("workload_deleted", name=name_of(due), outcome="deleted")
    return not exists(lab, due)


def lists(proxy, path="/workloads$"):
    """Pages of lists. A request for a single item only asks for the server's version."""
    return len([request for request in proxy.seen("GET", path) if request.query["limit"] != "1"])


@pytest.mark.parametrize("scope", ["{}", "{}*"], ids=["by-name", "cluster-wide"])
def test_sweeps_make_no_list_and_changes_arrive_by_watch(lab, proxy, namespace, scope):
    with watching(lab, proxy, namespace, scope={"namespaces": [scope.format(namespace)]}) as daemon:
        listed = lists(proxy, COLLECTIONS)
        assert more_sweeps(daemon, 2)["examined"] == 1

        owner = job(namespace, "late", "running")
        late = workload(owner, finished=DAY)
        lab.load(owner, late)
        daemon.wait_for(lambda: daemon.metric("workloads", reason="owner-running"), "the new Workload to be seen")
        lab.load(owner | {"status": job(namespace, "late")["status"]})
        daemon.wait_for_log("workload_deleted", name=name_of(late), reason="expired")
        daemon.wait_for(lambda: daemon.metric("workloads") == 1, "the deleted Workload to leave the plan")
        assert lists(proxy, COLLECTIONS) == listed


def test_a_dropped_watch_is_resumed_without_a_list(lab, proxy, namespace):
    with watching(lab, proxy, namespace) as daemon:
        listed = lists(proxy, COLLECTIONS)
        assert proxy.drop_watches() == 2
        assert collects_a_new_workload(lab, daemon, namespace)
        assert lists(proxy, COLLECTIONS) == listed


@pytest.mark.parametrize("overload", ["throttled", "queued"])
def test_a_watch_that_an_overloaded_server_puts_off_is_resumed_without_a_list(lab, proxy, namespace, overload):
    with watching(lab, proxy, namespace, api={"timeout": "30s"}) as daemon:
        listed, rule = lists(proxy, COLLECTIONS), proxy.on("WATCH", "/workloads$", times=2)
        rule.answer(429, headers={"Retry-After": "1"}) if overload == "throttled" else rule.delay(6)
        proxy.drop_watches("/workloads$")
        assert collects_a_new_workload(lab, daemon, namespace)
        assert (len(rule.hits), lists(proxy, COLLECTIONS)) == (2, listed)


def test_a_watch_that_is_cut_inside_an_event_loses_nothing(lab, proxy, namespace):
    cut = proxy.on("WATCH", "/workloads$").cut_body()
    with watching(lab, proxy, namespace) as daemon:
        assert collects_a_new_workload(lab, daemon, namespace)
        assert cut.hits[0].ended


def test_a_stalled_watch_is_noticed_and_replaced(lab, proxy, namespace):
    with watching(lab, proxy, namespace, api={"timeout": "3s"}) as daemon:
        daemon.wait_for(lambda: proxy.stall_watches("/workloads$"), "a watch to stall")
        assert collects_a_new_workload(lab, daemon, namespace)


def test_an_expired_watch_leads_to_a_new_list(lab, proxy, namespace):
    with watching(lab, proxy, namespace) as daemon:
        listed = lists(proxy)
        assert proxy.expire_watches() == 2
        assert collects_a_new_workload(lab, daemon, namespace)
        assert lists(proxy) == listed + 1


@pytest.mark.parametrize("silently", [False, True], ids=["broken", "silent"])
def test_a_stale_inventory_is_not_planned_from(lab, proxy, namespace, silently):
    with watching(lab, proxy, namespace, api={"timeout": "2s"}) as daemon:
        # Only lists and watches of Workloads fail, so nothing else would keep a sweep from succeeding.
        proxy.on("GET", "/workloads$", times=None).answer(403)
        watches = proxy.on("WATCH", "/workloads$", times=None)
        watches.hang() if silently else watches.answer(403)
        (proxy.stall_watches if silently else proxy.drop_watches)("/workloads$")
        assert "cannot list workloads" in more_sweeps(daemon, 1, result="error")["error"]
        successes = daemon.metric("sweeps_total", result="success")
        more_sweeps(daemon, 1, result="error")
        assert daemon.metric("sweeps_total", result="success") == successes
        assert daemon.metric("workloads") is None

        proxy.clear_rules()
        assert collects_a_new_workload(lab, daemon, namespace)


def test_an_owner_that_a_lagging_watch_has_not_brought_is_not_taken_for_gone(lab, proxy, namespace):
    with watching(lab, proxy, namespace, api={"timeout": "60s"}) as daemon:
        assert proxy.stall_watches("/jobs$") == 1
        owner = job(namespace, "unseen", "running")
        needed = workload(owner, finished=DAY)
        lab.load(owner, needed)
        daemon.wait_for_log("delete_skipped", name=name_of(needed), reason="orphaned", outcome="changed")
        assert not proxy.seen("DELETE", path_of(needed))


def test_without_the_right_to_watch_it_lists_for_each_sweep_and_says_so_once(lab, proxy, namespace):
    user = lab.user([allow("get list", "workloads jobs namespaces leases"), allow("delete patch", "workloads")])
    with watching(lab, proxy, namespace, user.kubeconfig) as daemon:
        assert collects_a_new_workload(lab, daemon, namespace)
        more_sweeps(daemon, 2)
        assert not daemon.logs("sweep_finished", result="error")
        (warning,) = daemon.logs("watch_refused", resource="workloads.kueue.x-k8s.io")
        assert "grant `watch`" in warning["error"]


def test_pages_shrink_for_very_large_objects(lab, proxy, namespace):
    padding = {"example.com/padding": "x" * 200_000}
    lab.load(workload(namespace=namespace, name=f"large-{n}", annotations=padding) for n in range(100))
    with watching(lab, proxy, namespace) as daemon:
        assert daemon.logs("sweep_finished")[0]["examined"] == 101
    limits = [int(request.query["limit"]) for request in proxy.seen("GET", "/workloads$")]
    assert len(limits) > 4
    assert max(limits[1:]) * 200_000 <= 5 << 20


def test_unrelated_pods_are_not_read(lab, proxy, namespace):
    lab.load(pod(namespace, f"web-{n}") for n in range(5))
    with watching(lab, proxy, namespace) as daemon:
        assert collects_a_new_workload(lab, daemon, namespace)
        assert not proxy.seen(path="/pods")

        pods, group = pod_group(namespace, "group", finished=DAY)
        lab.load(pods, group)
        daemon.wait_for_log("workload_deleted", name="group")
    asked = proxy.seen(path="/pods")
    assert asked
    for request in asked:
        selectors = {key: value for key, value in request.query.items() if key.endswith("Selector")}
        answer = lab.api.request("GET", request.path, **selectors)
        assert {name_of(each) for each in answer.get("items", [answer])} <= {name_of(each) for each in pods}


def test_a_group_with_no_pods_left_is_confirmed_by_one_whole_list(lab, proxy, namespace):
    lab.load(pod_group(namespace, "group", finished=DAY)[1])
    with product.Daemon(settings(namespace, dryRun=True), proxy.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        planning = len(proxy.seen("GET", "/pods"))
        daemon.write_config(settings(namespace))
        daemon.wait_for_log("workload_deleted", name="group", reason="orphaned")
    checking = proxy.seen("GET", "/pods")[planning:]
    assert (
        len([each for each in checking if each.name == "pods" and "=" not in each.query.get("labelSelector", "")]) == 1
    )
