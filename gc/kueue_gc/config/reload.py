"""Notices that the config file has changed and then held still, and says which keys differ."""

from collections.abc import Callable, Iterator

from kueue_gc.config.settings import Settings
from kueue_gc.config.source import ConfigFile, ConfigSource
from kueue_gc.config.values import Section
from kueue_gc.core.errors import ConfigError

# A file that is half written can be valid and lack the very rule that protects something.
STILL_FOR = 2.0


class WatchedConfig:
    """Compares content, not times or inodes: a mounted ConfigMap changes by a swap of links above the file."""

    def __init__(self, source: ConfigSource, resolve: Callable[[ConfigFile], Settings]) -> None:
        self._source, self._resolve = source, resolve
        content = source.read()
        file = source.parse(content)
        self.settings = resolve(file)
        self._empty = not file.values
        self._handled: bytes | str = content  # This is the file's content, or the reason that it could not be read.
        self._seen: bytes | str = content
        self._seen_at = 0.0
        self._followed = source.can_be_followed

    def poll(self, now: float) -> Settings | None:
        """Gives new settings once for each change. It raises ConfigError, also once, for a change that is refused."""
        if not self._followed:
            return None
        try:
            content: bytes | str = self._source.read()
        except ConfigError as error:
            content = str(error)
        if content != self._seen:
            self._seen, self._seen_at = content, now
        if content == self._handled or now - self._seen_at < STILL_FOR:
            return None
        self._handled = content
        if isinstance(content, str):
            raise ConfigError(content)
        file = self._source.parse(content)
        if not file.values and not self._empty:
            raise ConfigError(f"{self._source}: has become empty; restart to run on the defaults")
        self.settings, self._empty = self._resolve(file), not file.values
        return self.settings


def changed_keys(before: Section, after: Section, above: str = "") -> Iterator[str]:
    """Yields only the names of the keys that differ, since a value may be a secret. A list counts as one key."""
    for name, field in type(after).model_fields.items():
        old, new = getattr(before, name), getattr(after, name)
        if isinstance(old, Section) and isinstance(new, Section):
            yield from changed_keys(old, new, f"{above}{field.alias}.")
        elif _as_written(old) != _as_written(new):
            yield f"{above}{field.alias}"


def _as_written(value: object) -> object:
    """In a rule, a count that is left out is inherited and a null one is cleared, although both read as None."""
    if isinstance(value, tuple):
        return [each.model_dump(exclude_unset=True) if isinstance(each, Section) else each for each in value]
    return value
