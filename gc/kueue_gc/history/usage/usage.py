"""Reads the usage of a period from a store, in one pass."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from kueue_gc.core.durations import format_time
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.usage.columns import HOURS_COLUMNS, NUMBER_COLUMNS
from kueue_gc.history.usage.keys import LABEL, VARYING_KEYS
from kueue_gc.history.usage.row import UsageRow
from kueue_gc.history.usage.tally import Key, Tally
from kueue_gc.history.wording import resource_order

SCHEMA = 1


@dataclass(frozen=True)
class Usage:
    since: float
    until: float
    zone: ZoneInfo
    by: tuple[str, ...]
    groupings: Mapping[tuple[str, ...], Mapping[Key, UsageRow]]  # It has `by`, and any others that were asked for.
    total: UsageRow
    warnings: list[str]

    @property
    def rows(self) -> list[tuple[Key, UsageRow]]:
        return sorted(self.groupings[self.by].items(), key=lambda row: [(each is None, each) for each in row[0]])

    @property
    def resources(self) -> list[str]:
        return sorted({each for row in self.groupings[self.by].values() for each in row.hours}, key=resource_order)

    def head(self) -> dict[str, Any]:
        period = {"since": format_time(self.since), "until": format_time(self.until)}
        return {"schema": SCHEMA, **period, "by": self.by, "warnings": self.warnings}

    def entries(self) -> Iterator[dict[str, Any]]:
        for key, row in self.rows:
            yield {
                "key": dict(zip(self.by, key, strict=True)),
                **{column.name: row.hours_of(column.name) for column in HOURS_COLUMNS},
                **{column.name: column.value(row) for column in NUMBER_COLUMNS},
            }


def read_usage(
    reader: StoreReader, query: RecordQuery, by: tuple[str, ...], zone: ZoneInfo, also: Iterable[tuple[str, ...]] = ()
) -> Usage:
    assert query.since is not None
    assert query.until is not None
    wanted = [by, *also]
    summable = next((keys for keys in wanted if set(keys).isdisjoint(VARYING_KEYS)), ())
    tallies = [Tally(keys, query.since, query.until, zone) for keys in dict.fromkeys((*wanted, summable))]
    for record in reader.that_ran(query):
        for tally in tallies:
            tally.add(*record)
    warnings = list(reader.coverage.warnings(query.clusters, query.since, query.until))
    rows = tallies[0].rows
    for place, key in enumerate(by):
        if key.startswith(LABEL) and rows and all(each[place] is None for each in rows):
            label = key.removeprefix(LABEL)
            warnings.append(f"No record has the label {label}. Only labels in history.labels are recorded.")
    groupings = {each.by: dict(each.rows) for each in tallies}
    total = UsageRow()
    for row in groupings[summable].values():
        total.add(row)
    return Usage(query.since, query.until, zone, by, groupings, total, warnings)
