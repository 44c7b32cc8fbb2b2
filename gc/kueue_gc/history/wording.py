"""Words resources, lengths of time and moments, as `history` and `usage` show them to people."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

from kueue_gc.history.records.record import Amount, Record

GIB = 2**30
_LAST_MOMENT = 253402214400  # It is still the year 9999 then in every time zone, and Python has no later one.
_ALWAYS_IN_BYTES = ("memory", "ephemeral-storage", "storage", "gpu.memory", "example.com/gpu-memory")


def is_in_bytes(resource: str, byte_resources: Collection[str] = ()) -> bool:
    """`byte_resources` are those that Kueue wrote with a suffix such as Gi. Some vendors count memory in plain MiB."""
    return resource in _ALWAYS_IN_BYTES or resource.startswith("hugepages-") or resource in byte_resources


def resource_order(resource: str) -> tuple[int, str]:
    """Sorts devices first, as they are what is scarce."""
    return (0 if "/" in resource else 1 if resource == "cpu" else 2 if resource == "memory" else 3, resource)


def amounts_text(amounts: Iterable[Amount], byte_resources: Collection[str] = ()) -> str:
    """Words the amounts like `8 nvidia.com/gpu, 64Gi memory on a100`."""
    by_flavor: dict[str | None, list[str]] = defaultdict(list)
    for each in sorted(amounts, key=lambda each: resource_order(each.resource)):
        by_flavor[each.flavor].append(f"{_amount(each, byte_resources)} {each.resource}")
    groups = (", ".join(texts) + (f" on {flavor}" if flavor else "") for flavor, texts in by_flavor.items())
    return "; ".join(groups) or "nothing"


def requests_text(record: Record) -> str:
    amounts = (Amount(resource, None, amount) for resource, amount in record.requests.items())
    return amounts_text(amounts, record.byte_resources)


def _amount(amount: Amount, byte_resources: Collection[str]) -> str:
    if is_in_bytes(amount.resource, byte_resources):
        for suffix, size in (("Ti", 1024 * GIB), ("Gi", GIB), ("Mi", 2**20)):
            if amount.amount >= size:
                return f"{round(amount.amount / size, 2):g}{suffix}"
    return f"{amount.amount:.10g}"


def length_text(seconds: float) -> str:
    """Words a length of time in its two largest units, such as 3h20m."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    day, hour = divmod(hours, 24)
    parts = [(day, "d"), (hour, "h"), (minute, "m"), (second, "s")]
    first = next((place for place, (count, _) in enumerate(parts) if count), 3)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count) or "0s"


def hours_text(hours: float) -> str:
    """Gives small figures more decimals, so that a short job does not show as nothing."""
    if hours >= 100 or not hours:
        return f"{hours:,.0f}"
    return f"{hours:.1f}" if hours >= 10 else f"{hours:.2f}" if hours >= 0.1 else f"{hours:.4f}"


def moment_text(moment: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(min(max(moment, 0), _LAST_MOMENT), zone):%Y-%m-%d %H:%M:%S}"
