"""This package writes what people and programs read: logs, progress, tables, gauges and the shell of an HTML page."""
