"""`run --once`: one sweep, then its report."""

import itertools
import sys
import threading
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING

from kueue_gc.app.options import Options
from kueue_gc.app.planning import connect_with_progress, report_of
from kueue_gc.app.signals import exit_on_signals, on_signals, status_after, telling_how_far
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.lease import Elector
from kueue_gc.config.settings import Settings
from kueue_gc.console.logs import configure_logs
from kueue_gc.console.progress import ProgressLine
from kueue_gc.console.text import complain
from kueue_gc.core.decision import Action
from kueue_gc.core.errors import OperationError
from kueue_gc.report.output import write
from kueue_gc.sweep.brakes.announcing import announce
from kueue_gc.sweep.brakes.assembly import BrakeAssembly, BrakeFlags
from kueue_gc.sweep.brakes.causes import Cause
from kueue_gc.sweep.collector import Collector, Swept, log_sweep

if TYPE_CHECKING:
    from kueue_gc.app.once_recording import OnceRecording


def run_once(options: Options, settings: Settings, output: str, every_row: bool, flags: BrakeFlags) -> None:
    configure_logs(settings.log, brief=True)
    progress = ProgressLine()
    cluster = connect_with_progress(options, settings, progress)
    assembly = BrakeAssembly(cluster.client, settings, flags, is_daemon=False)
    brakes = assembly.brakes(cluster.client, settings)
    recording = _recording(cluster, settings, options.namespaces, assembly.elector)
    if recording:
        cluster, brakes = recording.cluster, [recording.brake, *brakes]
    collector = Collector(cluster, settings, options.namespaces, brakes)
    assembly.follow(settings, collector.brakes.holding)
    name = cluster.name(settings.cluster_name)
    received: list[int] = []
    started = time.monotonic()
    try:
        with progress, recording or nullcontext():
            swept = _plan_and_sweep(collector, assembly.elector, progress, received)
        assembly.publish(log_sweep(swept, time.monotonic() - started))
        if assembly.elector:  # only a Lease can remember what was posted
            announce(assembly, settings, name, cluster.client.stop)
    finally:
        if assembly.elector:
            assembly.elector.resign()

    held_back = [swept.held_back, *collector.brakes.holding()] if swept.held_back else []
    write(report_of(swept.plan, name, swept.result, held_back), output, every_row)
    if received:
        complain("interrupted; the report shows what was done. Run it again to carry on.")
        sys.exit(status_after(received[0]))
    if failure := swept.failure or (recording and recording.failure):
        raise OperationError(failure)
    if swept.result and swept.held_back and swept.held_back.cause is Cause.TRIPPED:
        raise OperationError(swept.held_back.detail)


def _recording(
    cluster: Cluster, settings: Settings, namespaces: tuple[str, ...], elector: Elector | None
) -> "OnceRecording | None":
    """Only a leader records, and a dry run takes no Lease."""
    if not settings.history.enabled or (settings.leader_election.enabled and not elector):
        return None
    from kueue_gc.app.once_recording import OnceRecording

    return OnceRecording(cluster, settings, namespaces, elector.is_leader if elector else lambda: True)


def _plan_and_sweep(
    collector: Collector, elector: Elector | None, progress: ProgressLine, received: list[int]
) -> Swept:
    settings, client, stop = collector.settings, collector.cluster.client, threading.Event()

    def stop_everything() -> None:
        stop.set()
        client.stop.set()

    def interrupt(number: int) -> None:
        exit_on_signals()  # a second one ends it at once
        received.append(number)
        # Not from here: the handler may have interrupted a wait that holds an event's lock.
        threading.Thread(target=stop_everything).start()

    with telling_how_far(lambda: progress.so_far):
        if elector:
            if not elector.campaign_until_settled(stop):
                raise OperationError(
                    f"{elector.holder} holds the Lease {elector.description}; let it do the sweep, or stop it first"
                )
            elector.start()
        live = collector.plan()
    on_signals(interrupt)
    total = min(sum(verdict.action is Action.DELETE for verdict in live.plan.verdicts), settings.pacing.max_per_sweep)
    done = itertools.count()

    def advance(*_: object) -> None:
        progress.show("Deleting", min(next(done), total), total)  # refusals do not count toward the cap

    if not settings.dry_run:
        advance()
    return collector.sweep(live, stop, elector.is_leader if elector else lambda: True, advance)
