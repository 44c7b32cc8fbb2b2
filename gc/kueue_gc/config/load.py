"""Lays flags over `KUEUE_GC_*` variables over the file, and turns what is wrong into plain lines."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, cast, get_args

from pydantic import ValidationError
from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, InitSettingsSource, PydanticBaseSettingsSource
from pydantic_settings.sources.utils import parse_env_vars

from kueue_gc.config.settings import Settings
from kueue_gc.config.source import ConfigFile, ConfigSource, Location, key_name
from kueue_gc.config.values import Section, section_type
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.owner_rules import lookup

PREFIX = "KUEUE_GC_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

# Kubernetes gives each pod variables like these for a Service whose name starts with kueue-gc. A name cannot end in a
# dash, so none has two underscores before its suffix, and the one that ends in PORT holds an address.
_SERVICE_LINK = re.compile(r"\w*[^_]_((SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_[0-9]+_\w+)=.*|PORT=(tcp|udp|sctp)://.*)")


def _keys(section: type[Section], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for field in section.model_fields.values():
        key = (*above, str(field.alias))
        if inner := section_type(field.annotation):
            yield from _keys(inner, key)
        else:
            yield key


VARIABLES = {PREFIX + "__".join(to_snake(step).upper() for step in key): key for key in _keys(Settings)}


class Environment(EnvSettingsSource):
    """The library passes over a misspelt variable. This source refuses one, as it does a misspelt key."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__(
            cast(type[BaseSettings], Settings),
            case_sensitive=True,
            env_prefix="",
            env_nested_delimiter=".",
            env_parse_none_str="null",
        )
        self._given = {name: text.strip() for name, text in environment.items() if _is_setting(name, text)}
        by_key = {".".join(VARIABLES[name]): text for name, text in self._given.items()}
        self.env_vars = parse_env_vars(by_key, case_sensitive=True, parse_none_str="null")

    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """A list is JSON, or else has commas, at which its setting splits it."""
        if not (value.startswith("[") and value.endswith("]")):
            return value
        try:
            return json.loads(value, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            name = next(name for name, text in self._given.items() if text == value)
            raise ConfigError(f'{name}: not a JSON list such as ["a", "b"]: {error}') from None


def _is_setting(name: str, text: str) -> bool:
    if not name.startswith(PREFIX) or name == CONFIG_VARIABLE or _SERVICE_LINK.fullmatch(f"{name}={text}"):
        return False
    if name not in VARIABLES:
        close = get_close_matches(name, [*VARIABLES, CONFIG_VARIABLE], n=1, cutoff=0.75)
        close = [f"{PREFIX}METRICS__ADDRESS"] if name.endswith("_PORT") else close
        raise ConfigError(f"{name}: unknown setting; " + (f"did you mean {close[0]}?" if close else "unset it"))
    if not text.strip():
        # An unset shell variable expands to this, and an empty selector or list selects everything.
        raise ConfigError(f"{name}: is empty; unset it, or give it a value (null clears a setting)")
    return True


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


_MOST_ERRORS = 10
_INSTEAD_OF_BLANK = {
    **dict.fromkeys(("namespaces", "localQueues", "clusterQueues", "ownerKinds"), "[] for all"),
    **dict.fromkeys(("selector", "namespaceSelector"), '"" for all'),
    "match": "{} for all",
    "keepLast": "null to clear it",
    **dict.fromkeys(("afterFinished", "afterFailed"), "null to inherit it"),
}
_EXPECTED = {
    "missing": "is required",
    "bool_type": "needs true or false",
    "bool_parsing": "needs true or false",
    "int_type": "needs a whole number",
    "int_parsing": "needs a whole number",
    "float_type": "needs a number",
    "float_parsing": "needs a number",
    "string_type": "needs one value, as text",
    "tuple_type": "needs a list, with a - before each entry",
    "model_type": "needs keys and values under it",
}


def load_settings(
    source: ConfigSource | None, environment: Mapping[str, str], flags: Mapping[str, Any] | None = None
) -> Settings:
    return resolve_settings(source.parse(source.read()) if source else None, environment, flags)


def resolve_settings(
    file: ConfigFile | None, environment: Mapping[str, str], flags: Mapping[str, Any] | None = None
) -> Settings:
    if file:
        _check_shape(file)

    class Layers(BaseSettings, extra="allow", case_sensitive=True):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            from_file = InitSettingsSource(settings_cls, file.values if file else {})
            return InitSettingsSource(settings_cls, dict(flags or {})), Environment(environment), from_file

    try:
        return Settings.model_validate(Layers().model_extra)
    except ValidationError as error:
        lines = [_describe(each, file, environment) for each in error.errors()[:_MOST_ERRORS]]
        raise ConfigError("\n".join(lines)) from None


def _check_shape(file: ConfigFile) -> None:
    """Refuses the slips that would otherwise be read as "everything"."""
    for location in file.blanks:
        in_rule = location[:2] == ("retention", "rules")
        if (location[0] == "scope" or in_rule) and (instead := _INSTEAD_OF_BLANK.get(str(location[-1]))):
            raise ConfigError(f"{file.place(location)}: {key_name(location)}: is blank; fill it in, or write {instead}")
    # A variable for one key of a section would replace the whole of a malformed one, and hide it.
    for section in sorted({key[:depth] for key in VARIABLES.values() for depth in range(1, len(key))}):
        if not isinstance(lookup(file.values, ".".join(section)), dict | None):
            raise ConfigError(f"{file.place(section)}: {key_name(section)}: {_EXPECTED['model_type']}")


def _describe(error: ErrorDetails, file: ConfigFile | None, environment: Mapping[str, str]) -> str:
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        problem = f"unknown key; {_suggestion(location)}"
    else:
        problem = _EXPECTED.get(error["type"]) or (
            error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        )
    variables = (name for name, key in VARIABLES.items() if name in environment and location[: len(key)] == key)
    place = next(variables, file.place(location) if file else "")
    return ": ".join(filter(None, (place, key_name(location), problem)))


def _suggestion(location: Location) -> str:
    *above, typed = location
    section: type[Section] = Settings
    for step in above:
        section = _subsections(section).get(str(step), section)
    known = {str(field.alias).lower(): str(field.alias) for field in section.model_fields.values()}
    word = str(typed).lower().replace("_", "").replace("-", "")
    if close := get_close_matches(word, known, n=1, cutoff=0.7):
        return f"did you mean {known[close[0]]}?"
    if elsewhere := [".".join(key) for key in VARIABLES.values() if key[-1].lower() == word.rpartition(".")[2]]:
        return f"did you mean {' or '.join(elsewhere)}? Check the indentation"
    return f"the keys here are {', '.join(known.values())}"


def _subsections(section: type[Section]) -> dict[str, type[Section]]:
    def within(annotation: Any) -> Iterator[type[Section]]:
        yield from filter(None, map(section_type, (annotation, *get_args(annotation))))

    return {str(field.alias): inner for field in section.model_fields.values() for inner in within(field.annotation)}
