"""Remembers each Workload's life and runs, so that deleting it loses nothing.

An event becomes hours in five steps:

1. `recording/handler.py` decodes what a list or a watch brings, and queues it as an event.
2. `recording/batch_writer.py` applies the event to the Workload's record, through `records/apply.py`.
3. `records/runs.py` works out from each version when the Workload was admitted, and with what.
4. `store/saving.py` saves the record, with the stretches into which `records/stretches.py` cuts its runs.
5. `usage/sums.py` sums the seconds of the stretches in a period, and `usage/read.py` gives the result in hours.

The modules beside this one select and show records for the commands, and `api/` serves them through the API server.
"""
