"""Answers `get` and `list` of workloadrecords.

`get` gives the newest record that has a name, as its own or its owner's. Any other is listed as NAME~UID, which no
Workload can be called, so that each name in a list leads back to its record.
"""

import base64
import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any

import msgspec

from kueue_gc.core.durations import format_age, format_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import is_glob
from kueue_gc.history.api import protocol
from kueue_gc.history.api.access import View
from kueue_gc.history.api.objects import END_OF_LIST, Column, Item, Part, Shape, StatusError
from kueue_gc.history.api.protocol import GROUP, LONGEST_PAGE, RECORDS, WHOLE, Parameters
from kueue_gc.history.entries import entry
from kueue_gc.history.output import ran_text, resources_text
from kueue_gc.history.query import RecordQuery, StoredRecord
from kueue_gc.history.records.record import Record, RecordOutcome
from kueue_gc.history.store.reader import Position, StoreReader
from kueue_gc.history.wording import length_text

# A page ends early, with a token for the rest, once it has this many bytes or has taken this many seconds.
_MOST_BYTES = 1_000_000
_LONGEST_SCAN = 3.0
LONGEST_LIST = 20_000  # A list without `limit` may have this many records.

# A token has the time of creation and the UID of the last record that its page looked at.
_Token = tuple[float, Annotated[str, msgspec.Meta(pattern="^[ -~]+$")]]
_LAST_ROW = 2**63 - 1
_FIELD_TERM = re.compile(r"\s*([\w.]+)\s*(==?|!=)\s*+(\S*)\s*")

_CELLS: dict[Column, Callable[[Record, float], str]] = {
    Column("Name", "The Workload's name"): lambda record, now: record.name,
    Column("Job", "The Workload's owner"): lambda record, now: record.owner or "",
    Column("Queue", "Its latest LocalQueue"): lambda record, now: record.local_queue or "",
    Column("Outcome", "How it ended, or what it does now"): lambda record, now: record.outcome.value,
    Column("Waited", "Its time in the queue"): lambda record, now: length_text(record.queued_seconds(now)),
    Column("Ran", "Its time admitted; ~ is estimated"): ran_text,
    Column("Evictions", "How often it was evicted"): lambda record, now: str(sum(record.interruptions.values())),
    Column("Age", "The time since it was created"): lambda record, now: format_age(
        max(0, time.time() - record.created_at)
    ),
    Column("Resources", "What it was last granted, or asks for", wide=True): lambda record, now: resources_text(record),
    Column("Message", "Kueue's last word on it", wide=True): lambda record, now: record.message or "",
}
COLUMNS = list(_CELLS)


def get_record(reader: StoreReader, view: View, name: str, shape: Shape) -> bytes:
    with closing(reader.scan(view.limit(_named(RecordQuery(), name)))) as scan:
        record = next((record for _, record in scan if record), None)
    if record is None:
        raise no_such_record(name)
    item = _item(record, view, shape)
    _rename_older(reader, view, [item])
    return shape.one(item, COLUMNS)


def no_such_record(name: str) -> StatusError:
    message = f'history has no record of a Workload or a job "{name}" here; `kubectl get workloadrecords` lists them'
    return StatusError(HTTPStatus.NOT_FOUND, message, {"name": name, "group": GROUP, "kind": RECORDS.plural})


def list_records(reader: StoreReader, view: View, shape: Shape) -> Part:
    """Gives one page to a client that pages. Any other would never look for a token, and gets all pages as one list."""
    parameters = shape.parameters
    pages, limit, token = _Pages(view, shape), _limit(parameters), parameters.get("continue")
    items, last = pages.read(reader, _position(reader, view, token), limit)
    if limit or token or not last:
        return Part(shape.many(items, COLUMNS, last and _token(last)))
    if reader.count(pages.query, LONGEST_LIST + 1) > LONGEST_LIST:
        raise ConfigError(
            f"that is over {LONGEST_LIST:,} records; page through them with the parameters limit and continue, "
            "or ask for fewer with a namespace or a selector"
        )
    return Part(shape.start_of_list(COLUMNS) + shape.joined(items), partial(pages.rest, last, bool(items)))


