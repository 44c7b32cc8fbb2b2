"""Adds up the resource-hours of admitted quota, and shows them as a table, JSON, CSV or a page."""
