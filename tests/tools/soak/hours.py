"""The judge's own account of who held quota when, from a watch that meets no faults, and history held against it."""

import json
import math
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

import urllib3

from tests.tools.bench.observers import watch

TOLERANCE = 0.01
SEEN_WITHIN = 15  # A fault may keep a Namespace's new label, or a new Workload, from the daemon for this many seconds.
_ROUNDING = 4  # seconds


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Meter:
    """Every Workload of the soak holds one CPU while it is admitted."""

    def __init__(self):
        self.runs = {}  # the end of each, or None, by UID and start
        self.gone_at = {}  # It has the time of each delete, by UID.
        self.namespace_of = {}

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
        self.namespace_of[metadata["uid"]] = metadata["namespace"]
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

    def seconds(self, uid, until, since=0):
        runs = list(self.runs[uid].items())
        return sum(max(0, min(end or until, until) - max(start, since)) for start, end in runs)

    def seconds_in(self, namespace, since, until):
        return sum(self.seconds(uid, until, since) for uid in list(self.runs) if self.namespace_of[uid] == namespace)

    def seconds_of_newcomers(self, namespace, moment):
        """Sums what was held before a moment by the Workloads that the daemon may not have seen by then."""
        uids = (uid for uid, runs in list(self.runs.items()) if runs and min(runs) >= moment - SEEN_WITHIN)
        return sum(self.seconds(uid, moment) for uid in uids if self.namespace_of[uid] == namespace)

    def cpu_hours(self, until):
        return sum(self.seconds(uid, until) for uid in list(self.runs)) / 3600


class Teams:
    """Hands Namespaces from team to team. No team gets one twice, so no two errors can cancel out."""

    def __init__(self):
        self.terms = {}  # It has the namespace, start and end of each team's term.
        self._current = {}

    def hand_over(self, api, namespace):
        team = f"team-{len(self.terms)}"
        api.patch("Namespace", None, namespace, {"metadata": {"labels": {"team": team}}})
        self.note(namespace, team, time.time())

    def note(self, namespace, team, now):
        if before := self._current.get(namespace):
            self.terms[before] = (*self.terms[before][:2], now)
        self.terms[team], self._current[namespace] = (namespace, now, math.inf), team


def teams_that_differ(meter, teams, recorded, until):
    """Holds each team's seconds in `recorded` against the judge's. Returns the problems, and all that is misplaced.

    The old team may get what was held just after a change of label. The new team may get what a Workload held that
    began just before it, since a first label reaches back. Each may also be off by what its whole namespace is.
    """
    terms = {team: (namespace, since, min(end, until)) for team, (namespace, since, end) in teams.terms.items()}
    off_by = {team: recorded.get(team, 0) - meter.seconds_in(*term) for team, term in terms.items()}
    problems = [
        f"history has {seconds:.0f} s for the team {team}" for team, seconds in recorded.items() if team not in terms
    ]
    for team, (namespace, since, end) in terms.items():
        allowed = _ROUNDING + abs(sum(off_by[each] for each, term in terms.items() if term[0] == namespace))
        late_label, late_workloads = (since, end) if off_by[team] < 0 else (end, since)
        allowed += meter.seconds_in(namespace, late_label, min(late_label + SEEN_WITHIN, until))
        allowed += meter.seconds_of_newcomers(namespace, late_workloads) if late_workloads < until else 0
        if abs(off_by[team]) > allowed:
            problems.append(f"history is off by {off_by[team]:+.0f} s for {team} in {namespace}")
    return problems, sum(map(abs, off_by.values()))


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
