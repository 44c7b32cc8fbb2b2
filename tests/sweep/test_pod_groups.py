"""Pod groups that have had their turns share the lists of their namespace's pods."""

import threading

import pytest

from kueue_gc.cluster.fresh import CROWDED, SHARED_FOR, GroupPods
from kueue_gc.core.records import Owner, PodFacts, State, Workload
from tests.lab import product
from tests.lab.objects import KUEUE, pod, pod_group
from tests.sweep.sweeping import DAY, exists, settings

GROUP = f"{KUEUE}/pod-group-name"


def outcomes(proxy, namespace, **pacing):
    config = settings(namespace, pacing=pacing)
    result = product.run("run", "--once", "-o", "json", config=config, kubeconfig=proxy.kubeconfig)
    assert result.status == 0, result.stderr
    return {each["name"]: each["outcome"] for each in result.json["workloads"]}


def groups(lab, namespace, count):
    """Due in the order of their names."""
    made = [pod_group(namespace, f"group-{n:02}", finished=DAY - n) for n in range(count)]
    lab.load(made)
    return [group for _, group in made]


def is_recheck(request):
    return request.query.get("labelSelector", "").startswith(GROUP)


def test_groups_share_lists_that_see_a_pod_which_joined_while_they_took_their_turns(lab, proxy, namespace):
    due = groups(lab, namespace, 30)
    by_label = pod(namespace, "late-1", labels={GROUP: "group-07"})
    by_annotation = pod(namespace, "late-2", labels={f"{KUEUE}/managed": "true"}, annotations={GROUP: "group-29"})
    proxy.on("GET", "/pods$", when=is_recheck).before(lambda _: lab.load(by_label, by_annotation))
    result = outcomes(proxy, namespace, concurrency=4)
    assert {name for name, outcome in result.items() if outcome != "deleted"} == {"group-07", "group-29"}
    assert sum(exists(lab, each) for each in due) == 2
    assert len([each for each in proxy.seen("GET", "/pods$") if is_recheck(each)]) < 30


@pytest.mark.parametrize("cache", ["keeps up", "is behind"])
def test_in_a_crowded_namespace_only_a_cache_that_has_reached_the_present_is_used(lab, proxy, namespace, cache):
    """The cache is behind where the proxy refuses for it. Two pods join after the plan, and before any list."""
    groups(lab, namespace, 4)
    lab.load(pod(namespace, f"web-{n}") for n in range(CROWDED))
    late = [
        pod(namespace, "late-1", labels={GROUP: "group-00"}),
        pod(namespace, "late-2", labels={f"{KUEUE}/managed": "true"}, annotations={GROUP: "group-01"}),
    ]
    proxy.on("GET", "/pods$", when=lambda request: request.query.get("limit") == "1").before(lambda _: lab.load(late))
    if cache == "is behind":
        refusing = proxy.on("GET", "/pods$", when=lambda request: "resourceVersion" in request.query, times=None)
        refusing.answer(504, message="Timeout: Too large resource version: 2, current: 1")

    assert list(dict(sorted(outcomes(proxy, namespace).items())).values()) == ["changed"] * 2 + ["deleted"] * 2
    joined_at = int(lab.api.get("Pod", namespace, "late-2")["metadata"]["resourceVersion"])
    rechecks = [each for each in proxy.seen("GET", "/pods$") if is_recheck(each)]
    cached = [each for each in rechecks if "resourceVersion" in each.query]
    assert all(int(each.query["resourceVersion"]) >= joined_at for each in cached)
    assert {each.query["resourceVersionMatch"] for each in cached} == {"NotOlderThan"}
    if cache == "is behind":
        assert len(cached) == 2
    else:
        assert next(each for each in rechecks if each.status == 200) in cached


def test_a_group_whose_turn_came_after_a_list_gets_a_new_one(lab, proxy, namespace):
    groups(lab, namespace, 2)
    proxy.on("DELETE").before(lambda _: lab.load(pod(namespace, "late", labels={GROUP: "group-01"})))
    assert outcomes(proxy, namespace, maxPerSecond=0.9) == {"group-00": "deleted", "group-01": "changed"}


def test_a_retry_does_not_use_the_shared_list(lab, proxy, namespace):
    groups(lab, namespace, 2)
    proxy.on("DELETE").answer(503).after(lambda _: lab.load(pod(namespace, "late", labels={GROUP: "group-00"})))
    assert outcomes(proxy, namespace) == {"group-00": "changed", "group-01": "deleted"}


def test_a_shared_list_is_not_used_once_it_is_stale():
    now, asked = [0.0], []
    a, b, gone = (Workload("ns", name, name, pod_group=True) for name in ("a", "b", "gone"))

    def list_pods(namespace, labels, fields):
        asked.append(labels)
        return {name: Owner("ns", name, name, State.SUCCEEDED, pod=PodFacts(False, group=name)) for name in "ab"}

    shared = GroupPods([a, b, gone], list_pods, lambda: now[0])
    assert shared.of(a) is shared.of(b)
    assert asked == [f"{GROUP} in (a,b,gone)", f"!{GROUP},{KUEUE}/managed=true"]
    now[0] += SHARED_FOR + 0.01
    assert not shared.of(b).complete
    assert len(asked) == 4
    assert shared.of(gone).complete
    assert asked[4:] == [""]


def test_a_list_that_hangs_holds_up_no_group_in_another_namespace():
    slow, other = (Workload(name, "x", name, pod_group=True) for name in ("slow", "other"))
    answered = threading.Event()

    def list_pods(namespace, labels, fields):
        if namespace == "slow" and labels:
            threading.Thread(target=lambda: (shared.of(other), answered.set())).start()
            assert answered.wait(10)
        return {}

    shared = GroupPods([slow, other], list_pods, lambda: 0.0)
    assert shared.of(slow).complete
