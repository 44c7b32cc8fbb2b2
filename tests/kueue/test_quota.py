"""On real Kueue, two queues in a cohort borrow, reclaim and change their quota.

The test follows the Workloads and the ClusterQueues on watches of its own, and works the figures out from those, a
second at a time. A change of quota has no time but that at which each watcher saw it, so the seconds in which the quota
was being changed are left out of the comparison.
"""

import math
import threading
import time
from collections import Counter, defaultdict
from datetime import datetime

import pytest

from kueue_gc.core.durations import format_time
from tests.history.stores import sql
from tests.kueue.states import start_job
from tests.lab import objects
from tests.lab.product import Daemon, run
from tests.lab.waiting import wait_for

FIGURES = ("hours", "evicted_hours", "quota_hours", "borrowed_hours", "unused_hours")


class Watch(threading.Thread):
    """Keeps every version of the objects of one kind, with the time at which it came."""

    def __init__(self, api, kind):
        super().__init__(daemon=True)
        self.seen, self.is_wanted, self._api, self._path = [], True, api, api.path(kind)
        self._version = api.request("GET", self._path, limit=1)["metadata"]["resourceVersion"]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.is_wanted = False
        self.join()

    def run(self):
        while self.is_wanted:
            for event in self._api.watch(self._path, resourceVersion=self._version, timeoutSeconds=5):
                self.seen.append((time.time(), event["object"]))
                self._version = event["object"]["metadata"]["resourceVersion"]


def conditions(workload):
    return {
        (each["type"], each["status"]): datetime.fromisoformat(each["lastTransitionTime"]).timestamp()
        for each in workload.get("status", {}).get("conditions", [])
    }


def runs_in(watch, queues):
    """Yields the queue, the CPUs, the start and the end of each run, and whether it ended in an eviction."""
    running = {}
    for _, workload in watch.seen:
        uid, has = workload["metadata"]["uid"], conditions(workload)
        end = has.get(("Finished", "True")) or has.get(("Admitted", "False"))
        if end and uid in running:
            yield *running.pop(uid), end, ("Finished", "True") not in has
        elif not end and ("Admitted", "True") in has:
            admission = workload["status"]["admission"]
            if admission["clusterQueue"] in queues:
                cpus = int(admission["podSetAssignments"][0]["resourceUsage"]["cpu"])
                running[uid] = admission["clusterQueue"], cpus, has["Admitted", "True"]


def nominal_at(watch, queue, second):
    versions = [each for at, each in watch.seen if each["metadata"]["name"] == queue and at < second + 1]
    return int(versions[-1]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"])


def worked_out(workloads, cluster_queues, queues, since, until):
    runs, seconds = list(runs_in(workloads, queues)), defaultdict(Counter)
    for queue in queues:
        for second in range(since, until):
            active = [
                (cpus, evicted) for at, cpus, start, end, evicted in runs if at == queue and start <= second < end
            ]
            held, nominal = sum(cpus for cpus, _ in active), nominal_at(cluster_queues, queue, second)
            parts = held, sum(cpus for cpus, evicted in active if evicted), nominal, held - nominal, nominal - held
            seconds[queue].update({name: max(0, part) for name, part in zip(FIGURES, parts, strict=True)})
    return {(queue, name): seconds[queue][name] for queue in queues for name in FIGURES}


@pytest.fixture
def watches(kueue):
    with Watch(kueue.api, "Workload") as workloads, Watch(kueue.api, "ClusterQueue") as cluster_queues:
        yield workloads, cluster_queues


def test_the_figures_of_two_queues_that_borrow_reclaim_and_change_their_quota(kueue, watches, tmp_path):
    workloads, cluster_queues = watches
    spec = {"cohortName": kueue.lab.namespace(), "preemption": {"reclaimWithinCohort": "Any"}}

    def quota(cpus):
        return {"cpu": cpus, "memory": "1000Gi"}

    def start(namespace, name, cpus):
        job, _ = start_job(kueue, namespace, name, requests={"cpu": str(cpus)})
        time.sleep(3)  # Kueue's times are whole seconds, so each state must last a few.
        return job

    lender, borrower = queues = kueue.tenant(quota(40), **spec), kueue.tenant(quota(20), **spec)
    url = tmp_path / "history.db"
    config = {"scope": {"namespaces": list(queues)}, "history": {"url": str(url)}, "audit": {"enabled": False}}

    def is_recorded(queue, cpus):
        return sql(url, f"SELECT 1 FROM quotas WHERE cluster_queue = '{queue}' AND nominal = {cpus}")

    def change_quota(queue, cpus):
        kueue.api.apply(objects.cluster_queue(queue, quota(cpus), **spec))
        daemon.wait_for(lambda: is_recorded(queue, cpus), "the new quota")

    with Daemon(config, kueue.lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        daemon.wait_for(lambda: is_recorded(lender, 40), "the first quota")
        since = math.ceil(time.time())
        own, borrowed = start(borrower, "own", 15), start(borrower, "borrowed", 30)
        reclaiming = start(lender, "reclaiming", 35)
        kueue.finish_job(reclaiming)
        kueue.wait_admitted(borrowed)
        time.sleep(3)
        changing = math.floor(time.time())
        change_quota(borrower, 50)
        change_quota(lender, 10)
        wait_for(lambda: nominal_at(cluster_queues, lender, math.inf) == 10, "the test's watch to see the new quota")
        changed = math.ceil(time.time())
        time.sleep(4)
        for job in (own, borrowed):
            kueue.finish_job(job)
        wait_for(lambda: len(list(runs_in(workloads, queues))) == 4, "the test's watch to see every run end")
        daemon.wait_for(lambda: not sql(url, "SELECT 1 FROM runs WHERE ended_at IS NULL"), "every run to end")
        until = math.floor(time.time())

    for start_at, end_at, figures in (
        (since, changing, ("evicted_hours", "borrowed_hours")),
        (changed, until, ("hours", "unused_hours")),
    ):
        asked = ("--since", format_time(start_at), "--until", format_time(end_at), "--queue", ",".join(queues))
        rows = run("usage", *asked, "--by", "clusterQueue", "-o", "json", config=config).json["rows"]
        found = {(row["key"]["clusterQueue"], name): 3600 * row[name].get("cpu", 0) for row in rows for name in FIGURES}
        expected = worked_out(workloads, cluster_queues, queues, start_at, end_at)
        assert all(expected[borrower, name] for name in figures)
        assert found == pytest.approx(expected, rel=0.01)
