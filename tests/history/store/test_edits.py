"""`store rename-cluster`, `relabel` and `forget`, on both kinds of store and beside a recorder."""

import itertools
import json
import math
import re
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
from click.testing import CliRunner

from kueue_gc.app.cli import cli
from kueue_gc.config.history import is_postgresql
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.recording.deletes import Effect
from kueue_gc.history.recording.events import DeleteFinished
from kueue_gc.history.store import edits, renaming, steps
from tests.history.recording.process import Process, before_next_save
from tests.history.recording.test_commands import NEVER, config, record
from tests.history.simulated import Simulated
from tests.history.store.test_copy import answers, contents, with_their_keys
from tests.history.store.test_formats import put_saved_store
from tests.history.stores import GPU, at, fill, give_entry, gpus, ledger, make_record, ran, sql
from tests.history.test_commands import LIVES, ask
from tests.history.usage.usage_of import column, give_quota, quota, usage_of
from tests.lab import objects
from tests.lab.product import Daemon, run

RENAME = ("rename-cluster", "prod", "east")
RELABEL = ("relabel", "-n", "vision", "project=cats")
FORGET = ("forget", "-n", "vision")
VICTIM = make_record(
    "speech/victim", ran(0, 1, preemptor_uid="uid-vision-urgent", preempted_by="vision/job-urgent-1f3c2")
)


def change(url, *args):
    return ask(url, "store", *args, "--yes", KUEUE_GC_CLUSTER_NAME="prod")


def labels(url):
    records = json.loads(ask(url, "history", "-o", "json"))["workloads"]
    return {each["uid"].removeprefix("uid-"): each["labels"] for each in records}


@contextmanager
def recorder_on(url, **config):
    with ledger(url) as store:
        yield Process(url, store=store, clusterName="prod", **config)


def test_a_rename_changes_the_name_and_nothing_else_and_can_be_repeated(url):
    put_saved_store(url, 2)
    give_entry(url, "prod", uid="its-uid", keep=math.inf)
    sql(url, "INSERT INTO losses VALUES ('prod', 1, 2)")
    before = answers(url)
    (count,) = sql(url, "SELECT count(*) FROM workloads WHERE cluster = 'prod'")[0]

    assert f"This moves {count} records" in change(url, "rename-cluster", "prod", "prod2")

    assert json.dumps(answers(url)) == json.dumps(before).replace('"prod"', '"prod2"').replace("er prod ", "er prod2 ")
    assert "'prod'" not in repr(contents(url))
    assert sql(url, "SELECT uid, keep FROM clusters WHERE cluster = 'prod2'") == [("its-uid", math.inf)]
    assert "0 records" in change(url, "rename-cluster", "prod", "prod2")


def test_two_clusters_are_joined_only_as_one_that_was_rebuilt_and_the_longer_keep_applies(url, tmp_path):
    fill(url, LIVES, cluster=None)
    give_entry(url, "", uid="first", keep=math.inf)
    give_entry(url, "prod", uid="second", keep=60)
    before = contents(url)

    for command in (("rename-cluster", "-", "prod"), ("copy", str(tmp_path / "copy.db"), "--cluster-name", "prod")):
        with pytest.raises(OperationError, match="`kueue-gc store rename-cluster - prod --rebuilt`"):
            change(url, *command)
    assert contents(url) == before

    change(url, "rename-cluster", "-", "prod", "--rebuilt")
    assert sql(url, "SELECT cluster, uid, keep FROM clusters") == [("prod", "second", math.inf)]


def test_a_name_in_use_gains_no_hours_and_no_quota_from_what_was_left_open(url):
    running, gone = Simulated("running"), Simulated("gone")
    with ledger(url, None) as store:
        unnamed = Process(url, store=store, clusterName="any")
        for each in (running, gone):
            each.admit()
        unnamed.lists(running, gone)
    sql(url, "DELETE FROM recordings")
    fill(url, [], cluster=None, recorded=[(at(0), at(10))])
    fill(url, [make_record("a/new", ran(20, 21), created=20)], recorded=[(at(0), at(0)), (at(20), at(30))])
    give_quota(url, [quota("gpu", 8, cluster=""), quota("deleted", 1, cluster=""), quota("gpu", 16, start=20)])
    sql(url, "INSERT INTO prunings VALUES ('', 2), ('prod', 1)")

    change(url, "rename-cluster", "-", "prod")

    quota_hours = column(usage_of(url, "clusterQueue", until=30), "quota_hours", GPU)
    assert (quota_hours["gpu"], quota_hours["deleted"]) == (10 * 8 + 10 * 16, 10)
    assert column(usage_of(url, "cluster", "namespace"), "hours", GPU) == {("prod", "ml"): 80, ("prod", "a"): 8}
    assert sorted(sql(url, "SELECT * FROM recordings")) == [("prod", at(0), at(10)), ("prod", at(20), at(30))]
    assert sql(url, "SELECT * FROM prunings") == [("prod", 2)]
    with recorder_on(url, now=at(30)) as process:
        process.lists(running)
        assert (process.record(running).outcome, process.record(gone).ended_at) == ("running", at(10))


