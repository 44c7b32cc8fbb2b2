"""The chart's two stores: what it refuses, and an install of each on the real API server."""

import json

import pytest

from tests.deploy.chart import NAME, attempt, install, only, render, template_args, uninstall
from tests.deploy.pod import Pod
from tests.deploy.test_chart import READS, grants
from tests.deploy.test_install import OLD, wait_until_it_may
from tests.lab.objects import finished_job

VOLUME = {"persistence": {"enabled": True}}
OWN_FILE = {
    "config": {"history": {"url": "/data/history.db"}},
    "extraVolumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "mine"}}],
    "extraVolumeMounts": [{"name": "data", "mountPath": "/data"}],
}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"history": VOLUME, "replicaCount": 2}, "would corrupt or fork a SQLite store"),
        (OWN_FILE | {"replicaCount": 2}, "would corrupt or fork a SQLite store"),
        (OWN_FILE | {"extraVolumeMounts": []}, "not on a writable volume that outlasts the pod"),
        (OWN_FILE | {"extraVolumes": [{"name": "data", "emptyDir": {}}]}, "not on a writable volume"),
        (OWN_FILE | {"history": VOLUME}, "history has one store"),
        ({"history": VOLUME | {"existingSecret": "db"}}, "history has one store"),
        ({"history": {"persistence": {"existingClaim": "mine"}}}, "but history is off"),
        ({"history": {"persistence": {"enabled": True, "accessMode": "ReadWriteMany"}}}, "shared file system"),
        ({"history": {"existingSecret": "db"}}, "needs config.clusterName"),
        (
            {"config": {"clusterName": "a", "history": {"url": "postgresql://me:s3cr3t@db/h"}}},
            "readable in a ConfigMap",
        ),
    ],
)
def test_the_chart_refuses_what_would_lose_corrupt_or_fork_a_store(values, message):
    result = attempt("helm", *template_args(), stdin=json.dumps(values))
    assert (result.status, message in result.stderr, "s3cr3t" in result.stderr) == (1, True, False), result.stderr


@pytest.mark.parametrize("values", [OWN_FILE, {"history": {"persistence": {"enabled": True, "existingClaim": "mine"}}}])
def test_a_claim_of_your_own_is_used_by_one_pod_at_a_time(values):
    objects = render(values)
    spec = only(objects, "Deployment")["spec"]
    assert spec["strategy"] == {"type": "Recreate"}
    assert spec["template"]["spec"]["volumes"][-1]["persistentVolumeClaim"] == {"claimName": "mine"}
    assert "PersistentVolumeClaim" not in {each["kind"] for each in objects}


def test_history_may_read_the_quota_of_cluster_queues_with_the_audit_off():
    values = {"config": {"audit": {"enabled": False}}}
    added = grants(render(values | {"history": VOLUME})) - grants(render(values))
    assert added == {(None, "kueue.x-k8s.io", "clusterqueues", verb) for verb in READS}


def collect_and_recall(lab, home, namespace, root):
    lab.load(finished_job(namespace, "old", ago=OLD))
    wait_until_it_may(lab, home, "delete", namespace=namespace)
    pod = Pod(lab, home, root)
    with pod.daemon() as daemon:
        daemon.wait_for(lambda: daemon.metric("workloads_deleted_total"), "the delete")
        assert daemon.terminate() == 0
    (record,) = pod.exec("history", f"{namespace}/old", "-o", "json").json["workloads"]
    assert (record["outcome"], record["removed_by"]) == ("succeeded", "kueue-gc")
    return record


def test_one_value_adds_a_volume_to_a_release_and_uninstalling_keeps_it(lab, home, namespace, tmp_path):
    values = {"config": {"dryRun": False, "scope": {"namespaces": [namespace]}}}
    install(lab, home, values)
    install(lab, home, values | {"history": VOLUME})
    spec = lab.api.get("Deployment", home, NAME)["spec"]
    assert (spec["strategy"], spec["template"]["spec"]["securityContext"]["fsGroup"]) == ({"type": "Recreate"}, 65532)
    collect_and_recall(lab, home, namespace, tmp_path)

    claim = lab.api.get("PersistentVolumeClaim", home, f"{NAME}-history")["metadata"]
    uninstall(lab, home)
    install(lab, home, values | {"history": VOLUME})
    again = lab.api.get("PersistentVolumeClaim", home, f"{NAME}-history")["metadata"]
    assert (again["uid"], again.get("deletionTimestamp")) == (claim["uid"], None)


def test_a_secret_gives_replicas_a_postgresql_store(lab, home, namespace, postgres, tmp_path):
    metadata = {"namespace": home, "name": "db"}
    lab.api.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"uri": postgres.database()}}
    )
    config = {"dryRun": False, "clusterName": "prod", "scope": {"namespaces": [namespace]}}
    install(lab, home, {"config": config, "replicaCount": 2, "history": {"existingSecret": "db", "key": "uri"}})
    assert collect_and_recall(lab, home, namespace, tmp_path)["cluster"] == "prod"