class _Pages:
    def __init__(self, view: View, shape: Shape) -> None:
        self._view, self._shape = view, shape
        query = protocol.parse_query(shape.parameters)
        query, self._has_fields = _with_field_selector(query, shape.parameters.get("fieldSelector", ""))
        self.query = view.limit(query)

    def read(self, reader: StoreReader, after: Position | None, limit: int = 0) -> tuple[list[Item], Position | None]:
        """Gives a page and, unless it is the last, the position after which the next begins."""
        deadline, most = time.monotonic() + _LONGEST_SCAN, min(limit or LONGEST_PAGE, LONGEST_PAGE)
        items: list[Item] = []
        size, previous, last = 0, None, None
        with closing(reader.scan(self.query, after)) as scan:
            for position, record in scan:
                is_wanted = record is not None and self._has_fields(record.record)
                is_full = len(items) >= most or size >= _MOST_BYTES
                if previous and ((is_full and is_wanted) or time.monotonic() > deadline):
                    last = previous
                    break
                if record and is_wanted:
                    items.append(_item(record, self._view, self._shape))
                    size += items[-1].size
                previous = position
        if WHOLE not in self._shape.parameters:  # The commands show the Workload's own name.
            _rename_older(reader, self._view, items)
        return items, last

    def rest(self, after: Position, has_items: bool, reader: StoreReader) -> Part:
        """`has_items` says that an earlier part had some."""
        items, last = self.read(reader, after)
        body = (b"," if has_items and items else b"") + self._shape.joined(items)
        return Part(body, partial(self.rest, last, has_items or bool(items))) if last else Part(body + END_OF_LIST)


def _named(query: RecordQuery, name: str) -> RecordQuery:
    own_name, _, uid = name.partition("~")
    return replace(query, name=own_name, uid=uid) if own_name and uid else replace(query, name=name)


def _rename_older(reader: StoreReader, view: View, items: list[Item]) -> None:
    """Only the view's records take a name, or the names would tell of those outside it."""
    newest = reader.newest_named(view.limit(RecordQuery()), {item.metadata["name"] for item in items})
    for item in items:
        namespace, name, uid = (item.metadata[key] for key in ("namespace", "name", "uid"))
        if newest[namespace, name] != uid:
            item.rename(f"{name}~{uid}")


def _item(stored: StoredRecord, view: View, shape: Shape) -> Item:
    cluster, record, now = stored._replace(record=view.redact(stored.record))
    metadata = {
        "name": record.name,
        "namespace": record.namespace,
        "uid": record.uid,
        "creationTimestamp": format_time(record.created_at),
        "labels": record.labels,
    }

    def body() -> dict[str, Any]:
        if WHOLE in shape.parameters:
            return msgspec.structs.asdict(protocol.WholeRecord(cluster, record, now))
        return {"record": entry(cluster, record, now)}

    return shape.item(metadata, body, lambda: [cell(record, now) for cell in _CELLS.values()])


def _limit(parameters: Parameters) -> int:
    if not re.fullmatch("[0-9]{1,18}", text := parameters.get("limit") or "0"):
        raise ConfigError("limit: must be a whole number")
    return int(text)


def _token(position: Position) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode((position.created_at, position.uid))).decode()


def _position(reader: StoreReader, view: View, token: str | None) -> Position | None:
    """A token names only a place in the order of records. So whatever it is made to say, it widens nothing.

    If its record has been pruned, those of the same second may come twice, and none is skipped.
    """
    if not token:
        return None
    try:
        created_at, uid = msgspec.json.decode(base64.urlsafe_b64decode(token), type=_Token)
    except (ValueError, msgspec.DecodeError):
        raise ConfigError("continue: is not a token from this API; list again from the start") from None
    with closing(reader.scan(view.limit(RecordQuery(uid=uid)))) as scan:
        return next((position for position, _ in scan), Position(created_at, _LAST_ROW, uid))


def _with_field_selector(query: RecordQuery, text: str) -> tuple[RecordQuery, Callable[[Record], bool]]:
    """Gives the query, narrowed as far as the store can do that, and the test that has the last word."""
    # A Workload's name finds all of its records, and NAME~UID finds one.
    fields: dict[str, Callable[[Record], tuple[str, ...]]] = {
        "outcome": lambda record: (record.outcome.value,),
        "metadata.name": lambda record: (record.name, f"{record.name}~{record.uid}"),
        "metadata.namespace": lambda record: (record.namespace,),
    }
    terms, outcomes = [], set(query.outcomes or RecordOutcome)
    for part in filter(None, text.split(",")):
        if not (match := _FIELD_TERM.fullmatch(part)) or match[1] not in fields:
            raise ConfigError(
                f"fieldSelector: {part[:80]!r} is not like outcome=failed; the fields are {', '.join(fields)}"
            )
        field, must_equal, value = match[1], match[2] != "!=", match[3]
        terms.append((fields[field], must_equal, value))
        if field == "outcome":
            named = protocol.parse_outcome(value)
            outcomes = {each for each in outcomes if (each is named) == must_equal}
            query = replace(query, outcomes=tuple(outcomes) or query.outcomes)
        elif field == "metadata.name" and must_equal and not (query.name or query.uid):
            query = _named(query, value)
        elif field == "metadata.namespace" and must_equal and not (query.namespaces or is_glob(value)):
            query = replace(query, namespaces=(value,))
    return query, lambda record: all((value in read(record)) == must_equal for read, must_equal, value in terms)