def test_going_back_to_an_earlier_name_adds_no_hours_to_what_was_left_open_there(url):
    gone = Simulated("gone")
    gone.admit()
    with recorder_on(url) as process:
        process.lists(gone)
    fill(url, [], recorded=[(at(0), at(10))])
    fill(url, [], cluster="typo", recorded=[(at(20), at(30))])

    change(url, "rename-cluster", "typo", "prod")

    with recorder_on(url, now=at(31)) as process:
        process.lists()
        assert process.record(gone).ended_at == at(10)


def test_a_rename_is_refused_while_the_old_name_is_being_recorded(url, monkeypatch):
    started = time.time() - 60
    fill(url, LIVES, recorded=[(started, started + 59)])

    def the_daemon_saves(_=None):
        fill(url, [], recorded=[(started, time.time())])

    monkeypatch.setattr(renaming, "_WATCH_FOR", 0.01)
    while_the_question_waits = renaming.Renaming(url, "prod", "east")
    the_daemon_saves()
    with pytest.raises(OperationError, match="cluster prod is being recorded"):
        while_the_question_waits.apply()
    monkeypatch.setattr(renaming, "time", Mock(wraps=time, sleep=the_daemon_saves))
    monkeypatch.setattr(renaming, "_WATCH_FOR", 5)
    with pytest.raises(OperationError, match="cluster prod is being recorded"):
        renaming.Renaming(url, "prod", "east")
    assert sql(url, "SELECT DISTINCT cluster FROM workloads") == [("prod",)]


def test_relabel_gives_a_label_only_to_this_clusters_records_of_that_namespace(url):
    fill(
        url,
        [*LIVES, make_record("vision/bare"), make_record("vision/wrong", ran(0, 1), labels={"team": "x", "site": "n"})],
    )
    fill(url, [make_record("vision/theirs")], cluster="east")
    before = labels(url)

    said = change(url, "relabel", "-n", "vision", "team=vision")
    assert re.search("(?s)to 1 record of.*stays in 1 record.*leaves alone 1 record", said)
    assert labels(url) == before | {"vision-bare": {"team": "vision"}}

    assert "Relabelled 1 record." in change(url, "relabel", "-n", "vision", "team=vision", "--overwrite")
    assert labels(url) == before | {"vision-bare": {"team": "vision"}, "vision-wrong": {"team": "vision", "site": "n"}}


def test_relabel_moves_only_the_hours_of_its_period(url):
    often = make_record("a/often", *(ran(hour, hour + 1) for hour in range(0, 72, 2)), labels={"team": "x"})
    fill(
        url,
        [often, make_record("a/bare", ran(0, 72, gpus(1))), make_record("a/early", ran(0, 1), labels={"team": "x"})],
    )
    second_day = ("relabel", "-n", "a", "team=y", "--since", "2026-03-03", "--until", "2026-03-04")

    def hours():
        by_team = column(usage_of(url, "label:team"), "hours", GPU)
        in_sql = sql(url, "SELECT labels ->> 'team', sum(amount * (ended_at - started_at)) FROM allocations GROUP BY 1")
        assert {team: seconds / 3600 for team, seconds in in_sql} == by_team
        return by_team

    assert re.search("(?s)to 1 record of.*stays in 1 record", change(url, *second_day))
    assert hours() == {"x": 37 * 8, "y": 24, None: 48}
    assert "Relabelled 1 record." in change(url, *second_day, "--overwrite")
    assert hours() == {"x": 25 * 8, "y": 24 + 12 * 8, None: 48}
    assert labels(url) == {"a-often": {"team": "x"}, "a-bare": {}, "a-early": {"team": "x"}}
    assert "to 0 records" in change(url, *second_day, "--overwrite")


@pytest.mark.parametrize("flag", ["--since", "--until"])
def test_relabel_does_not_make_a_running_job_last_until_a_time_that_was_not_recorded(flag, tmp_path):
    url = str(tmp_path / "history.db")
    fill(url, [make_record("a/runs", ran(0, None)), make_record("b/ended", ran(0, 1))], recorded=[(at(0), at(30))])
    with pytest.raises(ConfigError, match=f"{flag}: .*2026-03-03T06:00:00Z"):
        change(url, "relabel", "-n", "a", "team=y", flag, "2026-03-05")
    change(url, "relabel", "-n", "b", "team=y", flag, "2026-03-05")
    change(url, "relabel", "-n", "a", "team=y", flag, "2026-03-03")
    assert column(usage_of(url, "namespace"), "hours", GPU) == {"a": 30 * 8, "b": 8}


