"""This package makes the same inventory from saved files as a cluster gives."""
