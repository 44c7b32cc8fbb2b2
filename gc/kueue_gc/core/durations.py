"""This reads and writes durations and times. Inside the program both are seconds, and `never` is infinity."""

import math
import re
from datetime import UTC, datetime

NEVER = math.inf

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_LONGEST = 36500 * _DAY
_LAST_TIME = 253402300799  # This is the last second that RFC 3339 can express.

_UNITS: dict[str, float] = {
    name: seconds
    for names, seconds in (
        ("ns", 1e-9),
        ("us \u00b5s \u03bcs", 1e-6),
        ("ms", 1e-3),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", _MINUTE),
        ("h hr hrs hour hours", _HOUR),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
    )
    for name in names.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_TERM = re.compile(rf"({_NUMBER})\s*([^\W\d_]+)\s*")
_EXAMPLES = "write it like 90s, 1h30m, 7d or 2w"


def parse_duration(text: str) -> float:
    """Reads Go's durations, and also days, weeks and spelled-out units. It refuses what could mean two things."""
    text = text.strip()
    if len(text) > 64:
        raise ValueError(f"too long for a duration; {_EXAMPLES}")
    if re.fullmatch(_NUMBER, text):
        # A bare 0 is refused too, since many tools read it as "off" and here it would mean "at once".
        raise ValueError(f"{text!r} has no unit; write {text}s, {text}m, {text}h or {text}d")
    total, position, previous = 0.0, 0, ""
    while match := _TERM.match(text, position):
        number, unit = match.groups()
        if unit == "M" and _UNITS.get(previous) != _HOUR:
            raise ValueError(
                f"{text!r} could be minutes or months; write {number}m, or days, as in {float(number) * 30:g}d"
            )
        previous = unit.lower()
        if previous not in _UNITS:
            raise ValueError(f"{text!r} has the unknown unit {unit!r}; {_EXAMPLES}")
        total += float(number) * _UNITS[previous]
        position = match.end()
    if not text or position < len(text):
        raise ValueError(f"{text!r} is not a duration; {_EXAMPLES}")
    if total > _LONGEST:
        raise ValueError(f"{text!r} is over 100 years")
    return total


def parse_ttl(text: str) -> float:
    """Reads a duration, or `never`."""
    return NEVER if text.strip().lower() == "never" else parse_duration(text)


def format_duration(seconds: float) -> str:
    """Writes the exact duration, in a form that `parse_ttl` reads back."""
    if seconds == NEVER:
        return "never"
    text, rest = "", seconds
    for unit, size in (("d", _DAY), ("h", _HOUR), ("m", _MINUTE)):
        if rest >= size and (unit != "d" or rest >= 2 * _DAY):
            count, rest = divmod(rest, size)
            text += f"{count:.0f}{unit}"
    if rest or not text:
        text += f"{rest:.9f}".rstrip("0").rstrip(".") + "s"
    return text


def format_age(seconds: float) -> str:
    """Says roughly how long it is, rounded down to one unit."""
    for unit, size in (("d", _DAY), ("h", _HOUR), ("m", _MINUTE)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0) // 1:.0f}s"


def parse_time(text: str) -> float:
    """Reads an RFC 3339 time. One without an offset is refused, since it names no moment."""
    moment = datetime.fromisoformat(text.strip().upper())
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    return moment.timestamp()


def format_time(seconds: float | None) -> str | None:
    """Writes a time as RFC 3339 in UTC, to the second."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_TIME), UTC).isoformat()[:19] + "Z"
