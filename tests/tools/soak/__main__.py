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
from tests.lab.proxy import Proxy
from tests.lab.tools import Unavailable
from tests.tools.soak import hours, judge, removers
from tests.tools.soak.chaos import Chaos
from tests.tools.soak.lives import FATES, Life, poll
from tests.tools.soak.stores import STORES, store_for

_JOBS_PER_TENANT = 25  # a search for one Job's pods reads all those in its namespace
_USERS = 32  # Jobs in the midst of their steps at one time
_LONGEST_PAUSE = 4
_JOBS_PER_RELABEL = 12
_SHOWN = 10


def positive(text):
    if int(text) <= 0:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.tools.soak", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=positive, default=600, help="how long Jobs keep coming, at least (%(default)s)")
    add("--jobs", type=positive, default=2000, help="how many to run (%(default)s)")
    add("--seed", type=int, default=random.randrange(10**6), help="of the fates and the faults (a new one)")
    add("--drain", type=positive, default=120, help="give up after this many seconds with no delete (%(default)s)")
    add("--store", choices=STORES, help="where history is kept (sqlite for an even seed, postgresql for an odd one)")
    add(
        "--sabotage",
        choices=("wrong-delete", "no-deletes"),
        help="see the judge fail: delete a running Job's Workload as the daemon's user, or leave the daemon dry",
    )
    return parser.parse_args()


