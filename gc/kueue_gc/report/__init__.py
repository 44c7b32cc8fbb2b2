"""The plan as a table, JSON, CSV and HTML; one Workload's explanation; two configs compared."""
