"""One HTTP request with a deadline: what Slack, Kueue's metrics and the API client share."""
