"""This package makes the report as one HTML page that needs no network."""
