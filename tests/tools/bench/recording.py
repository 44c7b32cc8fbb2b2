"""What history costs the daemon: speed, memory, and writes when nothing is new."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.lab.control_plane import Lab
from tests.lab.process import memory
from tests.lab.product import Daemon, run
from tests.lab.releases import LAST_RELEASE, as_release
from tests.tools.bench.backlog import backlog
from tests.tools.bench.drain import WORKERS
from tests.tools.bench.observers import Deletions
from tests.tools.bench.replay import replayed
from tests.tools.bench.size import MB

_QUIET_SWEEPS = 5


@contextmanager
def _history(on):
    """The part of a config that says so, with a new store."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"history": {"url": str(Path(folder, "history.db"))}} if on else {}


def drain(figures, count=3000):
    """full throttle on 3,000 Workloads, with history in SQLite against history off"""
    pacing = {"maxPerSweep": count, "batchSize": count, "maxPerSecond": 100_000, "concurrency": WORKERS}
    config = {"dryRun": False, "pacing": pacing | {"adaptive": False}, "audit": {"enabled": False}}
    with Lab(audit=False) as lab:
        jobs, workloads = zip(*backlog(lab, count), strict=True)
        lab.load(jobs)

        def once(config):
            assert run("run", "--once", config=config, kubeconfig=lab.kubeconfig, timeout=900).status == 0

        def daemon(config):
            with Daemon(config, lab.kubeconfig) as running:
                assert running.wait_for_log("sweep_finished", timeout=900)["outcomes"] == {"deleted": count}

        def drained(sweep, on):
            lab.load(workloads)
            started = time.monotonic()
            with _history(on) as history, Deletions(lab, count) as deletions:
                sweep(config | history)
            return deletions.per_second, time.monotonic() - started

        for sweep, what in ((once, "run --once"), (daemon, "the daemon")):
            runs = [(drained(sweep, False), drained(sweep, True)) for _ in figures.runs]
            rates = []
            for state, results in zip(("off", "on"), zip(*runs, strict=True), strict=True):
                rates.append(figures.show(f"{what}, history {state}", [each[0] for each in results], "/s"))
                figures.show("  from its start to the sweep's end", [each[1] for each in results], "s", 1)
            figures.target(f"the rate of {what} with history over that without", rates[1] / rates[0], at_least=0.9)


def at_rest(figures, count=50_000):
    """the daemon's memory and writes at 50,000 Workloads, history on and off, beside the last release"""
    with replayed(count) as kubeconfig:

        def measured(on, env=None):
            with (
                _history(on) as history,
                Daemon({"schedule": "2s", "audit": {"schedule": "2s"}} | history, kubeconfig, env=env) as daemon,
            ):
                first = daemon.wait_for_log("sweep_finished", result="success", timeout=900)
                written = daemon.metric("history_records_total")
                assert written >= count if on else written == 0
                daemon.wait_for_log("sweep_finished", result="success", count=1 + _QUIET_SWEEPS, timeout=900)
                again = daemon.metric("history_records_total") - written
                return memory(daemon.pid, peak=True) / MB, first["seconds"], again

        off, on = ([measured(state) for _ in figures.runs] for state in (False, True))
        run("--version", env=as_release())  # Compiling the source would count towards the first peak.
        before = [[measured(state, as_release())[0] for _ in figures.runs] for state in (False, True)]
    peaks = []
    for state, results, old in zip(("off", "on"), (off, on), before, strict=True):
        peaks.append(figures.show(f"history {state}: peak", [each[0] for each in results], "MB"))
        figures.show(f"history {state}: the first sweep", [each[1] for each in results], "s", 1)
        ratio = peaks[-1] / figures.show(f"history {state}: the peak of {LAST_RELEASE}", old, "MB")
        figures.target(f"the peak over that of {LAST_RELEASE}, with history {state},", ratio, at_most=1)
    figures.target("the MB that history adds", peaks[1] - peaks[0], at_most=50)
    figures.target("the records written by sweeps with nothing new", max(each[2] for each in on), at_most=0)
