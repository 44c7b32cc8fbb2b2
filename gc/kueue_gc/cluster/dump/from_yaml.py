"""This reads YAML documents, and a list's items one at a time.

Values are built from the parser's events. PyYAML's own loader would hold the whole document, turn
timestamps into dates, let a repeated key win silently, and overflow the stack on deep nesting.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from kueue_gc.cluster.dump.text import CUT_SHORT, MAX_DEPTH, MAX_OBJECT_BYTES, Document, DumpError, DumpText

MAX_ALIASING = 200  # A file's aliases may stand for this many times its own size.

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_VALUE_WEIGHT = 32  # A value counts for this much beside its text, which allows an object a million of them.
_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(\.[0-9]+)?")
# Kubernetes takes these as text, even where an editor has dropped the quotes.
_TEXT_KEYS = frozenset({"labels", "annotations", "name", "namespace", "uid", "resourceVersion", "queueName"})
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)


class LibyamlDepthError(DumpError):
    """The quick parser stops at 1,000 levels. The one in Python has no limit, and is far slower."""


class YamlReader:
    def __init__(self, text: DumpText, in_python: bool = False) -> None:
        self._text = text
        self._get_event = (yaml.SafeLoader if in_python else _Parser)(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # Each anchor has its value and that value's weight.
        self._weight = self._aliased = 0  # These are the weights of the object being read, and of all aliases so far.
        self._next_key: str | None = None

    def documents(self) -> Iterator[Document]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.SequenceStartEvent):
                yield Document({"kind": "List"}, self._items(), is_list=True, closed=bool(event.flow_style))
            elif isinstance(event, yaml.MappingStartEvent):
                while True:
                    document = Document()
                    document.items = self._document(document, bool(event.flow_style))
                    yield document
                    if self._next_key is None:
                        break
            elif isinstance(event, yaml.ScalarEvent) and event.value:
                raise DumpError(f"has plain text at line {_line(event)}, where objects in JSON or YAML were expected")

    def _document(self, document: Document, in_braces: bool) -> Iterator[Any]:
        self._weight = 0
        key, self._next_key = self._next_key or self._key(), None
        while key is not None:
            if key in document.head or (key == "items" and document.is_list):
                self._next_key = key  # These are files that were joined end to end, with no --- between them.
                return
            event = self._next()
            document.closed = in_braces or document.is_list
            document.is_list |= key == "items"
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                yield from self._items()
            else:
                document.head[key] = self._value(event, key, 1)
            key = self._key()

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := self._next(), _ENDS):
            self._weight = 0
            yield self._value(event, "", 0)

    def _key(self) -> str | None:
        event = self._next()
        if isinstance(event, yaml.ScalarEvent):
            return event.value
        if isinstance(event, _ENDS):
            return None
        raise DumpError(f"has a key at line {_line(event)} that is not text")

    def _value(self, event: Any, key: str, depth: int) -> Any:
        """Builds one value. `key` is the key above it, or `labels` or `annotations` for the values in those."""
        before = self._weight
        self._weight += _VALUE_WEIGHT + len(key)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._weight += len(event.value)
            value = _scalar(event.value, key) if event.implicit[0] else event.value
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        elif depth >= MAX_DEPTH:
            events = iter(self._next, None)
            value = self._text.cut_out(
                isinstance(each, yaml.CollectionStartEvent) - isinstance(each, _ENDS) for each in events
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(inner := self._next(), _ENDS):
                value.append(self._value(inner, "", depth + 1))
        else:
            value = {}
            while (name := self._key()) is not None:
                if name in value:
                    raise DumpError(f"repeats the key {name[:60]!r} in the mapping at line {_line(event)}")
                self._weight += len(name)
                value[name] = self._value(self._next(), key if key in _TEXT_KEYS else name, depth + 1)
            value = _merged(value) if "<<" in value else value
        if self._weight > MAX_OBJECT_BYTES:
            raise _too_large(event)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise DumpError(f"has an alias at line {_line(event)} for nothing that came before it")
        value, weight = self._anchors[event.anchor]
        self._weight += weight
        self._aliased += weight
        if self._weight > MAX_OBJECT_BYTES or self._aliased > MAX_OBJECT_BYTES + MAX_ALIASING * self._text.count:
            raise _too_large(event)
        return value

    def _next(self) -> Any:
        try:
            return self._get_event()
        except yaml.MarkedYAMLError as error:
            # The error's own text quotes the line, and a dump may hold secrets.
            mark = error.problem_mark
            line = mark.line + 1 if mark else 1
            if "nesting depth" in str(error.problem):
                # kubectl writes the block style.
                kind = LibyamlDepthError if "block" in str(error.context) else DumpError
                raise kind(
                    "nests YAML over 1,000 levels deep, which is read only in block style and from a file"
                ) from None
            if "end of stream" in str(error.problem) or (mark and mark.index >= self._text.count):
                raise DumpError(f"{CUT_SHORT}: its YAML stops at line {line:,}") from None
            raise DumpError(f"is not valid YAML at line {line:,}: {error.problem}") from None
        except yaml.YAMLError:
            raise DumpError("holds control characters, so it is not JSON or YAML") from None


def _scalar(text: str, key: str) -> Any:
    if text in _WORDS:
        word = _WORDS[text]
        return text if word is not None and (key == "status" or key in _TEXT_KEYS) else word
    if key not in _TEXT_KEYS and (number := _NUMBER.fullmatch(text)):
        return float(text) if number[1] else int(text)
    return text


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    sources = mapping.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        mapping = source | mapping if isinstance(source, dict) else mapping
    return mapping


def _line(event: Any) -> str:
    return f"{event.start_mark.line + 1:,}"


def _too_large(event: Any) -> DumpError:
    return DumpError(f"is over the limit on size at line {_line(event)}, with its YAML aliases expanded")
