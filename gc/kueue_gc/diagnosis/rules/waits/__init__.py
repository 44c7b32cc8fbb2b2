"""Says why a Workload waits for admission. Start at `waits.py`."""
