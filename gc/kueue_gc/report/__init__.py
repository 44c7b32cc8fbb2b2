"""This package shows a plan as a table, JSON, CSV or HTML. It also explains one Workload, and compares two configs."""
