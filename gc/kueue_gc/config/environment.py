"""This reads settings from `KUEUE_GC_*` variables."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, cast

from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource
from pydantic_settings.sources.utils import parse_env_vars

from kueue_gc.config.settings import Settings
from kueue_gc.config.values import Section, section_type
from kueue_gc.core.errors import ConfigError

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
