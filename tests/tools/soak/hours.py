"""The judge's own account of who held quota when, from a watch that meets no faults, and history held against it."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

import urllib3

from tests.tools.bench.observers import watch

TOLERANCE = 0.01


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Meter:
    """Every Workload of the soak holds one CPU while it is admitted."""

    def __init__(self):
        self.runs = {}  # the end of each, or None, by UID and start
        self.gone_at = {}  # It has the time of each delete, by UID.

    def follow(self, lab):
        def read(lines):
            with suppress(urllib3.exceptions.ProtocolError):  # the lab has stopped
                for line in lines:
                    self.see(json.loads(line), time.time())

        threading.Thread(target=read, args=(watch(lab, "Workload"),), daemon=True).start()
        return self

    def see(self, event, now):
        metadata, status = event["object"]["metadata"], event["object"].get("status", {})
        times = {(c["type"], c["status"]): _seconds(c["lastTransitionTime"]) for c in status.get("conditions", [])}
        runs = self.runs.setdefault(metadata["uid"], {})
        if start := times.get(("Admitted", "True")):
            runs.setdefault(start, None)
        ends = [times.get(("Admitted", "False")), times.get(("Finished", "True"))]
        ends += [_seconds(metadata["deletionTimestamp"])] if "deletionTimestamp" in metadata else []
        if event["type"] == "DELETED":
            self.gone_at[metadata["uid"]] = now
            ends.append(int(now))
        for start, end in runs.items():
            runs[start] = end or min(filter(None, ends), default=None)

    def seconds(self, uid, until):
        return sum(max(0, min(end or until, until) - start) for start, end in list(self.runs[uid].items()))

    def cpu_hours(self, until):
        return sum(self.seconds(uid, until) for uid in list(self.runs)) / 3600


def where_they_differ(meter, history, until):
    """The seconds by which history is off, summed over the Workloads that have ended or have no record."""
    records, missing = {each["uid"]: each for each in history}, Counter()
    for uid in list(meter.runs):
        if uid not in records:
            missing["with no record"] += meter.seconds(uid, until)
        elif records[uid]["ended_at"]:
            kind = "estimated" if any(run["estimated"] for run in records[uid]["runs"]) else "measured"
            missing[kind] += abs(meter.seconds(uid, until) - records[uid]["run_seconds"])
    return ", ".join(f"{missing[kind]:.0f} s {kind}" for kind in ("measured", "estimated", "with no record"))


def hours_that_differ(measured, recorded):
    if abs(recorded - measured) <= TOLERANCE * measured:
        return []
    return [f"history has {recorded:.4f} CPU-hours, and the judge {measured:.4f}"]
