"""The views for those who use SQL. Migrations use these too, so a change is a new function, never an edit."""

# One row for each resource of each stretch of a run in which its amounts stay the same, counted once.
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
