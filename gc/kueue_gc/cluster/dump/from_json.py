"""Reads JSON documents one after another, and a list's items one at a time.

`ijson.items` would not do: it drops the list's own kind and its continue token, which show a dump to be incomplete,
and builds a value of any depth.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import ijson

from kueue_gc.cluster.dump.text import CHUNK, CUT_SHORT, MAX_DEPTH, Document, DumpError, DumpText

_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_HALF_A_CHARACTER = "holds an escape that is half of a character"
_MARK = re.compile(r"\ufeff(?=\s*(?:[{\[]|\Z))")  # Files that were joined end to end may each bring a byte order mark.
# ijson would read half of a surrogate pair as a question mark.
_FIRST_HALF_ALONE = re.compile(r"\\(?<!\\\\)u[dD][89abAB]\w\w[^\\]")


class JsonReader:
    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._events = chain.from_iterable(_parse(text))

    def documents(self) -> Iterator[Document]:
        for event, _ in self._events:
            if event not in ("start_map", "start_array"):
                raise DumpError("is not valid JSON: something other than an object follows an object")
            document = Document(is_list=event == "start_array", closed=True)
            document.items = self._items() if document.is_list else self._members(document)
            yield document

    def _members(self, document: Document) -> Iterator[Any]:
        while (key := next(self._events)[1]) is not None:
            event, value = next(self._events)
            document.is_list |= key == "items"
            if key == "items" and event == "start_array":
                yield from self._items()
            else:
                document.head[key] = self._value(event, value, 1)

    def _items(self) -> Iterator[Any]:
        for event, value in self._events:
            if event == "end_array":
                return
            yield self._value(event, value, 0)

    def _value(self, event: str, value: Any, depth: int) -> Any:
        events = self._events
        if depth >= MAX_DEPTH and event in _STEPS:
            return self._text.cut_out(_STEPS.get(event, 0) for event, _ in events)
        if event == "start_map":
            value = {}
            for _, key in events:
                if key is None:
                    break
                event, inner = next(events)
                value[key] = self._value(event, None, depth + 1) if inner is None else inner
        elif event == "start_array":
            value = []
            for event, inner in events:
                if event == "end_array":
                    break
                value.append(self._value(event, inner, depth + 1))
        return value


def _parse(text: DumpText) -> Iterator[list[tuple[str, Any]]]:
    """Yields the parser's events for each chunk of the text."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line, content, blank = 1, b"", True
    try:
        while chunk := text.read(CHUNK):
            if _FIRST_HALF_ALONE.search(chunk):
                raise DumpError(_HALF_A_CHARACTER)
            parser.send(content := _MARK.sub(" ", chunk).encode())
            line += content.count(b"\n")
            blank = blank and chunk.isspace()
            yield events
            events.clear()
        if not blank:
            parser.close()
    except ijson.JSONError as error:
        if not chunk:
            raise DumpError(f"{CUT_SHORT}: its JSON stops at line {line:,}") from None
        raise _invalid(error.args[0], content, line) from None
    except UnicodeDecodeError:
        raise DumpError(_HALF_A_CHARACTER) from None
    except (ValueError, ArithmeticError, SystemError):  # ijson's C code passes on a ValueError as a SystemError.
        raise DumpError("is not valid JSON: a number is too long") from None
    yield events


def _invalid(message: str | bytes, content: bytes, first_line: int) -> DumpError:
    """ijson quotes the input, with the fault at column 40. That may be a secret, so it only serves to find the line."""
    problem, quoted, *_ = [*(message.encode() if isinstance(message, str) else message).split(b"\n"), b""]
    at = content.replace(b"\n", b" ").find(quoted.lstrip()) + len(quoted[:40].lstrip())
    line = first_line + content.count(b"\n", 0, at)
    return DumpError(f"is not valid JSON at line {line:,}: {problem.decode().rpartition(': ')[2].rstrip('.')}")
