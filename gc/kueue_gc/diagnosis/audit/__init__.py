"""The audit sums up the diagnosis for each ClusterQueue, and reports it. Start at `auditor.py`."""
