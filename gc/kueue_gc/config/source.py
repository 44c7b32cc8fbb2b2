"""Reads a config, from a file or from the `config` in the chart's values, and remembers the line of each value."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import yaml

from kueue_gc.core.errors import ConfigError

# Reads the config file into plain values, and remembers the line of each.
#
# Scalars stay text, for the settings to interpret. YAML's own guesses are wrong here: it would turn a namespace called
# `no` into false, and `010` into eight.

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 50_000  # The values are counted with their aliases expanded.

Location = tuple[str | int, ...]


@dataclass
class ConfigFile:
    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)
    blanks: list[Location] = field(default_factory=list)  # These keys have nothing after them, not even `null`.

    def place(self, location: Location) -> str:
        """Gives the file and the line of a key, or of the nearest key above it."""
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}:{self.lines[location]}" if location else str(self.path)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}; check the path") from None


def parse_config(path: Path, content: bytes) -> ConfigFile:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path}: over the limit of 1 MiB for a config; is this the right file?")
    try:
        text = content.decode(json.detect_encoding(content))
        _check_events(path, text)
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if not _is_null(node)]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}{_hint(error, text)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: holds control characters; save it as plain text") from None

    file = ConfigFile(path)
    if len(documents) > 1:
        raise ConfigError(f"{path}:{documents[1].start_mark.line + 1}: a second document; merge the two")
    if documents:
        if not isinstance(documents[0], yaml.MappingNode):
            raise ConfigError(f"{path}:1: expected keys and values, such as `dryRun: true`")
        file.values = _Reader(file).read(documents[0], (), 0)
    return file


def _hint(error: yaml.MarkedYAMLError, text: str) -> str:
    if "\u00a0" in text:
        line = text.count("\n", 0, text.index("\u00a0")) + 1
        return f"; line {line} has a no-break space, as text copied from a page may; type a plain one"
    if "'\\t'" in str(error.problem):
        return "; indent with spaces"
    if "'`'" in str(error.problem):
        return "; remove the Markdown fence"
    return "; put quotes around a value that starts with *" if "alias" in str(error.context) else ""


def _check_events(path: Path, text: str) -> None:
    """Checks the parser's stream of events, before anything recursive sees the text."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        place = f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            # To YAML, `selector: !keep` is a tag on an empty value, and an empty selector selects everything.
            raise ConfigError(f"{place}: put quotes around a value that starts with !")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise _too_large(place)


def _too_large(place: str) -> ConfigError:
    return ConfigError(f"{place}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values, with aliases expanded")


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


@dataclass
class _Reader:
    file: ConfigFile
    count: int = 0

    def read(self, node: yaml.Node, location: Location, depth: int) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_large(self._at(node))
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.file.lines[(*location, index)] = item.start_mark.line + 1
            return [self.read(item, (*location, index), depth + 1) for index, item in enumerate(node.value)]
        if _is_null(node) and not node.value:
            self.file.blanks.append(location)
        return None if _is_null(node) else node.value

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{self._at(key)}: a key must be a plain word")
            if key.tag == "tag:yaml.org,2002:merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise ConfigError(f"{self._at(key)}: << needs keys and values to merge")
                    merged = self.read(source, location, depth + 1) | merged
                continue
            here = (*location, key.value)
            if key.value in own:
                raise ConfigError(
                    f"{self._at(key)}: {key_name(here)}: repeated, first on line {self.file.lines[here]}; keep one"
                )
            self.file.lines[here] = key.start_mark.line + 1
            own[key.value] = self.read(value, here, depth + 1)
        return merged | own

    def _at(self, node: yaml.Node) -> str:
        return f"{self.file.path}:{node.start_mark.line + 1}"


def key_name(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


@dataclass(frozen=True)
class ConfigSource:
    is_deployed: ClassVar[bool] = False  # The paths in a deployed config are those of the daemon's pod.

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def can_be_followed(self) -> bool:
        """Says whether it can be read again. A pipe, as from <(...), can be read only once."""
        return self.path.is_file()

    def read(self) -> bytes:
        return read_bytes(self.path)

    def parse(self, content: bytes) -> ConfigFile:
        return parse_config(self.path, content)


class HelmValues(ConfigSource):
    def __str__(self) -> str:
        return f"helm:{self.path}"

    def parse(self, content: bytes) -> ConfigFile:
        file = super().parse(content)
        # The wrong file, such as a parent chart's, must not pass for the defaults.
        if not isinstance(file.values.get("config"), dict):
            raise ConfigError(
                f"{self.path}: has no keys under a top-level `config`; for the defaults, write config: {{}}"
            )
        return ConfigFile(
            self.path,
            file.values["config"],
            {place[1:]: line for place, line in file.lines.items() if place[0] == "config"},
            [place[1:] for place in file.blanks if place[0] == "config"],
        )
