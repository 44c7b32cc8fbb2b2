"""Says why the pods of an admitted Workload do not run. Start at `admitted.py`."""
