"""One real sweep, made either by `run --once` or by a daemon from its watches, and what came of it."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import finished_job, job, workload

WAYS = ("once", "daemon")
DAY = 86400
PIN = {"metadata": {"annotations": {"kueue-gc/keep": "true"}}}
HTML = "<html><body><h1>Not here</h1></body></html>"

both_ways = pytest.mark.parametrize("way", WAYS)


def name_of(obj):
    return obj["metadata"]["name"]


def path_of(obj):
    """A pattern for Proxy.on that matches this object alone."""
    return f"/namespaces/{obj['metadata']['namespace']}/{obj['kind'].lower()}s/{name_of(obj)}$"


def exists(lab, obj):
    return lab.api.find(*ref(obj)) is not None


def load_due(lab, namespace, count, ago=DAY):
    pairs = [finished_job(namespace, f"due-{n}", ago) for n in range(count)]
    lab.load(pairs)
    return [due for _, due in pairs]


def load_held(lab, namespace, count):
    owners = [job(namespace, f"held-{n}", finished=2 * DAY) for n in range(count)]
    held = [workload(owner, finished=2 * DAY, finalizer=True) for owner in owners]
    lab.load(owners, held)
    return held


def settings(*namespaces, pacing=None, **more):
    """One Workload at a time, so that they are taken in a known order: the longest overdue first."""
    return {
        "dryRun": False,
        "schedule": "24h",
        "scope": {"namespaces": list(namespaces)},
        "retention": {"afterFinished": "1h"},
        "pacing": {"concurrency": 1, "adaptive": False, **(pacing or {})},
        "audit": {"enabled": False},
        **more,
    }


@contextmanager
def new_namespace(lab):
    name = lab.namespace()
    try:
        yield name
    finally:
        lab.purge(name)


@dataclass(frozen=True)
class Swept:
    error: str | None  # why it ended as an error: with status 1, or in the daemon's log and metrics
    logs: list

    def outcome(self, workload):
        """None for one that the sweep did not take up."""
        return self.entry(workload).get("outcome")

    def entry(self, workload):
        return next((each for each in reversed(self.logs) if each.get("uid") == workload["metadata"]["uid"]), {})

    def records(self, workload):
        uid = workload["metadata"]["uid"]
        return [each for each in self.logs if each["event"] == "workload_deleted" and each["uid"] == uid]

    @property
    def counts(self):
        return Counter(next(each for each in reversed(self.logs) if each["event"] == "sweep_finished")["outcomes"])


def sweep(way, config, kubeconfig, *, warm=True):
    """With `warm`, a daemon first makes a dry run, so that the real sweep is planned from its watches."""
    return _once(config, kubeconfig) if way == "once" else _by_daemon(config, kubeconfig, warm)


def _once(config, kubeconfig):
    result = product.run("run", "--once", "-o", "json", config=config, kubeconfig=kubeconfig)
    assert result.status in (0, 1), result
    assert "Traceback" not in result.stderr, result.stderr
    swept = Swept(result.stderr.splitlines()[-1] if result.status else None, result.logs())
    for entry in result.json["workloads"] if result.stdout else ():
        logged = swept.outcome({"metadata": entry})
        assert entry["outcome"] == (logged or ("deferred" if entry["action"] == "delete" else None))
    return swept


def _by_daemon(config, kubeconfig, warm):
    with product.Daemon(config | {"dryRun": warm}, kubeconfig) as daemon:
        if warm:
            daemon.wait_for(lambda: daemon.metric("sweeps_total"), "the dry run")
            daemon.write_config(config)
        daemon.wait_for(lambda: daemon.metric("sweeps_total") > warm, "the sweep", timeout=120)
        (finished,) = daemon.logs("sweep_finished", dry_run=False)
        assert "Traceback" not in daemon.stderr, daemon.stderr
        assert daemon.metric("sweeps_total", result=finished["result"]) >= 1
        for outcome, count in finished.get("outcomes", {}).items():
            assert daemon.metric("deletes_total", outcome=outcome) == count
        assert (daemon.metric("workloads_deleted_total") or 0) == len(
            daemon.logs("workload_deleted", outcome="deleted")
        )
        assert daemon.get("/healthz")[0] == 200
        return Swept(finished.get("error"), daemon.logs())
