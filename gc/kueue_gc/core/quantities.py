"""This reads Kubernetes resource quantities, such as 500m or 16Gi."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

_SUFFIXES = {
    **{name: Decimal(1000) ** power for power, name in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{name}i": Decimal(1024) ** power for power, name in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?)(\w*)")


def parse_quantity(quantity: str | float) -> Decimal:
    match = _QUANTITY.fullmatch(str(quantity))
    if not match or match[2] not in _SUFFIXES:
        raise ValueError(f"{quantity!r} is not a quantity")
    return Decimal(match[1]) * _SUFFIXES[match[2]]


@lru_cache(maxsize=1024)  # Most jobs ask for the same few amounts.
def format_quantity(amount: Decimal) -> str:
    if amount != amount.to_integral_value():
        return f"{(amount * 1000).normalize():f}m"
    whole = int(amount)
    for suffix in ("Ti", "Gi", "Mi"):
        count, rest = divmod(whole, int(_SUFFIXES[suffix]))
        if count and not rest:
            return f"{count}{suffix}"
    return str(whole)


def format_amounts(amounts: Iterable[tuple[str, Decimal]]) -> str:
    return ", ".join(f"{name}={format_quantity(amount)}" for name, amount in amounts)
