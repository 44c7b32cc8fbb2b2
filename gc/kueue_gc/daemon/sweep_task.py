"""This module runs one of the daemon's sweeps, and logs and counts what came of it."""

import threading
import time
from collections.abc import Callable
from typing import Any

import structlog

from kueue_gc.api.errors import ClusterError, StoppedError
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.sweep.collector import Collector, log_sweep
from kueue_gc.sweep.outcome import Outcome

log = structlog.get_logger()


def run_sweep(
    collector: Collector, metrics: Metrics, stop: threading.Event, is_leader: Callable[[], bool]
) -> dict[str, Any] | None:
    """Returns the fields of the sweep's `sweep_finished`, or None if the process is ending."""
    started, succeeded, braked = time.monotonic(), False, False
    summary: dict[str, Any] = {"result": "error", "dry_run": collector.settings.dry_run, "held_back": None}
    try:
        live = collector.plan()
        metrics.show_plan(live.plan)
        swept = collector.sweep(live, stop, is_leader, metrics.count_result)
        if swept.result:
            metrics.deletes.labels(Outcome.DEFERRED.value).inc(swept.result.counts[Outcome.DEFERRED])
        summary = log_sweep(swept, time.monotonic() - started)
        succeeded, braked = swept.failure is None, swept.held_back is not None
    except StoppedError:
        return None
    except ClusterError as error:
        metrics.show_plan(None)
        summary["error"] = str(error)
        log.error("sweep_finished", **summary)
    except Exception:
        metrics.show_plan(None)
        log.exception("sweep_finished", **summary)
    metrics.sweep_duration.observe(time.monotonic() - started)
    if succeeded and (braked or not stop.is_set()):  # A sweep that a reload or a lost Lease cut short proves nothing.
        metrics.last_success.labels("sweep").set_to_current_time()
    metrics.sweeps.labels("success" if succeeded else "error").inc()
    return summary
