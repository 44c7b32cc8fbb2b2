"""These are the types of single settings. Values arrive as text, from a file and the environment alike."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_origin
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SecretStr,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from kueue_gc.config.schedule import parse_schedule
from kueue_gc.core.durations import format_duration, parse_duration, parse_ttl
from kueue_gc.core.selectors import is_label_key, parse_selector


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        validate_default=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        """A section or a list with nothing under it reads as null in YAML."""
        if not isinstance(given, dict):
            return given
        containers = {
            field.alias
            for field in cls.model_fields.values()
            if get_origin(field.annotation) is tuple or section_type(field.annotation)
        }
        return {key: value for key, value in given.items() if value is not None or key not in containers}


def section_type(annotation: Any) -> type[Section] | None:
    return annotation if isinstance(annotation, type) and issubclass(annotation, Section) else None


def written(default: str) -> Any:
    """Declares a default as a user would write it. It is parsed like any other value, and the schema shows it so."""
    return default


def _duration(parse: Callable[[str], float], example: str) -> Any:
    def validate(value: Any) -> float:
        if not isinstance(value, str | int | float):
            raise ValueError(f"needs a duration, such as {example}")
        return parse(str(value))

    return BeforeValidator(validate)


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def validate(value: str) -> str:
        parse(value)
        return value

    return AfterValidator(validate)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be more than 0s")
    return seconds


def _as_list(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _pattern(regex: str, what: str) -> Callable[[str], None]:
    def check(value: str) -> None:
        if not re.fullmatch(regex, value):
            raise ValueError(f"{value[:80]!r} is not {what}")

    return check


def _time_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name[:80]!r} is not a time zone; write it like UTC or Europe/Berlin") from None


def _group_by(value: str) -> None:
    named = value in ("namespace", "localQueue", "clusterQueue", "cronJob")
    if not named and not (value.startswith("label:") and is_label_key(value.removeprefix("label:"))):
        raise ValueError(f"{value[:80]!r} is not namespace, localQueue, clusterQueue, cronJob or label:<key>")


def split_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and re.fullmatch("[0-9]{1,5}", port) and int(port) < 65536):
        raise ValueError(f"{address[:80]!r} is not host:port; write it like 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def check_url(url: str) -> None:
    """Refuses a malformed URL. The message leaves the URL out, since it may be a secret."""
    try:
        parts = urlsplit(url)
        good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        good = False
    if not good or re.search(r"[\x00-\x20\x7f]", url):
        raise ValueError("is not an http:// or https:// URL")


def _plain_url(url: str) -> None:
    check_url(url)
    if "@" in urlsplit(url).netloc:
        raise ValueError("must not hold a user name or a password")


def _secret_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    check_url(text)
    return SecretStr(text)


check_namespace_pattern = _pattern(
    r"(?:[-a-z0-9*?]|\[!?[-a-z0-9]+\]){1,253}", "a namespace's name or a glob, such as team-a or ci-*"
)
_Seconds = Annotated[float, PlainSerializer(format_duration, return_type=str), WithJsonSchema({"type": "string"})]

Duration = Annotated[_Seconds, _duration(parse_duration, "90s")]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
TimeToLive = Annotated[_Seconds, Field(allow_inf_nan=True), _duration(parse_ttl, "24h, or never")]
Count = Annotated[int, Field(ge=0)]
Text = Annotated[str, Field(min_length=1)]
Schedule = Annotated[str, _checked_by(parse_schedule)]
TimeZone = Annotated[str, _checked_by(_time_zone)]
LabelSelector = Annotated[
    str, BeforeValidator(lambda value: "" if value is None else value), _checked_by(parse_selector)
]
GroupBy = Annotated[str, _checked_by(_group_by)]
Address = Annotated[str, _checked_by(split_address)]
Url = Annotated[str, _checked_by(_plain_url)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
ObjectName = Annotated[str, _checked_by(_pattern(r"[a-z0-9][-a-z0-9.]{0,252}", "a Kubernetes name"))]
ApiGroup = Annotated[str, _checked_by(_pattern(r"[-a-z0-9.]*", "an API group without its version"))]
KindName = Annotated[str, _checked_by(_pattern(r"[A-Z][A-Za-z0-9]*(\.[-a-z0-9.]+)?", "a kind, such as Job or RayJob"))]
FieldPath = Annotated[str, _checked_by(_pattern(r"[-\w]+(\.[-\w]+)*", "a dotted path, such as status.phase"))]
_QueuePattern = Annotated[
    str, _checked_by(_pattern(r"(?:[-a-z0-9.*?]|\[!?[-a-z0-9.]+\])+", "a queue's name or a glob"))
]
Namespaces = Annotated[tuple[Annotated[str, _checked_by(check_namespace_pattern)], ...], BeforeValidator(_as_list)]
Queues = Annotated[tuple[_QueuePattern, ...], BeforeValidator(_as_list)]
Kinds = Annotated[tuple[KindName, ...], BeforeValidator(_as_list)]
Outcomes = Annotated[tuple[Literal["succeeded", "failed"], ...], BeforeValidator(_as_list)]
Words = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
