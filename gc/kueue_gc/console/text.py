"""This prepares text for people."""

import sys


def printable(text: str) -> str:
    """Spells out whatever could steer a terminal, in text from a cluster or a file."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def complain(line: str) -> None:
    """Writes one plain line on stderr."""
    print(f"kueue-gc: {printable(line)}", file=sys.stderr)


def format_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"
