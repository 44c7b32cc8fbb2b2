"""Makes a plan from a live cluster, and carries it out.

A watch deletes nothing by itself: it only keeps a copy of the objects current (`api/watch.py`). When a sweep starts
(`daemon/sweep_task.py`), a delete goes through four files:

1. `collector.py` reads that copy (`cluster/inventory.py`), has `core/plan.py` judge it, and asks the brakes.
2. `sweep.py` hands the due Workloads to its workers, in batches.
3. `removal.py` takes one: it waits for the pacer, has the journal record it, and decides again on a fresh read.
4. `cluster/gate.py` asks the journal and the brakes once more, and sends the request.

`assembly.py` builds all that for the daemon and for `run --once`.
"""
