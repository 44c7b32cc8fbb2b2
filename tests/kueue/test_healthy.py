"""What the audit must stay quiet about, and Kueue's own metrics endpoint.

These tests have a Kueue of their own, since they judge the whole cluster.
"""

import re

import pytest
import yaml

from tests.lab import objects
from tests.lab.api import condition
from tests.lab.kueue import kueue_lab
from tests.lab.process import free_port
from tests.lab.product import Daemon, run
from tests.lab.waiting import wait_for
from tests.lab.web import WebServer
from tests.project.test_docs import ROOT

QUOTA = {"cpu": 4, "memory": "100Gi"}
FOUR = {"cpu": "4"}
PRIORITY = f"{objects.KUEUE}/priority-class"


@pytest.fixture(scope="module")
def metrics_address():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def kueue(metrics_address):
    with kueue_lab({"metrics": {"bindAddress": metrics_address}}) as kueue:
        yield kueue


@pytest.fixture(scope="module")
def scraping(kueue, metrics_address, tmp_path_factory):
    """The settings for Kueue's endpoint, with a token that has the right of kueue-metrics-reader and no other."""
    reader = kueue.lab.user([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}])
    token = tmp_path_factory.mktemp("reader") / "token"
    token.write_text(reader.token)
    return {
        "metricsUrl": f"https://{metrics_address}",
        "metricsTokenFile": str(token),
        "metricsInsecureSkipVerify": True,
    }


def recommended():
    """The recipe, as the manual has it."""
    below = (ROOT / "docs" / "audit.md").read_text().split("## Recommended settings\n")[1]
    return yaml.safe_load(re.search(r"(?ms)^```yaml\n(.*?)^```", below)[1])["audit"]


def test_full_quota_borrowing_and_preemption_give_no_finding_and_no_message(kueue, scraping):
    spec = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}}
    lender, borrower = (kueue.tenant(QUOTA, **spec) for _ in range(2))
    urgent = {"apiVersion": objects.KUEUE_API, "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}}
    kueue.api.apply(urgent | {"value": 1000})
    # Audits each second, so that each step is seen.
    audit = recommended() | scraping | {"schedule": "1s"}

    with (
        WebServer() as slack,
        Daemon({"audit": audit, "slack": {"webhookUrl": slack.url}}, kueue.lab.kubeconfig) as daemon,
    ):

        def audited(queue, **figures):
            """Waits for an audit, from now on, that has these figures."""
            count = len(daemon.logs("queue_audited", cluster_queue=queue, **figures)) + 1
            return daemon.wait_for_log("queue_audited", count=count, cluster_queue=queue, **figures)

        def preempt(victim, namespace, name, **options):
            """The victim waits while the other runs, and then runs again."""
            kueue.wait_pods(victim)
            preemptor = kueue.submit_job(namespace, name, requests=FOUR, **options)
            kueue.wait_admitted(preemptor)
            assert condition(kueue.workload_of(victim), "Preempted")
            audited(borrower, pending_workloads=1, quota_reservation_percent=100)
            kueue.finish_job(preemptor)
            kueue.wait_admitted(victim)

        kueue.wait_admitted(own := kueue.submit_job(borrower, "own", requests=FOUR, labels={PRIORITY: "urgent"}))
        audited(borrower, status="NOMINAL", quota_reservation_percent=100)
        kueue.wait_admitted(borrows := kueue.submit_job(borrower, "borrows", requests=FOUR))
        audited(borrower, status="NOMINAL", quota_reservation_percent=200)
        for turn in range(2):
            preempt(borrows, lender, f"takes-it-back-{turn}")
        audited(borrower, status="NOMINAL", quota_reservation_percent=200, admitted_workloads_total=4)

        # At rest, nothing would become a finding however long it lasted. The defaults call the same cluster an alert.
        for job in (own, borrows):
            kueue.set_phase(kueue.wait_pods(job)[0], "Running")
        at_rest = run(
            "audit", "-o", "json", config={"audit": audit | {"stuckAfter": "0s"}}, kubeconfig=kueue.lab.kubeconfig
        )
        assert (at_rest.status, at_rest.json["findings"]) == (0, [])
        assert run("audit", "-o", "json", kubeconfig=kueue.lab.kubeconfig).json["degraded_cluster_queues"] == [borrower]

        assert daemon.logs("audit_finding") == []
        # A wait for full quota is a breach while it lasts. These were over long before `for`.
        assert {breach for each in daemon.logs("queue_audited") for breach in each["breaches"]} == {"quota"}
    assert slack.requests == []


def test_kueues_own_certificate_needs_the_opt_out_which_doctor_warns_of(kueue, scraping):
    queue = kueue.tenant()
    kueue.wait_admitted(kueue.submit_job(queue, "counted"))

    def ask(command, **changes):
        return run(command, "-o", "json", config={"audit": scraping | changes}, kubeconfig=kueue.lab.kubeconfig)

    def scrape_failure(**changes):
        return "".join(each["detail"] for each in ask("audit", **changes).json["findings"])

    def counted():
        result = ask("audit")
        assert "InsecureRequestWarning" not in result.stderr
        return [
            each["admitted_workloads_total"] for each in result.json["queues"] if each["cluster_queue"] == queue
        ] == [1]

    wait_for(counted, "Kueue to count the admission")
    assert "certificate is not trusted" in scrape_failure(metricsInsecureSkipVerify=False)
    assert "it answered 401" in scrape_failure(metricsTokenFile=None)
    (check,) = (each for each in ask("doctor").json["checks"] if each["check"] == "kueue-metrics")
    assert check["status"] == "warning"
    assert "metricsInsecureSkipVerify is on" in check["detail"]
