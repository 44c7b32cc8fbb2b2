"""The collector, or the API server, is stopped or killed in the middle of a sweep."""

import json
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

from tests.lab import product
from tests.lab.api import ref
from tests.lab.objects import job, workload
from tests.lab.process import free_port, spawn
from tests.lab.waiting import wait_for
from tests.sweep.sweeping import DAY, exists, load_due, load_held, name_of, settings, sweep

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize(("method", "path"), [("GET", "/workloads$"), ("DELETE", "")])
def test_sigterm_ends_the_daemon_with_status_0_while_a_request_hangs(lab, proxy, namespace, method, path):
    due = load_due(lab, namespace, 2)
    hung = proxy.on(method, path, times=None).hang()
    with product.Daemon(settings(namespace, api={"timeout": "1h"}), proxy.kubeconfig) as daemon:
        daemon.wait_for(lambda: hung.hits, "the request")
        assert daemon.terminate() == 0
        assert "Traceback" not in daemon.stderr
        # Nobody knows what became of a delete in flight, and the log must say so.
        in_doubt = [each for each in daemon.logs("delete_failed") if "may have gone through" in each["note"]]
        assert len(in_doubt) == (method == "DELETE")
    assert len(hung.hits) == 1
    assert all(exists(lab, each) for each in due)


def test_a_release_in_flight_at_sigterm_leaves_a_trace(lab, proxy, namespace):
    lab.load(workload(job(namespace, "gone"), created=DAY, terminating=600))
    hung = proxy.on("PATCH").hang()
    with product.Daemon(settings(namespace, api={"timeout": "1h"}), proxy.kubeconfig) as daemon:
        daemon.wait_for(lambda: hung.hits, "the patch")
        assert daemon.terminate() == 0
        (trace,) = daemon.logs("delete_failed", already_terminating=True)
    assert "may have gone through" in trace["note"]


def test_the_next_process_finishes_what_kill_9_interrupted(lab, proxy, namespace):
    (held,) = load_held(lab, namespace, 1)
    load_due(lab, namespace, 5)
    live = job(namespace, "live", "running")
    needed = workload(live, finished=DAY, reason="FailedToStart")
    lab.load(live, needed)
    between = proxy.on("PATCH").hang()
    with product.Daemon(settings(namespace), proxy.kubeconfig) as daemon:
        daemon.wait_for(lambda: between.hits, "the moment between a delete and its patch")
        assert daemon.kill() == -signal.SIGKILL

    # Kueue gets a minute to take its own finalizer off, so let that minute have passed.
    stranded = lab.api.get(*ref(held))
    assert stranded["metadata"]["deletionTimestamp"]
    stranded["metadata"]["deletionTimestamp"] = held["metadata"]["creationTimestamp"]
    lab.load(stranded)
    swept = sweep("once", settings(namespace), proxy.kubeconfig)
    assert (swept.error, swept.counts) == (None, {"deleted": 6})
    assert lab.api.names("Workload", namespace) == {needed["metadata"]["name"]}
    assert len(lab.api.names("Job", namespace)) == 7


def test_the_daemon_outlives_a_restart_of_the_api_server_in_mid_sweep(lab, namespace):
    load_due(lab, namespace, 40)
    live = job(namespace, "live", "running")
    needed = workload(live, finished=DAY, reason="FailedToStart")
    lab.load(live, needed)
    config = settings(namespace, schedule="1s", pacing={"maxPerSecond": 10, "concurrency": 4})
    with product.Daemon(config, lab.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted")
        lab.stop_apiserver()
        try:
            daemon.wait_for_log("sweep_finished", result="error")
            assert daemon.get("/healthz")[0] == 200
        finally:
            lab.start_apiserver()
        back_at = time.time()
        daemon.wait_for(lambda: (daemon.metric("last_success_timestamp_seconds") or 0) > back_at, "a good sweep")
        daemon.wait_for(lambda: lab.api.names("Workload", namespace) == {needed["metadata"]["name"]}, "the rest to go")
        assert daemon.terminate() == 0
        recorded = [record["uid"] for record in daemon.logs("workload_deleted")]
        in_doubt = {each["uid"] for each in daemon.logs("delete_failed") if "may have gone through" in each["note"]}
    assert len(recorded) == len(set(recorded))
    assert len({*recorded, *in_doubt}) == 40


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_log_on_a_full_disk_stops_the_deletes_and_the_report_says_what_went(lab, namespace, tmp_path):
    due = load_due(lab, namespace, 8)
    (tmp_path / "config.yaml").write_text(json.dumps(settings(namespace, pacing={"batchSize": 2})))
    command = [
        product.COMMAND,
        "run",
        "--once",
        "-o",
        "json",
        "--config",
        "config.yaml",
        "--kubeconfig",
        lab.kubeconfig,
    ]
    with Path("/dev/full").open("w") as full:
        options = {"cwd": tmp_path, "env": product.environment(tmp_path), "timeout": 120}
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=full, **options)
    gone = [name_of(each) for each in due if not exists(lab, each)]
    assert (result.returncode, len(gone)) == (1, 1)
    assert [each["name"] for each in json.loads(result.stdout)["workloads"] if each["outcome"] == "deleted"] == gone


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_daemon_whose_log_is_on_a_full_disk_deletes_nothing_and_counts_its_sweeps_as_errors(lab, namespace, tmp_path):
    due = load_due(lab, namespace, 3)
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "config.yaml").write_text(json.dumps(settings(namespace, schedule="1s", metrics={"address": address})))
    command = [product.COMMAND, "run", "--config", "config.yaml", "--kubeconfig", lab.kubeconfig]

    def failed_twice():
        with suppress(urllib3.exceptions.HTTPError):
            text = urllib3.request("GET", f"http://{address}/metrics", retries=False).data.decode()
            return re.search(r'sweeps_total{result="error"} ([2-9]|\d\d)', text)

    with Path("/dev/full").open("w") as full:
        child = spawn(command, cwd=tmp_path, env=product.environment(tmp_path), stderr=full)
    try:
        wait_for(failed_twice, "two sweeps that failed")
    finally:
        child.kill()
        child.wait()
    assert all(exists(lab, each) for each in due)
