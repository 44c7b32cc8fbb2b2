"""Measures from outside, in the same way whoever does the deleting."""

import itertools
import json
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import urllib3

from tests.lab.api import ApiError, ref
from tests.lab.waiting import wait_for


def cpu_seconds(pid=None):
    """Of one process so far, or of the whole machine."""
    if pid:
        ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    else:
        user, nice, system, _idle, _waiting, *interrupts = Path("/proc/stat").read_text().split()[1:8]
        ticks = [user, nice, system, *interrupts]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def watch(lab, kind, namespace=None, accept="application/json"):
    """Each line of a watch from now on."""
    path = lab.api.path(kind, namespace)
    version = lab.api.request("GET", path, limit=1)["metadata"]["resourceVersion"]
    response = urllib3.connection_from_url(lab.url, ca_certs=str(lab.ca_file)).request(
        "GET",
        f"{path}?watch=true&resourceVersion={version}&timeoutSeconds=7200",
        headers={"Authorization": f"Bearer {lab.admin_token}", "Accept": accept},
        preload_content=False,
    )
    return iter(response)


class Deletions:
    """Times the next `count` deletions of the backlog's Workloads, from the first to the last."""

    def __init__(self, lab, count, programs=dict):
        self._times, self._count = [], count
        self._programs, self._cpu = programs, []  # a function that gives pids by name; their CPU at each end
        self._lines = watch(lab, "Workload", accept="application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")

    def __enter__(self):
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, failure, *_):
        if not failure:
            self.wait()

    def _follow(self):
        for line in self._lines:
            if line.startswith(b'{"type":"DELETED"') and b'"namespace":"backlog-' in line:
                if len(self._times) in (0, self._count - 1):
                    pids = {**self._programs(), "the whole machine": None}
                    self._cpu.append({name: cpu_seconds(pid) for name, pid in pids.items()})
                self._times.append(time.monotonic())
            if len(self._times) == self._count:
                return

    def under_way(self):
        return 0 < len(self._times) < self._count

    def wait(self):
        wait_for(lambda: len(self._times) == self._count, "the deletions", 1800)

    @property
    def cpu_ms_each(self):
        first, last = self._cpu
        return {name: 1000 * (last[name] - first[name]) / self._count for name in first}

    @property
    def per_second(self):
        return (self._count - 1) / (self._times[-1] - self._times[0])


class Admissions:
    """Submits one small Job at a time, and times each from its creation until Kueue lets it start."""

    def __init__(self, kueue):
        self._kueue, self._namespace = kueue, kueue.tenant({"cpu": 100_000, "memory": "100000Gi"})
        self._numbers = itertools.count()

    @contextmanager
    def probing(self, when):
        """Gives a list that fills with seconds, for the Jobs that are submitted while `when()` holds."""
        latencies, done = [], threading.Event()
        lines = watch(self._kueue.lab, "Job", self._namespace)

        def probe():
            while not done.wait(0.25):
                if when() and (latency := self._admit(lines)):
                    latencies.append(latency)

        thread = threading.Thread(target=probe, daemon=True)
        thread.start()
        try:
            yield latencies
        finally:
            done.set()
            thread.join(300)

    def _admit(self, lines):
        started = time.monotonic()
        try:
            name = ref(self._kueue.submit_job(self._namespace, f"probe-{next(self._numbers)}"))[2]
        except ApiError:  # Kueue's webhook is still starting
            return None
        for line in lines:
            job = json.loads(line)["object"]
            if job["metadata"]["name"] == name and not job["spec"]["suspend"]:
                return time.monotonic() - started
        raise AssertionError("the watch of Jobs ended")
