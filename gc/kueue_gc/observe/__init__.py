"""What people and programs see: logs, metrics, health, Slack and reports. Nothing here affects a decision."""
