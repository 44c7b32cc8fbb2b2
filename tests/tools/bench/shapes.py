"""Clusters that are not just Jobs in a few namespaces."""

from pathlib import Path

from tests.lab import product
from tests.lab.control_plane import Lab, allow
from tests.lab.objects import finished_job, pod_group
from tests.lab.proxy import Proxy
from tests.tools.bench.observers import Deletions

DAY = 86400
DELETES = 400


def pod_groups(figures, count=10 * DELETES):
    """the API server's CPU for 400 deletes of two-pod groups against Jobs, at the default pacing, in one namespace"""
    with Lab(audit=False) as lab:

        def cpu_for_each(namespace, make, count):
            owners, workloads = zip(*(make(lab.namespace(namespace), f"run-{n}") for n in range(count)), strict=True)
            lab.load(owners)
            config = {"dryRun": False, "scope": {"namespaces": [namespace]}, "pacing": {"maxPerSweep": DELETES}}
            for _ in figures.runs:
                lab.load(workloads[:DELETES])
                with Deletions(lab, DELETES, lambda: lab.pids) as deletions:
                    assert (
                        product.run("run", "--once", config=config, kubeconfig=lab.kubeconfig, timeout=900).status == 0
                    )
                yield deletions.cpu_ms_each["kube-apiserver"]

        def group(namespace, name):
            return pod_group(namespace, name, finished=2 * DAY)

        def job(namespace, name):
            return finished_job(namespace, name, 2 * DAY)

        jobs = figures.show("for each Job's Workload", list(cpu_for_each("backlog-jobs", job, DELETES)), "ms", 1)
        few = figures.show("for each group, among 400", list(cpu_for_each("backlog-few", group, DELETES)), "ms", 1)
        crowded = list(cpu_for_each("backlog-many", group, max(count, DELETES)))
        many = figures.show(f"for each group, among {max(count, DELETES):,}", crowded, "ms", 1)
    figures.target("a group's cost over a Job's, among few", few / jobs, at_most=3)
    figures.target("a group's cost over a Job's, among many", many / jobs, at_most=3)


def many_namespaces(figures):
    """the daemon's threads, and its requests in a quiet sweep, with 200 namespaces in scope"""
    with Lab(audit=False) as lab:
        names = [lab.namespace(f"team-{n}") for n in range(200)]
        lab.load(finished_job(name, "recent", 0) for name in names)
        rules = [allow("get list watch", "workloads jobs namespaces")]
        only_roles = lab.user(rules, names[0])
        for name in names[1:]:
            lab.grant(only_roles, rules, name)

        def cost(scope, token):
            config = {"schedule": "1s", "scope": {"namespaces": scope}, "audit": {"enabled": False}}
            with (
                Proxy(lab) as proxy,
                product.Daemon(config, lab.write_kubeconfig(server=proxy.url, token=token)) as daemon,
            ):
                daemon.wait_for_log("sweep_finished", count=2, examined=200, timeout=300)
                before = len(proxy.seen("GET"))
                daemon.wait_for_log("sweep_finished", count=5, examined=200, timeout=300)
                return len(list(Path(f"/proc/{daemon.pid}/task").iterdir())), (len(proxy.seen("GET")) - before) / 3

        medians = {}
        for what, scope, token in (
            ("a glob", ["team-*"], lab.token),
            ("200 names", names, lab.token),
            ("200 names, with only Roles", names, only_roles.token),
        ):
            threads, requests = zip(*(cost(scope, token) for _ in figures.runs), strict=True)
            medians[what] = (
                figures.show(f"{what}: threads", threads, ""),
                figures.show(f"{what}: requests", requests, ""),
            )
    figures.target("threads with 200 names", medians["200 names"][0], at_most=40)
    figures.target("requests in a quiet sweep", medians["200 names"][1], at_most=0)
