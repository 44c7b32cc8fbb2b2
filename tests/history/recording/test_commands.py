"""`run` and `run --once` with history on, against a real API server and real stores."""

import json
from pathlib import Path

from kueue_gc.history.records.record import RecordOutcome, RemovedBy
from tests.history.stores import connect, ledger, sql
from tests.lab import objects
from tests.lab.api import ref
from tests.lab.objects import finished_job, job, status_condition, workload
from tests.lab.postgres import Postgres
from tests.lab.product import Daemon, run
from tests.lab.proxy import Proxy

DAY = 86400
NEVER = "0 0 29 2 *"


def config(namespace, url, labels=(), **more):
    return {
        "clusterName": "prod",
        "dryRun": False,
        "scope": {"namespaces": [namespace]},
        "retention": {"afterFinished": "1h"},
        "history": {"url": str(url), "labels": list(labels)},
        "audit": {"enabled": False},
        "pacing": {"cooldown": "0s"},
        **more,
    }


def uid_of(obj):
    return obj["metadata"]["uid"]


def record(url, obj):
    with ledger(url) as store:
        return store.load([uid_of(obj)]).get(uid_of(obj))


def records(url, workloads):
    with ledger(url) as store:
        return store.load([uid_of(each) for each in workloads])


def everything_in(url):
    """As text, with whatever a file still holds of rows that were replaced."""
    if Path(url).exists():
        return b"".join(file.read_bytes() for file in Path(url).parent.glob(f"{Path(url).name}*")).decode("latin-1")
    with connect(url) as connection:
        tables = connection.execute("select tablename from pg_tables where schemaname = current_schema()").fetchall()
        return repr([connection.execute(f'select * from "{name}"').fetchall() for (name,) in tables])


