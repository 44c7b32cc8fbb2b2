"""This package makes HTTP requests with a deadline, on urllib3, for the API client, Slack and Kueue's metrics."""
