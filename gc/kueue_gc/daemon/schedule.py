"""The daemon's tasks run on a schedule, one run at a time."""

import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import structlog
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger

from kueue_gc.config.schedule import Cron, parse_schedule

log = structlog.get_logger()


class _CronTrigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, cron: Cron, zone: ZoneInfo) -> None:
        self._cron, self._zone = cron, zone

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return datetime.fromtimestamp(self._cron.next_after((previous_fire_time or now).timestamp(), self._zone), UTC)


def trigger_for(schedule: str, time_zone: str) -> Any:
    """Makes a trigger that fires when a CronJob with this schedule would."""
    parsed = parse_schedule(schedule)
    if isinstance(parsed, Cron):
        return _CronTrigger(parsed, ZoneInfo(time_zone))
    return IntervalTrigger(seconds=parsed, timezone="UTC")


class Task:
    """A task runs on a thread of its own. However often it falls due during a run, one more run follows.

    Other threads read its attributes without a lock. Each is set in one assignment.
    """

    def __init__(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self.name = name
        self.running_since: float | None = None
        self._work = work
        self._due = threading.Event()
        self._stop_run = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() or self._closed

    def trigger(self) -> None:
        self._due.set()

    def end_run(self) -> None:
        self._stop_run.set()

    def close(self) -> None:
        self._closed = True
        self.end_run()
        self.trigger()

    def join(self, timeout: float) -> None:
        self._thread.join(max(timeout, 0))

    def _loop(self) -> None:
        while self._due.wait():
            self._due.clear()
            self._stop_run = threading.Event()
            if self._closed:
                return
            self.running_since = time.monotonic()
            try:
                self._work(self._stop_run)
            except Exception:
                log.exception("unexpected_error", task=self.name)
            finally:
                self.running_since = None


class Timetable:
    """Triggers each task on its schedule."""

    def __init__(self) -> None:
        self._scheduler = BackgroundScheduler(timezone="UTC")
        self._scheduler.start()

    def replace(self, schedules: Mapping[Task, str], time_zone: str) -> None:
        self._scheduler.remove_all_jobs()
        for task, schedule in schedules.items():
            trigger = trigger_for(schedule, time_zone)
            self._scheduler.add_job(task.trigger, trigger, coalesce=True, misfire_grace_time=None)

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)
