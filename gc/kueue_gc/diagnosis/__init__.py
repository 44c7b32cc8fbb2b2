"""The diagnosis says why a job waits or does not run, and what is wrong with a queue. It never changes the cluster.

A job gets its diagnosis in three steps:

1. `reading/snapshot.py` reads one snapshot from a source, which is a cluster or a dump.
2. `rules/diagnosis.py` works out from it why each job waits, why its pods do not run, and its findings.
3. `audit/` sums those up for each queue, and `explain/` shows one job's.
"""
