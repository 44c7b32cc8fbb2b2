"""The commands and `kueue-gc serve` agree here on the API's names, and on how a command's flags travel.

kubectl gets a record or a period's usage in its published form. A command adds the parameter `whole`, and gets
the values from which every output is drawn, so that it shows just what it would show from the store.
"""

import math
from collections.abc import Mapping
from zoneinfo import ZoneInfo

from msgspec import Struct

from kueue_gc.api.resources import Resource
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.query import LAST_MOMENT, RecordQuery
from kueue_gc.history.records.record import Record, RecordOutcome
from kueue_gc.history.usage.request import UsageRequest, parse_keys
from kueue_gc.history.usage.result import Usage

GROUP, VERSION = "history.kueue-gc", "v1"
RECORDS = Resource(GROUP, VERSION, "workloadrecords")
USAGES = Resource(GROUP, VERSION, "workloadusages")

WHOLE = "whole"
GIVEN_PERIOD = "period"  # The `workloadusages` of this name has the period in the parameters `since` and `until`.
LONGEST_PAGE = 500
_MOST_VALUES = 20
_MOST_KEYS = 8
_LONGEST_VALUE = 330  # The longest name in Kubernetes is a label's key, of 317 characters.

Parameters = Mapping[str, str]


class WholeRecord(Struct):
    cluster: str
    life: Record  # Clients and servers of other releases know it by this name.
    known_until: float


class WholeUsage(Struct):
    result: Usage


def query_parameters(query: RecordQuery) -> dict[str, str]:
    parameters = {
        WHOLE: "true",
        "uid": query.uid,
        "name": query.name,
        "clusters": ",".join(query.clusters),
        "namespaces": ",".join(query.namespaces),
        "queues": ",".join(query.queues),
        "outcomes": ",".join(query.outcomes),
        "labelSelector": str(query.selector),
        "since": None if query.since is None else repr(query.since),
        "until": None if query.until is None else repr(query.until),
    }
    return {name: value for name, value in parameters.items() if value}


def parse_query(parameters: Parameters) -> RecordQuery:
    """Raises ConfigError for a parameter that makes no sense. `serve` then limits the query to its asker."""
    try:
        selector = parse_selector(parameters.get("labelSelector", ""))
    except ValueError as error:
        raise ConfigError(f"labelSelector: {error}") from None
    if len(selector.terms) > _MOST_VALUES:
        raise ConfigError(f"labelSelector: has over {_MOST_VALUES} terms")
    return RecordQuery(
        uid=parameters.get("uid") or None,
        name=parameters.get("name") or None,
        clusters=_values(parameters, "clusters"),
        namespaces=_values(parameters, "namespaces"),
        queues=_values(parameters, "queues"),
        outcomes=tuple(map(parse_outcome, _values(parameters, "outcomes"))),
        selector=selector,
        since=_moment(parameters, "since"),
        until=_moment(parameters, "until"),
    )


def parse_outcome(word: str) -> RecordOutcome:
    try:
        return RecordOutcome(word)
    except ValueError:
        raise ConfigError(f"outcome: {word[:80]!r} is not one of {', '.join(RecordOutcome)}") from None


def usage_parameters(request: UsageRequest, for_page: bool) -> dict[str, str]:
    parameters = {
        "by": ",".join(request.by),
        "timeZone": request.zone.key,
        "resource": request.resource,
        "withoutQuota": None if request.with_quota else "true",
        "forPage": "true" if for_page else None,
    }
    return query_parameters(request.query) | {name: value for name, value in parameters.items() if value}


def parse_usage_request(parameters: Parameters, query: RecordQuery, zone: ZoneInfo) -> UsageRequest:
    keys = parse_keys(_values(parameters, "by"))
    if len(keys) > _MOST_KEYS:
        raise ConfigError(f"by: has over {_MOST_KEYS} keys")
    return UsageRequest(
        query=query,
        by=keys,
        zone=zone,
        resource=parameters.get("resource") or None,
        with_quota="withoutQuota" not in parameters,
    )


def parse_zone(parameters: Parameters, default: str) -> ZoneInfo:
    try:
        return ZoneInfo(parameters.get("timeZone") or default)
    except (KeyError, ValueError, OSError, TypeError, RecursionError):  # The library imports the name as a module.
        raise ConfigError("timeZone: is not the name of a time zone, such as Europe/Berlin") from None


def _values(parameters: Parameters, name: str) -> tuple[str, ...]:
    values = tuple(filter(None, parameters.get(name, "").split(",")))
    if len(values) > _MOST_VALUES:
        raise ConfigError(f"{name}: has over {_MOST_VALUES} values")
    if any(len(value) > _LONGEST_VALUE for value in values):
        raise ConfigError(f"{name}: has a value of over {_LONGEST_VALUE} characters")
    return values


def _moment(parameters: Parameters, name: str) -> float | None:
    if name not in parameters:
        return None
    try:
        moment = float(parameters[name])
    except ValueError:
        moment = math.nan
    if not -LAST_MOMENT <= moment <= LAST_MOMENT:
        raise ConfigError(f"{name}: must be seconds since the epoch")
    return moment
