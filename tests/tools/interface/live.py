"""What the commands give on a cluster. An audit sees all of it, so they have one of their own."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab import objects, queues
from tests.lab.captured import load_captured_cluster
from tests.lab.control_plane import Lab
from tests.lab.product import run
from tests.lab.web import WebServer
from tests.tools.interface import daemon
from tests.tools.interface.facts import DATA, fields, only, values

_FIGURES = ("pending_workloads", "admitted_workloads", "quota_reservation_percent", "admitted_workloads_total")


def cluster():
    with Lab() as lab:
        yield f"doctor on an empty cluster exits {run('doctor', kubeconfig=lab.kubeconfig).status}"
        load_captured_cluster(lab)
        yield from _reading(lab)
        yield from _sweeping(lab)
        yield from daemon.connected(lab)


def _reading(lab):
    with WebServer() as metrics, ThreadPoolExecutor(2) as pool:
        metrics.answer(200, (DATA / "kueue-metrics.txt").read_text())
        calls = {
            "audit": ("audit", {"audit": {"metricsUrl": metrics.url}}),
            "a calm audit": ("audit", {"audit": {"clusterQueues": ["general"]}}),
            "an audit of a missing queue": ("audit", {"audit": {"clusterQueues": ["nothing"]}}),
            "doctor": ("doctor", {"scope": {"namespaces": ["team-a"]}}),
        }
        started = {
            name: pool.submit(run, command, "-o", "json", config=config, kubeconfig=lab.kubeconfig)
            for name, (command, config) in calls.items()
        }
        results = {name: each.result() for name, each in started.items()}
    yield f"doctor with no cluster exits {run('doctor').status}"
    for name, result in results.items():
        yield f"{name} exits {result.status}"
        yield from values(f"{name}:", only(result.json, "status", "ok"))
    audit, doctor = results["audit"].json, results["doctor"].json
    yield from fields("audit", audit)
    yield from (
        f"audit finds {each['kind']} on {each['object']}" for each in audit["findings"] if "/" not in each["object"]
    )
    for queue in audit["queues"]:
        yield from values(f"audit: for {queue['cluster_queue']},", only(queue, *_FIGURES, "thresholds"))
    yield from fields("doctor", doctor)
    yield from (f"doctor checks {each['check']}" for each in doctor["checks"])


def _sweeping(lab):
    namespace = lab.namespace("once")
    lab.load(objects.finished_job(namespace, "done", 2 * 86400))
    lease = queues.kueue_lease(renewed=60)  # of a leader that has died
    lease["metadata"] |= {"namespace": namespace, "name": "kueue-gc"}
    lease["spec"]["leaseDurationSeconds"] = 1
    lab.load(lease)
    config = {"leaderElection": {"enabled": True, "namespace": namespace, "leaseDuration": "6s"}}
    for name, flags in (("run --once", ()), ("an armed run --once", ("--no-dry-run",))):
        result = run("run", "--once", "-n", namespace, "-o", "json", *flags, config=config, kubeconfig=lab.kubeconfig)
        left = [len(lab.api.list(kind, namespace)) for kind in ("Workload", "Job")]
        yield f"{name} exits {result.status}, and leaves {left[0]} Workload and {left[1]} Job"
        yield from fields(name, result.json)
        yield from values(f"{name}:", only(result.json, "dry_run") | only(result.json["workloads"][0], "outcome"))
        for record in (*result.logs("sweep_finished"), *result.logs("waiting_for_lease")):
            yield from fields(f"event {record['event']} of {name}", record)
