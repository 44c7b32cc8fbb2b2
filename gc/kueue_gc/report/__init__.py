"""This package shows a plan as a table, JSON, CSV or HTML, and compares two configs. Start at `report.py`."""
