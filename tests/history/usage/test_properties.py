"""Random stores of both kinds, whose usage must equal that of a slow and obvious count, an hour at a time."""

import math
import random
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from kueue_gc.history.records.record import Amount, Period, Reservation, Shrink, Stop, is_eviction
from tests.history.stores import GPU, HOUR, at, fill, make_record, ran
from tests.history.usage.usage_of import give_quota, quota, usage_of

# The period has the end of a month, and a day of 23 hours.
ZONE, FIRST, SINCE, UNTIL, RECORDED, NOW = ZoneInfo("Europe/Berlin"), 600, 630, 760, 750, 755
RECORDINGS = [(FIRST, 625), (648, 655), (660, RECORDED)]
QUEUES, FLAVORS = ("east", "west"), ("a100", "h100")
PARTS = ("hours", "estimated_hours", "evicted_hours", "unready_hours", "reserved_hours")
OF_QUEUES = ("quota_hours", "borrowed_hours", "unused_hours")
GROUPINGS = [
    (),
    ("label:team", "localQueue"),
    ("month", "namespace"),
    ("day", "flavor"),
    ("clusterQueue",),
    ("clusterQueue", "month"),
    ("cluster", "clusterQueue", "flavor", "day"),
]


def random_amounts(chance):
    size = chance.choice((1, 4))
    return Amount("cpu", chance.choice(FLAVORS), size / 10), Amount(GPU, chance.choice(FLAVORS), size)


def random_run(chance, waiting_since, is_last):
    start = waiting_since + chance.choice((0, 1, 4))
    end = start + chance.choice((0, 1, 3, 3, 30))
    usage, is_open = random_amounts(chance), is_last and (end >= RECORDED or chance.random() < 0.05)
    halved = tuple(Amount(each.resource, each.flavor, each.amount / 2) for each in usage)
    ended_by = None if is_open else chance.choice(("Preempted", "Finished" if is_last else "OnHold"))
    run = ran(
        start,
        None if is_open else end,
        usage,
        ended_by=ended_by,
        evicted_at=at(max(start, end - 1)) if is_eviction(ended_by) else None,
        cluster_queue=chance.choice(QUEUES),
        local_queue=chance.choice(("day", "night")),
        reserved_at=at(chance.randint(waiting_since, start)),
        shrinks=(Shrink(at(start + 2), halved),) if chance.random() < 0.2 else (),
        unready=chance.choice(((), (Period(at(start), at(start + 1)),), (Period(at(start + 1), None),))),
        stops=(Stop(at(waiting_since), at(chance.randint(waiting_since, start)), None),),
        estimated=chance.random() < 0.1,
    )
    return run, end


def random_life(chance, number):
    created = moment = chance.randint(FIRST, RECORDED - 5)
    retries, reservations, runs = chance.choice((0, 0, 0, 2)), (), []
    if chance.random() < 0.1:
        reservations = (Reservation(at(moment), at(moment := moment + 2), "east", "day", random_amounts(chance)),)
    for left in reversed(range(chance.choice((1, 1, 1, 2, 3)))):
        run, moment = random_run(chance, moment, is_last=not left)
        runs.append(run)
    evictions = Counter(run.ended_by for run in runs if is_eviction(run.ended_by))
    evictions += {"AdmissionCheck": retries, "NodeFailures": chance.choice((0, 0, 0, 1))}
    return make_record(
        f"{chance.choice('ab')}/job-{number}",
        *runs,
        created=created,
        labels=chance.choice(({}, {"team": "vision"}, {"team": "speech", "example.com/a.b": "c"})),
        evictions=dict(evictions),
        check_retries=retries,
        reservations=reservations,
        # A recorder may save a change and die before it saves its progress, so this can be later than RECORDED.
        seen_at=run.ended_at or run.admitted_at + 2 * HOUR,
    )


def random_late_life(chance, number):
    """It is still waiting, was deleted as it waited, or was admitted only after the period."""
    created, fate = chance.randint(FIRST, RECORDED - 30), chance.choice(("waits", "deleted", "admitted"))
    stops = chance.choice(((), (Stop(at(created + 2), at(created + 20), None),), (Stop(at(created + 3), None, None),)))
    fields = {"created": created, "labels": {"team": "vision"}, "check_retries": 0}
    if fate == "admitted":
        stops = tuple(Stop(each.since, each.until or at(UNTIL), None) for each in stops)
        run = ran(UNTIL + 1, UNTIL + 2, cluster_queue="east", local_queue="day", reserved_at=at(UNTIL + 1), stops=stops)
        return make_record(f"a/late-{number}", run, **fields)
    ended_at = at(created + chance.choice((1, 24, 30))) if fate == "deleted" else None
    return make_record(f"b/late-{number}", stops=stops, ended_at=ended_at, **fields)


