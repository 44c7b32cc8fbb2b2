"""This reads the text of one dump, whatever it was compressed or encoded with, and limits how much is read."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from kueue_gc.api.wire import CUT_OUT

MAX_BYTES = 32 << 30  # This limits one file, once it is unpacked.
MAX_OBJECT_BYTES = 32 << 20  # An API server stores no object over 1.5 MiB.
MAX_DEPTH = 500  # What lies deeper is cut out, which makes that one object unreadable.
MAX_CUT_DEPTH = 10_000  # This limits the depth of what is cut out. An API server accepts no more in all.
MAX_PACKING = 500  # Dumps shrink 20 to 100 times, and gzip bombs 1,000 times.

CHUNK = 1 << 18
CUT_SHORT = "is cut short"
TOO_DEEP = f"is over the limit of {MAX_CUT_DEPTH:,} levels of nesting"

_GZIP = b"\x1f\x8b"


class DumpError(Exception):
    """The message says what is wrong with a dump, as the rest of a sentence that starts with its name."""


@dataclass
class Document:
    """This is one JSON or YAML document. The other fields are complete only once `items` is exhausted."""

    head: dict[str, Any] = field(default_factory=dict)  # This has all of the document but its items.
    items: Iterator[Any] = field(default_factory=lambda: iter(()))
    is_list: bool = False
    closed: bool = False  # Something follows the last item, so none was cut off.


class _Counted(io.RawIOBase):
    def __init__(self, source: io.BufferedIOBase) -> None:
        self._source = source
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._source.readinto(buffer)
        self.count += count
        return count


class DumpText:
    """Holds a chunk at a time, so a dump may be far larger than memory."""

    def __init__(self, source: io.BufferedIOBase, on_read: Callable[[int], None]) -> None:
        self._stored, self._on_read = _Counted(source), on_read
        self.count = self._object_start = 0  # Both are counted in characters.
        stored = io.BufferedReader(self._stored, CHUNK)
        self._gzip = gzip.GzipFile(fileobj=stored) if stored.peek().startswith(_GZIP) else None
        content = self._gzip or stored
        with _explaining():
            self._text = io.TextIOWrapper(content, json.detect_encoding(content.peek(4)))
        self.ahead = ""
        self.ahead = self.read()  # The format is told from this chunk, which the next read gives again.

    def read(self, size: int = CHUNK, /) -> str:
        if self.ahead:
            text, self.ahead = self.ahead, ""
            return text
        if self.count - self._object_start > MAX_OBJECT_BYTES:
            raise DumpError(f"has an object over the limit of {MAX_OBJECT_BYTES >> 20} MiB")
        with _explaining():
            text = self._text.read(size)
        self.count += len(text)
        unpacked = self._gzip.tell() if self._gzip else self._stored.count
        if unpacked > MAX_BYTES:
            raise DumpError(f"is over the limit of {MAX_BYTES >> 30} GiB")
        if unpacked > MAX_PACKING * max(self._stored.count, CHUNK):
            raise DumpError(f"unpacks to over the limit of {MAX_PACKING} times its size")
        self._on_read(self._stored.count)
        return text

    def end_object(self) -> None:
        self._object_start = self.count

    def cut_out(self, steps: Iterator[int]) -> str:
        """Passes over the rest of a value, given 1 for each level that opens and -1 for each that closes."""
        for depth in accumulate(steps, initial=1):
            if depth > MAX_CUT_DEPTH:
                raise DumpError(TOO_DEEP)
            if not depth:
                break
            self.end_object()  # None of the value is held, and its indentation alone could pass the limit on size.
        return CUT_OUT


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise DumpError(f"{CUT_SHORT}: its gzip stream does not end") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DumpError(f"is a damaged gzip file: {error}") from None
    except UnicodeError as error:
        if any(word in str(error) for word in ("truncated", "end of data")):
            raise DumpError(f"{CUT_SHORT}: it ends within a character") from None
        raise DumpError("is not UTF-8 or UTF-16 text; only gzip is read, so unpack any other archive first") from None
