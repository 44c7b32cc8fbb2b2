"""Where records are kept: one SQLite file, or a PostgreSQL database that several clusters may share.

Importing anything here loads SQLAlchemy, so callers import it only when history is on.
"""
