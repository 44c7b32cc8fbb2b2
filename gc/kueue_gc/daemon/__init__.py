"""The long-running process: its tasks, schedules, reloads, health, metrics and HTTP server."""