def random_quota(chance):
    """Every queue has quota from before the period. Each amount changes twice, and may be taken away."""
    for queue in (*QUEUES, "idle"):
        for flavor in FLAVORS:
            for resource, unit in ((GPU, 1), ("cpu", 0.1)):
                moments = [FIRST, *sorted(chance.sample(range(SINCE, UNTIL), 2)), None]
                for start, end in pairwise(moments):
                    if start == FIRST or chance.random() < 0.8:
                        yield quota(queue, unit * chance.randint(1, 12), start, end, flavor, resource)


class SlowCount:
    def __init__(self, by, records, quotas):
        self.by, self.sums, self.held = by, defaultdict(Counter), Counter()
        self.workloads, self.waits, self.not_started = defaultdict(set), defaultdict(list), defaultdict(list)
        for each in records:
            self.add_events(each)
            self.add_if_not_started(each)
            for hour in range(SINCE, UNTIL):
                self.add_hour(each, at(hour))
        if "clusterQueue" in by:
            self.add_quota(quotas)

    def key(self, moment, flavor, cluster_queue, local_queue=None, record=None):
        day = datetime.fromtimestamp(moment, ZONE).date().isoformat()
        values = {"cluster": "prod", "clusterQueue": cluster_queue, "localQueue": local_queue, "flavor": flavor}
        values |= {"day": day, "month": day[:7]}
        values |= {"namespace": record.namespace, "label:team": record.labels.get("team")} if record else {}
        return tuple(values[key] for key in self.by)

    def add_hour(self, record, moment):
        def within(start, end):
            return start <= moment < (max(at(RECORDED), record.seen_at) if end is None else end)

        def add(name, amounts, queues):
            for each in amounts:
                key = self.key(moment, each.flavor, queues.cluster_queue, queues.local_queue, record)
                self.sums[key][name, each.resource] += each.amount
                if name == "hours":
                    self.workloads[key].add(record.uid)
                    self.held[queues.cluster_queue, each.flavor, each.resource, moment] += each.amount

        for each in record.reservations:
            add("reserved_hours", each.usage * within(each.since, each.until), each)
        for run in record.runs:
            add("reserved_hours", run.usage * within(run.reserved_at, run.admitted_at), run)
            if within(run.admitted_at, run.ended_at):
                amounts = [run.usage, *(each.usage for each in run.shrinks if each.at <= moment)][-1]
                add("hours", amounts, run)
                add("estimated_hours", amounts * run.estimated, run)
                add("evicted_hours", amounts * is_eviction(run.ended_by), run)
                add(
                    "unready_hours",
                    amounts * any(within(each.since, each.until or math.inf) for each in run.unready),
                    run,
                )

    def add_events(self, record):
        def keys(run, moment):
            found = {self.key(moment, each.flavor, run.cluster_queue, run.local_queue, record) for each in run.usage}
            for key in found if at(SINCE) <= moment < at(UNTIL) else ():
                self.workloads[key].add(record.uid)
                yield key

        for before, run in pairwise((None, *record.runs)):
            for key in keys(run, run.admitted_at):
                if not before:
                    self.sums[key]["evictions"] += record.evictions.get("NodeFailures", 0)
                    self.sums[key]["check_retries"] += record.check_retries
                if not (before and before.estimated):
                    since = before.ended_at if before else record.created_at
                    self.waits[key].append(run.admitted_at - since - run.stopped_seconds)
            for key in keys(run, run.evicted_at) if run.evicted_at else ():
                self.sums[key]["evictions"] += 1

    def add_if_not_started(self, record):
        first = record.runs[0] if record.runs else record
        if record.runs and first.admitted_at < at(UNTIL):
            return
        waited = [
            moment
            for moment in map(at, range(FIRST, UNTIL))
            if record.created_at <= moment < record.known_until(at(RECORDED))
            and not any(stop.since <= moment < (stop.until or math.inf) for stop in first.stops)
        ]
        if waited[-1] >= at(SINCE):
            key = self.key(waited[-1], None, first.cluster_queue, first.local_queue, record)
            self.not_started[key].append(len(waited) * HOUR)

    def add_quota(self, quotas):
        nominal = Counter()
        for each in quotas:
            for moment in map(at, range(SINCE, NOW)):
                if each.started_at <= moment < (each.ended_at or math.inf):
                    nominal[each.cluster_queue, each.flavor, each.resource, moment] = each.nominal
        for pool in {*nominal, *self.held}:
            queue, flavor, resource, moment = pool
            if any(at(since) <= moment < at(until) for since, until in RECORDINGS):
                sums = self.sums[self.key(moment, flavor, queue)]
                sums["quota_hours", resource] += nominal[pool]
                sums["borrowed_hours", resource] += max(0, self.held[pool] - nominal[pool])
                sums["unused_hours", resource] += max(0, nominal[pool] - self.held[pool])

    def figures(self, key):
        waits = sorted(self.waits[key])
        ranks = {f"wait_p{each}_seconds": math.ceil(len(waits) * each / 100) - 1 for each in (50, 95)}
        found = {name: waits[rank] if waits else None for name, rank in ranks.items()}
        found["not_started"] = len(self.not_started[key])
        found["longest_wait_seconds"] = max(waits + self.not_started[key], default=None)
        return found | {"workloads": len(self.workloads[key])} | nonzero(self.sums[key])