@pytest.mark.parametrize("command", [RELABEL, FORGET], ids=lambda command: command[0])
def test_a_config_without_the_daemons_cluster_name_is_an_error_and_no_success(command, tmp_path):
    fill(path := str(tmp_path / "history.db"), LIVES)
    with pytest.raises(OperationError, match=r"nothing of the unnamed cluster.*It has cluster prod"):
        ask(path, "store", *command, "--yes")


def test_a_forgotten_namespace_leaves_no_trace_of_its_name_or_labels(url):
    fill(url, [make_record("secret/one", ran(1, 2), labels={"team": "secret-team"}), *LIVES])
    change(url, "forget", "-n", "secret")
    assert "secret" not in repr(contents(url))
    assert is_postgresql(url) or b"secret" not in Path(url).read_bytes()


def test_a_save_that_was_under_way_does_not_undo_a_relabel_and_nor_does_a_later_one(url):
    workload = Simulated(labels={"team": "chosen-by-the-job"})
    with recorder_on(url, labels=["team"]) as process:
        process.lists(workload)
        before_next_save(process, lambda: change(url, "relabel", "-n", "ml", "team=vision", "--overwrite"))
        for step in (workload.admit, workload.finish):
            step(after=10)
            process.watches(workload)
            assert process.record(workload).labels == {"team": "vision"}
        assert process.record(workload).outcome == "succeeded"


def test_forget_erases_what_is_gone_and_its_names_and_nothing_else(url):
    by_a_live_one = make_record(
        "speech/other", ran(0, 1, preemptor_uid="uid-vision-live", preempted_by="vision/job-live")
    )
    fill(url, [*LIVES, VICTIM, by_a_live_one, make_record("vision/live")], recorded=[(at(0), at(48))])
    fill(url, [make_record("vision/theirs", ran(0, 1))], cluster="east")
    give_quota(url, [quota("gpu", 8)])
    before = labels(url).keys()

    said = change(url, *FORGET)

    assert re.search("(?s)This erases 2 records.*from 1 record more.*1 live record remains", said)
    assert before - labels(url).keys() == {"vision-train", "vision-urgent"}
    assert "job-urgent" not in repr(contents(url)) + ask(url, "history", "-o", "json")
    assert is_postgresql(url) or b"job-train" not in Path(url).read_bytes()
    assert sql(url, "SELECT preempted_by FROM runs WHERE preempted_by IS NOT NULL") == [("vision/job-live",)]
    assert sql(url, "SELECT count(*) FROM runs") == [(4,)]
    assert sql(url, "SELECT * FROM forgettings") == [("prod", at(5))]
    assert any("forgotten" in each for each in usage_of(url, "clusterQueue").warnings)


def test_a_save_that_was_under_way_does_not_bring_back_a_forgotten_name(url):
    victim, urgent = Simulated(), Simulated("urgent", namespace="vision")
    victim.admit()
    with recorder_on(url) as process:
        process.lists(victim, urgent)
        victim.evict(after=10)
        process.watches(victim)
        process.watches(urgent, deleted=True)
        assert process.record(victim).runs[0].preempted_by == "vision/urgent"
        before_next_save(process, lambda: change(url, *FORGET))
        victim.admit(after=10)
        process.watches(victim)
        assert [each.preempted_by for each in process.record(victim).runs] == [None, None]
        assert process.record(urgent) is None


def test_a_slow_watch_does_not_bring_back_a_forgotten_record(url):
    workload = Simulated()
    with recorder_on(url) as process:
        process.lists(workload)
        process.handler.put(DeleteFinished(workload.uid, "attempt", "expired", Effect.CONFIRMED, at(0), gone=True))
        process.recorder.commit()
        assert "Erased 1 record" in change(url, "forget", "-n", "ml")
        workload.terminate(after=1)
        process.watches(workload)
        process.watches(workload, deleted=True)
        assert (process.record(workload), process.recorder.failure) == (None, None)


