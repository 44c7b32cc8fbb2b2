"""This package is the long-running process, with its tasks, schedules, reloads, probes and metrics.

Start at `daemon.py`.
"""
