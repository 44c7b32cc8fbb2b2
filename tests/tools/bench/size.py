"""Memory and CPU against the size of the cluster."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab.control_plane import Lab
from tests.lab.process import memory, spawn
from tests.lab.product import COMMAND, Daemon, environment
from tests.lab.tools import tool
from tests.tools.bench.backlog import QUEUES, backlog
from tests.tools.bench.replay import replayed

MB = 1e6

# A child's peak starts from its parent's size, so a small parent stands in between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss * 1024, used.ru_utime + used.ru_stime, time.monotonic() - started)
"""


def measure(*command):
    """Peak megabytes, CPU seconds and seconds of a command, and the first line of its output."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        launcher = [sys.executable, "-I", "-S", "-c", _MEASURE, output, *command]
        peak, cpu, seconds = spawn(launcher, stdout=subprocess.PIPE, env=environment(folder)).communicate()[0].split()
        with output.open() as lines:
            return int(peak) / MB, float(cpu), float(seconds), lines.readline()


def _report(figures, kubeconfig, size):
    command = (COMMAND, "report", "-o", "json", "--kubeconfig", kubeconfig)
    peaks, cpus, seconds, heads = zip(*(measure(*command) for _ in figures.runs), strict=True)
    assert all(json.loads(head + "]}")["summary"]["delete"] == size for head in heads), heads
    label = f"report -o json, {size:,} Workloads"
    figures.show(f"{label}: time", seconds, "s", 1)
    return figures.show(f"{label}: peak", peaks, "MB"), figures.show(f"{label}: CPU", cpus, "s", 2)


def _daemon(figures, kubeconfig, size):
    """Through its first list, then five sweeps and audits, which overlap."""

    def peak():
        with Daemon({"schedule": "2s", "audit": {"schedule": "2s"}}, kubeconfig) as daemon:
            assert daemon.wait_for_log("sweep_finished", result="success", count=6, timeout=1800)["due"] == size
            assert daemon.metric("last_success_timestamp_seconds", task="audit")
            return memory(daemon.pid, peak=True) / MB, daemon.logs("sweep_finished")[-1]["seconds"]

    peaks, seconds = zip(*(peak() for _ in figures.runs), strict=True)
    figures.show(f"daemon, {size:,} Workloads: a later dry sweep", seconds, "s", 2)
    return figures.show(f"daemon, {size:,} Workloads: peak", peaks, "MB")


def _show_server(figures, lab):
    figures.show("the lab's API server: peak", [memory(lab.pids["kube-apiserver"], peak=True) / MB], "MB")


def up_to_50k(figures):
    """memory and CPU at 5,000, 10,000 and 50,000 Workloads with their Jobs"""
    with Lab(audit=False) as lab:
        lab.load(backlog(lab, 5000), QUEUES)
        _, small_cpu = _report(figures, lab.kubeconfig, 5000)
        lab.load(backlog(lab, 10_000, 5000))
        figures.target("a report's MB at 10,000", _report(figures, lab.kubeconfig, 10_000)[0], at_most=110)
        lab.load(backlog(lab, 50_000, 10_000))
        peak, cpu = _report(figures, lab.kubeconfig, 50_000)
        figures.target("a report's MB at 50,000", peak, at_most=150)
        figures.target("a report's CPU at 50,000 over that at 5,000", cpu / small_cpu, at_most=11)
        figures.target("the daemon's MB at 50,000", _daemon(figures, lab.kubeconfig, 50_000), at_most=150)
        _show_server(figures, lab)
        kubectl = (tool("kubectl"), "get", "workloads", "-A", "-o", "json", "--kubeconfig", lab.kubeconfig)
        figures.show("kubectl get workloads -A -o json: peak", [measure(*kubectl)[0] for _ in figures.runs], "MB")


def replayed_250k(figures):
    """memory at 250,000 Workloads with their Jobs, from a server that only replays pages"""
    with replayed(250_000) as kubeconfig:
        figures.target("a report's MB at 250,000", _report(figures, kubeconfig, 250_000)[0], at_most=400)
        figures.target("the daemon's MB at 250,000", _daemon(figures, kubeconfig, 250_000), at_most=400)
