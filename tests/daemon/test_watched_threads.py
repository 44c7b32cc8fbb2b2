"""What /healthz says of the threads that keep the Lease and history, in a daemon that has no cluster."""

import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from structlog.testing import capture_logs

from kueue_gc.api.errors import ClusterError
from kueue_gc.cluster.elector import Elector
from kueue_gc.daemon import daemon as daemons
from kueue_gc.daemon import reloader, server
from kueue_gc.history.recording import service as recording
from kueue_gc.history.recording import subscription
from kueue_gc.history.recording.recorder import Recorder
from kueue_gc.history.store import migrations
from kueue_gc.sweep import assembly
from kueue_gc.sweep.assembly import RunFlags
from kueue_gc.sweep.brakes.lease_state import HISTORY_STORE
from tests.cluster.leases import MemoryLease
from tests.history.stores import sql
from tests.lab.waiting import wait_for

FORMAT_1 = Path(__file__).parents[1] / "data" / "stores" / "format-1" / "sqlite.db"
LOOPS = {
    "lease": (Elector, "campaign"),
    "role change": (recording.Recording, "change_role"),
    "recorder": (Recorder, "commit"),
}


class Running:
    """Each sweep does nothing but use the store, as a real one does first."""

    def __init__(self, path):
        self.lease, self.stop, self.go_on, self.ahead = MemoryLease(), threading.Event(), threading.Event(), 0
        self.config = {"history": {"url": str(path)}, "leaderElection": {"enabled": True}, "audit": {"enabled": False}}

    def start(self):
        self.daemon = daemons.Daemon(None, self.config, RunFlags())
        self.daemon._probes._clock = lambda: time.monotonic() + self.ahead
        with patch.object(daemons, "serve") as serve:
            self.daemon.connect(None, None)
        self.healthz = serve.call_args.args[2]
        self.main = threading.Thread(target=self.daemon.run, args=(self.stop.is_set,), daemon=True)
        self.main.start()

    def sweep(self, *_):
        if recorder := self.daemon._assembly.recording.recorder:
            recorder.commit()

    def much_later(self):
        """Moves the time on, and waits for the main loop to turn twice."""
        self.ahead += 2 * server.WEDGED_AFTER
        for _ in range(2):
            last = self.daemon._probes._ticked_at
            wait_for(lambda last=last: self.daemon._probes._ticked_at > last, "the main loop")


@pytest.fixture
def running(tmp_path):
    made = Running(tmp_path / "history.db")
    credentials = Mock(namespace="kueue-gc", server="none", context=None)
    with (
        capture_logs(),  # pytest captures nothing between a test and its teardown, while these threads run on.
        patch.object(reloader, "configure_logs"),
        patch.object(daemons, "read_nominal_quota", side_effect=ClusterError("there is no cluster")),
        patch.object(daemons, "wait_for_credentials", return_value=credentials),
        patch.object(daemons.Connection, "when_reachable"),
        patch.object(daemons, "run_sweep", made.sweep),
        patch.object(subscription, "gather", side_effect=ClusterError("there is no cluster")),
        patch.object(daemons, "read_nominal_quota", side_effect=ClusterError("there is no cluster")),
        patch.object(assembly, "elector_for", lambda _, __, handler: Elector(made.lease, 15, handler)),
        patch("kueue_gc.console.watched_thread.time", SimpleNamespace(monotonic=lambda: time.monotonic() + made.ahead)),
    ):
        others = set(threading.enumerate())
        yield made
        made.go_on.set()
        made.stop.set()
        made.main.join()
        # The daemon does not wait for every thread, and one that outlived these patches would fail in a later test.
        wait_for(lambda: set(threading.enumerate()) <= others, "the daemon's threads to end")


@pytest.mark.parametrize("name", LOOPS)
def test_a_thread_that_dies_fails_the_probe(running, name):
    with patch.object(*LOOPS[name], side_effect=SystemExit), patch.object(daemons, "run_sweep", return_value=None):
        running.start()
        assert wait_for(running.healthz, "the probe to fail", 20) == f"the {name} thread has died"


@pytest.mark.parametrize("name", LOOPS)
def test_a_thread_that_hangs_fails_the_probe_after_a_long_while(running, name):
    hang = Mock(side_effect=lambda *_: running.go_on.wait())
    with patch.object(*LOOPS[name], hang), patch.object(daemons, "run_sweep", return_value=None):
        running.start()
        wait_for(lambda: hang.called, "the thread to hang")
        assert running.healthz() is None
        running.much_later()
        wait_for(lambda: running.healthz() == f"the {name} thread is stuck", "the probe to fail", 20)


def test_a_long_migration_fails_no_probe_and_keeps_the_lease(running, tmp_path):
    def slowly(connection, upgrade=migrations.upgrade):
        running.go_on.wait()
        upgrade(connection)

    shutil.copy(FORMAT_1, tmp_path / "history.db")
    with patch.object(migrations, "upgrade", side_effect=slowly, autospec=True) as upgrade:
        running.start()
        wait_for(lambda: upgrade.called and running.daemon._sweeps.running_since, "a sweep to wait for the migration")
        running.much_later()
        assert running.healthz() is None
        renewed = running.lease.stored["spec"]["renewTime"]
        wait_for(lambda: running.lease.stored["spec"]["renewTime"] > renewed, "a renewal")
        assert HISTORY_STORE.read(running.lease.annotations).identity is None

        running.go_on.set()
        published = wait_for(lambda: HISTORY_STORE.read(running.lease.annotations).identity, "the store's identity")
    assert sql(tmp_path / "history.db", "select id from store_identity") == [(published,)]
    running.stop.set()
    running.main.join()
    assert HISTORY_STORE.read(running.lease.annotations).identity == published
