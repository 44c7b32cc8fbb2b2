"""`run --once`: one sweep, then its report."""

import sys
import threading
import time

from kueue_gc.app.collector import Collector, connect, elector_for, failure_of, log_sweep
from kueue_gc.app.options import Options
from kueue_gc.app.planning import name_of, report_of
from kueue_gc.app.signals import exit_on_signals, on_signals, status_after
from kueue_gc.cluster.errors import ClusterError
from kueue_gc.config.settings import Settings
from kueue_gc.observe.report import write_json


def run_once(options: Options, settings: Settings, output: str, every_row: bool) -> None:
    exit_on_signals()
    collector = Collector(connect(options, settings), settings, options.namespaces)
    client, stop = collector.cluster.client, threading.Event()
    received: list[int] = []

    def interrupt(number: int) -> None:
        exit_on_signals()  # a second one ends it at once
        received.append(number)
        stop.set()
        client.stop.set()

    # A dry run writes nothing at all, so it needs no Lease.
    elector = None if settings.dry_run else elector_for(client, settings)
    try:
        if elector:
            if not elector.campaign_until_settled(stop):
                raise ClusterError(
                    f"{elector.holder} holds the Lease {elector.description}; let it do the sweep, or stop it first"
                )
            elector.start()
        started = time.monotonic()
        plan = collector.plan()
        on_signals(interrupt)
        result = collector.sweep(plan, stop, elector.is_leader if elector else lambda: True, lambda *_: None)
    finally:
        if elector:
            elector.resign()
    log_sweep(plan, result, time.monotonic() - started)

    report = report_of(plan, name_of(collector.cluster, settings), result)
    if output == "json":
        write_json(report, sys.stdout.buffer)
    else:
        from kueue_gc.observe.report_table import write_table

        write_table(report, every_row)
    if received:
        sys.exit(status_after(received[0]))
    if failure := failure_of(plan, result):
        raise ClusterError(failure)
