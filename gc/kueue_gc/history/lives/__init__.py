"""A life is history's record of one Workload, and the fold changes it as new versions arrive.

Everything here is pure: it uses no clock, cluster or store.
"""
