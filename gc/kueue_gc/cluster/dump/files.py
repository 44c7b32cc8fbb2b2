"""This reads the objects in files that someone saved with kubectl. It refuses a file that is seen to be incomplete."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, cast

import msgspec

from kueue_gc.api.wire import cut_deep_values
from kueue_gc.cluster.dump.from_json import JsonReader
from kueue_gc.cluster.dump.from_yaml import LibyamlDepthError, YamlReader
from kueue_gc.cluster.dump.text import CUT_SHORT, MAX_DEPTH, TOO_DEEP, Document, DumpError, DumpText
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.owner_rules import lookup

STDIN = "-"
# Workloads are listed first. An owner is older than its Workload, so a later list cannot be too early for it.
SAVE_COMMAND = "kubectl get workloads,jobs,pods,namespaces -A -o json --show-managed-fields > dump.json"

_WARNINGS = re.compile(r"(?:Warning: .*\n)*")  # These are kubectl's own warnings, which 2>&1 puts into the file.
_JSON = re.compile(r'[\s\[]*(\{\s*("|\}|\Z)|\]|\Z)')
_TABLE = re.compile(r"\s*((NAMESPACE\s+)?NAME(  |\t|\n)|Name:  +\S+\nNamespace:  )")
_NO_BREAK_SPACE = re.compile(r'\A(?:.*\n){0,2} *(?:"?\w+"?:)?\u00a0')
_to_json = msgspec.json.Encoder(decimal_format="number").encode

# It is given the file's name, the bytes read so far, and the file's size.
OnRead = Callable[[str, int, int | None], None]


def dump_name(path: str) -> str:
    return "standard input" if path == STDIN else path


@dataclass
class Dump:
    paths: Sequence[str]
    on_read: OnRead = lambda name, count, total: None
    # These files have a form that would not show a cut between objects.
    open_ended: list[str] = field(default_factory=list)

    def objects(self) -> Iterator[msgspec.Raw]:
        """Yields each object as compact JSON, with its apiVersion and kind. It may still fail after the last one."""
        for path in dict.fromkeys(self.paths):
            name = dump_name(path)
            try:
                with nullcontext(_stdin()) if path == STDIN else Path(path).expanduser().open("rb") as source:
                    yield from self._read(name, source)
            except OSError as error:
                raise ConfigError(f"{name}: cannot read the dump: {error.strerror}; check the path") from None
            except (DumpError, RecursionError) as error:
                problem = error if isinstance(error, DumpError) else TOO_DEEP
                raise ConfigError(f"{name} {problem}.\nSave a dump with: {SAVE_COMMAND}") from None

    def _read(self, name: str, source: io.BufferedIOBase) -> Iterator[msgspec.Raw]:
        status = os.fstat(source.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None

        def text() -> DumpText:
            return DumpText(source, lambda count: self.on_read(name, count, size))

        start, file = 0 if size is None else source.tell(), _File(text())
        try:
            yield from file.objects()
        except LibyamlDepthError:
            if size is None:
                raise
            source.seek(start)
            given, file = file.count, _File(text())
            yield from islice(file.objects(yaml_in_python=True), given, None)
        if file.open_ended:
            self.open_ended.append(name)


def _stdin() -> io.BufferedIOBase:
    if not sys.stdin or sys.stdin.isatty():
        raise DumpError("has nothing piped into it")
    return cast(io.BufferedIOBase, sys.stdin.buffer)


class _File:
    def __init__(self, text: DumpText) -> None:
        self._text = text
        self.count = 0
        # For each kind, this has which of spec and status every object has had.
        self._always_present: dict[str, set[str]] = {}
        self._last_lacks: str | None = None
        self.open_ended = False

    def objects(self, yaml_in_python: bool = False) -> Iterator[msgspec.Raw]:
        text = self._text
        text.ahead = _WARNINGS.sub(lambda lines: "\n" * lines[0].count("\n"), text.ahead, count=1)
        if _TABLE.match(text.ahead):
            raise DumpError("is kubectl's output for people, which lacks the owners and conditions")
        if text.ahead.startswith("```"):
            raise DumpError("is inside a Markdown fence; remove its first and last lines")
        if _NO_BREAK_SPACE.search(text.ahead):
            raise DumpError("is laid out with no-break spaces, as a copy from a web page can be; use plain spaces")
        document = None
        reader = JsonReader(text) if _JSON.match(text.ahead) else YamlReader(text, yaml_in_python)
        for document in reader.documents():
            yield from self._document(document)
            self.open_ended = not (document.is_list and document.closed)
        if document is None:
            raise DumpError("is empty")
        if not document.closed and self._last_lacks:
            raise DumpError(f"{CUT_SHORT}: its last object has no {self._last_lacks}")

    def _document(self, document: Document) -> Iterator[msgspec.Raw]:
        head, untyped = document.head, []
        for item in document.items:
            self._text.end_object()
            if not isinstance(item, dict) or item.get("kind") or "items" in item or _item_type(head):
                yield from self._item(item, head)
            else:
                untyped.append(_encode(item))  # The list's own kind may still come after its items.
        self._text.end_object()
        if not document.is_list:
            yield self._object(head)
            return
        _check_list(document)
        for raw in untyped:
            yield from self._item(msgspec.json.decode(raw), head)

    def _item(self, item: Any, head: dict[str, Any]) -> Iterator[msgspec.Raw]:
        if not isinstance(item, dict):
            raise DumpError(f"has something other than a Kubernetes object as its item {self.count + 1:,}")
        if isinstance(item.get("items"), list):
            yield from self._document(Document(item, iter(item.pop("items")), is_list=True, closed=True))
        else:
            yield self._object(item if item.get("kind") else item | _item_type(head))

    def _object(self, content: dict[str, Any]) -> msgspec.Raw:
        self.count += 1
        kind = content.get("kind")
        if kind == "Status" and "code" in content:
            raise DumpError(f"holds an error from the API server: {str(content.get('message'))[:200]}")
        if kind == "Table" and "rows" in content:
            raise DumpError("is the API server's table for people, which lacks the owners and conditions")
        for path in ("kind", "apiVersion", "metadata.name"):
            if not (isinstance(value := lookup(content, path), str) and value):
                raise DumpError(f"{CUT_SHORT}, or is not Kubernetes objects: object {self.count:,} has no {path}")
        # YAML that is cut at the end of a line is still YAML. Only the shape of its last object can tell.
        present = {path for path in ("metadata.uid", "spec", "status") if lookup(content, path) is not None}
        if kind == "Workload":
            present.add("status")  # A Workload that Kueue has not seen has no status.
        usual = self._always_present.setdefault(str(kind), present)
        self._last_lacks = min(usual - present, default=None)
        usual &= present
        return _encode(content)


def _item_type(head: dict[str, Any]) -> dict[str, Any]:
    """The API server leaves the kind out of the items of a JobList, as `kubectl get --raw` shows."""
    kind = str(head.get("kind", "")).removesuffix("List")
    return {"apiVersion": head["apiVersion"], "kind": kind} if kind and "apiVersion" in head else {}


def _check_list(document: Document) -> None:
    kind = document.head.get("kind")
    if not (str(kind).endswith("List") or (kind is None and document.closed and "kind" not in document.head)):
        raise DumpError(f"{CUT_SHORT}: it lacks the `kind: List` that follows the last item")
    if document.head.get("items"):
        raise DumpError("has items that are not a list")
    if lookup(document.head, "metadata.continue"):
        raise DumpError("is one page of a longer list: it has a continue token")


def _encode(content: dict[str, Any]) -> msgspec.Raw:
    raw = _to_json(content)
    if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and _depth(content) > MAX_DEPTH:
        raw = cut_deep_values(raw)  # YAML aliases can add up to such a depth.
    return msgspec.Raw(raw)


def _depth(content: Any) -> int:
    depth, level = 0, [content]
    while level:
        depth += 1
        inside = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inside if isinstance(value, dict | list)]
    return depth
