"""A real Prometheus scrapes a daemon that collects, keeps, and audits a queue in trouble."""

import json
import re
from contextlib import ExitStack, suppress

import pytest
import urllib3

from tests.deploy.chart import DEPLOY, NAME, quietly
from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import cluster_queue, finished_job, job, local_queue, workload
from tests.lab.process import Server, free_port
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

pytestmark = pytest.mark.e2e

MONITORING = DEPLOY / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
VARIABLES = {"$job": NAME, "$cluster_queue": ".*", "$cluster": "lab", "$__rate_interval": "5m", "$__range": "1h"}


class Prometheus:
    def __init__(self, address):
        self._url = f"http://{address}/api/v1"

    def get(self, path, **fields):
        """None until it is up."""
        with suppress(urllib3.exceptions.HTTPError):
            response = urllib3.request("GET", f"{self._url}/{path}", fields=fields, retries=False)
            if response.status != 503:
                assert response.status == 200, f"{fields}: {response.data}"
                return response.json()["data"]
        return None

    def has_data(self, query):
        for variable, value in VARIABLES.items():
            query = query.replace(variable, value)
        answer = self.get("query", query=query)
        return bool(answer) and any(each["value"][1] != "NaN" for each in answer["result"])

    def assert_all_have_data(self, queries):
        assert queries
        with suppress(TimeoutError):
            wait_for(lambda: all(map(self.has_data, queries)), "data")
        assert [query for query in queries if not self.has_data(query)] == []


@pytest.fixture(scope="module")
def daemon(lab):
    with ExitStack() as stack:
        namespace = lab.namespace()
        stack.callback(lab.purge, namespace)
        queue = lab.api.apply(cluster_queue(namespace, {"cpu": "10"}))
        stack.callback(lab.api.delete, *ref(queue))
        reserved = [{"name": "default", "resources": [{"name": "cpu", "total": "10"}]}]
        lab.api.patch_status(
            *ref(queue), {"pendingWorkloads": 70, "admittedWorkloads": 1, "flavorsReservation": reserved}
        )
        lab.api.apply(local_queue(namespace, cluster_queue=namespace))
        for name in ("main", "no-such-queue"):
            waiting = job(namespace, name, "suspended")
            lab.load(waiting, workload(waiting, pending=True, queue=name, created=3600))
        # At two a sweep, some are always due, and the counters rise from one scrape to the next.
        lab.load(finished_job(namespace, f"old-{n}", ago=2 * 86400) for n in range(600))
        config = {"dryRun": False, "schedule": "1s", "scope": {"namespaces": [namespace]}, "pacing": {"maxPerSweep": 2}}
        daemon = stack.enter_context(product.Daemon(config, lab.kubeconfig))
        daemon.wait_for(lambda: daemon.metric("workloads_deleted_total") and daemon.metric("audit_breach"), "figures")
        yield daemon


@pytest.fixture(scope="module")
def prometheus(daemon, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    target = {"targets": [daemon.address], "labels": {"cluster": "lab"}}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [{"job_name": NAME, "honor_labels": True, "static_configs": [target]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    server, prometheus = Server([tool("prometheus"), f"--web.listen-address={address}"], folder), Prometheus(address)
    try:
        server.wait_until(lambda: prometheus.has_data("up == 1"))
        yield prometheus
    finally:
        server.stop()


@pytest.mark.usefixtures("promtool")
def test_promtool_finds_no_fault_with_the_metrics(daemon):
    text = daemon.get("/metrics")[1]
    assert "kueue_gc_audit_breach{" in text
    assert quietly("promtool", "check", "metrics", stdin=text) == ""


def test_every_query_of_the_dashboard_returns_data(prometheus):
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f"count by ({label}) ({series}) unless on ({label}) vector(1)")
    prometheus.assert_all_have_data(queries)


def test_every_series_that_an_alert_reads_is_one_that_the_daemon_exports(prometheus):
    rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
    selectors = {each for rule in rules for each in re.findall(r"kueue_gc_\w+{.*?}", rule["query"])}
    # One alert is for the kinds of finding that have none of their own, and today each has. Its label must exist.
    prometheus.assert_all_have_data({re.sub(r'kind!~".*?"', 'kind!=""', each) for each in selectors})


def test_a_real_breach_and_a_real_finding_start_their_alerts(prometheus):
    names = ("QueuePending", "QueueWait", "QueueQuota", "LocalQueueMissing")
    prometheus.assert_all_have_data([f'ALERTS{{alertname="KueueGc{name}"}}' for name in names])
    summaries = [alert["annotations"]["summary"] for alert in prometheus.get("alerts")["alerts"]]
    assert any(re.match(r"ClusterQueue test-\w+ has run out of quota", each) for each in summaries)
