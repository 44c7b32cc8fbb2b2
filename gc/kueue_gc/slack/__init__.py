"""Posts a message to a webhook. What the message says is its sender's business."""
