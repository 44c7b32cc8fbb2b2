"""This package posts a message to a Slack webhook. The caller writes the message."""
