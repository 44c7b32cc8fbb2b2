"""Holds and Namespace selectors on a real API server, with annotations off so that only they ask for Namespaces."""

from types import SimpleNamespace

import pytest

from tests.lab import product
from tests.lab.api import ref
from tests.lab.control_plane import allow
from tests.lab.objects import FINALIZER, finished_job, job, workload
from tests.lab.proxy import Proxy
from tests.sweep.sweeping import DAY, WAYS, exists, name_of, new_namespace, path_of, settings, sweep

LEGAL = {"compliance": "required"}
MARK = {"metadata": {"labels": LEGAL}}
RULES = [
    {"name": "legal", "match": {"namespaceSelector": "compliance=required"}, "hold": True},
    {"name": "evidence", "match": {"selector": "compliance=required"}, "hold": True},
]


def holding(*namespaces):
    config = settings(*namespaces, retention={"afterFinished": "1h", "annotations": {"enabled": False}, "rules": RULES})
    config["scope"]["namespaceSelector"] = "!exempt"
    return config


@pytest.fixture(scope="module", params=WAYS)
def swept(request, lab):
    """While the first delete in `late` is on its way, that Namespace and one Job elsewhere are put on hold."""
    with new_namespace(lab) as free, new_namespace(lab) as late, new_namespace(lab) as exempt, Proxy(lab) as proxy:
        lab.api.patch("Namespace", None, exempt, {"metadata": {"labels": {"exempt": "yes"}}})
        places = {"first": late, "next": late, "labelled": free, "plain": free, "exempt": exempt}
        runs = {name: finished_job(where, name, (9 - n) * DAY) for n, (name, where) in enumerate(places.items())}
        owner = job(free, "answer-lost", finished=DAY)
        runs["answer-lost"] = owner, workload(owner, finished=DAY, finalizer=True)
        lab.load(runs.values())
        due = {name: each for name, (_, each) in runs.items()}

        def put_holds_on(_):
            lab.api.patch("Namespace", None, late, MARK)
            lab.api.patch(*ref(runs["labelled"][0]), MARK)

        proxy.on("DELETE", path_of(due["first"])).before(put_holds_on)
        lost = proxy.on("DELETE", path_of(due["answer-lost"])).lose_answer()
        lost.before(lambda _: proxy.on("GET", path_of(due["answer-lost"])).before(hold_the_workload))

        def hold_the_workload(_):
            lab.api.patch(*ref(due["answer-lost"]), MARK)

        result = sweep(request.param, holding(free, late, exempt), proxy.kubeconfig)
        yield SimpleNamespace(result=result, due=due)


@pytest.mark.parametrize(("name", "rule"), [("next", "legal"), ("labelled", "evidence")])
def test_a_hold_put_on_in_mid_sweep_spares_the_very_next_workload(lab, swept, name, rule):
    assert exists(lab, swept.due[name])
    assert swept.result.entry(swept.due[name])["note"] == f"now protected: held by rule {rule}"


def test_a_hold_put_on_after_a_lost_answer_keeps_the_finalizer_on(lab, swept):
    assert lab.api.get(*ref(swept.due["answer-lost"]))["metadata"]["finalizers"] == [FINALIZER]


def test_the_rest_of_the_scope_is_collected_and_nothing_outside_it(lab, swept):
    assert [name for name, each in swept.due.items() if not exists(lab, each)] == ["first", "plain"]
    assert (swept.result.outcome(swept.due["exempt"]), swept.result.error) == (None, None)


def test_without_the_right_to_read_namespaces_all_is_held_and_the_commands_say_why(lab, namespace):
    owner, due = finished_job(namespace, "train", DAY)
    lab.load(owner, due)
    rights = [allow("get list watch delete patch", "workloads"), allow("get list watch", "jobs pods leases")]
    as_user = {"config": holding(namespace), "kubeconfig": lab.user(rights).kubeconfig}

    (entry,) = product.run("run", "--once", "-o", "json", **as_user).json["workloads"]
    assert (entry["reason"], entry["rule"], exists(lab, due)) == ("protected", "legal", True)
    assert "its Namespace cannot be read" in entry["detail"]

    explained = product.run("explain", f"{namespace}/{name_of(due)}", "-o", "json", **as_user).json
    assert explained["setting"] == {"value": "never", "source": "hold in rule legal"}

    checks = product.run("doctor", "-o", "json", **as_user).json["checks"]
    assert any(each["status"] == "problem" and "namespaces" in each["detail"] for each in checks)
    assert any(each["status"] == "skipped" and "rule legal selects Namespaces" in each["detail"] for each in checks)