def test_once_records_what_it_keeps_and_what_it_deletes_and_no_secret_of_a_pod(lab, namespace, url):
    lab.api.patch("Namespace", None, namespace, {"metadata": {"labels": {"team": "wrong", "site": "north"}}})
    owner, due = finished_job(namespace, "due", ago=DAY, labels={"team": "vision", "other": "x"})
    container = due["spec"]["podSets"][0]["template"]["spec"]["containers"][0]
    container |= {"env": [{"name": "TOKEN", "value": "SECRET-1"}], "command": ["SECRET-2"], "args": ["SECRET-3"]}
    due["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(container)}
    running = job(namespace, "running", "running")
    kept = workload(running)
    lab.load(owner, due, running, kept)

    result = run("run", "--once", config=config(namespace, url, ["team", "site"]), kubeconfig=lab.kubeconfig)

    assert result.status == 0, result.stderr
    assert lab.api.names("Workload", namespace) == {kept["metadata"]["name"]}
    stored = record(url, due)
    assert (stored.outcome, stored.removed_by, stored.reason) == (
        RecordOutcome.SUCCEEDED,
        RemovedBy.KUEUE_GC,
        "expired",
    )
    assert (stored.owner, stored.labels, stored.run_seconds(0)) == ("Job/due", {"team": "vision", "site": "north"}, 60)
    assert (record(url, kept).outcome, record(url, kept).removed_at) == (RecordOutcome.RUNNING, None)
    assert "busybox" in everything_in(url)
    assert "SECRET" not in everything_in(url)


def test_once_deletes_nothing_without_its_store(lab, namespace, tmp_path):
    lab.load(finished_job(namespace, "due", ago=DAY))
    settings = config(namespace, tmp_path / "no-such-folder" / "history.db")

    result = run("run", "--once", "-o", "json", config=settings, kubeconfig=lab.kubeconfig)

    assert (result.status, result.json["held_back"]) == (1, "history-unavailable")
    assert result.logs("sweep_finished")[0]["outcomes"] == {"deferred": 1}
    assert len(lab.api.names("Workload", namespace)) == 1


def test_the_daemon_deletes_nothing_without_its_store_and_starts_once_there_is_one(lab, namespace, tmp_path):
    lab.load(finished_job(namespace, "due", ago=DAY))
    with Daemon(config(namespace, tmp_path / "later" / "history.db", schedule="1s"), lab.kubeconfig) as daemon:
        assert daemon.wait_for_log("sweep_finished")["outcomes"] == {"deferred": 1}
        (tmp_path / "later").mkdir()
        daemon.wait_for_log("workload_deleted")


def test_a_dry_run_that_takes_no_lease_records_nothing(lab, namespace, tmp_path):
    lab.load(finished_job(namespace, "due", ago=DAY))
    election = {"enabled": True, "namespace": namespace}
    settings = config(namespace, tmp_path / "history.db", dryRun=True, leaderElection=election)

    assert run("run", "--once", config=settings, kubeconfig=lab.kubeconfig).status == 0
    assert not list(tmp_path.iterdir())


def test_a_kill_at_any_moment_leaves_no_deleted_workload_without_its_record(lab, namespace, tmp_path):
    url = tmp_path / "history.db"
    pairs = [finished_job(namespace, f"run-{n}", ago=DAY) for n in range(90)]
    lab.load(pairs)
    workloads = {uid_of(each): each for _, each in pairs}

    def gone():
        return workloads.keys() - {uid_of(each) for each in lab.api.list("Workload", namespace)}

    for deletes in (1, 20):  # the first while nothing but the first commit can have happened
        with Daemon(config(namespace, url, pacing={"maxPerSweep": 40}), lab.kubeconfig) as daemon:
            daemon.wait_for_log("workload_deleted", count=deletes)
            daemon.kill()
        deleted, saved = gone(), records(url, workloads.values())
        assert deletes <= len(deleted) < len(workloads)
        assert deleted <= {uid for uid, record in saved.items() if record.outcome is RecordOutcome.SUCCEEDED}

    sql(url, "update clusters set daemon_seen_at = daemon_seen_at - 60")
    assert run("run", "--once", config=config(namespace, url, dryRun=True), kubeconfig=lab.kubeconfig).status == 0
    removed = {uid: record.removed_by for uid, record in records(url, workloads.values()).items() if record.removed_at}
    assert removed == dict.fromkeys(gone(), RemovedBy.KUEUE_GC)


def test_a_daemon_that_never_sweeps_still_records_and_a_late_word_of_the_owner_counts(lab, namespace, tmp_path):
    url = tmp_path / "history.db"
    with Daemon(config(namespace, url, ["team"], schedule=NEVER), lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        owner = lab.api.create(job(namespace, "train", "running", labels={"team": "a"}) | {"spec": _job_spec()})
        draft = workload(owner, finalizer=False)
        made = lab.api.create(draft)
        lab.api.patch_status(*ref(made), draft["status"])

        def wait_until(check, what):
            return daemon.wait_for(lambda: (stored := record(url, made)) and check(stored) and stored, what)

        wait_until(lambda stored: stored.outcome is RecordOutcome.RUNNING and stored.labels == {"team": "a"}, "its run")
        lab.api.patch(*ref(owner), {"metadata": {"labels": {"team": "b"}}})
        wait_until(lambda stored: stored.labels == {"team": "b"}, "the owner's new label")
        lab.api.delete(*ref(owner))
        lab.api.delete(*ref(made))
        stored = wait_until(lambda stored: stored.removed_at, "its removal")

        assert (stored.outcome, stored.removed_by, stored.labels) == (
            RecordOutcome.CANCELLED,
            RemovedBy.OTHER,
            {"team": "b"},
        )
        assert [(each.ended_by, each.estimated) for each in stored.runs] == [("Deleted", False)]
        assert len(daemon.logs("sweep_finished")) == 1
        assert daemon.terminate() == 0
    with ledger(url) as store:
        assert store.recorded_until() >= stored.removed_at


def _job_spec():
    return {"suspend": True, "template": {"spec": objects.pod_spec()}}


def test_a_standby_records_nothing_until_it_takes_over(lab, namespace, postgres):
    url = postgres.database()
    owner = job(namespace, "train", "running")
    running = workload(owner, finalizer=False)
    lab.load(owner, running)
    settings = config(namespace, url, schedule="1s", leaderElection={"enabled": True, "namespace": namespace})
    with Daemon(settings, lab.kubeconfig) as leader:
        leader.wait_for(lambda: leader.metric("history_records_total"), "a record")
        with Daemon(settings, lab.kubeconfig) as standby:
            sweeps = len(leader.logs("sweep_finished"))
            leader.wait_for_log("sweep_finished", count=sweeps + 2)
            assert leader.metric("history_records_total") == 1  # sweeps with nothing new wrote nothing
            assert [standby.metric(name) for name in ("history_records_total", "history_lag_seconds")] == [0, 0]
            assert standby.metric("held_back", cause="history-unavailable") == 0

            leader.terminate()
            lab.api.delete(*ref(running))
            standby.wait_for(lambda: record(url, running).removed_at, "the removal to be recorded")


def test_while_the_store_is_away_nothing_is_deleted_and_afterwards_nothing_is_missing(lab, namespace):
    owner = job(namespace, "train", "succeeded", finished=DAY)
    running = workload(owner, created=2 * DAY, finalizer=False)
    brief = workload(namespace=namespace, name="brief", pending=True, finalizer=False)
    lab.load(owner, running)
    with Postgres() as postgres:
        url = postgres.database()
        with Daemon(config(namespace, url, schedule="1s"), lab.kubeconfig) as daemon:
            daemon.wait_for(lambda: daemon.metric("history_records_total"), "a record")
            postgres.stop()
            daemon.wait_for_log("history_unavailable")
            conditions = [*running["status"]["conditions"], status_condition("Finished", True, "Succeeded", DAY)]
            lab.api.patch_status(*ref(running), {"conditions": conditions})
            brief = lab.api.create(brief)
            lab.api.delete(*ref(brief))

            sweep = daemon.wait_for_log("sweep_finished", outcomes={"deferred": 1})
            assert (sweep["result"], sweep["held_back"]) == ("error", "history-unavailable")
            assert daemon.metric("held_back", cause="history-unavailable") == 1
            assert daemon.metric("history_errors_total") > 0
            assert daemon.metric("history_lag_seconds") > 0
            assert lab.api.find(*ref(running))

            postgres.start()
            daemon.wait_for_log("workload_deleted")
            daemon.wait_for(lambda: record(url, running).removed_by is RemovedBy.KUEUE_GC, "the delete's record")
            assert record(url, brief).outcome is RecordOutcome.CANCELLED
            assert daemon.metric("held_back", cause="history-unavailable") == 0


def test_an_outage_loses_nothing_of_a_stalled_watch_and_a_stop_in_one_says_what_it_drops(lab, namespace, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    url, first, brief = volume / "history.db", workload(job(namespace, "first")), workload(job(namespace, "brief"))
    brief["metadata"].pop("finalizers")
    lab.load(first)
    settings = config(namespace, url, dryRun=True, schedule=NEVER, api={"timeout": "3s"})
    with Proxy(lab) as proxy, Daemon(settings, proxy.kubeconfig) as daemon:
        daemon.wait_for(lambda: daemon.metric("history_records_total"), "the first record")
        daemon.wait_for(lambda: proxy.stall_watches("/workloads$"), "a watch to stall")
        lab.load(brief)
        lab.api.delete(*ref(brief))
        volume.rename(tmp_path / "away")
        daemon.wait_for_log("history_unavailable")
        (tmp_path / "away").rename(volume)

        daemon.wait_for(lambda: record(url, brief), "the record of what the watch had yet to bring")
        sql(url, f"delete from workloads where uid = '{uid_of(first)}'")  # as if a backup lacked it
        volume.rename(tmp_path / "away")
        daemon.wait_for_log("history_unavailable", count=2)
        (tmp_path / "away").rename(volume)
        daemon.wait_for(lambda: record(url, first), "a new list")

        volume.rename(tmp_path / "away")
        daemon.wait_for_log("history_unavailable", count=3)
        lab.load(workload(job(namespace, "unsaved")))
        watches = len(proxy.seen("WATCH", "/workloads$"))
        daemon.wait_for(lambda: len(proxy.seen("WATCH", "/workloads$")) > watches + 1, "the watch to bring it")
        assert daemon.terminate() == 0
        assert daemon.logs("history_events_dropped")[0]["events"] > 0


def test_history_can_be_turned_on_by_a_reload_and_until_then_no_store_is_loaded(lab, namespace, tmp_path):
    url = tmp_path / "history.db"
    owner, fresh = finished_job(namespace, "fresh")
    lab.load(owner, fresh)
    settings = config(namespace, url, schedule=NEVER)
    with Daemon(settings | {"history": {}}, lab.kubeconfig, env={"PYTHONPROFILEIMPORTTIME": "1"}) as daemon:
        daemon.wait_for_log("sweep_finished")
        assert "kueue_gc.sweep.collector" in daemon.stderr
        assert not [name for name in ("kueue_gc.history.store", "sqlalchemy", "psycopg") if name in daemon.stderr]

        daemon.write_config(settings)
        daemon.wait_for(lambda: daemon.metric("history_records_total"), "a record")
    assert record(url, fresh).outcome is RecordOutcome.SUCCEEDED


def test_a_reload_during_an_outage_of_the_store_keeps_the_changes_that_wait(lab, namespace, tmp_path):
    url = tmp_path / "later" / "history.db"
    with Daemon(config(namespace, url, schedule=NEVER), lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        drafts = (workload(namespace=namespace, name=f"brief-{n}", pending=True, finalizer=False) for n in range(10))
        brief = [lab.api.create(each) for each in drafts]
        for each in brief:
            lab.api.delete(*ref(each))
        errors = daemon.metric("history_errors_total")
        daemon.wait_for(lambda: daemon.metric("history_errors_total") > errors + 1, "the watch to bring them")

        daemon.write_config(config(namespace, url, ["team"], schedule=NEVER))
        daemon.wait_for_log("config_reloaded")
        url.parent.mkdir()
        daemon.wait_for(lambda: daemon.metric("history_records_total"), "a record", 30)

    assert [record.outcome for record in records(url, brief).values()] == [RecordOutcome.CANCELLED] * 10


def test_no_record_stays_running_when_a_reload_turns_history_off(lab, namespace, tmp_path):
    url, owner = tmp_path / "history.db", job(namespace, "train", "running")
    running = workload(owner)
    lab.load(owner, running)
    settings = config(namespace, url, schedule=NEVER)
    with Daemon(settings, lab.kubeconfig) as daemon:
        daemon.wait_for(lambda: daemon.metric("history_records_total"), "a record")
        daemon.write_config(settings | {"history": {}})
        daemon.wait_for(lambda: record(url, running).unwatched_since, "the record to be marked", 20)


def test_a_record_says_who_deleted_its_workload_and_whether_that_is_certain(lab, namespace, tmp_path):
    url, names = tmp_path / "history.db", ("answered", "lost", "beaten", "refused")
    pairs = [finished_job(namespace, name, ago=DAY) for name in names]
    lab.load(pairs)
    _, lost, beaten, refused = workloads = [each for _, each in pairs]
    with Proxy(lab) as proxy:
        proxy.on("DELETE", lost["metadata"]["name"]).lose_answer()
        proxy.on("DELETE", beaten["metadata"]["name"]).before(lambda _: lab.api.delete(*ref(beaten)))
        proxy.on("DELETE", refused["metadata"]["name"]).answer(403)
        run("run", "--once", config=config(namespace, url), kubeconfig=proxy.kubeconfig)
    lab.api.delete(*ref(refused))
    run("run", "--once", config=config(namespace, url, dryRun=True), kubeconfig=lab.kubeconfig)

    assert [(record(url, each).removed_by, record(url, each).removed_by_certain) for each in workloads] == [
        (RemovedBy.KUEUE_GC, True),
        (RemovedBy.KUEUE_GC, False),
        (RemovedBy.OTHER, True),
        (RemovedBy.OTHER, True),
    ]


def test_a_workload_that_history_cannot_take_holds_up_no_other_and_uses_none_of_the_cap(lab, namespace, url):
    ages = {"odd": 3 * DAY, "with-nul": 2 * DAY, "plain": DAY}
    pairs = [finished_job(namespace, name, ago=ago) for name, ago in ages.items()]
    odd, with_nul, _ = (each for _, each in pairs)
    odd["status"]["reclaimablePods"] = [{"name": "main", "count": None}]
    with_nul["metadata"]["ownerReferences"][0] |= {"name": "a\0b", "kind": "c\0d"}
    lab.load(pairs)

    settings = config(namespace, url, pacing={"maxPerSweep": 1})
    result = run("run", "--once", config=settings, kubeconfig=lab.kubeconfig)

    assert result.status == 0, result.stderr
    assert lab.api.names("Workload", namespace) == {each["metadata"]["name"] for each in (odd, with_nul)}
    assert [each["level"] for each in result.logs("workload_not_recorded")] == ["warning"]
    assert [each["uid"] for each in result.logs("delete_deferred")] == [uid_of(odd)]
    assert record(url, with_nul).outcome is RecordOutcome.SUCCEEDED


def test_a_store_that_fails_between_the_recheck_and_the_write_stops_the_delete(lab, namespace, tmp_path):
    url = tmp_path / "history.db"
    with Proxy(lab) as proxy, Daemon(config(namespace, url, schedule="1s"), proxy.kubeconfig) as daemon:

        def break_store(_):
            sql(url, "alter table recordings rename to away")
            daemon.wait_for_log("history_unavailable")

        proxy.on("GET", "/jobs/due$").before(break_store)
        daemon.wait_for_log("sweep_finished")
        lab.load(finished_job(namespace, "due", ago=DAY))
        daemon.wait_for_log("sweep_finished", held_back="history-unavailable")

        assert not proxy.seen("DELETE")
