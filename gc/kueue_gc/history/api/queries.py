"""A query runs in a thread. It checks the asker's access, reads the store within a time limit, and gives the answer."""

import gc
import time
from http import HTTPStatus

import structlog

from kueue_gc.api.client import Client
from kueue_gc.config.settings import Settings
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.history.api import records, usages
from kueue_gc.history.api.access import Question, view_for
from kueue_gc.history.api.objects import Column, Shape
from kueue_gc.history.api.protocol import RECORDS
from kueue_gc.history.api.status import StatusError, unavailable
from kueue_gc.history.store.backend import NoStoreYet
from kueue_gc.history.store.reader import read_store

log = structlog.get_logger()

LONGEST_QUERY = 25.0  # With the waits for a turn, this stays within the minute that the API server allows.


def answer(client: Client, settings: Settings | None, question: Question, shape: Shape) -> bytes:
    """`settings` is None while the config is refused."""
    is_of_records = question.resource == RECORDS
    view = view_for(client, question, (settings.cluster_name or "") if settings else "")
    if settings is None:
        raise unavailable("the config of kueue-gc was refused")
    if view is None:
        if question.name:
            raise (records.no_such_record if is_of_records else usages.no_such_usage)(question.name)
        return shape.many([], [Column("Name", "The name")])
    try:
        url = settings.history.read_url()
    except ConfigError as error:
        log.warning("serve_failed", error=str(error))
        raise unavailable("history is off, or the address of its store cannot be read") from None
    started = time.monotonic()
    try:
        with read_store(lambda: url, time.time(), LONGEST_QUERY) as reader:
            if is_of_records and question.name:
                return records.get_record(reader, view, question.name, shape)
            if is_of_records:
                return records.list_records(reader, view, shape)
            if question.name:
                return usages.get_usage(reader, view, question.name, shape, settings.time_zone)
            return usages.list_usages(reader, view, shape, settings.time_zone)
    except NoStoreYet:
        raise unavailable("nothing has been recorded yet") from None
    except OperationError as error:
        log.warning("serve_failed", error=str(error))
        if time.monotonic() - started < LONGEST_QUERY:
            raise unavailable("the store of history cannot be read") from None
    # The error's traceback is in a cycle, and holds all that the query had added up. That can be tens of megabytes.
    gc.collect()
    message = f"the store did not answer within {LONGEST_QUERY:g}s; ask for a shorter period, or try again later"
    raise StatusError(HTTPStatus.SERVICE_UNAVAILABLE, message)
