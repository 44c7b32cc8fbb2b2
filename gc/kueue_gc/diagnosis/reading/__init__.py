"""Reads a snapshot from a cluster or a dump. Start at `snapshot.py`."""
