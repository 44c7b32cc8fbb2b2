"""Follows a cluster, and writes the lives of its Workloads to a store. recorder.py explains how."""
