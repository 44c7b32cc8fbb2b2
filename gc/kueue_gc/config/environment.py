"""Settings from `KUEUE_GC_*` variables."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic.alias_generators import to_snake

from kueue_gc.config.settings import Settings
from kueue_gc.config.values import Section, section_type
from kueue_gc.core.errors import ConfigError

PREFIX = "KUEUE_GC_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

# Kubernetes gives each pod variables like these for a Service whose name starts with kueue-gc.
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_[0-9]+_\w+)?)")


def _keys(section: type[Section], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for field in section.model_fields.values():
        key = (*above, str(field.alias))
        if inner := section_type(field.annotation):
            yield from _keys(inner, key)
        else:
            yield key


VARIABLES = {PREFIX + "__".join(to_snake(step).upper() for step in key): key for key in _keys(Settings)}


def read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    """Nested values, as a file would give them. A misspelt variable is refused like a misspelt key."""
    values: dict[str, Any] = {}
    for name, text in environment.items():
        if not name.startswith(PREFIX) or name == CONFIG_VARIABLE or _SERVICE_LINK.fullmatch(name):
            continue
        if name not in VARIABLES:
            close = get_close_matches(name, [*VARIABLES, CONFIG_VARIABLE], n=1, cutoff=0.75)
            raise ConfigError(f"{name}: unknown setting; " + (f"did you mean {close[0]}?" if close else "unset it"))
        *sections, key = VARIABLES[name]
        section = values
        for step in sections:
            section = section.setdefault(step, {})
        section[key] = _value(name, text.strip())
    return values


def _value(name: str, text: str) -> Any:
    if not text:
        # An unset shell variable expands to this, and an empty selector or list selects everything.
        raise ConfigError(f"{name}: is empty; unset it, or give it a value (null clears a setting)")
    if text == "null":
        return None
    if text.startswith("[") and text.endswith("]"):
        try:
            return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f'{name}: not a JSON list such as ["a", "b"]: {error}') from None
    return text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping
