"""Runs the benchmarks that are named, or all of them. Ends with status 1 if a target is missed."""

import argparse
import inspect
import os
import sys
import time

from tests.tools.bench import (
    admitted,
    api,
    drain,
    gentle,
    migration,
    recording,
    shapes,
    size,
    steady,
    store,
    usage,
    waiting,
)
from tests.tools.bench.figures import Figures

BENCHMARKS = {
    "groups": shapes.pod_groups,
    "namespaces": shapes.many_namespaces,
    "throttle": drain.against_bare_requests,
    "retention": drain.against_kueues_retention,
    "gentle": gentle.default_pacing,
    "size": size.up_to_50k,
    "replayed": size.replayed_250k,
    "steady": steady.steady,
    "history-drain": recording.drain,
    "history-memory": recording.at_rest,
    "waiting": waiting.many_waiting,
    "admitted": admitted.many_admitted,
    "store": store.at_a_million,
    "usage": usage.a_year,
    "history-api": api.history_api,
    "history-api-memory": api.memory,
    "migration": migration.from_the_last_release,
    "many-runs": migration.many_runs,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
parser.add_argument("--count", type=int, help="the number of Workloads, in a benchmark that lets it be chosen")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no such benchmark: {', '.join(unknown)}")

figures = Figures(arguments.runs)
print(f"{os.cpu_count()} cores; medians of {arguments.runs}, with each run in brackets")
for name in arguments.names or BENCHMARKS:
    started = time.monotonic()
    print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
    takes = inspect.signature(BENCHMARKS[name]).parameters
    BENCHMARKS[name](figures, **{key: value for key, value in vars(arguments).items() if value and key in takes})
    print(f"  (took {time.monotonic() - started:.0f} s)", flush=True)
sys.exit(f"\nMissed: {'; '.join(figures.missed)}" if figures.missed else 0)
