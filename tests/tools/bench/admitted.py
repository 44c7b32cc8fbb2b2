"""Measures what it costs an audit to look for admitted jobs that do not run."""

import os

from kueue_gc.cluster.decode.progress import QUEUE_NAME
from kueue_gc.diagnosis.audit.slack import LONGEST_MESSAGE
from kueue_gc.diagnosis.reading.cluster import MOST_REQUESTS
from tests.diagnosis.admitted import LONG, admitted, container, event, job_pod, running, unready, unready_job, waiting
from tests.lab.control_plane import Lab
from tests.lab.objects import status_condition
from tests.lab.process import memory
from tests.lab.product import Daemon, run
from tests.lab.proxy import Proxy
from tests.lab.web import WebServer
from tests.tools.bench.backlog import NAMESPACES, QUEUES
from tests.tools.bench.size import MB

COUNT = int(os.environ.get("BENCH_ADMITTED", "5000"))


def _jobs(stuck):
    """Yields Jobs, each with its Workload, a pod and an Event. Every second stuck one needs its Event for a cause."""
    for n in range(COUNT):
        owner = unready_job(f"train-{n:05}", namespace=NAMESPACES[n % len(NAMESPACES)], ready=int(not stuck))
        if stuck:
            reason = waiting("ContainerCreating") if n % 2 else waiting("ImagePullBackOff", f"pull {n} failed; " * 50)
            pod = job_pod(owner, "Pending", container(reason))
        else:
            pod = job_pod(owner, "Running", container(running(), ready=True), ready=True)
        says = unready() if stuck else status_condition("PodsReady", True, "Started", LONG)
        yield owner, admitted(owner, says), pod, event(pod, "FailedMount", f"volume {n} is not there; " * 10)


def _measure(figures, stuck):
    """Returns the requests for pods and Events, the findings, the characters sent to Slack, and the daemon's peak."""
    with Lab(audit=False) as lab:
        for name in NAMESPACES:
            lab.namespace(name)
        lab.load(_jobs(stuck), QUEUES)
        with Proxy(lab) as proxy, WebServer() as slack:
            slack.answer(200, "ok")
            env = {"KUEUE_GC_SLACK__WEBHOOK_URL": slack.url}
            result = run("audit", "-o", "json", "--notify", kubeconfig=proxy.kubeconfig, env=env, timeout=900)
            # One list asks for the pods that have a queue name and have not started, and brings none of these.
            asked = proxy.seen(None, "/(pods|events)")
            requests = sum(each.query.get("labelSelector") != QUEUE_NAME for each in asked)
            sent = sum(map(len, slack.messages))
        assert sent, result.stderr

        def peak():
            with Daemon({"audit": {"schedule": "2s"}}, lab.kubeconfig) as daemon:
                daemon.wait_for_log("queue_audited", count=3, timeout=900)
                return memory(daemon.pid, peak=True) / MB

        label = f"{COUNT:,} {'stuck' if stuck else 'healthy'}: the daemon's peak over three audits"
        found = [each for each in result.json["findings"] if each["kind"] == "admitted-not-running"]
        return requests, found, sent, figures.show(label, [peak() for _ in figures.runs], "MB")


def many_admitted(figures):
    """An audit of 5,000 healthy running Workloads, and one of 5,000 stuck ones. BENCH_ADMITTED sets the size."""
    requests, found, _, healthy_peak = _measure(figures, stuck=False)
    assert not found
    figures.target("healthy: the requests for Events, and for pods with no queue name", requests, at_most=0)
    requests, found, sent, peak = _measure(figures, stuck=True)
    assert len(found) == COUNT
    figures.show("stuck: the findings with a known cause", [sum(each["cause"] != "unknown" for each in found)], "")
    figures.target("stuck: the requests for Events, and for pods with no queue name", requests, at_most=MOST_REQUESTS)
    figures.target("stuck: the MB beyond the healthy peak", peak - healthy_peak, at_most=50)
    figures.target("stuck: the characters sent to Slack", sent, at_most=LONGEST_MESSAGE)
