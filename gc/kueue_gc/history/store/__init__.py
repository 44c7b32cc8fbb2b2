"""The store keeps the records, in one SQLite file or in a PostgreSQL database that several clusters may share.

Start at `tables.py`. The recorder goes through `writer.py`, and the commands that only read go through `reader.py`.

Importing anything here loads SQLAlchemy, so callers import it only when history is on.
"""
