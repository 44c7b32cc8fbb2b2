"""`explain` shows the diagnosis of one job, and why its Workload goes or stays. Start at `explain.py`."""
