"""What a Lease says of its daemon, as `kueue-gc status` shows it."""

from dataclasses import dataclass
from typing import Any

import msgspec

from kueue_gc.sweep.brakes.breaker import Trip
from kueue_gc.sweep.brakes.causes import Cause, HeldBack, first_of, in_order, next_window
from kueue_gc.sweep.brakes.notes import LeaderStatus, Orders

SCHEMA = 1


@dataclass(frozen=True)
class DaemonStatus:
    lease: str
    now: float
    leader: str | None  # None if the Lease is free or has run out
    published: LeaderStatus | None
    orders: Orders

    @property
    def trip(self) -> Trip | None:
        return self.orders.approved_breaker.trip

    @property
    def own_word(self) -> LeaderStatus | None:
        """What the leader said of itself, or with no leader, what the last one said."""
        return self.published if self.published and self.leader in (None, self.published.holder) else None

    @property
    def holding(self) -> list[HeldBack]:
        told = self.own_word.holding if self.own_word and self.leader else ()
        # That it could write its status shows that it can read the Lease, and the annotations speak for themselves.
        told = tuple(each for each in told if each.cause is not Cause.LEASE_UNREADABLE)
        return in_order([*self.orders.holding(self.now), *told])

    def document(self) -> dict[str, Any]:
        said, first, pause = self.own_word, first_of(self.holding), self.orders.pause
        allowance = self.orders.approved_breaker.allowance
        return {
            "schema": SCHEMA,
            "lease": self.lease,
            "leader": self.leader,
            "version": said.version if said else None,
            "dry_run": said.dry_run if said else None,
            "keeps_history": self.orders.keeps_history,
            "held_back": first.cause.value if first else None,
            "brakes": [{"cause": each.cause.value, "detail": each.detail} for each in self.holding],
            "next_window": next_window(self.holding),
            "pause": msgspec.to_builtins(pause) if pause and pause.held_back(self.now) else None,
            "trip": msgspec.to_builtins(self.trip),
            "approved_left": allowance.left if allowance else 0,
            "last_sweep": self.published.last_sweep if self.published else None,
        }

    def rows(self) -> list[tuple[str, str]]:
        document, said = self.document(), self.own_word
        rows = [("Lease", self.lease), ("Leader", self.leader or "none, so nothing is being deleted")]
        if said:
            rows += [("Version", said.version), ("Dry run", "yes, nothing is deleted" if said.dry_run else "no")]
        elif self.leader:
            rows.append(("Version", "unknown: this leader publishes no status, and may know of no brakes"))
        rows += [("Held back", f"{each.cause}: {each.detail}") for each in self.holding] or [("Held back", "no")]
        if document["approved_left"]:
            rows.append(("Approved", f"{document['approved_left']:,} more may go"))
        return [*rows, ("Last sweep", _in_words(document["last_sweep"]))]


def _in_words(sweep: dict[str, Any] | None) -> str:
    if not sweep:
        return "none has finished yet"
    outcomes = sweep.get("outcomes")
    counts = {"due": sweep.get("due"), **(outcomes if isinstance(outcomes, dict) else {})}
    figures = "".join(f", {count:,} {name}" for name, count in counts.items() if isinstance(count, int))
    held_back = f" ({sweep['held_back']})" if sweep.get("held_back") else ""
    error = f": {sweep['error']}" if sweep.get("error") else ""
    return f"{sweep.get('at')}, {sweep.get('result')}{figures}{held_back}{error}"
