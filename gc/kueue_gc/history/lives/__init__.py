"""The life of a Workload, and how each new version of it changes that. Pure: no clock, cluster or store."""
