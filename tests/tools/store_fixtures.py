"""`python -m tests.tools.store_fixtures`: saves a small store of the current format, for each database.

Run it once for each new format. What it saved earlier stands for stores in use, and is never made again.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile

import msgspec

from kueue_gc.core.durations import parse_time
from kueue_gc.history.records import apply
from kueue_gc.history.records.record import (
    Amount,
    Intent,
    LabelPeriod,
    Period,
    RecordOutcome,
    RecordState,
    Reservation,
    Stop,
)
from kueue_gc.history.store.tables import FORMAT
from tests.history.simulated import decode
from tests.history.store.test_formats import BREAKDOWN, BY_TEAM, STORES, USAGE, entries
from tests.history.store.test_store import RICH
from tests.history.stores import GIB, START, at, fill, give_entry, gpus, ledger, make_record, ran, sql
from tests.history.test_commands import LIVES, ask
from tests.history.usage.usage_of import give_quota, quota
from tests.lab.postgres import Postgres
from tests.lab.tools import tool

END = parse_time("2026-12-26T00:00:00Z")
EVERY_STATE_FIELD = RecordState(
    admitted=True, unsure_amounts=True, earlier_evictions=1, eviction="Preempted", pods=2, past_seconds=3.0,
    explained_seconds=3.0, finished_at=at(6), finished_as=RecordOutcome.SUCCEEDED, replaced_at=at(7), deleted_at=at(7),
    gone_at=at(7), gone_unseen=True, vanished=True, deleted_for="expired", owner_outcome=RecordOutcome.SUCCEEDED,
    owner_ended_at=at(6), label_sources={"team": 1}, format=2, follows_readiness=True,
    began_on_worker=True,
)  # fmt: skip
NEW_IN_FORMAT_2 = [
    make_record(
        "a/moved",
        ran(2, 3, local_queue="first", reserved_at=at(1.5), unready=(Period(at(2), at(2.25)),), stops=(),
            ended_by="Preempted", evicted_at=at(2.75), preemption_reason="InCohortReclamation"),
        ran(6, 7, (*gpus(2), Amount("example.com/vram", "a100", 80 * GIB)), local_queue="main", reserved_at=at(6),
            unready=(), stops=(Stop(at(4), at(5), "The workload is deactivated"),)),
        evictions={"Preempted": 1, "AdmissionCheck": 1}, check_retries=1, byte_resources=("example.com/vram",),
        reservations=(Reservation(at(0.5), at(1), "gpu", "first", gpus(8)),), stops=(), removed_by_certain=True,
    ),
    make_record("a/stopped", outcome=RecordOutcome.STOPPED, stops=(Stop(at(1), None, "on hold"),), check_retries=0),
    make_record("a/in-doubt", ran(0, 1), removed_by_certain=False, intent=Intent("expired", at(2), ("0123456789ab",))),
]  # fmt: skip
NEW_IN_FORMAT_3 = [
    make_record(
        "a/changed-hands", ran(1, 9, reserved_at=at(0.5), unready=(Period(at(1), at(5)),)), labels={"team": "speech"},
        earlier_labels=(LabelPeriod(at(2), {}, {}), LabelPeriod(at(4), {"team": "vision"}, {"team": -1})),
    ),
    make_record("a/sent", ran(2, 3, delegated_to="worker")),
]  # fmt: skip
ITS_COPY = make_record("a/sent", ran(2, 3), created=2, uid="uid-copy", worker_copy=True)


def watched_on_real_kueue():
    records = {}
    for line in (STORES.parent / "lives.jsonl").read_text().splitlines():
        event = json.loads(line)
        uid, seen_at = event["object"]["metadata"]["uid"], parse_time(event["seen_at"])
        records[uid] = apply.with_version(records.get(uid), decode(event["object"]), seen_at, seen_live=True)
        if event["type"] == "DELETED":
            records[uid] = apply.removed(records[uid], seen_at, seen_live=True)
    return list(records.values())


def save(url, clusters):
    fill(url, [make_record("a/pruned", ran(-9, -8), created=-9)])
    for cluster, records in clusters.items():
        fill(url, records, cluster, recorded=[(START, at(48)), (at(50), at(50)), (END - 86400, END)])
    give_quota(url, [quota("gpu", 8, end=3), quota("gpu", 16, start=3), quota("idle", 4, flavor="h100")])
    give_entry(url, "prod", uid="uid-kube-system", keep=math.inf, daemon_seen_at=END, label_keys='[[],["team"]]')
    give_entry(url, "worker", keep=400 * 86400)
    sql(url, f"INSERT INTO losses VALUES ('prod', {at(48)}, {at(49)})")
    with ledger(url) as store:
        store.prune(START)


def main():
    folder = STORES / f"format-{FORMAT}"
    if folder.exists():
        sys.exit(f"{folder} exists, and must stay as it is")
    clusters = {
        "prod": [
            *LIVES,
            *NEW_IN_FORMAT_2,
            *NEW_IN_FORMAT_3,
            make_record("a/left", ran(0, None), unwatched_since=at(1)),
            make_record("a/variant", ran(0, 1), variant=True),
        ],
        "worker": [msgspec.structs.replace(RICH, uid="uid-rich", state=EVERY_STATE_FIELD), ITS_COPY],
        "lab": watched_on_real_kueue(),
    }
    with tempfile.TemporaryDirectory() as made, Postgres() as postgres:
        file, url = f"{made}/history.db", postgres.database()
        save(file, clusters)
        save(url, clusters)
        expected = {
            "lives": {cluster: msgspec.to_builtins(records) for cluster, records in clusters.items()},
            "history": json.loads(ask(url, "history", "-o", "json")),
            "usage": json.loads(ask(url, *USAGE)),
            "by_team": json.loads(ask(url, *BY_TEAM)),
            "clusters": entries(url),
            "breakdown": json.loads(ask(url, *BREAKDOWN)),
        }
        dump = subprocess.check_output([tool("pg_dump"), "--no-owner", "--inserts", url], text=True)
        sql(file, "PRAGMA wal_checkpoint(TRUNCATE)")
        folder.mkdir(parents=True)
        shutil.copyfile(file, folder / "sqlite.db")
    # Without comments and psql's own commands, so that any client can run it.
    statements = [line for line in dump.splitlines(keepends=True) if line.strip() and not line.startswith(("--", "\\"))]
    (folder / "postgresql.sql").write_text("".join(statements), encoding="utf-8")
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
