"""A config comes from a file, or from the `config` in a file of the chart's values."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from kueue_gc.config.yaml_file import ConfigFile, parse_config, read_bytes
from kueue_gc.core.errors import ConfigError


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
