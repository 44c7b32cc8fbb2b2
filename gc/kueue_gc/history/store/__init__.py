"""The store keeps the records, in one SQLite file or in a PostgreSQL database that several clusters may share.

Importing anything here loads SQLAlchemy, so callers import it only when history is on.
"""
