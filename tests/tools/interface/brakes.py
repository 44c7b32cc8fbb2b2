"""Records the brakes' commands, log events and metrics, and the Lease's annotations, by staging each brake."""

import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.lab import objects
from tests.lab.control_plane import Lab
from tests.lab.product import Daemon, run
from tests.tools.interface.daemon import event, metrics
from tests.tools.interface.facts import fields, only, values


def brakes():
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        scene = _Scene(lab, Path(folder) / "not-mounted-yet")
        yield f"status with no Lease exits {scene.on_the_lease('status').status}"
        with Daemon(scene.config, lab.kubeconfig) as daemon:
            for stage in (_store_away, _trip_taken_back, _trip_approved_in_a_pause, _window, _unreadable_annotation):
                yield from stage(scene, daemon)


class _Scene:
    """Three Workloads are due under a policy that allows one."""

    def __init__(self, lab, volume):
        self.lab, self.volume, self.namespace = lab, volume, lab.namespace("braked")
        lab.load(objects.finished_job(self.namespace, f"run-{n}", 2 * 86400) for n in range(3))
        self.config = {
            "dryRun": False,
            "schedule": "1s",
            "audit": {"enabled": False},
            "brakes": {"maxDue": 1},
            "history": {"url": str(volume / "history.db")},
            "leaderElection": {"enabled": True, "namespace": self.namespace, "leaseDuration": "60s"},
        }

    def on_the_lease(self, *args):
        return run(*args, "--lease", f"{self.namespace}/kueue-gc", kubeconfig=self.lab.kubeconfig)

    def status(self, daemon, cause):
        """Waits until `status` gives this cause, and records what it then says."""

        def shown():
            result = self.on_the_lease("status", "-o", "json")
            return result.status == 0 and result.json["held_back"] == cause and result.json

        document = daemon.wait_for(shown, f"status to say {cause}")
        # These fields depend on timing, except while the cause that they belong to holds.
        settled = {"tripped": "trip", "paused": "approved_left"}.get(cause)
        racing = dict.fromkeys({"last_sweep", "trip", "approved_left"} - {settled})
        yield from fields(f"status when {cause}", document | racing)
        yield from values(f"status when {cause}:", only(document, "dry_run", "keeps_history"))

    def annotations(self, *names):
        texts = self.lab.api.get("Lease", self.namespace, "kueue-gc")["metadata"]["annotations"]
        for key in (f"kueue-gc/{name}" for name in names):
            value = json.loads(texts[key])
            yield from fields("the Lease", {key: value | {"last_sweep": None} if key == "kueue-gc/status" else value})


def _store_away(scene, daemon):
    yield from event(daemon, "history_unavailable")
    yield from scene.status(daemon, "history-unavailable")
    scene.volume.mkdir()
    yield from event(daemon, "history_available")


def _trip_taken_back(scene, daemon):
    yield from event(daemon, "breaker_tripped")
    yield from scene.status(daemon, "tripped")
    yield from scene.annotations("breaker", "keeps-history")
    result = scene.on_the_lease("run", "--once", "--no-dry-run", "--without-history", "-o", "json")
    yield f"an armed run --once beside a tripped daemon exits {result.status}, held back as {result.json['held_back']}"
    daemon.write_config(scene.config | {"retention": {"afterFinished": "30d"}})
    yield from event(daemon, "reload_effect")
    yield from event(daemon, "breaker_cleared")


def _trip_approved_in_a_pause(scene, daemon):
    daemon.write_config(scene.config)
    daemon.wait_for_log("breaker_tripped", count=2)
    yield f"pause exits {scene.on_the_lease('pause', '--for', '2h', '--reason', 'checking').status}"
    yield from event(daemon, "paused")
    yield f"approve exits {scene.on_the_lease('approve', '--yes').status}"
    yield from event(daemon, "breaker_approved")
    yield from scene.status(daemon, "paused")
    yield f"kueue_gc_held_back is {daemon.metric('held_back', cause='paused')} for a pause"
    yield from scene.annotations("pause", "approval", "status")
    yield f"resume exits {scene.on_the_lease('resume', '--reason', 'checked').status}"
    yield from event(daemon, "resumed")
    deleted = daemon.wait_for_log("workload_deleted", count=3)
    yield from scene.status(daemon, None)
    yield from scene.annotations("resume", "breaker")
    yield from metrics(daemon)
    name, config = f"{scene.namespace}/{deleted['name']}", only(scene.config, "history")
    gone = run("explain", name, "-o", "json", config=config, kubeconfig=scene.lab.kubeconfig)
    yield from values(f"explain of a deleted Workload exits {gone.status}:", only(gone.json, "gone"))


def _window(scene, daemon):
    far_away = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}
    daemon.write_config(scene.config | {"brakes": {"windows": [far_away]}})
    yield from scene.status(daemon, "outside-window")


def _unreadable_annotation(scene, daemon):
    scene.lab.api.patch("Lease", scene.namespace, "kueue-gc", {"metadata": {"annotations": {"kueue-gc/pause": "{"}}})
    yield from scene.status(daemon, "lease-unreadable")
