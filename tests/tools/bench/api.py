"""The history API at size, through a real API server, alone and under a flood of the largest queries."""

import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

from kueue_gc.core.durations import format_time
from tests.history.api.scene import READ, ROOT, Cluster
from tests.history.stores import DAY, START, sql
from tests.lab.objects import finished_job
from tests.lab.product import Daemon
from tests.tools.bench.large_stores import DATABASES, RECORDS, large_store
from tests.tools.bench.records import DAYS, TEAMS

_FLOOD_SECONDS = 45
_BUSIEST, _QUIETEST = "team-vision", "team-labs"


def history_api(figures):
    """`serve` over a million records ($BENCH_RECORDS), on SQLite and on PostgreSQL"""
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), audit=False) as cluster:
        for team in TEAMS:
            cluster.old_namespace(f"team-{team}", format_time(START))
        for name in DATABASES:
            with large_store(name) as url:
                on_one_store(figures, name, cluster, url)


def on_one_store(figures, name, cluster, url):
    config = {"clusterName": "prod", "history": {"url": url, "keep": "never"}}
    pool = urllib3.PoolManager(ca_certs=str(cluster.lab.ca_file), maxsize=30, retries=False, timeout=90)

    def ask(token, path, **fields):
        started = time.perf_counter()
        headers = {"Authorization": f"Bearer {token}"}
        response = pool.request("GET", f"{cluster.lab.url}{ROOT}{path}", fields=fields, headers=headers)
        return time.perf_counter() - started, response

    with cluster.serving(config) as serve, cluster.registered(serve):
        _alone(figures, name, url, lambda path, **fields: ask(cluster.lab.token, path, **fields))
        _flooded(figures, name, cluster, config, ask)
        status = Path(f"/proc/{serve.pid}/status").read_text()
        figures.target(f"{name}: serve's peak MB", int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6, at_most=200)


def _alone(figures, name, url, ask):
    records = f"/namespaces/{_BUSIEST}/workloadrecords"
    ((job,),) = sql(
        url, f"SELECT owner_name FROM workloads WHERE namespace = '{_BUSIEST}' AND id > {RECORDS // 2} LIMIT 1"
    )
    token = ""
    for _ in range(min(99, RECORDS // 2500)):
        token = ask(records, limit=500, includeObject="None", **{"continue": token})[1].json()["metadata"]["continue"]
    for what, path, fields, most in (
        ("one record", f"{records}/{job}", {}, 0.3),
        ("the first page of 500", records, {"limit": 500}, 1),
        ("the hundredth page", records, {"limit": 500, "continue": token}, 1),
    ):
        answers = [ask(path, **fields) for _ in figures.runs]
        assert all(len(each.json().get("items", range(500))) == 500 and each.status == 200 for _, each in answers)
        seconds = figures.show(f"{name}: {what}", [seconds for seconds, _ in answers], "s", 2)
        figures.target(f"{name}: the seconds of {what}", seconds, at_most=most)


def _flooded(figures, name, cluster, config, ask):
    """Twenty accounts in seven namespaces, and cluster-wide, ask for the most. Meanwhile the collector records."""
    namespaces = [f"team-{team}" for team in TEAMS if f"team-{team}" != _QUIETEST]
    scopes = [None, None, *(namespaces[number % len(namespaces)] for number in range(18))]
    tokens = [cluster.lab.user([READ], scope).token for scope in scopes]
    bystander, namespace = cluster.lab.user([READ], _QUIETEST).token, cluster.lab.namespace()
    year = {"since": START, "until": START + DAYS * DAY, "by": "day,label:team", "whole": "true", "forPage": "true"}
    collector = config | {"leaderElection": {"enabled": True, "namespace": namespace}, "audit": {"enabled": False}}
    wal = Path(f"{config['history']['url']}-wal")

    def flood(number):
        prefix, statuses = f"/namespaces/{scopes[number]}" if scopes[number] else "", Counter()
        path, fields = ("/workloadusages/period", year) if number % 2 else ("/workloadrecords", {"whole": "true"})
        while time.monotonic() < until:
            status = ask(tokens[number], prefix + path, **fields)[1].status
            statuses[status] += 1
            time.sleep(2 if status == 429 else 0)
        return statuses

    def keep_asking(token, path):
        answers = []
        while time.monotonic() < until:
            answers.append(ask(token, path))
            time.sleep(0.5)
        return answers

    with Daemon(collector, cluster.lab.kubeconfig) as daemon, ThreadPoolExecutor(22) as pool:
        daemon.wait_for_log("sweep_finished")
        until, sizes = time.monotonic() + _FLOOD_SECONDS, [0]
        floods = [pool.submit(flood, number) for number in range(20)]
        discovery = pool.submit(keep_asking, bystander, "")
        other = pool.submit(keep_asking, bystander, f"/namespaces/{_QUIETEST}/workloadrecords?limit=10")
        while time.monotonic() < until:
            cluster.lab.load(finished_job(namespace, f"job-{len(sizes)}-{n}") for n in range(10))
            sizes.append(wal.stat().st_size if name == "SQLite" else 0)
            time.sleep(0.5)
        print(f"  {name}: the flood's answers by status: {dict(sum((each.result() for each in floods), Counter()))}")
        lost = len(daemon.logs("leading")) - 1 + len(daemon.logs("lease_failed"))
    figures.target(f"{name}: the longest discovery, in seconds", max(each for each, _ in discovery.result()), at_most=1)
    figures.show(f"{name}: another tenant's query meanwhile", [each for each, _ in other.result()][:9], "s", 1)
    figures.target(f"{name}: its queries that failed", sum(each.status != 200 for _, each in other.result()), at_most=0)
    figures.target(f"{name}: the collector's troubles with its Lease", lost, at_most=0)
    if name == "SQLite":
        figures.target(f"{name}: the largest WAL, in MB", max(sizes) / 1e6, at_most=64)
