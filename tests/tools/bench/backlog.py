"""The backlog that every benchmark works on."""

from tests.lab.objects import finished_job
from tests.lab.queues import cluster_queue, local_queue

NAMESPACES = [f"backlog-{n}" for n in range(10)]
QUEUES = [cluster_queue("general"), *map(local_queue, NAMESPACES)]


def backlog(lab, stop, start=0):
    """Finished Jobs with their Workloads, two to nine days old, spread over ten namespaces."""
    for name in NAMESPACES:
        lab.namespace(name)
    return map(pair, range(start, stop))


def pair(n):
    age = 2 * 86400 + n * 7919 % (7 * 86400)
    return finished_job(NAMESPACES[n % len(NAMESPACES)], f"training-run-{n:06}", age, failed=n % 10 == 3)
