"""The backlog that every benchmark works on."""

from tests.lab.objects import finished_job

NAMESPACES = [f"backlog-{n}" for n in range(10)]


def backlog(lab, stop, start=0):
    """Finished Jobs with their Workloads, two to nine days old, spread over ten namespaces."""
    for name in NAMESPACES:
        lab.namespace(name)
    for n in range(start, stop):
        age = 2 * 86400 + n * 7919 % (7 * 86400)
        yield finished_job(NAMESPACES[n % len(NAMESPACES)], f"training-run-{n:06}", age, failed=n % 10 == 3)
