"""Plays Kueue's part in the life of one job, with the dates of two days ago, for a daemon to watch."""

import time

from tests.lab.api import ref
from tests.lab.objects import job, status_condition, workload
from tests.tools.demo.cluster import DAY, GPU, HOUR

NAME = "resnet"
_ON_GPUS = {"queue": "gpus", "requests": GPU}


def play(lab):
    started = time.time()

    def ago(hours):
        """So many hours into the story."""
        return 2 * DAY - hours * HOUR + time.time() - started

    def state(owner, created, **options):
        return workload(owner, created=ago(created), cluster_queue="gpu", count=4, **_ON_GPUS, **options)

    victim = job("research", NAME, created=ago(0), finished=ago(6), **_ON_GPUS)
    urgent = job("research", "deadline", created=ago(3), finished=ago(4), **_ON_GPUS)
    first, preemptor = state(victim, 0, admitted=ago(0.5)), state(urgent, 3, finished=ago(4))
    lab.load(victim, first, urgent, preemptor)

    why = f"Preempted to accommodate a workload (UID: {preemptor['metadata']['uid']}) due to prioritization"
    conditions = [
        status_condition("Evicted", True, "Preempted", ago(3), why),
        status_condition("Preempted", True, "InClusterQueue", ago(3), why),
        status_condition("Admitted", False, "NoReservation", ago(3)),
    ]
    past = {
        "accumulatedPastExecutionTimeSeconds": 9000,
        "schedulingStats": {"evictions": [{"reason": "Preempted", "underlyingCause": "", "count": 1}]},
    }
    for later in (
        state(victim, 0, pending=True, conditions=conditions),
        state(victim, 0, admitted=ago(4)),
        state(victim, 0, admitted=ago(4), finished=ago(6)),
    ):
        lab.api.patch_status(*ref(first), {"admission": None, **past, **later["status"]})
