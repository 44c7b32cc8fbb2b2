"""The same inventory as a cluster gives, from saved files."""
