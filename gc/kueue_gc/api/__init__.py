"""This package logs in to the API server, and discovers, lists and watches objects. It knows nothing of Workloads.

Start at `client.py`. A `Query` is answered by a `Source`, which either lists (`lists.py`) or watches (`watch.py`).
"""
