"""The daemon at rest: what a sweep costs when nothing changed, and how soon it notices what did."""

import time
from statistics import quantiles

from kueue_gc.core.durations import parse_time
from tests.lab.api import condition
from tests.lab.control_plane import Lab
from tests.lab.objects import finished_job
from tests.lab.product import Daemon
from tests.lab.proxy import Proxy
from tests.tools.bench.backlog import QUEUES, backlog

_QUIET_SWEEPS = 10
_ARRIVALS = 200  # at ten a second


def steady(figures):
    """schedule: 2s, on 10,000 Workloads that stay"""
    with Lab() as lab:
        lab.load(backlog(lab, 10_000), QUEUES)
        first, later, lists, lateness = zip(*(_run(lab) for _ in figures.runs), strict=True)
    first = figures.show("the first sweep and audit", first, "bytes")
    later = figures.show("each later sweep and audit", later, "bytes")
    figures.target("the later ones' share of the bytes, in percent", 100 * later / first, at_most=1)
    figures.target("the number of later lists", max(lists), at_most=0)
    figures.target(
        "seconds from due to gone", figures.show("due to gone, 99th percentile", lateness, "s", 2), at_most=5
    )


def _run(lab):
    namespace = lab.namespace()
    rule = {"name": "at-once", "match": {"namespaces": [namespace]}, "afterFinished": "0s"}
    config = {
        "dryRun": False,
        "schedule": "2s",
        "retention": {"afterFinished": "never", "rules": [rule]},
        "audit": {"schedule": "2s"},
    }
    with Proxy(lab) as proxy, Daemon(config, proxy.kubeconfig) as daemon:

        def moved():
            return sum(each.response_bytes for each in list(proxy.requests))

        daemon.wait_for(lambda: daemon.metric("last_success_timestamp_seconds", task="audit"), "an audit", 600)
        daemon.wait_for_log("sweep_finished", timeout=600)
        first, seen, sweeps = moved(), len(proxy.requests), len(daemon.logs("sweep_finished"))
        daemon.wait_for_log("sweep_finished", count=sweeps + _QUIET_SWEEPS)
        later = (moved() - first) / _QUIET_SWEEPS
        # The audit's pods and jobs by queue name come from watches too, so they add no list here.
        lists = sum("limit" in each.query for each in proxy.requests[seen:])

        due, mark = {}, lab.audit.mark()
        for n in range(_ARRIVALS):
            job, workload = finished_job(namespace, f"arrival-{n}")
            due[workload["metadata"]["name"]] = parse_time(condition(workload, "Finished")["lastTransitionTime"])
            lab.load(job, workload)
            time.sleep(0.1)
        daemon.wait_for_log("workload_deleted", count=_ARRIVALS)
    late = [each.answered - due[each.name] for each in lab.audit.requests(since=mark, verb="delete", code=200)]
    return first, later, lists, quantiles(late, n=100, method="inclusive")[-1]
