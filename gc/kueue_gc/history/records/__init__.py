"""A record is what history keeps of one Workload, and `apply` changes it as new versions arrive.

Everything here is pure: it uses no clock, cluster or store.
"""
