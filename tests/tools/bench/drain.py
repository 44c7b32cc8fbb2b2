"""How fast a backlog drains on real Kueue, and what that does to the admission of new Jobs."""

import json
import random
import subprocess
import sys
import time
from operator import truediv
from pathlib import Path
from statistics import median

from tests.lab.api import ref
from tests.lab.kueue import kueue_lab
from tests.lab.process import memory
from tests.lab.product import run
from tests.lab.releases import LAST_RELEASE, as_release
from tests.tools.bench.backlog import backlog
from tests.tools.bench.observers import Admissions, Deletions, cpu_seconds

WORKERS = 8
_ROUNDS = 10  # for each run, since one round can be off by half
_SETTLE = 1.0  # Without this pause, the drain that starts soonest would share the cores with the end of the load.
OWN_RETENTION = {"objectRetentionPolicies": {"workloads": {"afterFinished": "24h"}}}


def _kueue_lab():
    # On a machine that its own start saturates, Kueue would miss a renewal of its Lease, and exit.
    return kueue_lab({"leaderElection": {"leaderElect": False}}, controllers=(), audit=False)


def _full_throttle(lab, count, env=None):
    pacing = {"maxPerSweep": count, "maxPerSecond": 100_000, "batchSize": count, "concurrency": WORKERS}
    config = {"dryRun": False, "pacing": pacing | {"adaptive": False}}
    result = run("run", "--once", "-o", "json", config=config, kubeconfig=lab.kubeconfig, env=env, timeout=1800)
    assert result.json["summary"]["by_outcome"]["deleted"] == count, result.stderr[-2000:]


def _load_jobs(lab, count):
    """Gives their Workloads, to be loaded for each run."""
    jobs, workloads = zip(*backlog(lab, count), strict=True)
    lab.load(jobs)
    return workloads


def _bare_deletes(lab, workloads):
    def requests_for(workload):
        owner, (_, namespace, _) = workload["metadata"]["ownerReferences"][0], ref(workload)
        owners_path = lab.api.path(owner["kind"], namespace, owner["name"])
        return [("GET", owners_path), ("DELETE", lab.api.path(*ref(workload)))]

    server = {"port": lab.port, "token": lab.token, "ca_file": str(lab.ca_file)}
    task = Path(lab.folder, "bare.json")
    task.write_text(json.dumps(server | {"workers": WORKERS, "deletes": list(map(requests_for, workloads))}))
    subprocess.run([sys.executable, Path(__file__).with_name("bare.py"), task], check=True)


def against_bare_requests(figures, count=1200):
    """full throttle with Kueue stopped, against a bare read of the owner and a DELETE, and against the last release"""
    bare, ours, release = "a bare read and DELETE", "kueue-gc", f"kueue-gc {LAST_RELEASE}"
    with _kueue_lab() as kueue:
        lab = kueue.lab
        kueue.stop()
        workloads = _load_jobs(lab, count)
        lab.load(workloads)
        _bare_deletes(lab, workloads)  # to warm the API server up
        drains = {
            bare: lambda: _bare_deletes(lab, workloads),
            ours: lambda: _full_throttle(lab, count),
            release: lambda: _full_throttle(lab, count, as_release()),
        }
        rates = {who: [] for who in drains}
        for _ in range(_ROUNDS * len(figures.runs)):
            for who in random.sample(list(drains), len(drains)):
                lab.load(workloads)
                time.sleep(_SETTLE)
                with Deletions(lab, count) as deletions:
                    drains[who]()
                rates[who].append(deletions.per_second)
    for who in drains:
        figures.show(f"{who}, {WORKERS} workers", rates[who], "/s")
    shares = {
        who: figures.show(f"{who} over {bare}, by round", list(map(truediv, rates[who], rates[bare])), "", 3)
        for who in (release, ours)
    }
    figures.target("our share of the bare rate", shares[ours], at_least=0.85)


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
