"""`history` and `usage`, on both stores and with no cluster."""

import csv
import io
import json
import re
import time
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from kueue_gc.app.cli import cli
from kueue_gc.core.durations import parse_time
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.output import steps
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.records import apply
from kueue_gc.history.records.record import Amount, Period, RecordOutcome, RemovedBy, Shrink
from kueue_gc.history.store.reader import read_newest
from tests.history.simulated import Simulated, decode
from tests.history.stores import GIB, GPU, at, connect, fill, gpus, make_record, ran, sql
from tests.history.usage.usage_of import give_quota, quota
from tests.lab.product import run

FORMULA = "=cmd|' /C calc'!A0\x1b[2J"
GRANT = (*gpus(8), Amount("memory", "a100", 256 * GIB))
LIVES = [
    make_record(
        "vision/train",
        ran(1, 3, GRANT, ended_by="Preempted", preemptor_uid="uid-vision-urgent"),
        ran(4, 5, gpus(4, "h100"), shrinks=(Shrink(at(4.5), gpus(2, "h100")),)),
        labels={"team": "vision"}, evictions={"Preempted": 1}, requests={GPU: 8}, message="Reached the count",
    ),
    make_record("vision/urgent", ran(3, 4), created=2.9, labels={"team": "vision"}),
    make_record("speech/broke", ran(30, 31, gpus(1), cluster_queue="spot", estimated=True), created=30,
         outcome=RecordOutcome.FAILED, message=FORMULA, labels={"team": FORMULA}, removed_by=RemovedBy.OTHER),
    make_record("speech/waits", created=40, local_queue="night"),
]  # fmt: skip
MARCH = ("--since", "2026-03-02", "--until", "2026-03-04")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def store(request, tmp_path_factory):
    sqlite = request.param == "sqlite"
    url = (
        str(tmp_path_factory.mktemp("store") / "a b?#%.db")
        if sqlite
        else request.getfixturevalue("postgres").database()
    )
    fill(url, LIVES, recorded=[(at(0), at(48))])
    return url


