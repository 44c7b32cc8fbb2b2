"""These views are for those who use SQL. Migrations use them too, so a change is a new function, never an edit."""

# There is one row for each resource of each stretch of a run in which its amounts stay the same, counted once.
_ALLOCATIONS = """
CREATE VIEW allocations AS
SELECT * FROM (
  SELECT w.cluster, w.namespace, w.name, w.uid, w.local_queue, r.cluster_queue, w.labels, r.number AS run,
         {resource} AS resource, {flavor} AS flavor, {amount} AS amount, r.estimated,
         {greatest}(r.admitted_at, {start}) AS started_at,
         {least}(coalesce({next_start}, 1e18), coalesce(
           r.ended_at, w.ended_at, w.unwatched_since,
           {greatest}(w.seen_at, coalesce((SELECT max(ended_at) FROM recordings WHERE cluster = w.cluster), 0))
         )) AS ended_at
  FROM workloads w JOIN runs r ON r.workload_id = w.id, {stretches}
  WHERE NOT w.variant AND (r.delegated_to IS NULL OR NOT EXISTS (
    SELECT 1 FROM workloads c JOIN runs ON runs.workload_id = c.id
    WHERE c.name = w.name AND c.namespace = w.namespace AND c.worker_copy AND c.cluster <> w.cluster
      AND c.created_at <= coalesce(w.ended_at, 1e18) AND coalesce(c.ended_at, 1e18) >= w.created_at
  ))
) AS stretches WHERE ended_at > started_at
"""

# Format 2 goes by each run's LocalQueue. It counts a MultiKueue manager's run unless the worker that won the job has
# recorded it, and leaves out the moment for which a worker that lost may have admitted it.
_ALLOCATIONS_2 = """
VIEW allocations AS
SELECT * FROM (
  SELECT w.cluster, w.namespace, w.name, w.uid, coalesce(r.local_queue, w.local_queue) AS local_queue,
         r.cluster_queue, w.labels, r.number AS run,
         {resource} AS resource, {flavor} AS flavor, {amount} AS amount, r.estimated,
         {greatest}(r.admitted_at, {start}) AS started_at,
         {least}(coalesce({next_start}, 1e18), coalesce(
           r.ended_at, w.ended_at, w.unwatched_since,
           {greatest}(w.seen_at, coalesce((SELECT max(ended_at) FROM recordings WHERE cluster = w.cluster), 0))
         )) AS ended_at
  FROM workloads w JOIN runs r ON r.workload_id = w.id, {stretches}
  WHERE NOT w.variant AND (r.delegated_to IS NULL OR NOT EXISTS (
    SELECT 1 FROM workloads c JOIN runs cr ON cr.workload_id = c.id
    WHERE c.name = w.name AND c.namespace = w.namespace AND c.worker_copy AND c.cluster <> w.cluster
      AND c.created_at <= coalesce(w.ended_at, 1e18) AND coalesce(c.ended_at, 1e18) >= w.created_at
      AND (r.unseen OR (cr.admitted_at <= coalesce(r.ended_at, 1e18) AND (
        coalesce(cr.ended_by, '') = 'Finished'
        OR coalesce(cr.ended_at, 1e18) >= {least}(coalesce(r.ended_at, 1e18), r.admitted_at + 60)
      )))
  )) AND NOT (
    w.worker_copy AND coalesce(r.ended_by, '') <> 'Finished' AND coalesce(r.ended_at, 1e18) - r.admitted_at < 60
    AND EXISTS (
      SELECT 1 FROM workloads m JOIN runs mr ON mr.workload_id = m.id
      WHERE m.name = w.name AND m.namespace = w.namespace AND m.cluster <> w.cluster AND mr.delegated_to IS NOT NULL
        AND abs(r.ended_at - mr.admitted_at) < 60 AND coalesce(mr.ended_at, 1e18) > r.ended_at
    )
  )
) AS stretches WHERE ended_at > started_at
"""
_QUOTAS_2 = """
CREATE VIEW quotas AS
SELECT q.cluster, q.cluster_queue, q.cohort, q.flavor, q.resource, q.nominal, q.started_at,
       coalesce(q.ended_at, {greatest}(
         q.started_at, coalesce((SELECT max(ended_at) FROM recordings WHERE cluster = q.cluster), 0)
       )) AS ended_at
FROM quota_periods q
"""
_DIALECTS = {
    "sqlite": {
        "stretches": "json_each('[[0,' || r.usage || ']' || CASE r.shrinks WHEN '[]' THEN ']' "
        "ELSE ',' || substr(r.shrinks, 2) END) s, json_each(s.value, '$[1]') a",
        "start": "json_extract(s.value, '$[0]')",
        "next_start": "json_extract(r.shrinks, '$[' || s.key || '][0]')",
        "resource": "json_extract(a.value, '$[0]')",
        "flavor": "json_extract(a.value, '$[1]')",
        "amount": "json_extract(a.value, '$[2]')",
        "greatest": "max",
        "least": "min",
    },
    "postgresql": {
        "stretches": "jsonb_array_elements(jsonb_build_array(jsonb_build_array(0, r.usage)) || "
        "CAST(r.shrinks AS jsonb)) WITH ORDINALITY s(value, place), jsonb_array_elements(s.value -> 1) a(value)",
        "start": "CAST(s.value ->> 0 AS double precision)",
        "next_start": "CAST(r.shrinks -> CAST(s.place - 1 AS integer) ->> 0 AS double precision)",
        "resource": "a.value ->> 0",
        "flavor": "a.value ->> 1",
        "amount": "CAST(a.value ->> 2 AS double precision)",
        "greatest": "greatest",
        "least": "least",
    },
}


