"""Remembers each Workload's life and runs, so that deleting it loses nothing."""
