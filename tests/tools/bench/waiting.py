"""The cost of an audit as the backlog grows. No server is involved, so only the product's own CPU is counted."""

import json
import os
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import msgspec

from kueue_gc.cluster.decode.workload import WorkloadDecoder
from kueue_gc.cluster.dump.files import Dump
from kueue_gc.cluster.dump.inventory import read_dump
from kueue_gc.config.policy import to_policy
from kueue_gc.config.settings import Settings
from kueue_gc.diagnosis.audit.document import audit_document
from kueue_gc.diagnosis.audit.slack import LONGEST_MESSAGE, audit_messages
from kueue_gc.diagnosis.audit.summary import make_audit
from kueue_gc.diagnosis.reading.dump import DumpSource
from kueue_gc.diagnosis.reading.snapshot import read_snapshot
from tests.lab.objects import job, status_condition, workload
from tests.lab.product import run
from tests.lab.queues import cluster_queue, local_queue

QUEUES = int(os.environ.get("BENCH_QUEUES", "200"))
WAITING, HOLDERS = 100, 10  # in each queue


def queue_with_backlog(number):
    """All queues share a cohort, a third borrow, a quarter are StrictFIFO, and no two Workloads of one are twins."""
    name, size = f"team-{number}", 12 if number % 3 == 0 else 9
    strategy = "StrictFIFO" if number % 4 == 0 else "BestEffortFIFO"
    counts = {"reserved": {"cpu": size * HOLDERS}, "admitted": HOLDERS, "pending": WAITING}
    yield cluster_queue(name, {"cpu": 100}, cohortName="all", queueingStrategy=strategy, **counts)
    yield local_queue(name, "main", name)
    for n in range(HOLDERS):
        yield (owner := job(name, f"runs-{n}", "running"))
        yield workload(owner, cluster_queue=name, requests={"cpu": "1"}, count=size, created=7200)
    for n in range(WAITING):
        yield (owner := job(name, f"waits-{n}", "suspended"))
        built = workload(owner, pending=True, requests={"cpu": "1"}, count=20 + n, created=3600 + n)
        clause = f"insufficient unused quota for cpu in flavor default, {n + 1} more needed"
        if n % 10 == 0:
            clause = "untolerated taint {spot true NoSchedule <nil>} in flavor default"
        said = status_condition(
            "QuotaReserved", False, "Pending", 3600, f"couldn't assign flavors to pod set main: {clause}"
        )
        built["status"]["conditions"] = [] if n % 5 == 1 else [said]
        yield built


def write_dump(path, queues):
    items = [each for number in range(queues) for each in queue_with_backlog(number)]
    for each in items:
        each["metadata"].pop("managedFields", None)
    path.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))
    return [msgspec.Raw(msgspec.json.encode(each)) for each in items if each["kind"] == "Workload"]


def command_cpu(path, waiting):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    result = run("audit", "-o", "json", "--from-file", path, timeout=600)
    assert (result.status, len(result.json["waiting"])) == (3, waiting)
    return used() - before


def audit_cpu(snapshot, messages):
    started = time.process_time()
    audit = make_audit(snapshot, Settings().audit, time.time())
    json.dumps(audit_document(audit, None))
    messages[:] = audit_messages(audit, None)
    return time.process_time() - started


def bytes_for_each(workloads):
    decode = WorkloadDecoder.under(to_policy(Settings()))
    tracemalloc.start()
    records = [decode(raw) for raw in workloads]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(records)


def many_waiting(figures):
    """An audit of 20,000 waiting Workloads in 200 queues, against one a tenth that size. BENCH_QUEUES sets the size."""
    commands, audits, messages = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for queues in (QUEUES // 10, QUEUES):
            path, what = Path(folder) / "dump.json", f"{queues * WAITING:,} waiting in {queues} queues"
            workloads = write_dump(path, queues)
            runs = [command_cpu(path, queues * WAITING) for _ in figures.runs]
            commands.append(figures.show(f"{what}: CPU of audit --from-file", runs, "s", 2))
            source = DumpSource(to_policy(Settings()), time.time())
            source.finish(None, *read_dump(Dump([str(path)]), [source.policy], source.add))
            snapshot = read_snapshot(source, Settings().audit)
            runs = [audit_cpu(snapshot, messages) for _ in figures.runs]
            audits.append(figures.show(f"{what}: of that, rules and output", runs, "s", 3))
    figures.show("memory for each unfinished Workload, with its message", [bytes_for_each(workloads)], "B")
    figures.target("the command's CPU against a tenth the size", commands[1] / commands[0], at_most=12)
    print(f"  the rules and output alone take {audits[1] / audits[0]:.1f} times as long")
    figures.target("the characters sent to Slack", sum(map(len, messages)), at_most=LONGEST_MESSAGE)
