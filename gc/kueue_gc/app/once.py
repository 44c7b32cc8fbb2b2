"""`run --once` makes one sweep, and then prints its report."""

import itertools
import sys
import threading
import time

from kueue_gc.app.exits import exit_on_signals, on_signals, status_after, telling_how_far
from kueue_gc.app.options import Options
from kueue_gc.app.plans import connect_with_progress, report_of
from kueue_gc.config.settings import Settings
from kueue_gc.console.logs import configure_logs
from kueue_gc.console.progress import ProgressLine
from kueue_gc.console.text import complain
from kueue_gc.core.decision import Action
from kueue_gc.core.errors import OperationError
from kueue_gc.diagnosis.reading.queues import read_nominal_quota
from kueue_gc.history.recording.service import EventSource, check_history
from kueue_gc.report.output import write
from kueue_gc.sweep.announcement import announce_breaker
from kueue_gc.sweep.assembly import Assembly, RunFlags
from kueue_gc.sweep.brakes.brake import Cause, CauseKind, HeldBack
from kueue_gc.sweep.collector import Collector, Swept, log_sweep


def run_once(options: Options, settings: Settings, output: str, every_row: bool, flags: RunFlags) -> None:
    configure_logs(settings.log, brief=True)
    progress = ProgressLine()
    cluster = connect_with_progress(options, settings, progress)
    events = EventSource(lambda: cluster, read_nominal_quota)
    assembly = Assembly(cluster.client, settings, flags, events, is_daemon=False)
    if assembly.elector or assembly.is_leader():  # A dry run under election never leads, and so records nothing.
        check_history(settings)
    collector = assembly.configure(cluster, settings)
    name = cluster.name(settings.cluster_name)
    signals: list[int] = []
    started = time.monotonic()
    try:
        with progress:
            swept = _plan_and_sweep(collector, assembly, progress, signals)
            held_back = [swept.held_back, *collector.holding()] if swept.held_back else []
            history_failure = assembly.recording.finish_run(interrupted=cluster.client.stop.is_set())
        assembly.publish_sweep(log_sweep(swept, time.monotonic() - started))
        # Only a Lease can remember what was posted, and a run with another policy writes nothing there.
        if assembly.elector and all(each.cause is not Cause.OTHER_POLICY for each in held_back):
            announce_breaker(assembly, settings, name, cluster.client.stop)
    finally:
        assembly.close()

    write(report_of(swept.plan, name, swept.result, held_back), output, every_row)
    if signals:
        complain("interrupted; the report shows what was done. Run it again to carry on.")
        sys.exit(status_after(signals[0]))
    if failure := swept.failure or history_failure:
        raise OperationError(failure)
    if swept.result and (objection := _objection(held_back)):
        raise OperationError(objection.detail)


def _objection(held_back: list[HeldBack]) -> HeldBack | None:
    """Finds what fails a run that nothing else failed. A window, or a pause on the Lease that it names, does not."""
    if held_back and held_back[0].cause.kind is CauseKind.OBJECTION:
        return held_back[0]
    return next((each for each in held_back if each.by_label), None)


def _take_the_lead(assembly: Assembly, stop: threading.Event) -> None:
    if elector := assembly.elector:
        if not elector.campaign_until_settled(stop):
            raise OperationError(
                f"{elector.holder} holds the Lease {elector.description}; let it do the sweep, or stop it first"
            )
        elector.start()
        assembly.recording.change_role(leading=True)


def _plan_and_sweep(collector: Collector, assembly: Assembly, progress: ProgressLine, signals: list[int]) -> Swept:
    settings, client, stop = collector.settings, collector.cluster.client, threading.Event()

    def stop_everything() -> None:
        stop.set()
        client.stop.set()

    def interrupt(number: int) -> None:
        exit_on_signals()  # A second signal ends the process at once.
        signals.append(number)
        # Another thread sets the events, because this handler may have interrupted a wait that holds their locks.
        threading.Thread(target=stop_everything).start()

    with telling_how_far(lambda: progress.so_far):
        _take_the_lead(assembly, stop)
        live = collector.plan()
    on_signals(interrupt)
    total = min(sum(verdict.action is Action.DELETE for verdict in live.plan.verdicts), settings.pacing.max_per_sweep)
    done = itertools.count()

    def advance(*_: object) -> None:
        # A refused delete does not count toward maxPerSweep, so there may be more results than `total`.
        progress.show("Deleting", min(next(done), total), total)

    if not settings.dry_run:
        advance()
    return collector.sweep(live, stop, assembly.is_leader, advance)
