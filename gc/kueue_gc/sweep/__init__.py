"""Carries out a plan, which the core has made. A delete goes through four files:

1. `collector.py` makes the plan, and asks the brakes.
2. `sweep.py` hands the due Workloads to its workers, in batches.
3. `removal.py` takes one: it waits for the pacer, has the journal record it, and decides again on a fresh read.
4. `cluster/gate.py` asks the journal and the brakes once more, and sends the request.

`assembly.py` builds all that for the daemon and for `run --once`.
"""