def run_jobs(kueue, records, teams, options):
    """Starts the Jobs at an even rate. A slow machine runs them all too, and takes longer."""
    chance = random.Random(f"fates {options.seed}")
    quota = {"cpu": 2 * options.jobs, "memory": f"{2 * options.jobs}Gi"}
    namespaces = [kueue.tenant(quota, wait=False) for _ in range(options.jobs // _JOBS_PER_TENANT)]
    namespaces.append(kueue.tenant(quota))  # once this one is active, Kueue has seen the others
    for namespace in namespaces:
        teams.hand_over(kueue.api, namespace)
    fates = chance.choices(list(FATES), [share for share, _ in FATES.values()], k=options.jobs)
    started = time.monotonic()
    pool, lives = ThreadPoolExecutor(_USERS), []
    try:
        for n, fate in enumerate(fates):
            time.sleep(max(0, started + options.seconds * n / options.jobs - time.monotonic()))
            life = Life(kueue, records, chance.choice(namespaces), f"run-{n}", fate)
            lives.append(pool.submit(life.live, [chance.uniform(0, _LONGEST_PAUSE) for _ in FATES[fate][1]]))
            if n and n % _JOBS_PER_RELABEL == 0:
                teams.hand_over(kueue.api, chance.choice(namespaces))
            if n and n % max(1, options.jobs // 10) == 0:
                print(f"{time.monotonic() - started:4.0f}s  {len(records)} Jobs", file=sys.stderr)
        for each in lives:
            each.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def delete_wrongly(kueue, records, teams):
    lab, namespace = kueue.lab, kueue.tenant()
    teams.hand_over(kueue.api, namespace)
    life = Life(kueue, records, namespace, "victim", "runs on")
    life.live([])
    with closing(Api(lab.url, lab.ca_file, lab.token)) as as_product:
        as_product.delete(*life.workload)


def wait_for_the_last_deletes(kueue, records, patience):
    """Waits for as long as the garbage keeps shrinking, so that a slow machine is not taken for a stuck daemon."""

    def left():
        return len(judge.left_behind(records, kueue.api.list("Workload")))

    with suppress(TimeoutError):
        while before := left():
            poll(lambda: left() < before, "the last deletes", patience)


def soak(kueue, chaos, teams, options):
    """The record of each Job, once the daemon has had its chance to finish."""
    records, calm = [], threading.Event()
    if options.sabotage == "wrong-delete":
        delete_wrongly(kueue, records, teams)
    with ThreadPoolExecutor(1) as thread:
        faults = thread.submit(chaos.strike_until, calm)
        try:
            run_jobs(kueue, records, teams, options)
        finally:
            calm.set()
        faults.result()
    # No restart here: the process that met the last faults must recover from them by itself.
    wait_for_the_last_deletes(kueue, records, options.drain)
    chaos.revive()
    return records


def judge_history(chaos, meter, teams, records, requests, until):
    """Returns history's problems, and the number of records in doubt. It prints the hours."""
    history = chaos.ask("history", "--limit", str(10 * len(meter.runs) + 1))["workloads"]
    rows = chaos.ask("usage", "--by", "label:team", "--until", timestamp(datetime.fromtimestamp(until, UTC)))["rows"]
    recorded, estimated = (sum(row[field].get("cpu", 0) for row in rows) for field in ("hours", "estimated_hours"))
    measured = meter.cpu_hours(until)
    print(
        f"CPU-hours: {measured:.4f} by the judge, {recorded:.4f} in history ({recorded / measured - 1:+.2%}),", end=" "
    )
    print(f"{estimated / (recorded or 1):.2%} of them estimated; {len(history)} records of {len(meter.runs)} Workloads")
    print("off by:", hours.where_they_differ(meter, history, until))
    by_team = {row["key"]["label:team"]: 3600 * row["hours"]["cpu"] for row in rows if row["hours"].get("cpu")}
    wrong_teams, misplaced = hours.teams_that_differ(meter, teams, by_team, until)
    print(f"by team: {len(teams.terms)} teams, off by {misplaced:.0f} s in all ({misplaced / 3600 / measured:.2%})")
    ours = removers.written_to(requests)
    may_be_in_doubt = chaos.with_lost_answers() | removers.caught_by_a_kill(records, meter.gone_at, chaos.kills)
    problems = {
        "not one record": removers.without_one_record(ours, history),
        "wrong remover": removers.wrong_removers(ours, may_be_in_doubt, history),
        "hours off": hours.hours_that_differ(measured, recorded),
        "wrong team": wrong_teams,
    }
    return problems, len(removers.in_doubt(history))


def report(kueue, chaos, meter, teams, records, options):
    """Prints the counts, and gives whether the soak passed."""
    until = int(time.time())
    chaos.stop()
    jobs, pods, workloads = (kueue.api.list(kind) for kind in ("Job", "Pod", "Workload"))
    requests = kueue.lab.audit.requests(user=PRODUCT_USER)
    deleted, wrong = judge.writes(records, requests)
    problems_of_history, in_doubt = judge_history(chaos, meter, teams, records, requests, until)
    problems = {
        "daemon crashes": chaos.crashes,
        "wrongly deleted": wrong,
        "Jobs disturbed": judge.disturbed(records, jobs, pods, workloads),
        "left behind": judge.left_behind(records, workloads),
        **problems_of_history,
    }
    for what, lines in problems.items():
        for line in lines[:_SHOWN]:
            print(f"{what}: {line}")
    print("faults:", ", ".join(f"{fault} x{count}" for fault, count in chaos.suffered.items()))
    counts = {"seed": options.seed, "Jobs": len(records), "deleted": len(deleted), "in doubt": in_doubt}
    counts["still needed"] = sum(each.free_at is None for each in records)
    for what, count in (counts | {what: len(lines) for what, lines in problems.items()}).items():
        print(f"{what:16}{count:7}")
    return not any(problems.values())


def main():
    options = parse_arguments()
    kind = options.store or store_for(options.seed)
    print(f"{options.jobs} Jobs in {options.seconds}s, seed {options.seed}, history in {kind}", file=sys.stderr)
    try:
        with (
            kueue_lab() as kueue,
            Proxy(kueue.lab) as proxy,
            STORES[kind]() as store,
            Chaos(proxy, store, options.seed, dry_run=options.sabotage == "no-deletes") as chaos,
        ):
            meter, teams = hours.Meter().follow(kueue.lab), hours.Teams()
            return 0 if report(kueue, chaos, meter, teams, soak(kueue, chaos, teams, options), options) else 1
    except Unavailable as reason:
        return f"the soak cannot run here: {reason}"
    except KeyboardInterrupt:
        return "interrupted, so nothing was judged"


if __name__ == "__main__":
    sys.exit(main())
