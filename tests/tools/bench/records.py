"""A store of any size: a few hundred made-up records, saved as the recorder would, and multiplied by SQL."""

import random
import uuid

from msgspec.structs import replace

from kueue_gc.config.history import is_postgresql
from kueue_gc.history.lives.life import Amount, FoldState, LifeOutcome, Shrink
from kueue_gc.history.store.tables import runs, workloads
from tests.history.stores import DAY, GIB, GPU, START, connect, fill, life, ran

TEAMS = {"vision": 9, "speech": 6, "forecasting": 4, "genomics": 3, "render": 2, "search": 2, "risk": 1, "labs": 1}
DAYS = 400  # history.keep
SEEDS = 500
_TIMES = ("created_at", "seen_at", "reserved_at", "admitted_at", "ended_at", "removed_at")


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
        yield life(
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
            outcome=LifeOutcome.SUCCEEDED,
            message="Reached expected number of succeeded pods",
            fold=FoldState(
                admitted=True,
                pods=size,
                finished_at=all_runs[-1].ended_at,
                finished_as=LifeOutcome.SUCCEEDED,
                gone_at=all_runs[-1].ended_at + 3600,
                deleted_for="expired",
                owner_outcome=LifeOutcome.SUCCEEDED,
                owner_ended_at=all_runs[-1].ended_at,
                label_sources={"team": 2, "example.com/project": 1},
            ),
        )


def fill_with(url, size, evicted=0.0):
    """Spread evenly over DAYS, each with a UID and a name of its own."""
    copies = size // SEEDS
    step = DAYS * DAY / copies
    fill(url, list(made_up(SEEDS, step / 3600, evicted=evicted)), recorded=[(START, START + DAYS * DAY)])
    postgresql = is_postgresql(url)
    token = "md5(random()::text)" if postgresql else "lower(hex(randomblob(16)))"
    changed = {name: f"{name} + n * {step}" for name in _TIMES} | {
        "id": f"id + n * {SEEDS}",
        "workload_id": f"workload_id + n * {SEEDS}",
        "uid": f"{token} || substr(uid, 1, 4)",
        "name": f"'job-train-model-' || substr({token}, 1, 14)",
        "owner_name": f"'train-model-' || substr({token}, 1, 8)",
    }
    with connect(url) as connection:
        connection.execute("SET synchronous_commit = off" if postgresql else "PRAGMA cache_size = -1000000")
        if not postgresql:
            connection.execute("PRAGMA journal_mode = OFF")
        # The indexes stay, so that they grow as they would in use. The foreign key's check is only slow.
        connection.execute("SET session_replication_role = replica" if postgresql else "PRAGMA synchronous = OFF")
        for table, key in ((workloads, "id"), (runs, "workload_id")):
            names = [column.name for column in table.columns]
            values = ", ".join(changed.get(name, name) for name in names)
            connection.execute(
                f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {copies - 1}) "
                f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {values} "
                f"FROM copies CROSS JOIN (SELECT * FROM {table.name} WHERE {key} <= {SEEDS} LIMIT {2 * SEEDS}) AS seed"
                + (f" ORDER BY n, {key}" if postgresql else "")
            )
        if postgresql:
            connection.execute(f"SELECT setval('workloads_id_seq', {size})")
            connection.execute("ANALYZE")  # as autovacuum would have by then
        else:
            connection.execute("PRAGMA journal_mode = WAL")
