"""A single sweep runs beside a daemon that keeps history, on the real API server."""

import shutil
import time
from pathlib import Path

from kueue_gc.history.store.tables import FORMAT, FORMAT_TABLE
from kueue_gc.sweep.brakes.lease_state import HISTORY_STORE
from tests.history.stores import sql
from tests.lab import product
from tests.lab.waiting import wait_for
from tests.sweep.sweeping import load_due, settings

FORMAT_1 = Path(__file__).parents[2] / "data" / "stores" / "format-1" / "sqlite.db"


def test_a_sweep_deletes_only_what_the_daemons_store_will_hear_of_unless_told_otherwise(lab, namespace, tmp_path):
    daemons, laptops = ({"url": str(tmp_path / name)} for name in ("daemon.db", "laptop.db"))
    election = {"enabled": True, "namespace": namespace}

    def sweep(history, *flags, **more):
        config = settings(namespace, history=history, leaderElection={"namespace": namespace}, clusterName="eu") | more
        return product.run("run", "--once", *flags, config=config, kubeconfig=lab.kubeconfig)

    def published():
        lease = lab.api.find("Lease", namespace, "kueue-gc")
        return lease and HISTORY_STORE.read(lease["metadata"]["annotations"]).identity

    load_due(lab, namespace, 2)
    config = settings(namespace, history=daemons, leaderElection=election, clusterName="eu", dryRun=True)
    with product.Daemon(config, lab.kubeconfig) as daemon:
        wait_for(published, "the store's identity")
        other_store, other_name = sweep(laptops), sweep(daemons, clusterName="us")
        assert (other_store.status, "in another store" in other_store.stderr) == (1, True)
        assert (other_name.status, "under the clusterName eu" in other_name.stderr) == (1, True)
        assert len(lab.api.names("Workload", namespace)) == 2
        assert sweep(laptops, "--without-history", pacing={"maxPerSweep": 1}).status == 0
        assert len(lab.api.names("Workload", namespace)) == 1
        assert daemon.terminate() == 0

    # The Lease still names the store of a daemon that is down, also to a sweep that takes that Lease.
    assert sweep(laptops, leaderElection=election).status == 1
    assert sweep(daemons, leaderElection=election).status == 0
    assert not lab.api.names("Workload", namespace)


def test_a_sweep_does_not_migrate_a_store_that_a_daemon_is_recording_into(lab, namespace, tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "history.db")
    config = settings(namespace, history={"url": str(path)})
    load_due(lab, namespace, 1)
    now = int(time.time())

    # The period reaches into the future, so that the daemon is still recording however slowly the sweep starts.
    sql(path, f"insert into recordings (cluster, started_at, ended_at) values ('', {now - 600}, {now + 600})")
    refused = product.run("run", "--once", config=config, kubeconfig=lab.kubeconfig)
    assert (refused.status, "upgrade that daemon first" in refused.stderr) == (1, True)
    assert (sql(path, f"select version_num from {FORMAT_TABLE}"), len(lab.api.names("Workload", namespace))) == (
        [("1",)],
        1,
    )

    sql(path, f"update recordings set ended_at = {now - 60} where started_at = {now - 600}")
    assert product.run("run", "--once", config=config, kubeconfig=lab.kubeconfig).status == 0
    assert (sql(path, f"select version_num from {FORMAT_TABLE}"), len(lab.api.names("Workload", namespace))) == (
        [(str(FORMAT),)],
        0,
    )
