"""Real MultiKueue: a manager and two workers, each with a collector that has no time to live, on one PostgreSQL.

Each tenant has the same namespace in all three clusters. Its quota in the workers decides where its jobs run.
"""

import base64
import json
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.kueue.effects import PATIENCE
from tests.kueue.states import ONE_CPU, name
from tests.lab import objects
from tests.lab.api import condition, ref
from tests.lab.control_plane import PRODUCT_USER
from tests.lab.kueue import NAMESPACE, kueue_lab
from tests.lab.product import Daemon, run
from tests.lab.waiting import wait_for

WORKERS = ("east", "west")
TENANTS = {"queued": ["east"], "failing": ["west"], "anywhere": WORKERS, "running": ["west"], "hand": ["east"]}
LEAST_SECONDS = 3  # Kueue's times are whole seconds, so a shorter run or wait could not be told from none.
# MultiKueue watches a worker from no version. The server would make that a streamed list, which the lab's etcd lacks.
PLAIN_WATCHES = ("--feature-gates=WatchList=false",)


def connect(manager, workers):
    def create(kind, called, spec):
        obj = {"apiVersion": objects.KUEUE_API, "kind": kind, "metadata": {"name": called}, "spec": spec}
        return manager.api.create(obj)

    connections = []
    for called, worker in workers.items():
        # MultiKueue refuses a kubeconfig that names a file.
        kubeconfig = json.loads(worker.lab.admin_kubeconfig.read_text())
        authority = base64.b64encode(worker.lab.ca_file.read_bytes()).decode()
        kubeconfig["clusters"][0]["cluster"] = {"server": worker.lab.url, "certificate-authority-data": authority}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": called}}
        manager.api.create(secret | {"stringData": {"kubeconfig": json.dumps(kubeconfig)}})
        source = {"kubeConfig": {"locationType": "Secret", "location": called}}
        connections.append(create("MultiKueueCluster", called, {"clusterSource": source}))
    create("MultiKueueConfig", "workers", {"clusters": list(workers)})
    parameters = {"apiGroup": objects.KUEUE, "kind": "MultiKueueConfig", "name": "workers"}
    spec = {"controllerName": f"{objects.KUEUE}/multikueue", "parameters": parameters}
    for each in (*connections, create("AdmissionCheck", "dispatch", spec)):
        manager.wait_condition(each, "Active", PATIENCE)


def add_tenants(manager, workers):
    for tenant, homes in TENANTS.items():
        checks = {"admissionChecks": [{"name": "dispatch"}]}
        manager.create_queues(manager.lab.namespace(tenant), "main", tenant, ONE_CPU, admissionChecksStrategy=checks)
        for called, worker in workers.items():
            quota = ONE_CPU if called in homes else ONE_CPU | {"cpu": 0}
            worker.create_queues(worker.lab.namespace(tenant), "main", tenant, quota)


def config(url, cluster):
    return {
        "clusterName": cluster,
        "dryRun": False,
        "schedule": "1s",
        "retention": {"afterFinished": "0s"},
        "orphans": {"after": "0s"},
        "history": {"url": url},
        "audit": {"enabled": False},
    }


def since(workload, type_):
    return datetime.fromisoformat(condition(workload, type_)["lastTransitionTime"]).timestamp()


class Fleet:
    def __init__(self, manager, workers, daemons):
        self.manager, self.workers, self._daemons = manager, workers, daemons

    def follow(self, job):
        """Waits for a Job of the manager's to run in a worker, and gives what stands for it in both."""
        workload = self.manager.wait_admitted(job, PATIENCE)
        cluster = workload["status"]["clusterName"]
        worker = self.workers[cluster]
        remote = wait_for(lambda: worker.api.find(*ref(job)), "the Job to reach its worker", PATIENCE)
        pod = worker.set_phase(worker.wait_pods(remote, timeout=PATIENCE)[0], "Running")
        return SimpleNamespace(job=job, workload=workload, cluster=cluster, worker=worker, remote=remote, pod=pod)

    def sweep_everywhere(self):
        """Waits until each collector has made a sweep that began after this call."""
        counts = [len(daemon.logs("sweep_finished")) + 2 for daemon in self._daemons]
        for daemon, count in zip(self._daemons, counts, strict=True):
            daemon.wait_for_log("sweep_finished", count=count, timeout=PATIENCE)

    def finish(self, *endings):
        """Ends jobs while the manager's Kueue is down, so that the workers' collectors meet the finished copies."""
        time.sleep(LEAST_SECONDS)
        with self.manager.stopped():
            for each, phase in endings:
                each.worker.set_phase(each.pod, phase)
                each.copy = each.worker.wait_condition(each.workload, "Finished", PATIENCE)
            self.sweep_everywhere()
            for each, _ in endings:
                each.copy_stayed = each.worker.api.find(*ref(each.workload)) is not None
        for each, _ in endings:
            self._wait_gone(each)
            each.job = self.manager.api.get(*ref(each.job))

    def _wait_gone(self, started):
        def gone():
            copies = [
                worker.api.find(*ref(each))
                for worker in self.workers.values()
                for each in (started.workload, started.job)
            ]
            return not self.manager.api.find(*ref(started.workload)) and not any(copies)

        wait_for(gone, f"{ref(started.workload)} and its copies to go", PATIENCE)


