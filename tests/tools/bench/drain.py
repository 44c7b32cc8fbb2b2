"""How fast a backlog drains on real Kueue, and what that does to the admission of new Jobs."""

import os
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection
from operator import truediv
from statistics import median

from tests.lab.api import ref
from tests.lab.control_plane import Lab
from tests.lab.kueue import kueue_lab
from tests.lab.process import memory
from tests.lab.product import run
from tests.lab.releases import as_release
from tests.tools.bench.backlog import backlog
from tests.tools.bench.observers import Admissions, Deletions, cpu_seconds

WORKERS = 8
OWN_RETENTION = {"objectRetentionPolicies": {"workloads": {"afterFinished": "24h"}}}


def _kueue_lab():
    # On a machine that its own start saturates, Kueue would miss a renewal of its Lease, and exit.
    return kueue_lab({"leaderElection": {"leaderElect": False}}, controllers=(), audit=False)


def _sweep(lab, count, env, **pacing):
    config = {"dryRun": False, "pacing": {"maxPerSweep": count, **pacing}}
    result = run("run", "--once", "-o", "json", config=config, kubeconfig=lab.kubeconfig, env=env, timeout=1800)
    assert result.json["summary"]["by_outcome"]["deleted"] == count, result.stderr[-2000:]


def _dry_run(lab, env=None):
    assert run("run", "--once", "-o", "json", kubeconfig=lab.kubeconfig, env=env).status == 0


def _full_throttle(lab, count, env=None):
    _sweep(lab, count, env, maxPerSecond=100_000, batchSize=count, concurrency=WORKERS, adaptive=False)


def _load_jobs(lab, count):
    """Gives their Workloads, to be loaded for each run."""
    jobs, workloads = zip(*backlog(lab, count), strict=True)
    lab.load(jobs)
    return workloads


def _bare_deletes(lab, workloads, read_owner=False):
    """Sends no body, decodes nothing and logs nothing, with one kept-alive connection for each worker."""

    def requests_for(workload):
        owner, (_, namespace, _) = workload["metadata"]["ownerReferences"][0], ref(workload)
        read = [("GET", lab.api.path(owner["kind"], namespace, owner["name"]))] if read_owner else []
        return [*read, ("DELETE", lab.api.path(*ref(workload)))]

    deletes = iter([requests_for(each) for each in workloads])
    tls, headers = ssl.create_default_context(cafile=lab.ca_file), {"Authorization": f"Bearer {lab.token}"}

    def work(_):
        with closing(HTTPSConnection("127.0.0.1", lab.port, context=tls)) as connection:
            for requests in deletes:
                for method, path in requests:
                    connection.request(method, path, headers=headers)
                    response = connection.getresponse()
                    assert response.status == 200, response.read()
                    response.read()

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, range(WORKERS)))


def _cpu_of_children(action):
    before = os.times()
    action()
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def throttle(figures, count=1200):
    """full throttle with Kueue stopped, against bare DELETEs with and without a read of the owner"""
    with _kueue_lab() as kueue:
        lab = kueue.lab
        kueue.stop()
        workloads = _load_jobs(lab, count)
        lab.load(workloads)
        planning = _cpu_of_children(lambda: _dry_run(lab))
        _bare_deletes(lab, workloads)  # to warm the API server up
        cpu = []
        drains = {
            "bare": lambda: _bare_deletes(lab, workloads),
            "checked": lambda: _bare_deletes(lab, workloads, read_owner=True),
            "ours": lambda: cpu.append(_cpu_of_children(lambda: _full_throttle(lab, count))),
        }
        rates, servers_cpu = {who: [] for who in drains}, {who: [] for who in drains}
        for turn in range(3 * len(figures.runs)):
            # They take turns to go first, so that a machine that drifts favours neither.
            for who in sorted(drains, reverse=bool(turn % 2)):
                lab.load(workloads)
                with Deletions(lab, count, lambda: lab.pids) as deletions:
                    drains[who]()
                rates[who].append(deletions.per_second)
                servers_cpu[who].append(sum(deletions.cpu_ms_each[name] for name in ("kube-apiserver", "etcd")))
    figures.show(f"bare DELETEs, {WORKERS} workers, {count:,} Workloads", rates["bare"], "/s")
    figures.show("checked: a bare read of the owner, and then the DELETE", rates["checked"], "/s")
    figures.show(f"kueue-gc, {WORKERS} workers", rates["ours"], "/s")
    for who, each in servers_cpu.items():
        figures.show(f"CPU of the API server and etcd for each delete: {who}", each, "ms", 1)
    figures.show("our CPU for each delete, beyond a dry run's", [1000 * (s - planning) / count for s in cpu], "ms", 2)
    shares = {
        who: figures.show(f"ours over {who}, by round", list(map(truediv, rates["ours"], rates[who])), "", 2)
        for who in ("bare", "checked")
    }
    figures.target("our share of the checked rate", shares["checked"], at_least=0.9)


