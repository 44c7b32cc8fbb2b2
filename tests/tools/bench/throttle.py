"""Three drains take turns on one API server, so that a machine whose speed keeps changing favours none of them."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from tests.lab.api import ref
from tests.lab.objects import finished_job
from tests.lab.product import Daemon
from tests.lab.releases import LAST_RELEASE, as_release
from tests.lab.waiting import wait_for
from tests.tools.bench.drain import WORKERS, at_full_throttle, saturated_kueue_lab

_NAMES = {"bare": "a bare read and DELETE", "ours": "kueue-gc", "release": f"kueue-gc {LAST_RELEASE}"}
_TURN = 0.2  # seconds
_TURNS_IN_A_ROUND = 2  # for each drain
_WARM_UP = 50  # deletes
_SETTLE = 0.15  # The requests that are in flight end within this many seconds.
# A drain reads each Namespace again every two seconds, frozen or not. So three cost about what ten do without turns.
_NAMESPACES = 3


def against_bare_requests(figures, count=2500):
    """full throttle with Kueue stopped, against a bare read of the owner and a DELETE, and against the last release"""
    with saturated_kueue_lab() as kueue:
        lab = kueue.lab
        kueue.stop()
        workloads = {who: _load_jobs(lab, who, count) for who in _NAMES}
        drains = {"bare": _bare, "ours": _sweep, "release": partial(_sweep, env=as_release())}
        rates = []
        for _ in figures.runs:
            lab.load(workloads.values())
            with ExitStack() as stack:
                pids = {}
                for who, drain in drains.items():
                    pids[who] = stack.enter_context(drain(lab, workloads[who]))
                    wait_for(lambda who=who: _left(lab, who) < count - _WARM_UP, f"{_NAMES[who]} to get going")
                    os.kill(pids[who], signal.SIGSTOP)
                rates.append(_take_turns(lab, pids))
                for pid in pids.values():
                    os.kill(pid, signal.SIGCONT)
                wait_for(lambda: not any(_left(lab, who) for who in drains), "the rest to go", 600)
    for who, name in _NAMES.items():
        figures.show(f"{name}, {WORKERS} workers", [each[who] for each in rates], "/s")
    shares = {
        who: figures.show(f"{_NAMES[who]} over {_NAMES['bare']}", [each[who] / each["bare"] for each in rates], "", 3)
        for who in ("release", "ours")
    }
    figures.target("our share of the bare rate", shares["ours"], at_least=0.85)


def _take_turns(lab, pids):
    """Gives each one's deletes a second. It stops while each still has work for a whole round of turns."""
    time.sleep(_SETTLE)
    left = before = {who: _left(lab, who) for who in pids}
    seconds, rounds, turns = Counter(), 0, [*pids] * _TURNS_IN_A_ROUND
    while not rounds or all(left[who] > 2 * (before[who] - left[who]) / rounds for who in pids):
        rounds += 1
        random.shuffle(turns)  # In a fixed order, the server's garbage collection may keep falling on the same drain.
        for who in turns:
            started = time.monotonic()
            os.kill(pids[who], signal.SIGCONT)
            time.sleep(_TURN)
            os.kill(pids[who], signal.SIGSTOP)
            seconds[who] += time.monotonic() - started
        time.sleep(_SETTLE)
        left = {who: _left(lab, who) for who in pids}
    assert all(left.values()), "a drain ran out of work; raise --count"
    return {who: (before[who] - left[who]) / seconds[who] for who in pids}


def _left(lab, who):
    pages = [lab.api.request("GET", lab.api.path("Workload", f"{who}-{n}"), limit=1) for n in range(_NAMESPACES)]
    return sum(len(page["items"]) + page["metadata"].get("remainingItemCount", 0) for page in pages)


def _load_jobs(lab, who, count):
    """Gives their Workloads, to be loaded for each run."""
    namespaces = [lab.namespace(f"{who}-{n}") for n in range(_NAMESPACES)]
    pairs = [finished_job(namespaces[n % _NAMESPACES], f"training-run-{n:06}", 2 * 86400 + n) for n in range(count)]
    lab.load(job for job, _ in pairs)
    return [workload for _, workload in pairs]


@contextmanager
def _sweep(lab, workloads, env=None):
    scope = {"scope": {"namespaces": sorted({each["metadata"]["namespace"] for each in workloads})}}
    with Daemon(at_full_throttle(len(workloads)) | scope, lab.kubeconfig, args=["--once"], env=env, wait=False) as run:
        yield run.pid


@contextmanager
def _bare(lab, workloads):
    def requests_for(workload):
        owner, (_, namespace, _) = workload["metadata"]["ownerReferences"][0], ref(workload)
        owners_path = lab.api.path(owner["kind"], namespace, owner["name"])
        return [("GET", owners_path), ("DELETE", lab.api.path(*ref(workload)))]

    server = {"port": lab.port, "token": lab.token, "ca_file": str(lab.ca_file)}
    task = Path(lab.folder, "bare.json")
    task.write_text(json.dumps(server | {"workers": WORKERS, "deletes": list(map(requests_for, workloads))}))
    with subprocess.Popen([sys.executable, Path(__file__).with_name("bare.py"), task]) as child:
        try:
            yield child.pid
        finally:
            child.kill()
