"""JSON documents one after another, with a list's items read one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kueue_gc.dump.text import CHUNK, CUT_SHORT, Document, DumpError, DumpText

# Files that were joined end to end may each bring a byte-order mark.
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_LONGEST_WORD = 12  # an error this near the end of the buffer may be half of `false` or of an escape
_decode = json.JSONDecoder().raw_decode


def json_documents(text: DumpText) -> Iterator[Document]:
    reader = _Reader(text)
    while reader.next_character():
        document = Document(closed=True)
        document.items = reader.document(document)
        yield document


class _Reader:
    def __init__(self, text: DumpText) -> None:
        self._text = text
        self._buffer = ""
        self._at = self._lines_before = 0

    def document(self, document: Document) -> Iterator[Any]:
        if self.next_character() == "[":
            document.is_list = True
            yield from (self._value() for _ in self._members("[]"))
            return
        for _ in self._members("{}"):
            if self.next_character() != '"':
                raise self._error("expected a key in double quotes")
            key = self._value()
            self._take(":")
            document.is_list |= key == "items"
            if key == "items" and self.next_character() == "[":
                yield from (self._value() for _ in self._members("[]"))
            else:
                document.head[key] = self._value()

    def next_character(self) -> str:
        """Past any space; empty at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._at = space.end()
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _members(self, brackets: str) -> Iterator[None]:
        """Stops before each member, for the caller to read it."""
        self._take(brackets[0])
        if self.next_character() == brackets[1]:
            self._at += 1
            return
        yield
        while self._take("," + brackets[1]) == ",":
            yield

    def _take(self, expected: str) -> str:
        character = self.next_character()
        if not character or character not in expected:
            raise self._error(f"expected {' or '.join(map(repr, expected))}")
        self._at += 1
        return character

    def _value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < _LONGEST_WORD
                if unfinished and self._read_more():
                    continue
                self._at = len(self._buffer) if unfinished else error.pos
                raise self._error(error.msg.lower().removesuffix(" at")) from None
            except ValueError:
                raise self._error("a number is too long") from None
            if len(self._buffer) - end >= _LONGEST_WORD or not self._read_more():  # a number may go on
                self._at = end
                return value

    def _read_more(self) -> bool:
        # Doubling, so that a large object is not parsed again for each chunk.
        if more := self._text.read(max(CHUNK, len(self._buffer) - self._at)):
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _error(self, problem: str) -> DumpError:
        line = self._lines_before + self._buffer.count("\n", 0, self._at) + 1
        if self._at >= len(self._buffer):
            return DumpError(f"{CUT_SHORT}: its JSON stops at line {line:,}")
        return DumpError(f"is not valid JSON at line {line:,}: {problem}")
