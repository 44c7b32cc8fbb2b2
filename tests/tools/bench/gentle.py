"""What the daemon's drain, at the default pacing, does to the admission of new Jobs."""

import time
from statistics import median

from tests.lab import objects, product
from tests.lab.kueue import kueue_lab
from tests.lab.waiting import wait_for
from tests.tools.bench.backlog import NAMESPACES, backlog
from tests.tools.bench.observers import Admissions, cpu_seconds

SECONDS = 12  # of each measurement
PENDING = 500
QUOTA = {"cpu": 1, "memory": "100Gi"}
LOW_CEILING = {"adaptive": False, "maxPerSecond": 10}


def default_pacing(figures):
    """the daemon's default pacing with Kueue running, against the same cluster idle and against a low ceiling"""
    # On a machine that its own start saturates, Kueue would miss a renewal of its Lease, and exit.
    with kueue_lab({"leaderElection": {"leaderElect": False}}, controllers=(), audit=False) as kueue:
        lab, admissions = kueue.lab, Admissions(kueue)
        # The backlog ran in this queue, so each delete makes Kueue try what is pending in it again.
        waiting = lab.namespace()
        kueue.create_queues(waiting, "main", "general", QUOTA)
        for name in NAMESPACES:
            kueue.create_queues(lab.namespace(name), "main", "general", QUOTA)
        kueue.stop()
        lab.load(backlog(lab, 1000 + 600 * len(figures.runs)))
        kueue.start()
        config = {"scope": {"namespaces": ["backlog-*"]}, "audit": {"enabled": False}}
        with product.Daemon(config, lab.kubeconfig) as daemon:
            daemon.wait_for_log("sweep_finished")

            def measure(**change):
                """After a reload to this: the median admission in ms, the deletes a second, and Kueue's cores."""
                reloads = len(daemon.logs("config_reloaded"))
                daemon.write_config(config | change | {"clusterName": f"reload-{reloads}"})
                daemon.wait_for_log("config_reloaded", count=reloads + 1)
                time.sleep(1)
                before = daemon.metric("deletes_total", outcome="deleted"), cpu_seconds(kueue.pid)
                with admissions.probing(lambda: True) as latencies:
                    time.sleep(SECONDS)
                after = daemon.metric("deletes_total", outcome="deleted"), cpu_seconds(kueue.pid)
                return 1000 * median(latencies), *((b - a) / SECONDS for a, b in zip(before, after, strict=True))

            for pending, most in ((0, 1.25), (PENDING, 1.4)):
                _keep_pending(kueue, waiting, pending)
                runs = [
                    (measure(), measure(dryRun=False), measure(dryRun=False, pacing=LOW_CEILING)) for _ in figures.runs
                ]
                measure()
                idle, ours, capped = zip(*runs, strict=True)
                calm = figures.show(f"{pending} pending: median admission, idle", [each[0] for each in idle], "ms", 1)
                during = figures.show("  during the sweep", [each[0] for each in ours], "ms", 1)
                rate = figures.show("  its deletes", [each[1] for each in ours], "/s", 1)
                figures.show("  Kueue's CPU, idle", [each[2] for each in idle], "cores", 2)
                figures.show("  Kueue's CPU during the sweep", [each[2] for each in ours], "cores", 2)
                figures.show("  at a fixed 10 a second", [each[0] for each in capped], "ms", 1)
                figures.target(f"admission over idle, {pending} pending", during / calm, at_most=most)
                figures.target(f"minutes for 10,000, {pending} pending", 10_000 / rate / 60, at_most=20)


def _keep_pending(kueue, namespace, count):
    """Each asks for another amount, or Kueue would try only one of them. Returns once Kueue is at rest."""
    for n in range(count):
        spec = objects.pod_spec({"cpu": f"{2000 + n}m"})
        spec = {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": {"spec": spec}}]}
        kueue.api.create(objects.custom(objects.KUEUE_API, "Workload", namespace, f"pending-{n}", spec=spec))

    def at_rest():
        before = cpu_seconds(kueue.pid)
        time.sleep(1)
        return cpu_seconds(kueue.pid) - before < 0.05

    wait_for(at_rest, "Kueue to come to rest", 600)
