"""`report` and `explain` on dumps: filters, CSV, comparisons, and text that must stay text."""

import csv
import io
from pathlib import Path

import pytest
import yaml

from tests.lab.product import run
from tests.report.dumps import FORMULA

CAPTURE = Path(__file__).parents[1] / "data" / "cluster.json"
TWO_DAYS_ON = "2026-12-27T09:00:00Z"


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def other(tmp_path):
    """Against `config`: deletes the three in lab that were not due, and spares all of ci."""
    path = tmp_path / "other.yaml"
    path.write_text(yaml.safe_dump({"retention": {"afterFinished": "3d"}, "scope": {"excludeNamespaces": ["ci"]}}))
    return path


def test_the_captured_cluster_gives_its_plan_from_stdin_without_the_kubernetes_client():
    args = ("report", "--from-file", "-", "--at", TWO_DAYS_ON, "-o", "json")
    result = run(*args, stdin=CAPTURE.read_text(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    reasons = {each["name"]: each["reason"] for each in result.json["workloads"]}
    assert {name: reason for name, reason in reasons.items() if reason != "active"} == {
        **dict.fromkeys(("job-succeeded-b256b", "job-failed-758fa", "pod-solo-9f812", "group"), "expired"),
        "job-orphaned-fc885": "orphaned",
        "job-elastic-e0ac4": "owner-running",
        "partial": "group-could-requeue",
        "job-deactivated-4c149": "deactivated",
    }
    assert (result.status, len(reasons), result.json["warnings"], result.json["filter"]) == (0, 15, [], None)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "kueue_gc.cluster.dump.inventory" in imported
    assert not imported & {"kubernetes", "jinja2", "apscheduler", "prometheus_client"}


def test_explain_reads_a_dump_and_says_when_the_workload_is_not_in_it():
    result = run("explain", "team-a/job-elastic-e0ac4", "--from-file", CAPTURE, "-o", "json")
    assert (result.json["reason"], result.json["evidence"]["owners"][0]["state"]) == ("owner-running", "running")
    result = run("explain", "team-a/succeeded", "--from-file", CAPTURE)
    assert (result.status, result.stdout.split()[0]) == (0, "team-a/job-succeeded-b256b")
    result = run("explain", "team-a/typo", "--from-file", CAPTURE)
    assert result.status == 1
    assert "there is no Workload team-a/typo in the dump" in result.stderr


def test_a_cut_dump_gives_no_plan_but_the_command_to_save_another():
    result = run("report", "--from-file", "-", stdin=CAPTURE.read_text()[:100_000])
    problem, fix = result.stderr.splitlines()
    assert (result.status, result.stdout) == (2, "")
    assert "standard input is cut short" in problem
    assert "kubectl get workloads,jobs,pods,namespaces -A -o json" in fix


def test_csv_has_the_rows_of_the_json(dump, config):
    args = ("report", "--from-file", dump, "--at", "2100-01-01T00:00:00Z", "-o")
    rows, entries = rows_of(run(*args, "csv", config=config)), run(*args, "json", config=config).json["workloads"]
    assert len(rows) == 126
    assert rows == [{key: str(value or "") for key, value in each.items() if key != "outcome"} for each in entries]


@pytest.mark.parametrize(
    ("flags", "by_reason"),
    [
        ("--action keep", {"not-due": 3, "active": 1}),
        ("--reason orphaned,active --reason NOT-DUE", {"orphaned": 1, "active": 1, "not-due": 3}),
        ("--rule none --action delete", {"expired": 1, "orphaned": 1}),
        ("--rule ray", {}),
    ],
)
def test_a_filter_narrows_the_rows_and_the_summary_alike(dump, config, flags, by_reason):
    report = run("report", "--from-file", dump, "-o", "json", *flags.split(), config=config).json
    assert report["summary"]["by_reason"] == by_reason
    assert report["summary"]["examined"] == len(report["workloads"]) == sum(by_reason.values())
    assert report["filter"]["in_scope"] == 126


def test_the_table_and_the_csv_are_filtered_too(dump, config):
    table = run("report", "--from-file", dump, "--reason", "active", config=config).stdout
    assert table.startswith("0 of 1 matching Workloads")
    assert "only those whose reason is active, which is 1 of the 126 Workloads in scope" in table
    assert "lab/job-running-" in table
    rows = rows_of(run("report", "--from-file", dump, "--rule", "ci", "-o", "csv", config=config))
    assert [row["rule"] for row in rows] == ["ci"] * 120


@pytest.mark.parametrize(
    ("flag", "typo", "words"),
    [("--reason", "orphan", ("Did you mean orphaned?", "keep-last")), ("--rule", "nightly", ("ci, ray, none",))],
)
def test_a_misspelt_filter_is_refused_with_the_choices_before_any_cluster_is_sought(config, flag, typo, words):
    result = run("report", flag, typo, config=config)
    assert (result.status, result.stdout) == (2, "")
    assert all(word in result.stderr for word in words)


def test_compare_reads_stdin_once_for_both_configs(dump, config, other):
    report = run("report", "--from-file", "-", "--compare", other, "-o", "json", config=config, stdin=dump.read_text())
    summary, entries = report.json["summary"], report.json["workloads"]
    assert (summary["newly_deleted"], summary["newly_spared"]) == (3, 120)
    assert (summary["before"]["delete"], summary["after"]["delete"]) == (122, 5)
    assert summary["newly_deleted_bytes"] == sum(each["bytes"] for each in entries[:3])
    first, last = entries[0], entries[-1]
    assert (first["change"], first["before"]["reason"], first["after"]["reason"]) == (
        "newly-deleted",
        "not-due",
        "expired",
    )
    assert (last["change"], last["before"]["rule"], last["after"]) == ("newly-spared", "ci", None)


def test_compare_gives_a_table_and_a_filtered_csv(dump, config, other):
    table = run("report", "--from-file", dump, "--compare", other, config=config).stdout
    assert "other.yaml would newly delete 3 (" in table.splitlines()[0]
    assert ["newly-spared", "expired", "out-of-scope", "120"] in [line.split() for line in table.splitlines()]
    result = run("report", "--from-file", dump, "--compare", other, "--action", "delete", "-o", "csv", config=config)
    assert [(row["before_reason"], row["after_reason"]) for row in rows_of(result)] == [("not-due", "expired")] * 3


def test_compare_warns_of_a_variable_that_hides_the_difference(dump, config, other):
    env = {"KUEUE_GC_RETENTION__AFTER_FINISHED": "7d"}
    report = run("report", "--from-file", dump, "--compare", other, "-o", "json", config=config, env=env).json
    assert report["summary"]["newly_deleted"] == 0
    assert report["warnings"] == [
        "KUEUE_GC_RETENTION__AFTER_FINISHED is set, and overrides retention.afterFinished in both configs"
    ]


def test_compare_refuses_a_missing_other_config(dump, tmp_path):
    result = run("report", "--from-file", dump, "--compare", tmp_path / "nowhere.yaml")
    assert (result.status, result.stdout) == (2, "")
    assert "nowhere.yaml" in result.stderr


def test_an_empty_config_variable_is_refused_rather_than_taken_for_the_defaults(dump):
    result = run("report", "--from-file", dump, env={"KUEUE_GC_CONFIG": ""})
    assert result.status == 2
    assert "KUEUE_GC_CONFIG: is empty" in result.stderr


def test_markup_and_escape_codes_stay_text_in_the_table(hostile_dump):
    table = run("report", "--from-file", hostile_dump, "--all").stdout
    assert "\x1b" not in table
    assert "\u202e" not in table
    spelt = r"[bold red]x[/]{{7*7}}\x1b[31m\u202e"
    assert sum(spelt in line for line in table.splitlines()) == 4  # a warning, a namespace, a name and a detail
    assert "<b>[red]" in table


def test_no_csv_cell_starts_a_formula_even_where_semicolons_divide_cells(hostile_dump):
    result = run("report", "--from-file", hostile_dump, "-o", "csv")
    assert "'" + FORMULA.replace(";", ";'") in [row["name"] for row in rows_of(result)]
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(result.stdout), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert "\x1b" not in result.stdout + result.stderr
    assert "warning: the dump has no Namespace" in result.stderr
