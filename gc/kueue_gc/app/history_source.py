"""`history`, `usage` and `explain` read their own store if they have one, or else ask the history API."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from kueue_gc.app.options import Options
from kueue_gc.config.history import is_postgresql
from kueue_gc.config.load import PREFIX
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.query import RecordQuery, StoredLife

if TYPE_CHECKING:
    from kueue_gc.history.api.client import HistoryClient
    from kueue_gc.history.usage.request import UsageRequest
    from kueue_gc.history.usage.result import Usage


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

    def newest(self, query: RecordQuery, now: float, most: int | None) -> Iterator[StoredLife]:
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
