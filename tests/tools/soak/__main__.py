"""Runs Jobs on real Kueue beside a daemon that suffers faults and kills, and counts what went wrong."""

import argparse
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

from tests.lab.api import Api
from tests.lab.control_plane import PRODUCT_USER
from tests.lab.kueue import kueue_lab
from tests.lab.objects import timestamp
from tests.lab.postgres import Postgres
from tests.lab.proxy import Proxy
from tests.lab.tools import Unavailable
from tests.tools.soak import hours, judge
from tests.tools.soak.chaos import Chaos
from tests.tools.soak.lives import FATES, Life, poll

_JOBS_PER_TENANT = 25  # a search for one Job's pods reads all those in its namespace
_USERS = 32  # Jobs in the midst of their steps at one time
_LONGEST_PAUSE = 4
_SHOWN = 10


def positive(text):
    if int(text) <= 0:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.tools.soak", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=positive, default=600, help="how long Jobs keep coming (%(default)s)")
    add("--jobs", type=positive, default=2000, help="how many must run in that time (%(default)s)")
    add("--seed", type=int, default=random.randrange(10**6), help="of the fates and the faults (a new one)")
    add("--drain", type=positive, default=120, help="the most seconds to wait for the last deletes (%(default)s)")
    add(
        "--sabotage",
        choices=("wrong-delete", "no-deletes"),
        help="see the judge fail: delete a running Job's Workload as the daemon's user, or leave the daemon dry",
    )
    return parser.parse_args()


def run_jobs(kueue, records, options):
    """Starts the Jobs at an even rate. Those that a slow machine cannot start in time are not run."""
    chance = random.Random(f"fates {options.seed}")
    quota = {"cpu": 2 * options.jobs, "memory": f"{2 * options.jobs}Gi"}
    namespaces = [kueue.tenant(quota, wait=False) for _ in range(options.jobs // _JOBS_PER_TENANT)]
    namespaces.append(kueue.tenant(quota))  # once this one is active, Kueue has seen the others
    fates = chance.choices(list(FATES), [share for share, _ in FATES.values()], k=options.jobs)
    started = time.monotonic()

    def live(life, pauses):
        if time.monotonic() < started + options.seconds:
            life.live(pauses)

    pool, lives = ThreadPoolExecutor(_USERS), []
    try:
        for n, fate in enumerate(fates):
            # The last twentieth of the time is left for any that are late.
            time.sleep(max(0, started + 0.95 * options.seconds * n / options.jobs - time.monotonic()))
            life = Life(kueue, records, chance.choice(namespaces), f"run-{n}", fate)
            lives.append(pool.submit(live, life, [chance.uniform(0, _LONGEST_PAUSE) for _ in FATES[fate][1]]))
            if n and n % max(1, options.jobs // 10) == 0:
                print(f"{time.monotonic() - started:4.0f}s  {len(records)} Jobs", file=sys.stderr)
        for each in lives:
            each.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def delete_wrongly(kueue, records):
    lab = kueue.lab
    life = Life(kueue, records, kueue.tenant(), "victim", "runs on")
    life.live([])
    with closing(Api(lab.url, lab.ca_file, lab.token)) as as_product:
        as_product.delete(*life.workload)


def soak(kueue, chaos, options):
    """The record of each Job, once the daemon has had its chance to finish."""
    records, calm = [], threading.Event()
    if options.sabotage == "wrong-delete":
        delete_wrongly(kueue, records)
    with ThreadPoolExecutor(1) as thread:
        faults = thread.submit(chaos.strike_until, calm)
        try:
            run_jobs(kueue, records, options)
        finally:
            calm.set()
        faults.result()
    # No restart here: the process that met the last faults must recover from them by itself.
    with suppress(TimeoutError):
        poll(lambda: not judge.left_behind(records, kueue.api.list("Workload")), "the last deletes", options.drain)
    chaos.revive()
    return records


def judge_history(chaos, meter, deleted):
    """Its problems. It prints the hours."""
    until = int(time.time())
    chaos.stop()
    history = chaos.ask("history", "--limit", str(10 * len(meter.runs) + 1))["workloads"]
    rows = chaos.ask("usage", "--by", "cluster", "--until", timestamp(datetime.fromtimestamp(until, UTC)))["rows"]
    recorded, estimated = (sum(row[field].get("cpu", 0) for row in rows) for field in ("hours", "estimated_hours"))
    measured = meter.cpu_hours(until)
    print(
        f"CPU-hours: {measured:.4f} by the judge, {recorded:.4f} in history ({recorded / measured - 1:+.2%}),", end=" "
    )
    print(f"{estimated / (recorded or 1):.2%} of them estimated; {len(history)} records of {len(meter.runs)} Workloads")
    print("off by:", hours.where_they_differ(meter, history, until))
    return {
        "not one record": hours.without_one_record(deleted, history),
        "hours off": hours.hours_that_differ(measured, recorded),
    }


def report(kueue, chaos, meter, records, options):
    """Prints the counts, and gives whether the soak passed."""
    jobs, pods, workloads = (kueue.api.list(kind) for kind in ("Job", "Pod", "Workload"))
    deleted, wrong = judge.writes(records, kueue.lab.audit.requests(user=PRODUCT_USER))
    problems = {
        "daemon crashes": chaos.crashes,
        "wrongly deleted": wrong,
        "Jobs disturbed": judge.disturbed(records, jobs, pods, workloads),
        "left behind": judge.left_behind(records, workloads),
        **judge_history(chaos, meter, deleted),
    }
    for what, lines in problems.items():
        for line in lines[:_SHOWN]:
            print(f"{what}: {line}")
    if too_few := len(records) < options.jobs:
        print(f"too few Jobs: {len(records)} of {options.jobs} started in time; raise --seconds on this machine")
    print("faults:", ", ".join(f"{fault} x{count}" for fault, count in chaos.suffered.items()))
    counts = {"seed": options.seed, "Jobs": len(records), "deleted": len(deleted)}
    counts["still needed"] = sum(each.free_at is None for each in records)
    for what, count in (counts | {what: len(lines) for what, lines in problems.items()}).items():
        print(f"{what:16}{count:7}")
    return not too_few and not any(problems.values())


def main():
    options = parse_arguments()
    print(f"{options.jobs} Jobs in {options.seconds}s, seed {options.seed}", file=sys.stderr)
    try:
        with (
            kueue_lab() as kueue,
            Proxy(kueue.lab) as proxy,
            Postgres() as postgres,
            Chaos(proxy, postgres, options.seed, dry_run=options.sabotage == "no-deletes") as chaos,
        ):
            meter = hours.Meter().follow(kueue.lab)
            return 0 if report(kueue, chaos, meter, soak(kueue, chaos, options), options) else 1
    except Unavailable as reason:
        return f"the soak cannot run here: {reason}"
    except KeyboardInterrupt:
        return "interrupted, so nothing was judged"


if __name__ == "__main__":
    sys.exit(main())
