"""What `history`, `usage` and `explain` ask for, and of whom: their own store if they have one, or else the API."""

import atexit
import gc
import os
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from kueue_gc.app.options import OUTCOMES, Options
from kueue_gc.config.history import is_postgresql
from kueue_gc.config.load import PREFIX
from kueue_gc.config.settings import Settings
from kueue_gc.core.durations import parse_duration, parse_time
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.query import LAST_MOMENT, RecordQuery, StoredRecord
from kueue_gc.history.records.record import RecordOutcome

if TYPE_CHECKING:
    from kueue_gc.history.api.client import HistoryClient
    from kueue_gc.history.usage.request import UsageRequest
    from kueue_gc.history.usage.result import Usage

_TIME_FORMS = "write it like 2026-01-05T10:00:00Z, 2026-01-05 or 7d; 2026-01 and '2026-01-05 10:00' work too"


def collect_garbage_rarely() -> None:
    """Searching the libraries' objects for cycles, as they load and at exit, takes a seventh of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def reader_settings(options: Options) -> Settings:
    """A reader sees every cluster of a store, so it need not name one as a writer must."""
    return options.load({"clusterName": "any"})


def parse_query(options: Options, flags: Mapping[str, Any], now: float, zone: ZoneInfo) -> RecordQuery:
    # An unset shell variable must not mean "all".
    words = {
        flag: [part.strip() for each in flags[flag] for part in each.split(",")]
        for flag in ("queue", "outcome", "cluster", "selector")
    }
    for flag, given in words.items():
        if not all(each and each.isprintable() for each in given):
            raise ConfigError(f"--{flag}: has a value that is empty, or is not plain text")
    try:
        outcomes = tuple(RecordOutcome(word.lower()) for word in words["outcome"])
    except ValueError:
        raise ConfigError(f"--outcome: must be {OUTCOMES}") from None
    try:
        selector = parse_selector(",".join(flags["selector"]))
    except ValueError as error:
        raise ConfigError(f"--selector: {error}") from None
    since, until = parse_period(flags["since"], flags["until"], now, zone)
    return RecordQuery(
        clusters=tuple(words["cluster"]),
        namespaces=options.namespaces,
        queues=tuple(words["queue"]),
        outcomes=outcomes,
        selector=selector,
        since=since,
        until=until,
    )


def parse_period(
    since_text: str | None, until_text: str | None, now: float, zone: ZoneInfo
) -> tuple[float | None, float | None]:
    since, until = _moment("since", since_text, now, zone), _moment("until", until_text, now, zone)
    if since is not None and since >= (now if until is None else until):
        raise ConfigError("--since: must be earlier than " + ("now" if until is None else "--until"))
    return since, until


def _moment(flag: str, text: str | None, now: float, zone: ZoneInfo) -> float | None:
    if text is None:
        return None
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            moment = datetime.fromisoformat(f"{text}-01").replace(tzinfo=zone).timestamp()
        elif re.fullmatch(r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d)?)?", text):
            moment = datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()
        elif re.match(r"\d{4}-", text):
            moment = parse_time(text)
        else:
            moment = now if text == "now" else now - parse_duration(text)
    except (ValueError, OverflowError):
        raise ConfigError(f"--{flag}: {text[:80]!r}; {_TIME_FORMS}") from None
    return min(max(moment, 0), LAST_MOMENT)


class HistorySource:
    def __init__(self, options: Options, settings: Settings) -> None:
        """If there is no history to read, that is raised at the first query, so that a bad flag is named first."""
        self._read_url = settings.history.read_url
        self._api: HistoryClient | None = None
        self._failure: Exception | None = None
        try:
            self._api = _history_api(options, settings)
        except (ConfigError, OperationError) as error:
            self._failure = error
        # Dates then mean the same here as they do to kubectl, unless the caller's own config says otherwise.
        of_server = self._api.time_zone if self._api and "time_zone" not in settings.model_fields_set else None
        self.zone = of_server or ZoneInfo(settings.time_zone)

    def newest(self, query: RecordQuery, now: float, most: int | None) -> Iterator[StoredRecord]:
        """`most` says how many records the caller expects to take, so that the API need not send more."""
        if self._failure:
            raise self._failure
        if self._api:
            return self._api.newest(query, most)
        from kueue_gc.history.store.reader import read_newest

        return read_newest(self._read_url, query, now)

    def usage(self, request: "UsageRequest", now: float, for_page: bool) -> "Usage":
        if self._failure:
            raise self._failure
        if self._api:
            return self._api.usage(request, for_page)
        from kueue_gc.history.store.reader import read_store
        from kueue_gc.history.usage.page.render import page_request
        from kueue_gc.history.usage.read import read_usage

        with read_store(self._read_url, now) as reader:
            return read_usage(reader, page_request(request) if for_page else request)


def _history_api(options: Options, settings: Settings) -> "HistoryClient | None":
    """Gives None if the command has a store of its own. It raises ConfigError if there is neither that nor the API."""
    file = file_in_the_pod(options, settings)
    if settings.history.enabled and file is None:
        return None
    from kueue_gc.history.api.client import HistoryClient, NotServedError

    try:
        client = options.connect(settings).client
    except (ConfigError, OperationError) as error:
        raise ConfigError(
            "history is off; set history.url to a file's path or a postgresql:// URL. "
            f"The cluster's history API cannot be asked either: {error}"
        ) from None
    try:
        return HistoryClient(client)
    except NotServedError:
        if file and file.exists():  # The command runs in the pod itself.
            return None
        raise


def file_in_the_pod(options: Options, settings: Settings) -> Path | None:
    """Gives the store, or the file with its URL, if a deployed config names it. That path is the pod's, not ours."""
    history = settings.history
    is_deployed = options.config is not None and options.config.is_deployed
    if not (is_deployed and history.enabled) or any(name.startswith(f"{PREFIX}HISTORY__URL") for name in os.environ):
        return None
    if history.url_file:
        return Path(history.url_file)
    return None if is_postgresql(url := history.read_url()) else Path(url)
