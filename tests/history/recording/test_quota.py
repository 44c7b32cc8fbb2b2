"""Nominal quota is recorded as it changes, and a quota that cannot be read holds nothing else up."""

import pytest

from kueue_gc.core.policy import Scope
from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.recording.quota import QuotaRecorder
from kueue_gc.history.records.quota import QueueQuota, QuotaSnapshot
from tests.history.stores import GPU, ledger, sql
from tests.lab import objects
from tests.lab.api import ref
from tests.lab.control_plane import allow
from tests.lab.product import Daemon, run

PERIODS = "SELECT cluster_queue, nominal, started_at, ended_at FROM quota_periods ORDER BY 1, 3"


def having(gpus, cohort=None):
    return QueueQuota(cohort, None if gpus is None else {("a100", GPU): gpus})


def test_only_a_change_begins_a_new_period(url):
    pictures = [
        (10, {"a": having(8), "b": having(4), "odd": having(1)}),
        (20, {"a": having(8), "b": having(4), "odd": having(None)}),
        (30, {"a": having(7), "odd": having(1)}),
        (30, {"a": having(6), "odd": having(1)}),
        (40, {"a": having(6, "research"), "b": having(4), "odd": having(1)}),
        (39, {"a": having(6, "research"), "b": having(5), "odd": having(1)}),
    ]
    with ledger(url) as store, ledger(url, "other") as other:
        other.note_quota(QuotaSnapshot(5, {"z": having(2)}, True))
        for at, queues in pictures:
            store.note_quota(QuotaSnapshot(at, queues, True))
    assert sql(url, PERIODS) == [
        ("a", 8, 10, 30), ("a", 6, 30, 40), ("a", 6, 40, None), ("b", 4, 10, 30), ("b", 5, 40, None),
        ("odd", 1, 10, None), ("z", 2, 5, None),
    ]  # fmt: skip


def test_changes_keep_their_times_while_the_store_is_away():
    cluster, saved = {"now": 0, "gpus": 0, "store": False}, []

    def save(snapshot):
        saved.extend([(snapshot.at, snapshot.queues["a"])] * cluster["store"])
        return cluster["store"]

    recorder = QuotaRecorder(lambda: {"a": having(cluster["gpus"])}, save, Scope(), lambda: cluster["now"])
    for cluster["now"], cluster["gpus"], cluster["store"] in [
        (1.9, 8, False), (2, 8, False), (3, 4, False), (9, 4, True), (10, 4, True), (70, 4, True),
    ]:  # fmt: skip
        recorder.record()
    assert saved == [(1, having(8)), (3, having(4)), (70, having(4))]


@pytest.mark.parametrize(
    ("scope", "whole"),
    [
        (Scope(), True),
        (Scope(namespaces=("*",), selector=parse_selector("a=b")), True),
        (Scope(namespaces=("team-*",)), False),
        (Scope(exclude_namespaces=("a",)), False),
        (Scope(only=("a",)), False),
        (Scope(namespace_selector=parse_selector("a=b")), False),
    ],
)
def test_a_quota_is_marked_if_the_scope_leaves_namespaces_out(scope, whole):
    saved = []
    QuotaRecorder(dict, saved.append, scope, lambda: 0).record()
    assert [each.all_namespaces for each in saved] == [whole]


@pytest.fixture
def queue(lab, namespace):
    queue = lab.api.apply(objects.cluster_queue(namespace, {GPU: 8}))
    yield queue
    if lab.api.find(*ref(queue)):
        lab.api.delete(*ref(queue))


def config(namespace, url, **more):
    return {"dryRun": False, "scope": {"namespaces": [namespace]}, "history": {"url": str(url)}, **more}


def test_a_daemon_follows_a_queue_on_the_audits_watch(lab, namespace, queue, tmp_path):
    url, user = tmp_path / "history.db", lab.user([allow("get list watch", "*")])

    def in_force():
        return sql(url, f"SELECT nominal FROM quota_periods WHERE cluster_queue = '{namespace}' AND ended_at IS NULL")

    def lists():
        return len(lab.audit.requests(user=user.name, resource="clusterqueues", verb="list"))

    with Daemon(config(namespace, url, audit={"schedule": "1s"}), user.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        daemon.wait_for(lambda: in_force() == [(8,)], "the first quota")
        daemon.wait_for_log("queue_audited", cluster_queue=namespace, count=2)
        listed = lists()
        lab.api.apply(objects.cluster_queue(namespace, {GPU: 12}))
        daemon.wait_for(lambda: in_force() == [(12,)], "the new quota", timeout=45)
        lab.api.delete(*ref(queue))
        daemon.wait_for(lambda: in_force() == [], "the quota to end", timeout=45)
        assert lists() == listed


def test_once_records_quota_and_without_the_right_to_it_still_deletes(lab, namespace, queue, tmp_path):
    url, due = tmp_path / "history.db", objects.finished_job(namespace, "due", ago=86400)
    lab.load(due)
    settings = config(namespace, url, retention={"afterFinished": "1h"}, audit={"enabled": False})
    user = lab.user([allow("get list delete", "workloads jobs pods namespaces leases")])
    refused = run("run", "--once", config=settings, kubeconfig=user.kubeconfig)
    assert (refused.status, lab.api.list("Workload", namespace), sql(url, PERIODS)) == (0, [], [])
    assert "quota_not_recorded" in refused.stderr
    assert run("run", "--once", config=settings, kubeconfig=lab.kubeconfig).status == 0
    assert (namespace, 8) in [row[:2] for row in sql(url, PERIODS)]
