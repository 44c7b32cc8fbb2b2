"""Adds up the resource-hours of admitted quota, and shows them as a table, JSON, CSV or a page.

Start at `read.py`, which answers a request (`request.py`). The database sums the stretches that were saved with each
record (`sums.py`), `tally.py` adds those sums to rows, and `quota.py` sets what each queue held against its quota. The
outputs read only the plain value of `result.py`.
"""
