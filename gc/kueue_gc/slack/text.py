"""Text that stays text in a Slack message."""


def as_code(text: str) -> str:
    """Slack has no escape for a backtick, so it becomes a quote. It takes only these three entities."""
    escaped = " ".join(text.split()).replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"`{escaped}`"