def ask(url, *args, **env):
    """In this process, which is quicker. What `main` would turn into a line is raised."""
    env = {"KUEUE_GC_HISTORY__URL": url, "KUEUE_GC_CONFIG": None, **env}
    with patch("kueue_gc.app.history_source.gc"):  # which would outlast the test
        result = CliRunner().invoke(cli, args, env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_timeline_tells_the_whole_story(store):
    assert lines(ask(store, "history", "vision/train")) == [
        "vision/job-train-1f3c2 (Job/train): succeeded",
        "It waited 2h and ran 3h, in 2 runs. Evictions: 1 Preempted.",
        "cluster prod, team=vision",
        "",
        "TIME (UTC) EVENT DETAIL",
        "2026-03-02 00:00:00 created in LocalQueue main, asking for 8 nvidia.com/gpu",
        "2026-03-02 01:00:00 admitted after waiting 1h, to gpu: 8 nvidia.com/gpu, 256Gi memory on a100",
        "2026-03-02 03:00:00 preempted after running 2h, by vision/job-urgent-1f3c2",
        "2026-03-02 04:00:00 admitted after waiting 1h, to gpu: 4 nvidia.com/gpu on h100",
        "2026-03-02 04:30:00 shrank to 2 nvidia.com/gpu on h100",
        "2026-03-02 05:00:00 succeeded after running 1h: Reached the count",
        "2026-03-02 06:00:00 deleted by kueue-gc: expired",
    ]
    assert lines(ask(store, "history", "waits", "-n", "speech"))[-1] == "2026-03-04 00:00:00 waiting for 8h so far"


@pytest.mark.parametrize(
    ("one", "story"),
    [
        (make_record("a/b", ran(1, None)), ["admitted", "running for 9h so far"]),
        (
            make_record("a/b", ran(1, 2, ended_by=None, estimated=True),
                 outcome=RecordOutcome.WAITING, ended_at=None, removed_at=None),
            ["admitted", "stopped after running about 1h: nobody saw why", "waiting for 8h so far"],
        ),
        (
            make_record("a/b", ran(1, 2, ended_by="PodsReadyTimeout"),
                 outcome=RecordOutcome.CANCELLED, ended_at=at(5), removed_by=RemovedBy.OTHER),
            ["admitted", "evicted after running 1h: PodsReadyTimeout", "cancelled after waiting 3h", "deleted not by"],
        ),
        (
            make_record("a/b", ran(1, 2, unseen=True, estimated=True), ran(2, 4, ended_by=None, estimated=True),
                 outcome=RecordOutcome.UNKNOWN),
            ["ran unseen for 1h by Kueue's count", "admitted to gpu", "last seen how it ended is not known", "deleted"],
        ),
    ],
)  # fmt: skip
def test_a_timeline_says_what_is_not_known(one, story):
    told = [f"{step.what} {step.detail}" for step in steps(one, at(10))][1:]
    assert [line[: len(start)] for line, start in zip(told, story, strict=True)] == story


def test_explain_turns_to_this_clusters_history_for_a_workload_that_is_gone(store, lab):
    def explain(*args, cluster="prod"):
        config = {"clusterName": cluster, "history": {"url": store}}
        return run("explain", "vision/train", *args, config=config, kubeconfig=lab.kubeconfig)

    record = explain("-o", "json").json
    assert (record["gone"], record["removed_by"], record["reason"]) == (True, "kueue-gc", "expired")
    assert lines(explain().stdout)[-1] == "2026-03-02 06:00:00 deleted by kueue-gc: expired"
    elsewhere = explain(cluster="other")
    assert (elsewhere.status, "there is no Workload vision/train" in elsewhere.stderr) == (1, True)


def test_a_reader_that_waits_for_a_pager_lets_sqlite_empty_its_log(tmp_path):
    fill(url := str(tmp_path / "history.db"), saved := [make_record(f"a/n{n}", created=n // 7) for n in range(300)])
    records = read_newest(lambda: url, RecordQuery(), at(99))
    first = next(records)
    fill(url, [make_record("a/meanwhile", created=98)])
    assert sql(url, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
    assert [each.record for each in (first, *records)] == saved[::-1]


def test_a_uid_gives_one_record(store):
    assert lines(ask(store, "history", "--uid", "uid-vision-urgent"))[0].startswith("vision/job-urgent-1f3c2 (Job/")
    with pytest.raises(OperationError, match="no record of the UID uid-vision"):
        ask(store, "history", "--uid", "uid-vision")
    with pytest.raises(ConfigError, match="--uid"):
        ask(store, "history", "--uid", "")


@pytest.mark.parametrize("recorded", [[(at(0), at(2))], []], ids=["a daemon", "only single sweeps with -n"])
def test_an_open_record_of_a_cluster_that_nobody_records_any_more_is_unknown(url, recorded):
    running = apply.with_version(None, decode(Simulated().admit(10).object), at(1), seen_live=True)
    fill(url, [running], recorded=recorded)

    def outcomes(*flags):
        return [each["outcome"] for each in json.loads(ask(url, "history", "-o", "json", *flags))["workloads"]]

    assert (outcomes("--outcome", "unknown"), outcomes("--outcome", "running")) == (["unknown"], [])
    fill(url, [], recorded=[(at(3), time.time())])
    assert (outcomes("--outcome", "unknown"), outcomes("--outcome", "running")) == ([], ["running"])


def test_a_record_in_json_has_the_published_fields(store):
    document = json.loads(ask(store, "history", "vision/job-train-1f3c2", "-o", "json"))
    (record,) = document["workloads"]
    expected = {
        "cluster": "prod", "namespace": "vision", "name": "job-train-1f3c2", "uid": "uid-vision-train",
        "owner": "Job/train", "local_queue": "main", "labels": {"team": "vision"}, "created_at": "2026-03-02T00:00:00Z",
        "ended_at": "2026-03-02T05:00:00Z", "outcome": "succeeded", "message": "Reached the count",
        "wait_seconds": 7200, "run_seconds": 10800, "evictions": {"Preempted": 1},
        "removed_at": "2026-03-02T06:00:00Z", "removed_by": "kueue-gc", "reason": "expired",
    }  # fmt: skip
    first = {
        "admitted_at": "2026-03-02T01:00:00Z", "ended_at": "2026-03-02T03:00:00Z", "ended_by": "Preempted",
        "preempted_by": "vision/job-urgent-1f3c2", "cluster_queue": "gpu", "estimated": False,
        "usage": [{"resource": GPU, "flavor": "a100", "amount": 8},
                  {"resource": "memory", "flavor": "a100", "amount": 256 * GIB}],
    }  # fmt: skip
    assert document["schema"] == 1
    assert {key: record[key] for key in expected} == expected
    assert {key: record["runs"][0][key] for key in first} == first


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", "waits broke urgent train"),
        ("--limit 1 -n vis*", "urgent"),
        ("-n speech -n other", "waits broke"),
        ("--queue night,spot", "waits broke"),
        ("--outcome failed --outcome waiting", "waits broke"),
        ("-l team=vision", "urgent train"),
        ("-l !team", "waits"),
        ("--since 2026-03-02T04:30:00Z --until 2026-03-03", "train"),
        ("--since 1s", "waits"),
        ("--cluster prod --limit 1", "waits"),
        ("--cluster lab,prod --limit 1", "waits"),
        ("--cluster '--", ""),
    ],
)
def test_the_list_is_newest_first_and_filtered(store, flags, names):
    listed = json.loads(ask(store, "history", "-o", "json", *flags.split()))["workloads"]
    assert [each["owner"].removeprefix("Job/") for each in listed] == names.split()


def test_the_list_as_a_table_marks_what_is_estimated(store):
    assert lines(ask(store, "history", "-n", "speech"))[1:] == [
        "speech/job-waits-1f3c2 night 2026-03-03 16:00:00 waiting 8h - -",
        "speech/job-broke-1f3c2 main 2026-03-03 06:00:00 failed 0s ~1h 1 nvidia.com/gpu on a100",
    ]


@pytest.mark.parametrize("job", ["speech/train", "vision/%", "vision/' OR ''='"])
def test_a_job_without_a_record_is_an_error(store, job):
    with pytest.raises(OperationError, match="history has no record of"):
        ask(store, "history", job)


def test_usage_in_json_has_the_published_fields(store):
    unknown = ("check_retries", "unready_hours", "reserved_hours", "quota_hours", "borrowed_hours", "unused_hours")
    nulls = dict.fromkeys(unknown)
    assert json.loads(ask(store, "usage", *MARCH, "--by", "namespace,flavor", "-l", "team=vision", "-o", "json")) == {
        "schema": 1, "since": "2026-03-02T00:00:00Z", "until": "2026-03-04T00:00:00Z", "by": ["namespace", "flavor"],
        "unrecorded_seconds": 0, "warnings": [],
        "rows": [
            {"key": {"namespace": "vision", "flavor": "a100"}, "hours": {GPU: 24, "memory": 512}, "estimated_hours": {},
             "workloads": 2, "evictions": 1, "wait_p50_seconds": 360, "wait_p95_seconds": 3600,
             "not_started": 0, "longest_wait_seconds": 3600,
             "evicted_hours": {GPU: 16, "memory": 512}, **nulls},
            {"key": {"namespace": "vision", "flavor": "h100"}, "hours": {GPU: 3}, "estimated_hours": {},
             "workloads": 1, "evictions": 0, "wait_p50_seconds": 3600, "wait_p95_seconds": 3600,
             "not_started": 0, "longest_wait_seconds": 3600,
             "evicted_hours": {}, **nulls},
        ],
    }  # fmt: skip


def test_usage_as_a_table_has_a_total_and_says_what_is_estimated_or_missing(store):
    assert lines(ask(store, "usage", *MARCH, KUEUE_GC_TIME_ZONE="Europe/Berlin")) == [
        "Hours of admitted quota, 2026-03-02 00:00 to 2026-03-04 00:00 (Europe/Berlin)",
        "",
        "NAMESPACE nvidia.com/gpu memory (GiB) WORKLOADS EVICTIONS WAIT P50 WAIT P95 LONGEST NOT STARTED",
        "speech ~1.00 - 1 0 0s 0s 7h 1",
        "vision 27.0 512 2 1 1h 1h 1h 0",
        "total ~28.0 512 3 1 6m 1h 7h 1",
        "",
        "~ is partly estimated: 3.6% of the nvidia.com/gpu hours.",
        "Warning: Nobody was recording cluster prod from 2026-03-01T23:00:00Z to 2026-03-02T00:00:00Z.",
    ]


def test_the_breakdown_is_by_cluster_queue_unless_told_and_says_what_it_does_not_show(tmp_path):
    starting = {"reserved_at": at(0.5), "unready": (Period(at(1), at(1.5)),)}
    runs = ran(1, 3, ended_by="Preempted", **starting), ran(4, 5, gpus(2), reserved_at=at(4), unready=())
    fill(
        url := str(tmp_path / "history.db"),
        [make_record("a/b", *runs), make_record("a/waits")],
        recorded=[(at(0), at(48))],
    )
    give_quota(url, [quota("gpu", 4), quota("idle", 2)])
    assert lines(ask(url, "usage", "--breakdown", "--since", "2026-03-02", "--until", "2026-03-03")) == [
        "Hours of nvidia.com/gpu, 2026-03-02 (UTC)",
        "",
        "CLUSTERQUEUE HELD EVICTED UNREADY RESERVED QUOTA BORROWED UNUSED",
        "gpu 18.0 16.0 4.00 4.00 96.0 8.00 86.0",
        "idle 0 0 0 0 48.0 0 48.0",
        "total 18.0 16.0 4.00 4.00 144 8.00 134",
        "",
        "Evicted and unready hours are parts of those held. An evicted job may have kept its work in checkpoints.",
        "Over recorded time, held - borrowed + unused = quota. Unused quota may have been lent.",
    ]
    assert lines(ask(url, "usage", *MARCH, "--breakdown", "-n", "a"))[2:4] == [
        "NAMESPACE HELD EVICTED UNREADY RESERVED",
        "a 18.0 16.0 4.00 4.00",
    ]
    with pytest.raises(ConfigError, match=f"nothing used 'tpu' in this period; try {GPU}"):
        ask(url, "usage", *MARCH, "--breakdown", "--resource", "tpu")


def test_csv_keeps_the_released_columns_first_and_gives_the_period_and_what_was_not_recorded(tmp_path):
    fill(url := str(tmp_path / "history.db"), [make_record("a/b", ran(0, 1))], recorded=[(at(0), at(47))])
    give_quota(url, [quota("gpu", 4), quota("gpu", 2, resource="cpu")])
    (row,) = csv.DictReader(io.StringIO(ask(url, "usage", *MARCH, "--by", "clusterQueue", "-o", "csv")))
    assert list(row.items())[:12] == [
        ("clusterQueue", "gpu"), (f"hours:{GPU}", "8.0"), (f"estimated_hours:{GPU}", "0"), ("workloads", "1"),
        ("evictions", "0"), ("wait_p50_seconds", "0"), ("wait_p95_seconds", "0"), ("since", "2026-03-02T00:00:00Z"),
        ("until", "2026-03-04T00:00:00Z"), ("unrecorded_seconds", "3600"), ("check_retries", ""),
        (f"evicted_hours:{GPU}", "0"),
    ]  # fmt: skip
    assert (row[f"unready_hours:{GPU}"], row[f"borrowed_hours:{GPU}"], row["unused_hours:cpu"]) == ("", "4.0", "94.0")


def test_a_month_names_the_period_in_the_time_zone_and_a_resource_narrows_the_csv(store):
    args = ("usage", "--month", "2026-03", "--resource", "memory", "-o", "csv")
    rows = list(csv.DictReader(io.StringIO(ask(store, *args, KUEUE_GC_TIME_ZONE="Europe/Berlin"))))
    assert {(row["since"], row["until"]) for row in rows} == {("2026-02-28T23:00:00Z", "2026-03-31T22:00:00Z")}
    assert {title.partition(":")[2] for title in rows[0]} == {"", "memory"}
    assert {row["namespace"]: float(row["hours:memory"]) for row in rows} == {"speech": 0, "vision": 512}
    assert list(rows[0])[-2:] == ["not_started", "longest_wait_seconds"]
    assert json.loads(ask(store, "usage", "--month", "2025-12", "-o", "json"))["until"] == "2026-01-01T00:00:00Z"
    assert GPU not in ask(store, "usage", "--month", "2026-03", "--resource", "memory")


def test_a_long_table_is_laid_out_as_a_short_one_is(store):
    args = ("usage", *MARCH, "--by", "label:team,flavor")
    with patch("kueue_gc.history.usage.output._MOST_FOLDED_ROWS", 1):
        long = ask(store, *args)
    assert long == ask(store, *args)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("2026-03", "2026-02-28T23:00:00Z"),
        ("2026-07-10 14:30", "2026-07-10T12:30:00Z"),
        ("2026-03-10T14:30:15", "2026-03-10T13:30:15Z"),
        ("2026-03-10T14:30:00-05:00", "2026-03-10T19:30:00Z"),
        ("9999-12-31T23:59:59-12:00", "2200-01-01T00:00:00Z"),
        ("9999-12", "2200-01-01T00:00:00Z"),
    ],
)
def test_a_month_or_a_time_of_day_is_read_in_the_time_zone(store, given, meant):
    usage = ask(store, "usage", "--until", given, "-o", "json", KUEUE_GC_TIME_ZONE="Europe/Berlin")
    assert json.loads(usage)["until"] == meant


def test_a_record_with_a_time_in_the_year_9999_can_be_shown(tmp_path):
    last = (parse_time("9999-12-31T23:59:59Z") - at(0)) / 3600
    fill(
        url := str(tmp_path / "history.db"),
        [make_record("a/ends", ran(0, last)), make_record("a/starts", created=last)],
    )
    for args in (["history"], ["history", "a/ends"], ["history", "a/starts"], ["history", "-o", "csv"]):
        assert "9999-12-31" in ask(url, *args, KUEUE_GC_TIME_ZONE="Pacific/Kiritimati")
    assert "2026-03-03 192 1" in " ".join(lines(ask(url, "usage", *MARCH, "--by", "day")))
    assert "<em>384</em> GPU-hours" in ask(url, "usage", *MARCH, "-o", "html")


def test_the_total_counts_a_workload_once_that_is_in_several_rows(store):
    assert "total ~28.0 512 3 1 6m 1h 8h 1" in lines(ask(store, "usage", *MARCH, "--by", "flavor"))


def test_the_period_is_the_thirty_days_before_its_end_unless_given(store):
    usage = json.loads(ask(store, "usage", "--until", "2026-04-02", "--by", "clusterQueue", "-o", "json"))
    assert (usage["since"], [row["key"] for row in usage["rows"]]) == (
        "2026-03-03T00:00:00Z",
        [{"clusterQueue": "spot"}, {"clusterQueue": None}],
    )


def test_text_is_no_formula_in_a_spreadsheet_and_steers_no_terminal(store):
    def rows(*args):
        return list(csv.DictReader(io.StringIO(ask(store, *args, "-o", "csv"))))

    safe = "'=cmd|' /C calc'!A0\\x1b[2J"
    assert rows("history", "speech/broke")[0]["message"] == safe
    usage = rows("usage", *MARCH, "--by", "label:team")[0]
    assert (usage["label:team"], usage[f"hours:{GPU}"], usage[f"estimated_hours:{GPU}"]) == (safe, "1.0", "1.0")
    assert "\x1b" not in ask(store, "history", "speech/broke") + ask(store, "usage", *MARCH, "--by", "label:team")


def test_the_installed_command_reads_while_a_write_is_under_way(store):
    with connect(store) as writer:
        writer.execute("BEGIN")
        writer.execute("UPDATE workloads SET outcome = 'unknown'")
        result = run("history", "vision/train", "-o", "json", config={"history": {"url": store}})
        writer.execute("ROLLBACK")
    assert (result.json["workloads"][0]["outcome"], result.stderr) == ("succeeded", "")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["history"], "history is off; set history.url"),
        (["history", "a/b/c"], "write NAMESPACE/NAME"),
        (["history", ""], "write NAMESPACE/NAME"),
        (["history", "--outcome", "won"], "--outcome: must be waiting, "),
        (["history", "--queue", ""], "--queue: has a value that is empty"),
        (["history", "-l", "a=b=c"], "is not a selector term"),
        (["usage", "--since", "yesterday"], "write it like 2026-01-05T10:00:00Z, 2026-01-05 or 7d"),
        (["usage", "--since", "2026-02-30"], "write it like"),
        (["usage", "--since", "1d", "--until", "2d"], "--since: must be earlier than --until"),
        (["usage", "--month", "2026-13"], "write it like 2026-12"),
        (["usage", "--month", ""], "write it like 2026-12"),
        (["usage", "--month", "2026-03", "--since", "7d"], "leave out --since and --until"),
        (["usage", "--resource", ""], "--resource: is empty"),
        (["usage", "--by", "team"], "or label:<key>, such as label:team"),
    ],
)
def test_bad_input_is_refused_with_the_remedy(args, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        ask(None, *args)


def test_the_name_of_a_resource_stays_text_in_a_tables_header(tmp_path):
    url = str(tmp_path / "history.db")
    fill(url, [make_record("a/b", ran(0, 1, (Amount("example.com/\x1b[2J", None, 1),)))])
    assert "example.com/\\x1b[2J" in ask(url, "usage", *MARCH)
