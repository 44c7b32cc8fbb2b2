"""The collector with no time to live, fed both ways: `run --once` lists, and the daemon watches."""

from collections import Counter
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.kueue import states
from tests.kueue.effects import PATIENCE
from tests.lab import product
from tests.lab.control_plane import allow

FEEDS = ("once", "daemon")
DELETES = ("expired", "orphaned")


def config(tenants, feed):
    """For the tenants whose names begin with `feed`."""
    return {
        "dryRun": False,
        "scope": {"namespaces": [f"{tenants.prefix}-{feed}-*"]},
        "retention": {"afterFinished": "0s", "rules": [states.KEEP_LAST]},
        "orphans": {"after": "0s"},
        "schedule": "1s",
        "audit": {"enabled": False},
    }


def sweep_once(tenants, feed="once", kubeconfig=None):
    """The reason and outcome of each Workload, by namespace and name, from a sweep that must succeed."""
    kubeconfig = kubeconfig or tenants.kueue.lab.kubeconfig
    result = product.run("run", "--once", "-o", "json", config=config(tenants, feed), kubeconfig=kubeconfig)
    assert result.status == 0, result.stderr
    verdicts = {}
    for each in result.json["workloads"]:
        verdicts.setdefault(each["namespace"], {})[each["name"]] = each["reason"], each["outcome"]
    return verdicts


@contextmanager
def watching(tenants):
    """A daemon whose watches are open. It runs dry until told, or it would take a state that is half made."""
    kueue = tenants.kueue
    user = kueue.lab.user([allow("get list watch", "*"), allow("delete patch", "workloads")])
    # It follows a kind only once it has met one.
    first = tenants.add("daemon-first")
    states.job_running(kueue, first)
    states.pod_running(kueue, first)
    with product.Daemon(config(tenants, "daemon") | {"dryRun": True}, user.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished", examined=2, timeout=PATIENCE)
        yield Watcher(tenants, daemon, user)


class Watcher:
    def __init__(self, tenants, daemon, user):
        self._tenants, self._daemon, self._user = tenants, daemon, user
        self._mark = tenants.kueue.lab.audit.mark()

    def reasons(self):
        """How many Workloads its next dry plan has for each reason, without the two that opened its watches."""
        self._two_more_sweeps(dry_run=True)
        families = text_string_to_metric_families(self._daemon.get("/metrics")[1])
        (plan,) = (family for family in families if family.name == "kueue_gc_workloads")
        return Counter({sample.labels["reason"]: int(sample.value) for sample in plan.samples}) - Counter(active=2)

    def sweep(self):
        """Ends the dry run. Gives the reason and outcome of each delete, by namespace and name."""
        self._daemon.write_config(config(self._tenants, "daemon"))
        self._two_more_sweeps(dry_run=False)
        assert not self._daemon.logs("sweep_finished", result="error")
        deletes = {}
        for each in self._daemon.logs("finalizer_not_released") + self._daemon.logs("workload_deleted"):
            deletes.setdefault(each["namespace"], {})[each["name"]] = each["reason"], each["outcome"]
        return deletes

    def requests(self):
        """What the API server has seen of it since its watches opened."""
        return self._tenants.kueue.lab.audit.requests(since=self._mark, user=self._user.name)

    def _two_more_sweeps(self, dry_run):
        """The second is sure to have begun after this call."""
        count = len(self._daemon.logs("sweep_finished", dry_run=dry_run)) + 2
        self._daemon.wait_for_log("sweep_finished", dry_run=dry_run, count=count, timeout=PATIENCE)