def nonzero(figures):
    return {name: value for name, value in figures.items() if abs(value) > 1e-9}


def flat(row, names):
    parts = {(name, resource): hours for name in names for resource, hours in (row.figures[name] or {}).items()}
    counts = {name: row.figures[name] for name in ("evictions", "check_retries")}
    waits = ("wait_p50_seconds", "wait_p95_seconds", "not_started", "longest_wait_seconds")
    plain = {name: row.figures[name] for name in ("workloads", *waits)}
    return plain | nonzero(parts | counts)


@pytest.fixture(params=range(3))
def scene(request, url, monkeypatch):
    """The seed also sets the size of a batch, so that there are few or many."""
    monkeypatch.setattr("kueue_gc.history.usage.sums.BATCH", (5, 25, 1000)[request.param])
    monkeypatch.setattr("kueue_gc.history.usage.quota._MOST_AT_ONCE", (2, 7, 1000)[request.param])
    chance = random.Random(request.param)
    records, quotas = [random_life(chance, number) for number in range(80)], list(random_quota(chance))
    records += [random_late_life(chance, number) for number in range(20)]
    fill(url, records, recorded=[(at(since), at(until)) for since, until in RECORDINGS])
    give_quota(url, quotas)
    return records, quotas


def test_the_figures_equal_those_of_a_slow_and_obvious_count(url, scene):
    for by in GROUPINGS:
        usage, slow = usage_of(url, *by, since=SINCE, until=UNTIL, now=NOW, zone=ZONE), SlowCount(by, *scene)
        assert {row.key for row in usage.rows} == {*slow.sums, *slow.workloads, *slow.not_started}, by
        for row in usage.rows:
            assert flat(row, PARTS + OF_QUEUES) == pytest.approx(slow.figures(row.key)), (by, row.key)


def test_the_parts_add_up_and_days_sum_to_their_month(url, scene):
    asked = {"since": RECORDINGS[-1][0], "until": RECORDED, "now": NOW, "zone": ZONE}
    by_flavor = ("clusterQueue", "flavor", "day")
    days = usage_of(url, "clusterQueue", "day", also=(by_flavor,), series_unit="day", **asked)
    months = usage_of(url, "clusterQueue", "month", **asked)
    for row in (*(each for each in (*days.rows, *months.rows) if each.key[0]), months.total):
        held, _, evicted, unready, _, nominal, borrowed, unused = (row.of(name, GPU) for name in PARTS + OF_QUEUES)
        assert held - borrowed + unused == pytest.approx(nominal)
        assert max(evicted, unready, borrowed) <= held
        assert unused <= nominal
    for month in months.rows:
        its_days = [row for row in days.rows if (row.key[0], row.key[1][:7]) == month.key]
        for name in PARTS + OF_QUEUES:
            assert sum(row.of(name, "cpu") or 0 for row in its_days) == pytest.approx(month.of(name, "cpu") or 0)
        for name in ("evictions", "not_started"):
            assert sum(row.figures[name] for row in its_days) == month.figures[name]
    steps = [step for series in days.series for step in series.steps]
    rows = [row for row in days.grouped(*by_flavor) if row.of("hours", GPU) or row.of("quota_hours", GPU)]
    held = [step.held for step in steps if step.held or step.quota]
    assert held == pytest.approx([row.of("hours", GPU) for row in rows])
    assert max(step.until - step.since for step in steps) == 24 * HOUR