def delete_cpu(figures, count=1200):
    """our process's CPU for each delete, beside that of 0.2.0"""
    releases = {"now": None, "0.2.0": as_release()}
    cpu = {who: [] for who in releases}
    with Lab(audit=False) as lab:
        workloads = _load_jobs(lab, count)
        for env in releases.values():
            _dry_run(lab, env)  # Python compiles each release's source on its first run.
        for pair in figures.runs:
            for who in sorted(releases, reverse=bool(pair % 2)):
                lab.load(workloads)
                planning = _cpu_of_children(partial(_dry_run, lab, releases[who]))
                sweeping = _cpu_of_children(partial(_full_throttle, lab, count, releases[who]))
                cpu[who].append(1000 * (sweeping - planning) / count)
    for who, each in cpu.items():
        figures.show(f"CPU for each delete, beyond a dry run's: {who}", each, "ms", 2)
    ratio = figures.show("now over 0.2.0, by pair", list(map(truediv, cpu["now"], cpu["0.2.0"])), "", 2)
    figures.target("our CPU over that of 0.2.0", ratio, at_most=1.5)


def against_kueues_retention(figures):
    """full throttle on 10,000 Workloads with Kueue running, against Kueue's own afterFinished"""
    with _kueue_lab() as kueue:
        lab, admissions = kueue.lab, Admissions(kueue)
        kueue.stop()
        workloads = _load_jobs(lab, 10_000)

        def drained(drain):
            kueue.stop()
            lab.load(workloads)

            def programs():
                return {**lab.pids, "kueue": kueue.pid}

            with (
                Deletions(lab, len(workloads), programs) as deletions,
                admissions.probing(deletions.under_way) as latencies,
            ):
                drain()
                deletions.wait()
            return deletions.per_second, 1000 * median(latencies), deletions.cpu_ms_each

        before, after, own, ours = [], [], [], []

        def by_us():
            before.append(_settled_memory(kueue))
            _full_throttle(lab, len(workloads))

        for _ in figures.runs:
            own.append(drained(lambda: kueue.start(OWN_RETENTION)))
            ours.append(drained(by_us))
            kueue.stop()
            after.append(_settled_memory(kueue))

    own_rate = figures.show("Kueue's own retention", [each[0] for each in own], "/s")
    our_rate = figures.show(f"kueue-gc, {WORKERS} workers", [each[0] for each in ours], "/s")
    own_wait = figures.show("median admission during Kueue's own", [each[1] for each in own], "ms")
    our_wait = figures.show("median admission during ours", [each[1] for each in ours], "ms")
    for who, runs in (("Kueue's own", own), ("ours", ours)):
        for name in runs[0][2]:
            figures.show(f"CPU for each delete during {who}: {name}", [each[2][name] for each in runs], "ms", 1)
    figures.show("Kueue's memory before the drain, after a restart", before, "MB")
    figures.show("Kueue's memory after it, after a restart", after, "MB")
    figures.show("our rate over Kueue's", [our_rate / own_rate], "", 2)
    figures.target("our admission latency over Kueue's", our_wait / own_wait, at_most=0.99)


def _settled_memory(kueue):
    """Starts Kueue, and gives its megabytes once it has worked through what it found."""
    kueue.start()
    before = -1
    while (now := cpu_seconds(kueue.pid)) - before > 0.05:
        before = now
        time.sleep(1)
    return memory(kueue.pid) / 1e6
