"""Adds up the resource-hours of admitted quota, and shows them as a table, JSON, CSV or a page.

The database groups the runs (`store/run_groups.py`), `portions.py` cuts each group into days or months, and `tally.py`
adds the portions to rows by the columns of `columns.py`. `balance.py` sets what each queue held against its quota.
`usage.py` runs all that, and returns the plain value of `result.py`, which is all that the outputs read.
"""
