"""The history API through a real API server: what could exhaust its memory, and its speed over a large store."""

import os
import shutil
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

import urllib3

from kueue_gc.core.durations import format_time
from tests.history.api.scene import READ, ROOT, Cluster, client_context
from tests.history.stores import DAY, START, fill, make_record, ran, sql
from tests.history.usage.usage_of import give_quota, quota
from tests.lab.objects import finished_job
from tests.lab.product import Daemon, run
from tests.tools.bench.large_stores import DATABASES, RECORDS, empty_store, fill_with, large_store
from tests.tools.bench.records import DAYS, TEAMS

_MOST_MB = 200
_TIME_LIMIT = 25
_FLOOD_SECONDS = 30
_IDLE, _BURST, _WIDE, _NARROW = 2000, 500, 130, 19_500
_BUSIEST, _QUIETEST = "team-vision", "team-labs"
_USUAL = f"/namespaces/{_QUIETEST}/workloadrecords?limit=10"


@contextmanager
def _cluster():
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), audit=False) as cluster:
        for team in (*TEAMS, "wide"):
            cluster.old_namespace(f"team-{team}", format_time(START))
        yield cluster


@contextmanager
def _served(cluster, url):
    """Gives `serve`, and a function that asks through the API server and gives the seconds and the response."""
    pool = urllib3.PoolManager(ca_certs=str(cluster.lab.ca_file), maxsize=_BURST, retries=False, timeout=90)

    def ask(token, path, **fields):
        started = time.perf_counter()
        headers = {"Authorization": f"Bearer {token}"}
        response = pool.request("GET", f"{cluster.lab.url}{ROOT}{path}", fields=fields, headers=headers)
        return time.perf_counter() - started, response

    with cluster.serving(_config(url)) as serve, cluster.registered(serve), pool:
        yield serve, ask


def _config(url):
    return {"clusterName": "prod", "history": {"url": url, "keep": "never"}}


def _peak(figures, what, serve):
    """Holds the peak since the last call against the target."""
    status = Path(f"/proc/{serve.pid}/status").read_text()
    figures.target(f"{what}: serve's peak MB", int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6, at_most=_MOST_MB)
    Path(f"/proc/{serve.pid}/clear_refs").write_text("5")


def memory(figures):
    """`serve` with idle connections, a burst of discovery, wide records and its longest list"""
    setrlimit(RLIMIT_NOFILE, (min(8192, most := getrlimit(RLIMIT_NOFILE)[1]), most))
    with _cluster() as cluster:
        bystander = cluster.lab.user([READ], _QUIETEST).token
        for name in DATABASES:
            with empty_store(name) as url:
                fill_with(url, _NARROW)
                fill(url, [_wide(number) for number in range(_WIDE)])
                with _served(cluster, url) as (serve, ask):
                    loads = {"wide records": partial(_read_wide, cluster, ask)}
                    loads["the longest list"] = partial(_read_longest, cluster, ask)
                    if name == "SQLite":  # These do not depend on the store.
                        for kind in ("silent", "stalled", "without a certificate"):
                            loads[f"{_IDLE:,} idle connections, {kind}"] = partial(_leave_idle, serve, kind)
                        loads["a burst of discovery"] = partial(_burst, cluster, ask)
                    loads["a single sweep each minute"] = partial(_read_after_single_sweeps, cluster, ask, url)
                    for what, load in loads.items():
                        _beside(figures, f"{name}: {what}", load, partial(ask, bystander, _USUAL))
                        _peak(figures, f"{name}: {what}", serve)


def _beside(figures, what, load, usual_query):
    with ThreadPoolExecutor(1) as pool:
        loading, answers = pool.submit(load), []
        while not (answers and loading.done()):
            time.sleep(0.25)
            answers.append(usual_query())
        print(f"  {what}: {loading.result()}; another tenant's {len(answers)} queries took at most", end=" ")
    print(f"{max(seconds for seconds, _ in answers):.2f} s")
    figures.target(f"{what}: its queries that failed", sum(each.status != 200 for _, each in answers), at_most=0)


def _wide(number):
    """A Job with 2,800 containers makes a record of about 850 kB."""
    images = tuple(f"registry.example.com/{'x' * 270}:{number}-{place}" for place in range(2800))
    return make_record(f"team-wide/job-{number}", ran(1, 2), created=number / 3600, images=images)


def _read_wide(cluster, ask):
    """One account lists them all, while two more keep the other threads busy with the first page."""
    lister, *others = (partial(ask, cluster.lab.user([READ]).token, namespaces="team-wide") for _ in range(3))

    def keep_paging(ask):
        return {ask("/workloadrecords", limit=500)[1].status for _ in range(15)}

    with ThreadPoolExecutor(2) as pool:
        statuses = pool.map(keep_paging, others)
        seconds, response = lister("/workloadrecords")
    assert (response.data.count(b'"kind":"WorkloadRecord"'), list(statuses)) == (_WIDE, [{200}] * 2)
    return f"{len(response.data) / 1e6:.0f} MB in {seconds:.1f} s"


def _read_longest(cluster, ask):
    seconds, response = ask(cluster.lab.token, "/workloadrecords", fieldSelector="metadata.namespace!=team-wide")
    assert len(response.json()["items"]) == _NARROW
    return f"{_NARROW:,} records in {seconds:.1f} s"


