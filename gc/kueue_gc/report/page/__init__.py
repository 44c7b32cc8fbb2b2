"""The report as one HTML page that needs no network: its figures, template, style and script."""
