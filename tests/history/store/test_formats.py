"""Every release opens the stores of every earlier format whole. tests/tools/store_fixtures.py saves them."""

import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest

from kueue_gc.config.history import is_postgresql
from kueue_gc.history.store.tables import FORMAT
from tests.history.stores import GPU, as_much_as, ledger, make_record, ran, sql
from tests.history.test_commands import ask

ROOT = Path(__file__).parents[3]
STORES = ROOT / "tests" / "data" / "stores"
USAGE = ("usage", "--since", "2026-03-01", "--until", "2026-12-26", "--by", "cluster,namespace,flavor", "-o", "json")
BREAKDOWN = (*USAGE[:5], "--by", "cluster,clusterQueue,flavor", "-o", "json")
BY_TEAM = (*USAGE[:5], "--by", "cluster,label:team", "-o", "json")
# The figures that were saved with format 2 took unrecorded time for idle. Of this period, 72 hours were recorded.
RECORDED_QUOTA = {
    ("prod", "gpu", "a100"): {"quota_hours": {GPU: 8 * 3 + 16 * 69}, "unused_hours": {GPU: 8 * 3 + 16 * 69 - 34}},
    ("prod", "idle", "h100"): {"quota_hours": {GPU: 4 * 72}, "unused_hours": {GPU: 4 * 72}},
}


def entries(url):
    rows = sql(url, "SELECT cluster, uid, keep, daemon_seen_at, label_keys FROM clusters")
    return {cluster: list(map(str, rest)) for cluster, *rest in rows}


def put_saved_store(url, number):
    folder = STORES / f"format-{number}"
    if is_postgresql(url):
        sql(url, (folder / "postgresql.sql").read_text(encoding="utf-8"))
    else:
        shutil.copyfile(folder / "sqlite.db", url)
    return folder


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def expected(request, url):
    """Puts the saved store at `url`, lets a writer migrate it, and gives what was in it when it was saved."""
    folder = put_saved_store(url, request.param)
    with ledger(url) as store:
        store.recorded_until()
    return json.loads((folder / "expected.json").read_text())


def assert_same_figures(then, now):
    """A row may have been added for Workloads that never started."""
    rows = {str(row["key"]): row for row in now["rows"]}
    for before in then["rows"]:
        row = rows.pop(str(before["key"]))
        for name in before.keys() - {"key"}:
            assert row[name] == (before[name] and pytest.approx(before[name], rel=1e-8)), (before["key"], name)
    assert all(row["not_started"] and not (row["hours"] or row["workloads"]) for row in rows.values())
    rest = {name: value for name, value in then.items() if name not in ("rows", "warnings")}
    assert as_much_as(rest, now) == rest


def times_in(warnings):
    return sorted(re.findall(r"\S+T\S+Z", " ".join(warnings)))


def test_a_saved_store_gives_the_same_records_and_figures_and_takes_new_ones(url, expected):
    for cluster, saved in expected["lives"].items():
        with ledger(url, cluster) as store:
            loaded = store.load([each["uid"] for each in saved])
        assert as_much_as(saved, json.loads(msgspec.json.encode([loaded[each["uid"]] for each in saved]))) == saved

    def by_uid(document):
        return {each["uid"]: each for each in document["workloads"]}

    records = by_uid(expected["history"])
    assert as_much_as(records, by_uid(json.loads(ask(url, "history", "-o", "json")))) == records
    usage = json.loads(ask(url, *USAGE))
    assert_same_figures(expected["usage"], usage)
    assert times_in(usage["warnings"]) == times_in(expected["usage"]["warnings"])
    if by_team := expected.get("by_team"):
        assert_same_figures(by_team, json.loads(ask(url, *BY_TEAM)))
    if breakdown := expected.get("breakdown"):
        for row in breakdown["rows"]:
            row |= RECORDED_QUOTA.get(tuple(row["key"].values()), {}) if "clusters" not in expected else {}
        assert_same_figures(breakdown, json.loads(ask(url, *BREAKDOWN)))
    assert entries(url) == expected.get("clusters", {})

    new = make_record("a/new", ran(0, 1))
    with ledger(url) as store:
        store.save([new])
        assert store.load([new.uid]) == {new.uid: new}
    assert sql(url, "SELECT count(*) FROM workloads") == [(len(records) + 1,)]


def test_the_columns_and_the_query_in_the_manual_work_on_it(url, expected):
    manual = (ROOT / "docs" / "store.md").read_text().split("## The tables")[1]
    tables = re.findall(r"(?m)^\| `(\w+)`.*\| (`.*) \|$", manual)
    assert len(tables) == 5
    has_quota = "breakdown" in expected  # Format 1 recorded none.
    for table, columns in tables:
        rows = sql(url, f"SELECT {', '.join(re.findall('`(.*?)`', columns))} FROM {table}")
        assert bool(rows) == (has_quota or table != "quotas")
    by_team = dict(sql(url, re.search(r"(?s)```sql\n(.*?)```", manual)[1]))
    assert sum(by_team.values()) == pytest.approx(sum(row["hours"].get(GPU, 0) for row in expected["usage"]["rows"]))
