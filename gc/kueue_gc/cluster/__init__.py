"""Reads and changes a live cluster.

Start at `inventory.py`, which gathers what a plan is made from. `fresh.py` reads the evidence again before a delete,
and `gate.py` makes every write. `elector.py` and `lease.py` keep the Lease.
"""
