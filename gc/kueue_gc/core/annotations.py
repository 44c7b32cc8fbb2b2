"""This reads what tenants ask for with `kueue-gc/keep` and `kueue-gc/ttl`."""

from collections.abc import Iterable

from msgspec import Struct

from kueue_gc.core.durations import NEVER, format_duration, parse_ttl
from kueue_gc.core.policy import AnnotationBounds, Setting
from kueue_gc.core.records import Annotations

KEEP = "kueue-gc/keep"
TTL = "kueue-gc/ttl"

Place = tuple[str, Annotations]


class Override(Struct, frozen=True):
    ttl: Setting[float] | None = None  # This lies within annotations.min and annotations.max.
    invalid: str | None = None
    asked: Setting[float] | None = None  # This is the time to live as the tenant wrote it.

    def time_to_live(self, by_policy: Setting[float]) -> Setting[float]:
        """`annotations.max` bounds only what is asked beyond the policy."""
        if not (self.ttl and self.asked):
            return by_policy
        within_policy = min(by_policy, self.asked, key=lambda each: each.value)
        return max(self.ttl, within_policy, key=lambda each: each.value)

    def leaves_the_counts(self, by_policy: Setting[float]) -> bool:
        """Says whether it asks to go sooner than the policy says, within `annotations.max`. It then gets just that."""
        return bool(
            self.ttl and self.asked and self.asked.value < by_policy.value and self.asked.value <= self.ttl.value
        )


def parse_keep(text: str) -> bool:
    word = text.strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"{text[:64]!r} is neither true nor false")


def read_override(levels: Iterable[Iterable[Place]], bounds: AnnotationBounds) -> Override:
    """Levels come nearest first: the Workload, its owners, its Namespace. Within one, the longest wins."""
    keep: Setting[float] | None = None
    ttl: Setting[float] | None = None
    invalid = None
    for level in levels:
        asked = []
        for place, annotations in level:
            try:
                if annotations.keep is not None and parse_keep(annotations.keep):
                    keep = keep or Setting(NEVER, f"{KEEP} on {place}")
            except ValueError as error:
                invalid = invalid or f"{KEEP} on {place}: {error}"
            try:
                if annotations.ttl is not None:
                    asked.append(Setting(parse_ttl(annotations.ttl), f"{TTL} on {place}"))
            except ValueError as error:
                invalid = invalid or f"{TTL} on {place}: {error}"
        ttl = ttl or max(asked, key=lambda setting: setting.value, default=None)
    chosen = keep or ttl
    return Override(_clamp(chosen, bounds) if chosen else None, invalid, chosen)


def _clamp(asked: Setting[float], bounds: AnnotationBounds) -> Setting[float]:
    allowed = min(max(asked.value, bounds.min), bounds.max)
    if allowed == asked.value:
        return asked
    bound = "min" if allowed > asked.value else "max"
    return Setting(allowed, f"{asked.source} ({format_duration(asked.value)}, held to annotations.{bound})")
