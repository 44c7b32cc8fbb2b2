"""The brakes hold back deletes that are safe and due. Start at `brake.py`, and see `catalog.py` to add one."""
