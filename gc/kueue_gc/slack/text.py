"""Escapes text from the cluster, so that Slack takes none of it for markup or a mention."""

from kueue_gc.console.text import printable

LONGEST_LINE = 700


def as_code(text: str, longest: int | None = LONGEST_LINE) -> str:
    """Formats text as code. Slack has escapes only for `&`, `<` and `>`, so a backtick becomes a quote."""
    text = printable(text).replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if longest and len(text) > longest:
        text = text[:longest]
        text = (text.rpartition("&")[0] if text.rfind("&") > text.rfind(";") else text) + "…"
    return f"`{text}`"
