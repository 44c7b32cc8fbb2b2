"""`kueue-gc doctor` checks a config against a cluster, and gives the fix for each problem. Start at `checkup.py`."""
