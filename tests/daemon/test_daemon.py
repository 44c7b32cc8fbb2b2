"""`kueue-gc run` on a real API server: its metrics, its probes, its reloads and its end."""

import socket

import yaml

from tests.lab.objects import finished_job, job, workload
from tests.lab.product import Daemon, run

DAY = 86400


def settings(namespace, **more):
    return {"schedule": "1s", "scope": {"namespaces": [namespace]}, "audit": {"enabled": False}} | more


def sweeps_pass(daemon, count=2):
    done = daemon.metric("sweeps_total", result="success") + count
    daemon.wait_for(lambda: daemon.metric("sweeps_total", result="success") >= done, "more sweeps")


def test_the_counters_equal_what_was_really_deleted(lab, namespace):
    held_job = job(namespace, "held")
    held = workload(held_job, finished=2 * DAY, finalizers=["example.com/backup"])
    lab.load(finished_job(namespace, f"n{n}", 2 * DAY) for n in range(12))
    lab.load(held_job, held, finished_job(namespace, "young", 60))
    lab.load(workload(job(namespace, f"gone{n}"), created=DAY) for n in range(3))
    planned = run("report", "-o", "json", "-n", namespace, kubeconfig=lab.kubeconfig).json["workloads"]

    with Daemon(settings(namespace, dryRun=False), lab.kubeconfig) as daemon:
        sweeps_pass(daemon, 3)

        left = lab.api.names("Workload", namespace)
        gone = [each for each in planned if each["name"] not in left]
        assert len(gone) == 15
        assert daemon.metric("workloads_deleted_total", namespace=namespace, reason="expired") == 12
        assert daemon.metric("workloads_deleted_total", namespace=namespace, reason="orphaned") == 3
        assert daemon.metric("reclaimed_bytes_total") == sum(each["bytes"] for each in gone)
        assert daemon.metric("finalizers_released_total") == 3
        assert (
            daemon.metric("deletes_total", outcome="deleted") == daemon.metric("deletion_lateness_seconds_count") == 15
        )
        assert daemon.metric("deletes_total", outcome="terminating") == 1
        assert daemon.metric("workloads", action="keep") == 2
        assert daemon.metric("workloads", action="delete") is None
        assert (daemon.metric("dry_run"), daemon.metric("leader")) == (0, 1)
        assert daemon.metric("last_success_timestamp_seconds", task="sweep")
        assert not any(each["name"] in daemon.get("/metrics")[1] for each in planned)
        assert [daemon.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
        assert daemon.terminate() == 0
        assert lab.token not in daemon.stderr


def test_a_dry_run_says_so_at_each_sweep_and_moves_no_deletion_counter(lab, namespace):
    lab.load(finished_job(namespace, "old", 2 * DAY))
    mark = lab.audit.mark()
    with Daemon(settings(namespace), lab.kubeconfig) as daemon:
        sweeps_pass(daemon)
        assert (daemon.metric("dry_run"), daemon.metric("workloads", action="delete", reason="expired")) == (1, 1)
        assert daemon.metric("workloads_deleted_total") is None
        assert daemon.metric("deletes_total") == daemon.metric("reclaimed_bytes_total") == 0
        assert {each["dry_run"] for each in daemon.logs("sweep_finished")} == {True}
    assert not [each for each in lab.audit.requests(since=mark) if each.is_write]


def test_it_stays_up_without_a_cluster_and_collects_once_there_is_one(lab, proxy, namespace):
    lab.load(finished_job(namespace, "old", 2 * DAY))
    proxy.cut_off()
    with Daemon(settings(namespace, dryRun=False, schedule="1h"), proxy.kubeconfig) as daemon:
        assert proxy.url in daemon.wait_for_log("sweep_finished", result="error")["error"]
        assert [daemon.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        assert daemon.metric("last_success_timestamp_seconds") is None

        proxy.restore()

        daemon.wait_for_log("workload_deleted")
        assert daemon.get("/readyz")[0] == 200


def test_sigterm_in_mid_sweep_ends_it_with_0_and_a_record_of_each_delete(lab, namespace):
    lab.load(finished_job(namespace, f"n{n}", 2 * DAY) for n in range(5))
    pacing = {"batchSize": 2, "cooldown": "1h"}
    with Daemon(settings(namespace, dryRun=False, pacing=pacing), lab.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted", count=2)
        assert daemon.terminate() == 0
        assert daemon.logs("sweep_finished")[0]["outcomes"] == {"deleted": 2, "deferred": 3}
    assert len(lab.api.names("Workload", namespace)) == 3


def test_an_address_in_use_ends_it_with_1(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("run", config={"metrics": {"address": address}}, kubeconfig=lab.kubeconfig)
    assert result.status == 1
    assert f"cannot listen on {address}" in result.stderr


def mount(daemon, version, config):
    """As the kubelet updates a ConfigMap: a new folder, then a swap of the link `..data`."""
    folder = daemon.folder
    (folder / version).mkdir()
    (folder / version / "config.yaml").write_text(yaml.safe_dump(config | {"metrics": {"address": daemon.address}}))
    for link, target in (("..data", version), ("config.yaml", "..data/config.yaml")):
        (folder / "..new").symlink_to(target)
        (folder / "..new").replace(folder / link)


def test_a_mounted_config_is_reloaded_and_a_bad_one_leaves_the_old_in_force(lab, namespace):
    lab.load(finished_job(namespace, tier, 2 * DAY, labels={"tier": tier}) for tier in ("batch", "prod"))
    with Daemon(settings(namespace), lab.kubeconfig) as daemon:
        sweeps_pass(daemon, 1)

        mount(daemon, "..v2", settings(namespace, dryRun=False, retention={"afterFinshed": "9d"}))
        assert "did you mean afterFinished?" in daemon.wait_for_log("config_refused")["error"]
        sweeps_pass(daemon)
        assert (daemon.metric("config_reloads_total", result="error"), daemon.metric("dry_run")) == (1, 1)

        # The records in memory were made without this label, and must be read again.
        protect = {"rules": [{"name": "prod", "match": {"selector": "tier=prod"}, "afterFinished": "never"}]}
        mount(daemon, "..v3", settings(namespace, dryRun=False, retention=protect))
        daemon.wait_for_log("workload_deleted", owner="Job/batch")
        sweeps_pass(daemon)
        assert (daemon.metric("config_reloads_total", result="success"), daemon.metric("dry_run")) == (1, 0)
        assert len(lab.api.names("Workload", namespace)) == 1


def test_disarming_it_ends_the_running_sweep(lab, namespace):
    lab.load(finished_job(namespace, f"n{n}", 2 * DAY) for n in range(3))
    pacing = {"batchSize": 1, "cooldown": "1h"}
    with Daemon(settings(namespace, dryRun=False, pacing=pacing), lab.kubeconfig) as daemon:
        daemon.wait_for_log("workload_deleted")
        daemon.write_config(settings(namespace))
        assert daemon.wait_for_log("sweep_finished", dry_run=True)["due"] == 2
    assert len(lab.api.names("Workload", namespace)) == 2
