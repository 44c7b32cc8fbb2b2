"""Words counts and lists for people."""

from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Gives `1 record` or `1,200 records`."""
    return f"{count:,} {plural(count, noun)}"


def first_few(names: Sequence[str], most: int, total: int | None = None) -> str:
    """Gives `a, b and 3 more`. `total` is for a caller that has only the first of the names."""
    shown = names[:most]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
