"""The daemon's tasks run on a schedule, one run at a time."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import structlog
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from kueue_gc.config.schedule import WEEKDAYS, Cron, parse_schedule

log = structlog.get_logger()


def trigger_for(schedule: str, time_zone: str) -> Any:
    """Makes a trigger that fires when a CronJob with this schedule would.

    APScheduler itself counts weekdays from Monday, and wants both the day and the weekday to match.
    """
    parsed = parse_schedule(schedule)
    if not isinstance(parsed, Cron):
        return IntervalTrigger(seconds=parsed, timezone="UTC")

    def listed(values: frozenset[int] | None) -> str:
        return ",".join(map(str, sorted(values))) if values else "*"

    def on(**days: str) -> Any:
        times = {
            "minute": listed(parsed.minutes),
            "hour": listed(parsed.hours),
            "month": listed(parsed.months),
        }
        return CronTrigger(**times, **days, second=0, timezone=time_zone)

    if not parsed.weekdays:
        return on(day=listed(parsed.days))
    by_weekday = on(day_of_week=",".join(WEEKDAYS[day] for day in sorted(parsed.weekdays)))
    return OrTrigger([on(day=listed(parsed.days)), by_weekday]) if parsed.days else by_weekday


class Task:
    """A task runs on a thread of its own. However often it falls due during a run, one more run follows.

    Other threads read its attributes without a lock. Each is set in one assignment, which the GIL makes atomic.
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