def _read_after_single_sweeps(cluster, ask, url):
    """Each `run --once` stores the moment at which it looked."""
    count = DAYS * 24 * 60
    minutes = f"WITH RECURSIVE minutes(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM minutes WHERE n < {count})"
    sql(url, f"{minutes} INSERT INTO recordings SELECT 'prod', {START} - 60 * n, {START} - 60 * n FROM minutes")
    seconds, response = ask(cluster.lab.token, "/workloadusages/period", since=START - DAYS * DAY, until=START + DAY)
    assert f"{count:,} single sweeps" in response.data.decode()
    return f"usage over {count:,} of them in {seconds:.1f} s"


def _leave_idle(serve, kind):
    host, port = serve.address.split(":")
    # Handshakes that stall at the API server's own address could not be told from its own.
    source, context = ("127.0.0.2" if kind == "stalled" else host, 0), client_context()
    with ExitStack() as opened:
        for _ in range(_IDLE):
            sock = opened.enter_context(socket.create_connection((host, int(port)), 30, source))
            if kind == "stalled":
                sock.send(b"\x16\x03\x01")
            elif kind == "without a certificate":
                opened.enter_context(context.wrap_socket(sock))
        time.sleep(2)
    return "all were opened"


def _burst(cluster, ask):
    token = cluster.lab.user([READ], _BUSIEST).token
    with ThreadPoolExecutor(_BURST) as pool:
        statuses = Counter(pool.map(lambda _: ask(token, "")[1].status, range(6 * _BURST)))
    assert cluster.is_available()
    return f"{_BURST} at a time got {dict(statuses)}"


def history_api(figures):
    """`serve` over a million records ($BENCH_RECORDS), alone and in a flood, on SQLite and on PostgreSQL"""
    with _cluster() as cluster:
        for name in DATABASES:
            with _own_copy(name) as url, _served(cluster, url) as (serve, ask):
                _alone(figures, name, url, partial(ask, cluster.lab.token))
                _page_of_usage(figures, name, cluster)
                _peak(figures, f"{name}: alone", serve)
                _flooded(figures, name, cluster, _config(url), ask)
                _peak(figures, f"{name}: the flood", serve)
                print(f"  {name}: its failures: {dict(Counter(each['error'] for each in serve.logs('serve_failed')))}")


@contextmanager
def _own_copy(database):
    """The other benchmarks share the large store, and the flood's collector writes."""
    with large_store(database) as shared, empty_store(database, shared.rpartition("/")[2]) as url:
        if database == "SQLite":
            shutil.copyfile(shared, url)
        sql(url, "DELETE FROM quota_periods")
        give_quota(url, [quota("gpu", 64, flavor=each) for each in ("a100", "h100", "l4")])
        os.sync()
        yield url


def _alone(figures, name, url, ask):
    records = f"/namespaces/{_BUSIEST}/workloadrecords"
    ((job,),) = sql(
        url, f"SELECT owner_name FROM workloads WHERE namespace = '{_BUSIEST}' AND id > {RECORDS // 2} LIMIT 1"
    )
    token = ask(records, limit=1, until=START + DAYS * DAY / 2)[1].json()["metadata"]["continue"]
    for what, path, fields, most in (
        ("one record", f"{records}/{job}", {}, 0.3),
        ("the first page of 500", records, {"limit": 500}, 1),
        ("a page half way back", records, {"limit": 500, "continue": token}, 1),
    ):
        answers = [ask(path, **fields) for _ in figures.runs]
        assert all(len(each.json().get("items", range(500))) == 500 and each.status == 200 for _, each in answers)
        seconds = figures.show(f"{name}: {what}", [seconds for seconds, _ in answers], "s", 2)
        figures.target(f"{name}: the seconds of {what}", seconds, at_most=most)


def _page_of_usage(figures, name, cluster):
    period = ("--since", format_time(START), "--until", format_time(START + DAYS * DAY))
    started = time.perf_counter()
    done = run("usage", *period, "--by", "label:team", "-o", "html", kubeconfig=cluster.lab.kubeconfig)
    seconds = time.perf_counter() - started if done.status == 0 else float("inf")
    print(done.stderr, end="")
    figures.target(f"{name}: the seconds of a cluster-wide page of {DAYS} days", seconds, at_most=_TIME_LIMIT)


def _flooded(figures, name, cluster, config, ask):
    """Twenty accounts in seven namespaces, and cluster-wide, ask for the most. Meanwhile the collector records."""
    namespaces = [f"team-{team}" for team in TEAMS if f"team-{team}" != _QUIETEST]
    scopes = [None, None, *(namespaces[number % len(namespaces)] for number in range(18))]
    tokens = [cluster.lab.user([READ], scope).token for scope in scopes]
    bystander, namespace = cluster.lab.user([READ], _QUIETEST).token, cluster.lab.namespace()
    year = {"since": START, "until": START + DAYS * DAY, "by": "day,label:team", "whole": "true", "forPage": "true"}
    page = {"whole": "true", "limit": 500}
    collector = config | {"leaderElection": {"enabled": True, "namespace": namespace}, "audit": {"enabled": False}}
    wal = Path(f"{config['history']['url']}-wal")

    def flood(number):
        prefix, statuses = f"/namespaces/{scopes[number]}" if scopes[number] else "", Counter()
        path, fields = ("/workloadusages/period", year) if number % 2 else ("/workloadrecords", page)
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
        other = pool.submit(keep_asking, bystander, _USUAL)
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
