"""Made-up records, like those with which the last release fills the large stores."""

import random
import uuid

from msgspec.structs import replace

from kueue_gc.history.records.record import Amount, RecordOutcome, RecordState, Shrink
from tests.history.stores import GIB, GPU, START, make_record, ran

TEAMS = {"vision": 9, "speech": 6, "forecasting": 4, "genomics": 3, "render": 2, "search": 2, "risk": 1, "labs": 1}
DAYS = 400  # history.keep


def made_up(count, hours, seed=0, evicted=0.0):
    """Jobs that were created within so many hours from START. This share of them ran twice."""
    chance = random.Random(seed)
    for number in range(count):
        (team,) = chance.choices(list(TEAMS), list(TEAMS.values()))
        flavor, size = chance.choice(("a100", "a100", "h100", "l4")), chance.choice((1, 1, 2, 4, 8))
        usage = (
            Amount("cpu", flavor, 8.0 * size),
            Amount("memory", flavor, 64.0 * GIB * size),
            Amount(GPU, flavor, 1.0 * size),
        )
        created = hours * number / count
        start = created + chance.expovariate(TEAMS[team])
        all_runs = [ran(start, end := start + chance.lognormvariate(0, 1), usage)]
        if chance.random() < evicted:
            again = end + chance.expovariate(2)
            halved = Shrink(
                START + (again + 0.5) * 3600, tuple(replace(each, amount=each.amount / 2) for each in usage)
            )
            all_runs = [replace(all_runs[0], ended_by="Preempted"), ran(again, again + 1, usage, shrinks=(halved,))]
        all_runs = [
            replace(run, local_queue="main", reserved_at=run.admitted_at, unready=(), stops=()) for run in all_runs
        ]
        uid = str(uuid.UUID(int=chance.getrandbits(128)))
        yield make_record(
            f"team-{team}/train-model-{uid[:8]}",
            *all_runs,
            created=created,
            uid=uid,
            resource_version=str(123456789 + number),
            priority=100,
            check_retries=0,
            labels={"team": team, "example.com/project": f"project-{number % 40}"},
            images=(f"registry.example.com/{team}/trainer:2026.03.{number % 30}",),
            requests={each.resource: each.amount for each in usage},
            evictions={"Preempted": 1} if len(all_runs) > 1 else {},
            outcome=RecordOutcome.SUCCEEDED,
            message="Reached expected number of succeeded pods",
            state=RecordState(
                admitted=True,
                pods=size,
                finished_at=all_runs[-1].ended_at,
                finished_as=RecordOutcome.SUCCEEDED,
                gone_at=all_runs[-1].ended_at + 3600,
                deleted_for="expired",
                owner_outcome=RecordOutcome.SUCCEEDED,
                owner_ended_at=all_runs[-1].ended_at,
                label_sources={"team": 2, "example.com/project": 1},
            ),
        )
