"""Notices that the config file has changed and then held still."""

from collections.abc import Callable
from pathlib import Path

from kueue_gc.config.settings import Settings
from kueue_gc.config.yaml_file import ConfigFile, parse_config, read_bytes
from kueue_gc.core.errors import ConfigError

# A file that is half written can be valid and lack the very rule that protects something.
STILL_FOR = 2.0


class WatchedConfig:
    """Compares content, not times or inodes: a mounted ConfigMap changes by a swap of links above the file."""

    def __init__(self, path: Path, resolve: Callable[[ConfigFile], Settings]) -> None:
        self._path, self._resolve = path, resolve
        content = read_bytes(path)
        file = parse_config(path, content)
        self.settings = resolve(file)
        self._empty = not file.values
        self._handled: bytes | str = content  # the content, or why there is none
        self._seen: bytes | str = content
        self._seen_at = 0.0
        self._is_pipe = not path.is_file()  # as from <(...), which can be read only once

    def poll(self, now: float) -> Settings | None:
        """New settings, once for each change. Raises ConfigError, also once, for a change that is refused."""
        if self._is_pipe:
            return None
        try:
            content: bytes | str = read_bytes(self._path)
        except ConfigError as error:
            content = str(error)
        if content != self._seen:
            self._seen, self._seen_at = content, now
        if content == self._handled or now - self._seen_at < STILL_FOR:
            return None
        self._handled = content
        if isinstance(content, str):
            raise ConfigError(content)
        file = parse_config(self._path, content)
        if not file.values and not self._empty:
            raise ConfigError(f"{self._path}: has become empty; restart to run on the defaults")
        self.settings, self._empty = self._resolve(file), not file.values
        return self.settings
