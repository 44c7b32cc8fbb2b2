"""Text that stays text in a Slack message."""

from kueue_gc.console.text import printable

LONGEST_LINE = 700


def as_code(text: str, longest: int | None = LONGEST_LINE) -> str:
    """Slack has no escape for a backtick, so it becomes a quote. It takes only these three entities."""
    text = printable(text).replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if longest and len(text) > longest:
        text = text[:longest]
        text = (text.rpartition("&")[0] if text.rfind("&") > text.rfind(";") else text) + "…"
    return f"`{text}`"
