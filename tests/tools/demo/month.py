"""Makes up a month of history, in which three ClusterQueues of one cohort borrow GPUs and reclaim them.

Borrowing shows over weeks, which no demo can wait for. So a small scheduler plays Kueue's part, and its runs are stored
as the recorder would store them.
"""

import random
from dataclasses import dataclass, field

from kueue_gc.core.durations import parse_time
from kueue_gc.history.records.record import PREEMPTED, Amount, Period
from tests.history.stores import GIB, GPU, HOUR, START, at, fill, make_record, ran
from tests.history.usage.usage_of import give_quota, quota

PERIOD = ("--since", "2026-03", "--until", "2026-04")
QUOTA = {"vision": 16, "science": 12, "speech": 20}
# Each team has its queue, the jobs that it submits in an hour, and the most hours that a job's pods take to be ready.
TEAMS = {
    "vision": ("vision", 1.25, 0.15),
    "robotics": ("vision", 0.6, 0.2),
    "genomics": ("science", 0.45, 1.1),
    "climate": ("science", 0.25, 0.2),
    "speech": ("speech", 0.42, 0.15),
}
_FIRST_HOUR = (parse_time("2026-03-01T00:00:00Z") - START) / HOUR
_HOURS = 31 * 24
_TICKS_PER_HOUR = 6


@dataclass(eq=False)
class _Job:
    team: str
    queue: str
    created: float
    gpus: int
    hours: float
    hours_unready: float
    admitted: float = 0
    runs: list = field(default_factory=list)

    def end_run(self, now, ended_by):
        sizes = {GPU: self.gpus, "cpu": 8 * self.gpus, "memory": 64 * GIB * self.gpus}
        granted = tuple(Amount(resource, "a100", amount) for resource, amount in sizes.items())
        unready = (Period(at(self.admitted), at(min(self.admitted + self.hours_unready, now))),)
        details = {"cluster_queue": self.queue, "reserved_at": at(self.admitted), "unready": unready}
        self.runs.append(ran(self.admitted, now, granted, ended_by=ended_by, **details))


def make_store(url):
    records = [
        make_record(f"{job.team}/job-{number}", *job.runs, created=job.created, labels={"team": job.team})
        for number, job in enumerate(_finished_jobs())
    ]
    fill(url, records, "demo", [(at(_FIRST_HOUR), at(_FIRST_HOUR + _HOURS))])
    sizes = {GPU: 1, "cpu": 8, "memory": 64 * GIB}
    periods = [
        quota(queue, gpus * size, _FIRST_HOUR, resource=resource, cluster="demo")
        for queue, gpus in QUOTA.items()
        for resource, size in sizes.items()
    ]
    give_quota(url, periods)


def _finished_jobs():
    chance, waiting, running = random.Random(7), [], []
    # It starts a day early and ends a day late, so that the month neither begins nor ends with an empty cluster.
    for tick in range(-24 * _TICKS_PER_HOUR, (_HOURS + 24) * _TICKS_PER_HOUR):
        now = _FIRST_HOUR + tick / _TICKS_PER_HOUR
        for job in [each for each in running if each.admitted + each.hours <= now]:
            running.remove(job)
            job.end_run(now, "Finished")
            yield job
        waiting += _arrivals(now, chance)
        for job in list(waiting):
            waiting += _reclaim(job, running, now)
            if _held(running) + job.gpus <= sum(QUOTA.values()):
                waiting.remove(job)
                job.admitted = now
                running.append(job)


def _arrivals(now, chance):
    is_weekend = now // 24 % 7 >= 5
    for team, (queue, jobs_per_hour, unready) in TEAMS.items():
        if chance.random() < jobs_per_hour * (0.7 if is_weekend else 1) / _TICKS_PER_HOUR:
            gpus, hours = chance.choice((1, 2, 4, 4, 8)), chance.uniform(1, 7)
            yield _Job(team, queue, now - chance.random() / 60, gpus, hours, chance.uniform(0, unready))


def _reclaim(job, running, now):
    """Preempts the borrowers' newest jobs, if the job fits its own queue's quota and the cohort has no room."""
    for victim in running[::-1] if _held(running, job.queue) + job.gpus <= QUOTA[job.queue] else ():
        lacks_room = _held(running) + job.gpus > sum(QUOTA.values())
        if lacks_room and _held(running, victim.queue) > QUOTA[victim.queue]:
            running.remove(victim)
            if victim.admitted < now:
                victim.end_run(now, PREEMPTED)
            yield victim


def _held(running, queue=None):
    return sum(job.gpus for job in running if queue in (None, job.queue))
