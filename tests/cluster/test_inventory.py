"""What the inventory costs and survives on a real API server: odd objects, many namespaces, and a restore of etcd."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.api.test_watch import more_sweeps
from tests.lab import product
from tests.lab.api import ref
from tests.lab.control_plane import Lab, allow
from tests.lab.objects import finished_job, pod_group
from tests.sweep.sweeping import DAY, exists, name_of, new_namespace, settings


def nest_deeply(lab, obj):
    """As any tenant may. Python 3.13 decodes all that the API server accepts."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        fields = json.loads('{"f:a":' * 1200 + "{}" + "}" * 1200)
        entry = {"manager": "odd", "operation": "Update", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
        stored = lab.api.get(*ref(obj))
        lab.load(stored | {"metadata": stored["metadata"] | {"managedFields": [entry | {"fieldsV1": fields}]}})
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python decodes such objects")
def test_an_object_that_is_nested_too_deeply_keeps_only_what_depends_on_it(lab, namespace):
    odd_job, of_odd_job = finished_job(namespace, "odd", DAY)
    owner, odd_workload = finished_job(namespace, "odd-workload", DAY)
    pods, group = pod_group(namespace, "odd-group", finished=DAY)
    lab.load(odd_job, of_odd_job, owner, odd_workload, pods, group, finished_job(namespace, "plain", DAY))
    lab.load(pod_group(namespace, "plain-group", finished=DAY))
    nest_deeply(lab, odd_workload)
    nest_deeply(lab, pods[0])

    with product.Daemon(settings(namespace, schedule="1s", dryRun=True), lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished", result="success", due=3)
        nest_deeply(lab, odd_job)  # this one arrives by the watch
        daemon.wait_for_log("sweep_finished", result="success", due=2)
        assert daemon.metric("workloads", reason="owner-unknown") == 2

    result = product.run("run", "--once", "-o", "json", config=settings(namespace), kubeconfig=lab.kubeconfig)
    assert result.status == 0
    assert {each["name"]: each["reason"] for each in result.json["workloads"] if each["outcome"] != "deleted"} == {
        name_of(of_odd_job): "owner-unknown",
        name_of(odd_workload): "unreadable",
        "odd-group": "owner-unknown",
    }
    assert len(result.json["workloads"]) == 5
    assert [warning.partition(" cannot be read")[0] for warning in result.json["warnings"]] == [
        f"Job {namespace}/odd",
        f"Pod {namespace}/{name_of(pods[0])}",
        f"Workload {namespace}/{name_of(odd_workload)}",
    ]


@pytest.fixture
def many(lab):
    """Thirty namespaces, each with a Workload that is not due."""
    with ExitStack() as stack:
        names = [stack.enter_context(new_namespace(lab)) for _ in range(30)]
        lab.load(finished_job(name, "recent", 0) for name in names)
        yield names


def test_a_long_list_of_namespaces_and_a_kept_group_cost_a_quiet_sweep_nothing(lab, proxy, namespace, many):
    pods, group = pod_group(many[0], "incomplete", finished=DAY)
    outside = finished_job(namespace, "out-of-scope", DAY)
    lab.load(pods[:1], group, outside)
    with product.Daemon(settings(*many, schedule="1s"), proxy.kubeconfig) as daemon:
        assert more_sweeps(daemon, 1)["examined"] == 31
        requests = len(proxy.seen("GET"))
        more_sweeps(daemon, 2, result="success")
        assert len(proxy.seen("GET")) == requests
        assert daemon.metric("workloads", reason="group-could-requeue") == 1
        assert len(list(Path(f"/proc/{daemon.pid}/task").iterdir())) <= 40
    assert exists(lab, outside[1])


def test_a_long_list_of_namespaces_works_with_only_roles(lab, many):
    names = many[:6]
    rules = [allow("get list", "workloads jobs namespaces"), allow("delete", "workloads")]
    user = lab.user(rules, names[0])
    for name in names[1:]:
        lab.grant(user, rules, name)
    lab.load(finished_job(name, "due", DAY) for name in names)
    args = "run", "--once", "--standalone", "-o", "json"
    result = product.run(*args, config=settings(*names), kubeconfig=user.kubeconfig)
    assert (result.status, result.json["warnings"]) == (0, [])
    assert sum(each["outcome"] == "deleted" for each in result.json["workloads"]) == 6


def test_runs_that_a_restore_of_etcd_lost_do_not_push_out_the_only_real_one():
    with Lab(audit=False) as lab:
        namespace = lab.namespace()
        owner, real = finished_job(namespace, "real", DAY)
        lab.load(owner, real)
        restore = lab.back_up()
        lab.load(finished_job(namespace, f"lost-{n}", 60) for n in range(200))
        config = settings(namespace, schedule="1s", retention={"afterFinished": "1h", "keepLast": 1})
        with product.Daemon(config | {"dryRun": True}, lab.kubeconfig) as daemon:
            daemon.wait_for_log("sweep_finished", examined=201, due=1)
            restore()
            assert more_sweeps(daemon, 2, result="success")["examined"] == 1
            daemon.write_config(config)
            daemon.wait_for_log("sweep_finished", result="success", dry_run=False, due=0)
            assert not daemon.logs("watch_refused")
        assert exists(lab, real)