def is_undisturbed(started):
    """A job that is stopped or started again loses its pod on the worker."""
    pod = started.worker.api.find(*ref(started.pod))
    return pod is not None and pod["metadata"]["resourceVersion"] == started.pod["metadata"]["resourceVersion"]


def stage(fleet):
    manager = fleet.manager
    jobs = {tenant: fleet.follow(manager.submit_job(tenant, "train")) for tenant in TENANTS}
    waiting = manager.submit_job("queued", "second")
    fleet.finish((jobs["queued"], "Succeeded"), (jobs["failing"], "Failed"), (jobs["anywhere"], "Succeeded"))
    jobs["second"] = fleet.follow(waiting)
    fleet.finish((jobs["second"], "Succeeded"))

    undisturbed_at_first = is_undisturbed(jobs["hand"])
    manager.api.delete(*ref(jobs["hand"].workload))
    with suppress(TimeoutError):
        wait_for(lambda: not is_undisturbed(jobs["hand"]), "the control to be disturbed", PATIENCE)
    fleet.sweep_everywhere()
    return SimpleNamespace(
        jobs=jobs,
        control=(undisturbed_at_first, is_undisturbed(jobs["hand"])),
        runs_on=is_undisturbed(jobs["running"]),
        owners={key: manager.api.get(*ref(each.job)) for key, each in jobs.items()},
        workloads={each["metadata"]["namespace"] for each in manager.api.list("Workload")},
    )


@pytest.fixture(scope="module")
def seen(postgres):
    url = postgres.database()
    with ExitStack() as stack:
        clusters = {
            called: stack.enter_context(kueue_lab(apiserver_flags=PLAIN_WATCHES)) for called in ("manager", *WORKERS)
        }
        manager, workers = clusters["manager"], {called: clusters[called] for called in WORKERS}
        connect(manager, workers)
        add_tenants(manager, workers)
        daemons = [stack.enter_context(Daemon(config(url, key), each.lab.kubeconfig)) for key, each in clusters.items()]
        fleet = Fleet(manager, workers, daemons)
        fleet.sweep_everywhere()
        seen = stage(fleet)
        assert [daemon.terminate(PATIENCE) for daemon in daemons] == [0, 0, 0]
        seen.written = {
            called: {
                (each.resource, each.namespace, each.name)
                for each in kueue.lab.audit.requests(user=PRODUCT_USER)
                if each.is_write
            }
            for called, kueue in clusters.items()
        }

    def ask(*args):
        result = run(*args, "-o", "json", config=config(url, "manager"))
        assert result.status == 0, result.stderr
        return result.json

    seen.ask = ask
    return seen


ENDED = {"queued": "Complete", "second": "Complete", "failing": "Failed", "anywhere": "Complete"}


def test_only_the_managers_finished_workloads_are_deleted(seen):
    due = {("workloads", *ref(seen.jobs[key].workload)[1:]) for key in ENDED}
    assert seen.written == {"manager": due, "east": set(), "west": set()}


@pytest.mark.parametrize(("key", "ending"), ENDED.items())
def test_a_finished_copy_stays_until_the_manager_has_learned_how_its_job_ended(seen, key, ending):
    assert seen.jobs[key].copy_stayed
    assert condition(seen.jobs[key].job, ending)


def test_a_job_whose_workload_was_deleted_is_not_dispatched_again(seen):
    assert [seen.owners[key] for key in ENDED] == [seen.jobs[key].job for key in ENDED]
    assert seen.workloads <= {"running", "hand"}


def test_a_remote_job_runs_on_untouched(seen):
    assert seen.runs_on


def test_the_same_check_sees_that_a_delete_by_hand_on_the_manager_stops_the_remote_job(seen):
    assert seen.control == (True, False)


@pytest.mark.parametrize("key", ENDED)
def test_the_manager_and_the_worker_both_record_the_outcome(seen, key):
    started, outcome = seen.jobs[key], "failed" if ENDED[key] == "Failed" else "succeeded"
    records = seen.ask("history", "-n", started.job["metadata"]["namespace"])["workloads"]
    outcomes = {each["cluster"]: each["outcome"] for each in records if each["name"] == name(started.workload)}
    assert (outcomes["manager"], outcomes[started.cluster]) == (outcome, outcome)


def usage_of(seen, tenant):
    (row,) = (each for each in seen.ask("usage")["rows"] if each["key"]["namespace"] == tenant)
    return row, [seen.jobs[key] for key in ENDED if seen.jobs[key].job["metadata"]["namespace"] == tenant]


@pytest.mark.parametrize("tenant", ["queued", "failing", "anywhere"])
def test_the_hours_count_once_and_are_the_workers(seen, tenant):
    row, jobs = usage_of(seen, tenant)
    ran = sum(since(each.copy, "Finished") - since(each.copy, "Admitted") for each in jobs)
    assert ran >= LEAST_SECONDS
    assert (3600 * row["hours"]["cpu"], row["workloads"]) == (pytest.approx(ran, abs=0.5), len(jobs))


def test_the_wait_is_the_managers(seen):
    row, jobs = usage_of(seen, "queued")
    created = [datetime.fromisoformat(each.workload["metadata"]["creationTimestamp"]).timestamp() for each in jobs]
    short, long = (since(each.workload, "Admitted") - at for each, at in zip(jobs, created, strict=True))
    assert long >= LEAST_SECONDS
    assert row["wait_p95_seconds"] == max(short, long)
