"""No wrong context, default or narrower config erases or falsifies history, on a real API server and both databases."""

import math
import time

import pytest

from kueue_gc.history.records.record import RecordOutcome, RemovedBy
from tests.history.recording.test_commands import NEVER, config, record
from tests.history.stores import DAY, HOUR, START, fill, make_record, ran, sql
from tests.lab.control_plane import Lab
from tests.lab.objects import finished_job, job, workload
from tests.lab.product import Daemon, run

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def other_cluster():
    with Lab() as lab:
        name = lab.namespace()
        lab.load(finished_job(name, "theirs", ago=DAY))
        yield lab


def running_in(lab, namespace):
    owner = job(namespace, "train", "running")
    running = workload(owner)
    lab.load(owner, running)
    return running


def old_records(url):
    """Adds two records whose Workloads went 500 days and 5 days ago."""
    hours = [(time.time() - days * DAY - START) / HOUR for days in (500, 5)]
    fill(url, [make_record(f"old/job-{n}", ran(hour, hour + 1), created=hour) for n, hour in enumerate(hours)])


def count_old(url):
    return sql(url, "select count(*) from workloads where namespace = 'old'")[0][0]


def wait_until_recorded(daemon, url, obj):
    daemon.wait_for(lambda: daemon.metric("history_records_total") and record(url, obj), "the record")
    daemon.wait_for(lambda: sql(url, "select 1 from recordings"), "the period")


def as_if_a_minute_had_passed(url):
    sql(url, "update clusters set daemon_seen_at = daemon_seen_at - 60")


def everything(url):
    return [sql(url, f"select * from {table} order by 1, 2") for table in ("workloads", "recordings", "quota_periods")]


def test_no_run_prunes_what_the_daemon_keeps_for_ever(lab, namespace, url):
    running, kept_for_ever = running_in(lab, namespace), {"url": url, "keep": "never"}
    old_records(url)
    with Daemon(config(namespace, url, history=kept_for_ever, schedule=NEVER), lab.kubeconfig) as daemon:
        wait_until_recorded(daemon, url, running)
    as_if_a_minute_had_passed(url)

    for dry_run in (True, False):
        result = run("run", "--once", config=config(namespace, url, dryRun=dry_run), kubeconfig=lab.kubeconfig)
        assert (result.status, count_old(url), sql(url, "select keep from clusters")) == (0, 2, [(math.inf,)])


def test_a_shorter_keep_waits_for_a_person_and_each_pruning_logs_its_count(lab, namespace, url):
    old_records(url)
    sql(url, f"insert into clusters (cluster, keep) values ('prod', {30 * DAY})")
    with Daemon(config(namespace, url, history={"url": url, "keep": "1h"}, schedule=NEVER), lab.kubeconfig) as daemon:
        assert daemon.wait_for_log("history_pruned")["records"] == 1
        assert daemon.logs("history_keep_not_shortened", keep="30d", configured="1h")

    assert (count_old(url), sql(url, "select keep from clusters")) == (1, [(30 * DAY,)])


def test_a_writer_in_another_cluster_changes_and_deletes_nothing(lab, namespace, other_cluster, url):
    running_in(lab, namespace)
    assert run("run", "--once", config=config(namespace, url), kubeconfig=lab.kubeconfig).status == 0
    before, wrong = everything(url), config(namespace, url, scope={})

    for dry_run in (True, False):
        result = run("run", "--once", config=wrong | {"dryRun": dry_run}, kubeconfig=other_cluster.kubeconfig)
        assert (result.status, "kueue-gc store adopt" in result.stderr) == (1, True)
    assert (everything(url), len(other_cluster.api.list("Workload"))) == (before, 1)


def test_a_store_that_was_just_migrated_is_not_taken_over_from_another_cluster(lab, namespace, other_cluster, url):
    running = running_in(lab, namespace)
    assert run("run", "--once", config=config(namespace, url), kubeconfig=lab.kubeconfig).status == 0
    sql(url, "delete from clusters")
    before, wrong = everything(url), config(namespace, url, scope={}, dryRun=True)

    assert run("run", "--once", config=wrong, kubeconfig=other_cluster.kubeconfig).logs("history_left_alone")
    with Daemon(wrong, other_cluster.kubeconfig) as daemon:
        assert "kueue-gc store adopt" in daemon.wait_for_log("history_unavailable")["error"]
    assert (everything(url), sql(url, "select * from clusters")) == (before, [])

    assert run("run", "--once", config=config(namespace, url), kubeconfig=lab.kubeconfig).status == 0
    uid = lab.api.find("Namespace", None, "kube-system")["metadata"]["uid"]
    assert (sql(url, "select uid from clusters"), record(url, running).outcome) == ([(uid,)], RecordOutcome.RUNNING)


def test_a_narrower_run_with_fewer_labels_loses_nothing_beside_a_daemon_or_while_that_is_down(lab, namespace, url):
    other = lab.namespace()
    lab.api.patch("Namespace", None, other, {"metadata": {"labels": {"team": "vision"}}})
    running, by_team = running_in(lab, namespace), {"url": url, "namespaceLabels": ["team"]}
    owner, due = finished_job(other, "due", ago=DAY, labels={"team": "cheap"})
    narrower = config(other, url, ["team"])
    try:
        settings = config(namespace, url, history=by_team, schedule=NEVER, dryRun=True)
        with Daemon(settings, lab.kubeconfig) as daemon:
            wait_until_recorded(daemon, url, running)
            lab.load(owner, due)
            assert run("run", "--once", config=narrower | {"dryRun": True}, kubeconfig=lab.kubeconfig).status == 0
            assert (record(url, running).outcome, record(url, due)) == (RecordOutcome.RUNNING, None)
        as_if_a_minute_had_passed(url)
        periods = sql(url, "select * from recordings")

        assert run("run", "--once", config=narrower, kubeconfig=lab.kubeconfig).status == 0
    finally:
        lab.purge(other)
    assert (record(url, running).outcome, sql(url, "select * from recordings")) == (RecordOutcome.RUNNING, periods)
    assert (record(url, due).removed_by, record(url, due).labels) == (RemovedBy.KUEUE_GC, {"team": "vision"})


def test_a_daemon_follows_a_namespaces_label_without_listing_again(lab, proxy, namespace, tmp_path):
    url, running = str(tmp_path / "history.db"), running_in(lab, namespace)

    def relabel(team):
        lab.api.patch("Namespace", None, namespace, {"metadata": {"labels": {"team": team}}})

    relabel("vision")
    settings = config(f"{namespace}*", url, history={"url": url, "namespaceLabels": ["team"]}, schedule=NEVER)
    with Daemon(settings | {"retention": {"annotations": {"enabled": False}}}, proxy.kubeconfig) as daemon:
        wait_until_recorded(daemon, url, running)
        daemon.wait_for(lambda: proxy.open_watches("/namespaces$"), "the watch of Namespaces")
        lists = len(proxy.seen("GET", "/workloads$"))
        relabel("speech")
        daemon.wait_for(lambda: record(url, running).labels == {"team": "speech"}, "the new label")

        assert [each.labels for each in record(url, running).earlier_labels] == [{"team": "vision"}]
        assert (len(proxy.seen("GET", "/workloads$")), len(sql(url, "select * from recordings"))) == (lists, 1)
