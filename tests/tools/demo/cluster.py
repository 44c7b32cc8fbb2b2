"""A few weeks in the life of a small cluster."""

import random

from tests.lab.objects import cron_job, finished_job, job, pod_of, workload
from tests.lab.queues import cluster_queue, local_queue
from tests.lab.storage import flatten

HOUR, DAY = 3600, 86400
NAMESPACES = ("research", "etl", "ci")
GPU = {"cpu": "8", "memory": "64Gi", "nvidia.com/gpu": "1"}
ON_GPUS = {"queue": "gpus", "requests": GPU}

POLICY = """\
clusterName: demo
history:
  url: {store}
retention:
  afterFinished: 24h
  afterFailed: 7d
  rules:
    - name: cron-history
      match: {{namespaces: [etl]}}
      afterFinished: 1h
      keepLast: 3
      groupBy: cronJob
"""


def populate(lab):
    """Gives the Workload that other cleaners get wrong."""
    for name in NAMESPACES:
        lab.namespace(name)
    trap, everything = made_up()
    lab.load(everything)
    return trap


def made_up():
    """Gives a Workload that is Finished while its Job still runs, and all the objects, with that one among them."""
    still_running = job("research", "pretrain-7b", "running", created=3 * DAY, **ON_GPUS)
    trap = workload(still_running, finished=2 * DAY, reason="FailedToStart", cluster_queue="gpu", **ON_GPUS)
    rest = _history(), _unfinished(), _orphans(), _queues()
    return trap, list(flatten((still_running, pod_of(still_running), trap, rest)))


def _history():
    age = random.Random(1).uniform
    for n in range(120):
        when = age(HOUR, 20 * DAY)
        admitted, failed = when + (1 + n % 5) * HOUR, n % 6 == 0
        times = {"created": admitted + n % 7 * 300, "finished": when}
        owner = job("research", f"finetune-{n}", "failed" if failed else "succeeded", **times, **ON_GPUS)
        reason = "Failed" if failed else "Succeeded"
        yield owner, workload(owner, admitted=admitted, reason=reason, cluster_queue="gpu", **times, **ON_GPUS)
    for n in range(3):
        pinned = {"kueue-gc/keep": "true"}
        yield finished_job("research", f"paper-{n}", 40 * DAY, annotations=pinned, cluster_queue="gpu", **ON_GPUS)
    for n in range(110):
        yield finished_job("ci", f"build-{4200 + n}", age(60, 5 * DAY), failed=n % 9 == 0)
    for name, every in (("hourly-ingest", HOUR), ("nightly-report", DAY)):
        parent = cron_job("etl", name)
        yield parent, (finished_job("etl", f"{name}-{n}", (n + 0.5) * every, cronjob=parent) for n in range(40))


def _unfinished():
    for n in range(7):
        running = job("research", f"train-{n}", "running", created=5 * HOUR, **ON_GPUS)
        yield running, pod_of(running), workload(running, created=5 * HOUR, cluster_queue="gpu", **ON_GPUS)
    for n in range(5):
        waiting = job("research", f"sweep-{n}", "suspended", created=1500, **ON_GPUS)
        yield waiting, workload(waiting, created=1500, pending=True, **ON_GPUS)
    for n in range(2):
        stopped = job("etl", f"backfill-{n}", "suspended", created=9 * DAY)
        yield stopped, workload(stopped, created=9 * DAY, deactivated=True)


def _orphans():
    for n in range(12):
        yield workload(job("ci", f"cancelled-{n}"), created=(n + 1) * DAY, job_uid_only=n % 2 == 0)
    left = job("research", "detached", "running", **ON_GPUS)
    yield pod_of(left), workload(left, created=2 * DAY, job_uid_only=True, cluster_queue="gpu", **ON_GPUS)


def _queues():
    yield cluster_queue("general", {"cpu": 64}, reserved={"cpu": 12}, admitted=12)
    yield cluster_queue("gpu", {"nvidia.com/gpu": 8}, reserved={"nvidia.com/gpu": 8}, pending=5, admitted=8)
    yield local_queue("research", "gpus", "gpu"), local_queue("etl"), local_queue("ci")
