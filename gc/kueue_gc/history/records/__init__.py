"""A record is what history keeps of one Workload, and `apply` changes it as new versions arrive.

Start at `record.py` for the fields, and then read `apply.py`.

Everything here is pure: it uses no clock, cluster or store.
"""