def create_allocations_1(dialect: str) -> str:
    return _ALLOCATIONS.format(**_DIALECTS[dialect])


def create_views_2(dialect: str) -> list[str]:
    allocations, quotas = (view.format(**_DIALECTS[dialect]) for view in (_ALLOCATIONS_2, _QUOTAS_2))
    if dialect == "postgresql":
        # Replacing the view keeps its grants, and the views that users have made on it.
        return [f"CREATE OR REPLACE {allocations}", quotas]
    return ["DROP VIEW IF EXISTS allocations", f"CREATE {allocations}", quotas]


# A MultiKueue job can be in one store several times. The manager reserves quota, sends a copy to every worker, and
# admits its own Workload once a worker has. It then deletes the other copies, which may have been admitted for a
# moment. So the hours count for the winner if it was recorded, otherwise for the manager, and never for a loser. The
# manager picks a worker and deletes the others within 60 seconds.
#
# In these conditions `mine` and `my_run` belong to the row in question, and `other` and `its_run` to another cluster.
# CROSS JOIN, `|| ''` and `+` keep SQLite, which has no statistics, to the index of names.
SAME_JOB_3 = """
  workloads mine CROSS JOIN workloads other
  WHERE mine.id = {row}.workload_id AND other.name = mine.name AND other.namespace || '' = mine.namespace
    AND other.cluster <> mine.cluster AND +other.created_at <= coalesce(mine.ended_at, 1e18)
    AND coalesce(other.ended_at, 1e18) >= mine.created_at"""
# The worker's run is the one that the manager's run mirrors. An unseen run's time is no guide.
MIRRORS_3 = """({manager}.unseen OR ({worker}.admitted_at <= coalesce({manager}.ended_at, 1e18) AND (
    coalesce({worker}.ended_by, '') = 'Finished'
    OR coalesce({worker}.ended_at, 1e18) >= coalesce({manager}.ended_at, 1e18)
    OR {worker}.ended_at >= {manager}.admitted_at + 60
  )))"""
BOTH_RUNS_3 = """runs my_run, runs its_run
    WHERE my_run.workload_id = mine.id AND my_run.number = {row}.run AND its_run.workload_id = other.id"""
COUNTED_BY_ITS_WORKER_3 = f"""({{row}}.multikueue AND EXISTS (
  SELECT 1 FROM {SAME_JOB_3} AND other.worker_copy AND EXISTS (
    SELECT 1 FROM {BOTH_RUNS_3}
    AND my_run.delegated_to IS NOT NULL AND {MIRRORS_3.format(manager="my_run", worker="its_run")}
  )
))"""
IS_LOSER_3 = f"""({{row}}.multikueue AND EXISTS (
  SELECT 1 FROM {SAME_JOB_3} AND mine.worker_copy AND EXISTS (
    SELECT 1 FROM {BOTH_RUNS_3}
    AND coalesce(my_run.ended_by, '') <> 'Finished' AND my_run.ended_at - my_run.admitted_at < 60
    AND its_run.delegated_to IS NOT NULL AND abs(my_run.ended_at - its_run.admitted_at) < 60
    AND coalesce(its_run.ended_at, 1e18) > my_run.ended_at
  )
))"""
IS_DUPLICATE_3 = f"({COUNTED_BY_ITS_WORKER_3} OR {IS_LOSER_3})"

_ALLOCATIONS_3 = f"""
VIEW allocations AS
SELECT * FROM (
  SELECT k.cluster, k.namespace, w.name, w.uid, k.local_queue, k.cluster_queue, k.labels, s.run,
         {{resource}} AS resource, {{flavor}} AS flavor, {{amount}} AS amount, k.estimated, s.started_at,
         coalesce(s.ended_at, {{greatest}}(
           w.seen_at, coalesce((SELECT max(ended_at) FROM recordings WHERE cluster = k.cluster), 0)
         )) AS ended_at
  FROM stretches s JOIN stretch_keys k ON k.id = s.key_id JOIN workloads w ON w.id = s.workload_id, {{amounts}}
  WHERE k.state = 'held' AND NOT {IS_DUPLICATE_3}
) AS held WHERE ended_at > started_at
"""


def create_views_3(dialect: str) -> list[str]:
    if dialect == "postgresql":
        view = _ALLOCATIONS_3.format(row="s", amounts="json_array_elements(k.usage) a(value)", **_DIALECTS[dialect])
        return [f"CREATE OR REPLACE {view}"]
    view = _ALLOCATIONS_3.format(row="s", amounts="json_each(k.usage) a", **_DIALECTS[dialect])
    return ["DROP VIEW IF EXISTS allocations", f"CREATE {view}"]
