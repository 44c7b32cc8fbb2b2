"""This package follows a cluster and writes the lives of its Workloads to a store. Start at recorder.py."""
