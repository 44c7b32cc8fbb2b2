"""Resource-hours of admitted quota: the tally, and its table, JSON, CSV and page."""