def test_run_and_doctor_give_the_command_for_records_under_an_earlier_name(lab, namespace, url):
    running = objects.job(namespace, "running", "running")
    lab.load(running, kept := objects.workload(running))
    old = "old" if is_postgresql(url) else None
    command = f"kueue-gc store rename-cluster {old or '-'} prod"

    def doctor():
        checks = run("doctor", "-o", "json", config=config(namespace, url), kubeconfig=lab.kubeconfig).json["checks"]
        return next(each for each in checks if each["check"] == "history")

    run("run", "--once", config=config(namespace, url, clusterName=old), kubeconfig=lab.kubeconfig)
    if old:
        fill(url, [make_record("a/theirs", ran(0, None))], cluster="east", recorded=[(at(0), at(1))])
    assert (found := doctor())["fix"].endswith(f"move them: {command}")
    assert found["status"] == "warning"

    with Daemon(config(namespace, url, schedule=NEVER), lab.kubeconfig) as daemon:
        daemon.wait_for(lambda: sql(url, "SELECT 1 FROM recordings WHERE cluster = 'prod'"), "it to record")
        with pytest.raises(OperationError, match="cluster prod is being recorded"):
            change(url, "rename-cluster", "prod", "west")
        with patch.object(renaming, "_WATCH_FOR", 0):
            change(url, *command.split()[2:])
        daemon.wait_for(lambda: record(url, kept).outcome == "running", "it to list the moved record again")
        assert [each["fix"] for each in daemon.logs("history_under_another_name")] == [command]
    assert "rename-cluster" not in str(doctor())


@pytest.mark.parametrize("command", [RENAME, RELABEL, FORGET], ids=lambda command: command[0])
def test_a_command_that_is_cut_off_at_any_step_finishes_when_it_is_run_again(command, tmp_path, monkeypatch):
    def scene(name):
        fill(path := str(tmp_path / name), [*LIVES, VICTIM], recorded=[(at(0), at(48))])
        return path

    def result(path):
        numbered_by_step = dict.fromkeys(("store_identity", "stretch_keys", "stretches", "waits"))
        return contents(path) | numbered_by_step, with_their_keys(path)

    change(uninterrupted := scene("whole.db"), *command)
    monkeypatch.setattr(edits, "STEP", 1)
    for cut_at in itertools.count(1):
        path, pauses = scene(f"{cut_at}.db"), itertools.count(1)

        def pause(_, pauses=pauses, cut_at=cut_at):
            if next(pauses) == cut_at:
                raise OperationError("cut off")

        with patch.object(steps, "time", Mock(sleep=pause)):
            try:
                change(path, *command)
                break
            except OperationError:
                pass
        change(path, *command)
        assert result(path) == result(uninterrupted)
    assert cut_at > 1


@pytest.mark.parametrize("command", [RENAME, RELABEL, FORGET], ids=lambda command: command[0])
def test_nothing_is_changed_or_migrated_without_a_yes_or_under_an_older_daemon(command, url):
    put_saved_store(url, 1)
    sql(url, f"INSERT INTO recordings VALUES ('older', {time.time() - 99}, {time.time() + 99})")
    before, env = (
        contents(url),
        {"KUEUE_GC_HISTORY__URL": url, "KUEUE_GC_CLUSTER_NAME": "prod", "KUEUE_GC_CONFIG": None},
    )

    for answer in ("", "n\n", "\n"):
        result = CliRunner().invoke(cli, ["store", *command], input=answer, env=env)
        if is_postgresql(url):  # Its older format cannot even be counted.
            assert "upgrade the daemon first" in str(result.exception)
        else:
            assert "first migrates" in result.stdout
            assert "nothing was changed" in str(result.exception)
    with pytest.raises(OperationError, match=r"upgrade th\w+ daemon first"):
        change(url, *command)
    assert contents(url) == before


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (("forget",), "exactly one namespace"),
        (("forget", "-n", "vis*"), "exactly one namespace"),
        (("forget", "-n", "a", "-n", "b"), "exactly one namespace"),
        (("forget", "-n", ""), "--namespace"),
        (("relabel", "team=a"), "exactly one namespace"),
        (("relabel", "-n", "a", "team"), "is not a label"),
        (("relabel", "-n", "a", "team=a b"), "is not a label"),
        (("relabel", "-n", "a", "team=a", "--since", ""), "--since"),
        (("relabel", "-n", "a", "team=a", "--since", "2026-04", "--until", "2026-03"), "must be earlier"),
        (("prune", "-n", "a"), "every namespace"),
        (("adopt", "-n", "a"), "every namespace"),
        (("rename-cluster", "prod", ""), "NEW: is empty"),
        (("rename-cluster", "a", "a"), "the same name"),
        (("rename-cluster", "a", "b", "-n", "vision"), "every namespace"),
        (("copy", "x.db", "-n", "vision"), "every namespace"),
        (("copy", "x.db", "--cluster-name", ""), "is empty"),
    ],
)
def test_bad_input_is_refused(args, error, tmp_path):
    with pytest.raises(ConfigError, match=error):
        change(str(tmp_path / "history.db"), *args)
    assert list(tmp_path.iterdir()) == []
