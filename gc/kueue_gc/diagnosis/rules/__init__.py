"""The rules are pure functions of a snapshot, and never ask where it came from. Start at `diagnosis.py`."""
